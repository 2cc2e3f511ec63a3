"""Learn the kernel of a ratio, and that of an outcome's regression, by the same ascent."""

from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from drrkhs._core import pool
from drrkhs._features import draw_evenly
from drrkhs._learn.ascent import Ascent, Family
from drrkhs._learn.kernel import TableKernel
from drrkhs._learn.layout import Layout
from drrkhs._learn.likelihoods import NoisyOutcome, SquaredError, of_labels, of_loss
from drrkhs._learn.prior import Prior, TableFamily
from drrkhs._learn.user import SPREAD, UserFamily, is_network
from drrkhs._stats import traced_folds
from drrkhs._util import (
    CheckedSamples,
    PerRow,
    PerRowLike,
    Points,
    PointsLike,
    RandomKey,
    Scalar,
    ScalarLike,
    as_key,
    cast,
    checks,
    elementwise_grad,
    jit,
    namespace,
    replace,
    special_for,
    two_samples,
)
from drrkhs.kernels import Kernel, as_kernel
from drrkhs.links import Exp, is_steep
from drrkhs.losses import Logistic, Loss, as_loss
from drrkhs.solvers._objective import Risk

MOST_ROWS = 16_000
MOST_CELLS = 2**25  # rows × features; wide tables are learnt on fewer rows
FEWEST_ROWS = 2000
HELD_OUT_FOLDS = 4  # of which one judges a network
SHARED_STEPS = 8  # of a head start: the dearest ones. After more, its fewer rows would have decided
DECISIVENESS = 2.0  # a fit shrinks less than its prior variance does, so the odds count twice
CENTERS = (400, 64), (2500, 128), (9000, 256), (np.inf, 160)  # up to so many rows, so many centres
VECTOR_CENTERS = 256  # a vector's terms have many directions, however few the rows
PILOT_ASCENT_CENTERS = 96  # where networks are to supply the detail
NARROW_CENTERS = {1: 64, 2: 128}  # on so few columns, more leave the table's kernel as it is

Pooled = tuple[Points, PerRow, PerRow]  # both samples as one array, the labels, and the weights


class Learnt(NamedTuple):
    kernel: Kernel
    precisions: PerRow  # how much each row tells about the score there, as an inverse variance

    def checked(self) -> Self:
        if not checks.is_traced(self) and np.isnan(self.precisions).any():
            raise ValueError(
                "kernel could not be learnt, since its evidence was not finite. Check that it is "
                "positive definite and finite on these points, and that `loss` has a finite "
                "curvature."
            )
        return self


class HeadStart(NamedTuple):
    """The first steps of an ascent on some rows, from which one on more rows can go on."""

    theta: Array
    findings: Array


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
    """Learn a kernel for dP/dQ, by its marginal likelihood (the Laplace evidence) and a prior.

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
    samples = two_samples(x_p, x_q, weights_p, weights_q)
    given = None if kernel is None else as_kernel(kernel)
    learnt = _learn_kernel(samples, given, as_loss(loss), as_key(key))
    return learnt.checked().kernel


@jit
def _learn_kernel(
    samples: CheckedSamples, kernel: Kernel | None, loss: Loss, key: RandomKey
) -> Learnt:
    samples, kernel, loss = lax.stop_gradient((samples, kernel, loss))
    x, risk = pool(*samples, Logistic())
    layout = Layout.numeric(x.shape[1])
    limit = most_rows(layout)
    kept = draw_evenly(risk.labels, risk.weights, limit, key) if len(x) > limit else slice(None)
    rows = x[kept], risk.labels[kept], risk.weights[kept]
    return learn(rows, kernel, loss, key, Prior(), layout, ascent_for(len(rows[0]), layout, kernel))


def most_rows(layout: Layout) -> int:
    """How many rows the learner looks at."""
    return max(min(MOST_ROWS, MOST_CELLS // layout.width), FEWEST_ROWS)


def ascent_for(
    rows: int, layout: Layout | None = None, kernel: Kernel | None = None, *, is_pilot: bool = False
) -> Ascent:
    """With the centres that so many rows call for, under a user's kernel or that of a layout."""
    centers = min(next(size for most, size in CENTERS if rows <= most), rows)
    if is_pilot:
        return Ascent(centers=min(PILOT_ASCENT_CENTERS, rows))
    if kernel is not None:
        return Ascent(rate=Ascent.rate / SPREAD, centers=centers)
    if layout and layout.vectors:
        return Ascent(centers=min(VECTOR_CENTERS, rows))
    return Ascent(
        centers=min(centers, NARROW_CENTERS.get(len(layout.fields), centers) if layout else centers)
    )


