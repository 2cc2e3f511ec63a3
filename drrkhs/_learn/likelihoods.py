"""What an ascent explains: the samples' labels, another loss's scores, or an outcome.

Their losses have their derivatives written out, so that they run in NumPy too.
"""

from typing import Self

import jax.numpy as jnp
import numpy as np
from jax import Array

from drrkhs._core import Likelihood
from drrkhs._util import PerRow, PlainModule, Scalar, namespace, on_rows, replace, special_for
from drrkhs.losses import Logistic, Loss
from drrkhs.solvers._objective import Risk, noise_level

PILOT_LOG_CLIP = 5.0
LEAST_NOISE = 1e-3  # of an outcome's variance; float32 cannot fit more closely
PRIOR_SQUARES = 0.01  # so that a few outcomes are not taken to be free of noise
MOST_SIGNAL = 3e4  # the prior's variance over the noise's, summed over the rows


class LogLoss(Loss, PlainModule):
    def __call__(self, label: Array, score: Array) -> Array:
        return namespace(score).logaddexp(0, -label * score)

    def slope(self, label: Array | int, score: Array) -> Array:
        return -label * special_for(score).expit(-label * score)

    def curvature(self, label: Array | int, score: Array) -> Array:
        expit = special_for(score).expit
        return expit(score) * expit(-score)


class SquaredError(Loss, PlainModule):
    def __call__(self, label: Array, score: Array) -> Array:
        return (score - label) ** 2 / 2

    def slope(self, label: Array | int, score: Array) -> Array:
        return score - label

    def curvature(self, label: Array | int, score: Array) -> Array:
        return namespace(score).ones_like(score)


def of_labels(risk: Risk) -> Likelihood:
    """The likelihood of a log-ratio. Each sample counts for its effective number of rows."""
    xp = namespace(risk)
    m, n = risk.sizes
    counts = 2 * risk.weights * xp.where(risk.labels > 0, m, n)
    return Likelihood(replace(risk, loss=LogLoss(), weights=counts), xp.log(m / n))


def of_loss(risk: Risk, log_ratios: PerRow) -> tuple[Likelihood, Array | float]:
    """The risk as a Gaussian quasi-likelihood around a pilot fit, and its dispersion.

    The dispersion is the loss's noise over its curvature, relative to the logistic loss's.
    """
    xp = namespace(log_ratios)
    given = risk.part(None, None), risk.labels, risk.weights, log_ratios  # type: ignore[arg-type]
    targets, curvatures, noises = on_rows(_expansion, *given) if xp is np else _expansion(*given)
    temperature = xp.sum(noises) / xp.sum(curvatures)
    squares = replace(risk, loss=SquaredError(), labels=targets, weights=curvatures / temperature)
    dispersion = 1.0 if isinstance(risk.loss, Logistic) else temperature / noise_level(*risk.sizes)
    origin = risk.loss.link.inverse(jnp.ones((), targets.dtype))
    return Likelihood(squares, xp.asarray(origin)), dispersion


def _expansion(risk: Risk, labels: PerRow, weights: PerRow, log_ratios: PerRow) -> tuple:
    """Each row's working response, its curvature, and its part of the gradient's noise."""
    risk = risk.part(labels, weights)
    link = risk.loss.link
    pilot = jnp.clip(log_ratios, -PILOT_LOG_CLIP, link._reach(PILOT_LOG_CLIP))
    scores = link.inverse(jnp.exp(pilot))
    curvatures = jnp.maximum(risk.expected_curvatures(scores), 0)
    targets = scores - risk.slopes(scores) / jnp.where(curvatures > 0, curvatures, jnp.inf)
    return targets, curvatures, risk.expected_squared_slopes(scores)


class NoisyOutcome(Likelihood):
    """Normal errors, whose variance is learnt too. `counts` are frequency weights."""

    counts: PerRow
    noise: Scalar

    def under(self, variance: Scalar) -> Self:
        """The noise has a floor that rises with the prior's variance.

        Below it the evidence's gradient is rounding, or else inflates the kernel without end, to
        reach the few rows that the centres miss.
        """
        floor = variance * self.counts.sum() / MOST_SIGNAL
        precisions = self.counts / namespace(floor).maximum(self.noise, floor)
        return replace(self, risk=replace(self.risk, weights=precisions))

    def after(self, scores: PerRow, freedom: Scalar) -> Self:
        squares = (self.counts * (self.risk.labels - scores) ** 2).sum()
        left = (self.counts.sum() - freedom).clip(min=1)
        return replace(self, noise=LEAST_NOISE + (squares + PRIOR_SQUARES) / left)
