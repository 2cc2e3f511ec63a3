"""`learn_kernel`."""

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from drrkhs._core import Likelihood, draw_rows, pool
from drrkhs._learn.ascent import Ascent, Family
from drrkhs._learn.features import Layout
from drrkhs._learn.prior import Prior, TableFamily
from drrkhs._learn.user_family import SPREAD, UserFamily
from drrkhs._util import as_key, cast, checks, compiled, replace, with_serial_lapack
from drrkhs._util.shapes import (
    CheckedSamples,
    Numbers,
    PerRow,
    PerRowLike,
    Points,
    PointsLike,
    RandomKey,
    Scalar,
)
from drrkhs.kernels import Kernel, as_kernel
from drrkhs.links import Exp
from drrkhs.losses import Logistic, Loss, as_loss
from drrkhs.solvers._objective import Risk, noise_level

MOST_ROWS = 16_000
MOST_CELLS = 2**25  # rows × features; wide tables are learnt on fewer rows
FEWEST_ROWS = 2000
PILOT_LOG_CLIP = 5.0
DECISIVENESS = 2.0  # a fit shrinks less than its prior variance does, so the odds count twice
CENTERS = (400, 64), (2500, 128), (9000, 256), (np.inf, 160)  # up to so many rows, so many centres
NARROW_CENTERS = {1: 64, 2: 128}  # on so few columns, more leave the table's kernel as it is
THOROUGH_CENTERS, THOROUGH_STEPS, THOROUGH_PARTS = 384, 60, 4

Pooled = tuple[Numbers, Numbers, Numbers]  # both samples as one array, the labels, and the weights


class Learnt(NamedTuple):
    kernel: Kernel
    precisions: PerRow  # how much each row tells about the score there, as an inverse variance


def learn_kernel(
    x_p: PointsLike,
    x_q: PointsLike,
    *,
    kernel: Kernel | None = None,
    loss: Loss | None = None,
    weights_p: PerRowLike | None = None,
    weights_q: PerRowLike | None = None,
    key: RandomKey | None = None,
) -> Kernel:
    """Learn a kernel for dP/dQ, by its Laplace evidence plus a prior.

    The function is pure, and works under `jit` and `vmap`. Its result carries no derivative.

    Args:
        x_p: The numerator's sample, of shape (rows, columns) or (rows,).
        x_q: The denominator's sample, with the same columns.
        kernel: A kernel whose float parameters to learn. By default the kernel for tables, which
            is scaled so that λ = (1/m + 1/n)/4 is about right for samples of m and n rows.
        loss: The loss of the fit that the kernel is for, by default `losses.Logistic()`.
        weights_p: Weights of the rows of `x_p`, on any scale. A weight of 0 removes a row.
        weights_q: The same for `x_q`.
        key: The random key that draws the rows and the centres. By default the draw is fixed.

    Returns:
        The kernel, for `fit` and `fit_path`. It holds NaN if the evidence was not finite.

    Examples:
        >>> kernel = dr.learn_kernel(*dr.datasets.gaussians(1.0).sample(200))
    """
    samples = checks.samples(x_p, x_q, weights_p, weights_q)
    given = None if kernel is None else as_kernel(kernel)
    key = as_key(key)
    layout = Layout.numeric(samples[0].shape[1])
    rows = _pooled(samples, key, limit=most_rows(layout))
    return learn(rows, given, as_loss(loss), key, Prior(), layout).kernel


