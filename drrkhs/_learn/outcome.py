"""The kernel for a regression of an outcome, by the same ascent as the ratio's."""

from functools import partial
from typing import Any, Self

import jax
import jax.numpy as jnp

from drrkhs._core import Likelihood
from drrkhs._learn.ascent import Ascent
from drrkhs._learn.features import Layout
from drrkhs._learn.kernel import TableKernel
from drrkhs._learn.learner import SquaredError, ascent_centers, ascent_work
from drrkhs._learn.prior import Prior, TableFamily
from drrkhs._util import as_key, cast, compiled, replace, with_serial_lapack
from drrkhs._util.shapes import Numbers, PerRow, Points, RandomKey, Scalar
from drrkhs.solvers._objective import Risk

LEAST_NOISE = 1e-3  # of the outcome's variance; float32 cannot fit more closely
PRIOR_SQUARES = 0.01  # so that a few rows are not taken to be free of noise
MOST_SIGNAL = 3e4  # the prior's variance over the noise's, summed over the rows


class NoisyOutcome(Likelihood):
    """Normal errors, whose variance is learnt too. `counts` are the rows' worth."""

    counts: PerRow
    noise: Scalar

    def under(self, variance: Scalar) -> Self:
        """The noise has a floor that rises with the prior's variance.

        Below it the evidence's gradient is rounding, or else inflates the kernel without end, to
        reach the few rows that the centres miss.
        """
        floor = variance * jnp.sum(self.counts) / MOST_SIGNAL
        precisions = self.counts / jnp.maximum(self.noise, floor)
        return replace(self, risk=replace(self.risk, weights=precisions))

    def after(self, scores: PerRow, freedom: Scalar) -> Self:
        squares = jnp.sum(self.counts * (self.risk.labels - scores) ** 2)
        left = jnp.maximum(jnp.sum(self.counts) - freedom, 1)
        return replace(self, noise=LEAST_NOISE + (squares + PRIOR_SQUARES) / left)


def learn_outcome(
    x: Numbers, y: Numbers, counts: Numbers, key: RandomKey, layout: Layout
) -> tuple[TableKernel, Scalar]:
    """The prior covariance of the mean of a standardised `y`, and the variance of its noise."""
    ascent = Ascent(centers=ascent_centers(len(x)))
    return _learn(ascent, (x, y, counts), Prior(), key, layout=layout)


@with_serial_lapack
@partial(compiled, static_argnames=["layout"], work=ascent_work)
def _learn(
    ascent: Ascent,
    rows: tuple[Points, PerRow, PerRow],
    prior: Prior,
    key: RandomKey,
    *,
    layout: Layout,
) -> tuple[TableKernel, Scalar]:
    x, y, counts = rows
    prior, ascent = cast((prior, ascent), x.dtype)
    keys, total = jax.random.split(as_key(key)), jnp.sum(counts)
    zero, one = jnp.zeros((), x.dtype), jnp.ones((), x.dtype)
    # A row tells about as much as four labels do, whose curvature is ¼.
    risk = Risk(SquaredError(), y, counts / total, jnp.full(2, 2 * total), one)
    family, start = TableFamily.of(x, risk, layout, prior, keys[0])
    summit: Any = ascent(family, NoisyOutcome(risk, zero, counts, one), start, keys[1])
    return family.kernel(summit.theta), summit.likelihood.noise