def learn(
    rows: Pooled,
    kernel: Kernel | None,
    loss: Loss,
    key: RandomKey,
    prior: Prior,
    layout: Layout,
    ascent: Ascent,
    design_effect: ScalarLike = 1.0,
    units: Array | None = None,
    head_start: HeadStart | None = None,
) -> Learnt:
    """`learn_kernel`, on pooled rows with their labels and weights. `units` are the columns'.

    The table's kernel is learnt in NumPy, if the rows are NumPy's.
    """
    xp = namespace(rows)
    x, labels, weights = rows
    prior, ascent, loss = cast((prior, ascent, loss), x.dtype, xp)
    risk = Risk.balanced(loss, labels, weights, design_effect)
    x = xp.where(weights[:, None] > 0, x, x[xp.argmax(weights)])
    keys = jax.random.split(as_key(key))

    judge = None
    if kernel is not None and is_network(kernel):
        # The evidence integrates over the coefficients alone, so it rewards weights that memorise.
        is_held = traced_folds(labels, weights, HELD_OUT_FOLDS) == 0
        judge = Risk.balanced(Logistic(), labels, weights * is_held, design_effect)
        risk = Risk.balanced(loss, labels, weights * ~is_held, design_effect)
    likelihood = of_labels(risk)
    family: Family
    if kernel is None:
        units = xp.ones_like(x[0]) if units is None else units
        family, start = TableFamily.of(x, risk, layout, prior, keys[0], units)
    else:
        centers = ascent.draw(likelihood, xp.zeros_like(risk.weights), keys[0])
        family, start = UserFamily.of(kernel, x, likelihood, centers)
    first, begin = 0, start
    if head_start is not None and isinstance(family, TableFamily):
        is_alike = xp.all(head_start.findings == family.findings)
        first, begin = SHARED_STEPS * is_alike, xp.where(is_alike, head_start.theta, start)
    optimum = ascent(family, likelihood, begin, keys[1], judge, first)
    theta = optimum.theta
    precisions = likelihood.risk.signed_curvatures(likelihood.offset + optimum.scores)
    # Another score may need other terms. A steep one is too uneven for a Gaussian likelihood, and
    # keeps the log-ratio's kernel.
    is_relearnt = not (isinstance(loss.link, Exp) or is_steep(loss.link))
    dispersion: Array | float = 1.0
    if is_relearnt or not isinstance(loss, Logistic):  # which is the likelihood itself
        expansion, dispersion = of_loss(risk, optimum.scores)
    if is_relearnt and judge is None:
        theta = ascent(family, expansion, start, keys[1]).theta
    if kernel is not None:
        return Learnt(family.kernel(theta), precisions)

    # The kernel is shrunk by the odds of the optimum against the prior's point mass at no shift.
    # An effect that the evidence has moved by θ is known about √(1 + θ²) times as well as before.
    narrowing = xp.sum(xp.log1p(optimum.theta**2)) / 2
    odds = optimum.evidence + optimum.log_prior - narrowing - prior.no_shift
    probability = xp.maximum(special_for(odds).expit(DECISIVENESS * odds), 1e-8)
    learnt: Any = family.kernel(theta)
    slope = xp.asarray(elementwise_grad(loss.link.inverse)(jnp.ones((), x.dtype)))  # at the ratio 1
    in_scores = 1.0 if is_relearnt else slope**2
    scales = learnt.scales.times(probability * in_scores / dispersion)
    return Learnt(replace(learnt, scales=scales), precisions)


def learn_head_start(
    rows: Pooled, key: RandomKey, prior: Prior, layout: Layout, ascent: Ascent,
    design_effect: ScalarLike, units: Array,
) -> HeadStart:  # fmt: skip
    x, labels, weights = rows
    prior, ascent = cast((prior, ascent), x.dtype, namespace(x))
    risk = Risk.balanced(Logistic(), labels, weights, design_effect)
    keys = jax.random.split(as_key(key))
    family, start = TableFamily.of(x, risk, layout, prior, keys[0], units)
    optimum = ascent(family, of_labels(risk), start, keys[1], stop=SHARED_STEPS)
    return HeadStart(optimum.theta, family.findings)


def learn_outcome(
    rows: Pooled, key: RandomKey, layout: Layout, ascent: Ascent, units: Array
) -> tuple[TableKernel, Scalar]:
    """The prior covariance of the mean of a standardised `y`, and the variance of its noise."""
    x, y, counts = rows
    xp = namespace(x)
    prior, ascent = cast((Prior(), ascent), x.dtype, xp)
    keys = jax.random.split(as_key(key))
    one = xp.ones((), x.dtype)
    # A row tells about as much as four labels do, whose curvature is ¼.
    risk = Risk(SquaredError(), y, counts / counts.sum(), xp.full(2, 2 * counts.sum()), one)
    family, start = TableFamily.of(x, risk, layout, prior, keys[0], units)
    likelihood = NoisyOutcome(replace(risk, weights=counts), 0 * one, counts, one)
    optimum: Any = ascent(family, likelihood, start, keys[1])
    return family.kernel(optimum.theta), optimum.likelihood.noise