def most_rows(layout: Layout) -> int:
    """How many rows the learner looks at."""
    return max(min(MOST_ROWS, MOST_CELLS // len(layout.kinds)), FEWEST_ROWS)


def ascent_work(ascent: Ascent, rows: Pooled, *_: object) -> int:
    return len(rows[0]) * ascent.centers


def ascent_centers(rows: int) -> int:
    return min(next(size for most, size in CENTERS if rows <= most), rows)


@partial(compiled, static_argnames=["limit"])
def _pooled(samples: CheckedSamples, key: RandomKey, *, limit: int) -> Pooled:
    x, risk = pool(*samples, Logistic())
    kept = draw_rows(risk, limit, key) if len(x) > limit else slice(None)
    return x[kept], risk.labels[kept], risk.weights[kept]


def learn(
    rows: Pooled,
    kernel: Kernel | None,
    loss: Loss,
    key: RandomKey,
    prior: Prior,
    layout: Layout,
    ascent: Ascent | None = None,
    *,
    thorough: bool = False,
    design_effect: float = 1.0,
) -> Learnt:
    """`learn_kernel`, on pooled rows with their labels and weights."""
    count = len(rows[0])
    ascent, centers = ascent or Ascent(), ascent_centers(count)
    if kernel is None:
        centers = min(centers, NARROW_CENTERS.get(len(layout.fields), centers))
    if thorough:
        ascent, centers = replace(ascent, steps=THOROUGH_STEPS), THOROUGH_CENTERS
        prior = replace(prior, rough_parts=THOROUGH_PARTS)
    ascent = replace(ascent, centers=min(centers, count))
    if kernel is not None:
        ascent = replace(ascent, rate=ascent.rate / SPREAD)
    learnt = _learn(ascent, rows, kernel, loss, key, prior, design_effect, layout=layout)
    if not checks.is_traced(learnt) and np.isnan(learnt.precisions).any():
        raise ValueError(
            "kernel could not be learnt, since its evidence was not finite. Check that it is "
            "positive definite and finite on these points, and that `loss` has a finite curvature."
        )
    return learnt


@with_serial_lapack
@partial(compiled, static_argnames=["layout"], work=ascent_work)
def _learn(
    ascent: Ascent,
    rows: tuple[Points, PerRow, PerRow],
    kernel: Kernel | None,
    loss: Loss,
    key: RandomKey,
    prior: Prior,
    design_effect: Scalar,
    *,
    layout: Layout,
) -> Learnt:
    (x, labels, weights), kernel, loss = lax.stop_gradient((rows, kernel, loss))
    prior, ascent, loss = cast((prior, ascent, loss), x.dtype)
    risk = Risk.balanced(loss, labels, weights, design_effect)
    x = jnp.where(weights[:, None] > 0, x, x[jnp.argmax(weights)])
    keys = jax.random.split(as_key(key))

    likelihood = _of_labels(risk)
    family: Family
    if kernel is None:
        family, start = TableFamily.of(x, risk, layout, prior, keys[0])
    else:
        centers = ascent.draw(likelihood, jnp.zeros_like(risk.weights), keys[0])
        family, start = UserFamily.of(kernel, x, likelihood, centers)
    summit = ascent(family, likelihood, start, keys[1])
    theta, log_ratios = summit.theta, summit.scores
    precisions = likelihood.risk.signed_curvatures(likelihood.offset + log_ratios)
    expansion, dispersion = _of_loss(risk, log_ratios)
    if not isinstance(loss.link, Exp):  # the score is no log-ratio, and may need other terms
        theta = ascent(family, expansion, start, keys[1]).theta
    if kernel is not None:
        return Learnt(family.kernel(theta), precisions)

    # The kernel is shrunk by the odds of the summit against the prior's point mass at no shift.
    # An effect that the evidence has moved by θ is known about √(1 + θ²) times as well as before.
    narrowing = jnp.sum(jnp.log1p(summit.theta**2)) / 2
    odds = summit.evidence + summit.log_prior - narrowing - prior.no_shift
    chance = jnp.maximum(jax.nn.sigmoid(DECISIVENESS * odds), 1e-8)
    learnt: Any = family.kernel(theta)
    units = loss.link.rate**-2 if isinstance(loss.link, Exp) else 1.0
    factor, scales = chance * units / dispersion, learnt.scales
    scales = replace(
        scales, additive=factor * scales.additive, amplitudes=factor * scales.amplitudes
    )
    return Learnt(replace(learnt, scales=scales), precisions)


def _of_labels(risk: Risk) -> Likelihood:
    """The likelihood of a log-ratio. Each sample counts for its effective number of rows."""
    m, n = risk.sizes
    counts = 2 * risk.weights * jnp.where(risk.labels > 0, m, n)
    return Likelihood(replace(risk, loss=Logistic(), weights=counts), jnp.log(m / n))


class SquaredError(Loss):
    def __call__(self, label: Array, score: Array) -> Array:
        return (score - label) ** 2 / 2


def _of_loss(risk: Risk, log_ratios: PerRow) -> tuple[Likelihood, Array | float]:
    """The risk as a Gaussian quasi-likelihood around a pilot fit, and its dispersion.

    The dispersion is the loss's noise over its curvature, relative to the logistic loss's.
    """
    link = risk.loss.link
    scores = link.inverse(jnp.exp(jnp.clip(log_ratios, -PILOT_LOG_CLIP, PILOT_LOG_CLIP)))
    curvatures = jnp.maximum(risk.expected_curvatures(scores), 0)
    temperature = jnp.sum(risk.expected_squared_slopes(scores)) / jnp.sum(curvatures)
    targets = scores - risk.slopes(scores) / jnp.where(curvatures > 0, curvatures, jnp.inf)
    squares = replace(risk, loss=SquaredError(), labels=targets, weights=curvatures / temperature)
    dispersion = 1.0 if isinstance(risk.loss, Logistic) else temperature / noise_level(*risk.sizes)
    return Likelihood(squares, link.inverse(jnp.ones((), scores.dtype))), dispersion
