"""The Riesz representer of a linear functional, by one ridge regression for all λ.

See Chernozhukov, Newey and Singh, "Automatic debiased machine learning of causal and structural
effects", 2022. A density ratio is the representer of a mean under P.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.tree_util import Partial
from jax.typing import ArrayLike
from jaxtyping import Float

from drrkhs._core import Comparison, checked_centers, median_distance, spanning_grid
from drrkhs._features import draw_evenly, inverse_factor, jittered, rounding_jitter
from drrkhs._stats import Ridge, kish_size, moments, normalized
from drrkhs._util import (
    Gram,
    Module,
    PerLam,
    PerRow,
    Points,
    PointsLike,
    RandomKey,
    Scalar,
    ScalarLike,
    as_key,
    cast,
    checks,
    float_dtype,
    jit,
    map_rows,
    matmul,
    nan_unless,
)
from drrkhs.kernels import Constant, Gaussian, Kernel, Linear, Warped, as_kernel
from drrkhs.rules._rules import CALIBRATED, balanced_agreement

Functional = Callable[[Callable[[Points], PerRow], Points], Array]

# Set with benchmarks/representers.py.
MOST_LEVERAGE = 0.2
MOST_PULL = 0.1  # the same for the functional's values, over α's mean square
EXEMPT_ROWS = 2
LONGEST_RANGE = 10.0  # of a scaled column, so that a rare value is not blown up
GRID_SIZE = 48
MOST_CELLS = 2**28  # rows × centres
FEWEST_CENTERS = 32
CENTERS_AT_ONCE = 64  # a functional that differentiates holds so many copies of the rows
NONLINEAR = 0.05  # more than rounding explains, even in a finite difference


class Representer(Module):
    """The function α with E m(f, X) = E α(X) f(X) for every f. Call it on rows.

    Attributes:
        lams: The increasing grid.
        index: The grid point that the Lepskii rule chose, whose λ is `lam`. If the fit failed it
            is −1, and α is NaN.
        kernel, centers, coefficients: α(x) = Σ_j coefficients[index, j] · kernel(x, centers_j).
    """

    kernel: Kernel
    centers: Points
    coefficients: Float[Array, "lams centers"]
    lams: PerLam
    index: Array

    @property
    def lam(self) -> Scalar:
        return self.lams[self.index]

    def __call__(self, x: PointsLike) -> PerRow:
        """α at each row."""
        return self.path(x)[self.index]

    def path(self, x: PointsLike) -> Float[Array, "lams rows"]:
        """The same at every λ of the grid."""
        return _path(self, checks.points("x", x, self.centers.shape[-1]))

    def __repr__(self) -> str:
        return f"Representer(lam={self.lam}, centers={self.centers.shape[-2]})"


@jit
def _path(alpha: Representer, x: Points) -> Float[Array, "lams rows"]:
    def of_block(rows: Points) -> Array:
        return matmul(alpha.kernel(rows, alpha.centers), alpha.coefficients.T)

    values = map_rows(of_block, x.astype(alpha.centers.dtype), len(alpha.centers)).T
    return nan_unless(jnp.all(jnp.isfinite(x), axis=1), values)


def riesz(
    x: PointsLike,
    functional: Functional,
    *,
    kernel: Kernel | None = None,
    lams: Float[ArrayLike, " lams"] | None = None,
    centers: int | PointsLike | None = None,
    key: RandomKey | None = None,
) -> Representer:
    """The Riesz representer α of the linear functional f ↦ E m(f, X).

    It minimises ½ mean[α(x)²/2 − m(α, x)] + (λ/2)‖α‖², and the Lepskii rule chooses λ. With
    m(f) = f(x_p) that is `fit` with `losses.KuLSIF()`, at the same λ. The function is pure: it
    works under `jit`, `vmap` and `grad`, also in the values that `functional` closes over.

    Args:
        x: The sample, of shape (rows, columns) or (rows,).
        functional: `functional(f, x)` gives m for each row, and is linear in f. Both f and it take
            rows of shape (rows, columns), and f gives a value for each. It may differentiate f, or
            evaluate it on another sample.
        kernel: By default a constant, a linear kernel and a Gaussian at the median distance, on
            standardised columns.
        lams: The grid, or one λ. By default it reaches from an overfitted α to 0.
        centers: As in `fit`. Rows × centres may be at most 2²⁸, and by default are half of that at
            most.
        key: The random key that draws the centres. By default the draw is fixed.

    Raises:
        ValueError: If `functional` is not linear, or not finite. Under a transformation α is NaN.

    Examples:
        >>> x = dr.datasets.gaussians(0.0).sample(200)[0]
        >>> alpha = dr.riesz(x, lambda f, x: f(x + 0.3) - f(x), centers=30)
        >>> weights = alpha(x)
    """
    rows = checks.matrix("x", x)
    if len(rows) < 2:
        raise ValueError(f"x has shape {rows.shape}. Pass at least 2 rows, with one point in each.")
    checks.finite("x", rows)
    if not callable(functional):
        raise TypeError(f"functional is {functional!r}. Pass one such as lambda f, x: f(x + 1).")
    grid = None if lams is None else checks.positive("lams", lams, max_ndim=1)
    count, points = checked_centers(centers, *rows.shape)
    if centers is None:
        count = min(count, max(MOST_CELLS // 2 // len(rows), FEWEST_CENTERS))
    if count * len(rows) > MOST_CELLS:
        raise ValueError(
            f"x has {len(rows):,} rows, which on {count:,} centres pass the limit of "
            f"{MOST_CELLS:,} rows × centres. Pass fewer of either."
        )
    given = None if kernel is None else as_kernel(kernel)
    rows, kernel, points = _basis(rows, given, points, as_key(key), count=count)
    # Not compiled here, or a function would keep the first values of the globals that it reads.
    values = _on_sections(functional, rows, kernel, points)
    alpha = represent(rows, None, kernel, points, values, grid)
    if not checks.is_traced(alpha.index) and int(alpha.index) < 0:
        checks.warn(
            "The fit failed, and α is NaN. Check that the kernel is positive definite and finite "
            "on these points."
        )
    return alpha


@partial(jit, static_argnames=["count"])
def _basis(
    x: Points, kernel: Kernel | None, centers: Points | None, key: RandomKey, *, count: int
) -> tuple[Points, Kernel, Points]:
    """The rows, the kernel and the centres, in one dtype."""
    x = x.astype(float_dtype(x))
    ones = jnp.ones_like(x[:, 0])
    if centers is None:
        centers = x if count == len(x) else x[draw_evenly(ones, ones, count, key)]
    if kernel is None:
        fixed = lax.stop_gradient(x)
        mean, variance = moments(fixed, None)
        spread = jnp.maximum(jnp.sqrt(variance), jnp.ptp(fixed, axis=0) / LONGEST_RANGE)
        scaled = Partial(_standardized, mean, jnp.where(spread > 0, spread, 1))
        distance = median_distance(scaled(fixed), ones, ones)
        kernel = Warped(Constant() + Linear(distance) + Gaussian(distance), scaled)
    return x, cast(kernel, x.dtype), centers.astype(x.dtype)


def _standardized(mean: Array, spread: Array, x: Points) -> Points:
    return (x - mean) / spread


def _on_sections(functional: Functional, x: Points, kernel: Kernel, centers: Points) -> Gram:
    """m(k(·, c), x) for each row and centre, from which linearity gives m of any fit."""

    def of_sum(coefficients: Array, at: Points) -> PerRow:
        def f(rows: PointsLike) -> PerRow:
            return matmul(kernel(checks.points("f's argument", rows, x.shape[1]), at), coefficients)

        values = jnp.asarray(functional(f, x), x.dtype)
        return jnp.asarray(checks.vector("functional(f, x)", values))

    mixture = jnp.array([-2, 1], x.dtype)
    mixed = of_sum(mixture, centers[np.array([0, -1])])
    of_center = partial(of_sum, jnp.ones(1, x.dtype))
    values = lax.map(jax.checkpoint(of_center), centers[:, None], batch_size=CENTERS_AT_ONCE)
    parts = mixture[:, None] * values[np.array([0, -1])]
    gap, size = map(jnp.linalg.norm, lax.stop_gradient((mixed - parts.sum(axis=0), parts)))
    is_linear = gap <= NONLINEAR * size
    if not checks.is_traced(is_linear) and not is_linear:
        raise ValueError(
            f"functional is not {'linear in f' if np.isfinite(gap) else 'finite'} on these rows. "
            "It must give 0 for f = 0, and the sum of its values for a sum of functions."
        )
    return nan_unless(is_linear, values.T)


@jit
def represent(
    x: Points,
    weights: PerRow | None,
    kernel: Kernel,
    centers: Points,
    values: Gram,
    lams: Any = None,
    design_effect: ScalarLike = 1.0,
) -> Representer:
    """From the functional's `values` on the centres' kernel functions, at the rows or at others."""
    shares = normalized(weights, x)
    value_shares = shares if len(values) == len(x) else normalized(None, values)
    among = kernel(centers, centers)
    # The whitening is only a change of coordinates, so it carries no derivative.
    inverse, jitter = inverse_factor(lax.stop_gradient(among), rounding_jitter(len(among), x.dtype))
    raised = jittered(among, jitter)
    change = raised - lax.stop_gradient(raised)
    penalty = jnp.eye(len(among), dtype=x.dtype) + matmul(inverse, matmul(change, inverse.T))
    phi = matmul(kernel(x, centers), inverse.T)
    targets = matmul(values, inverse.T)
    hessian = matmul(phi.T * shares, phi) / 2
    pull = matmul(value_shares, targets) / 2

    ridge = Ridge.of(lax.stop_gradient(hessian))
    grid = spanning_grid(ridge.spectrum.sum(), design_effect / kish_size(shares), GRID_SIZE)
    grid = lax.stop_gradient(grid) if lams is None else jnp.sort(cast(lams, x.dtype).ravel())

    def solve(lam: Scalar) -> Array:
        """θ = (Ĥ + λ)⁻¹ b. Its derivative needs none of the eigenvectors', which may not exist."""
        return lax.custom_linear_solve(
            lambda theta: matmul(hessian + lam * penalty, theta),
            pull,
            lambda _, vector: ridge.slopes(vector, lax.stop_gradient(lam))[:, 0],
            symmetric=True,
        )

    thetas = jax.vmap(solve)(grid)
    sides = (phi, shares), (targets, value_shares)
    index = _chosen(*lax.stop_gradient((ridge, grid, thetas, *sides, design_effect)))
    coefficients = nan_unless(index >= 0, matmul(thetas, inverse))
    return Representer(kernel, centers, coefficients, grid, index)


def _chosen(
    ridge: Ridge,
    lams: PerLam,
    thetas: Float[Array, "lams centers"],
    rows: tuple[Gram, PerRow],
    targets: tuple[Gram, PerRow],
    design_effect: ScalarLike,
) -> Array:
    """The Lepskii rule, among the λ at which the rows' norm can stand for the true one.

    Where single rows have much leverage it cannot: α is then free to grow between them. So it is
    where the functional looks beyond the rows.
    """

    def is_spread(features: Gram, shares: PerRow, most: ScalarLike) -> Array:
        leverages = shares[:, None] / 2 * ridge.leverages(features, lams)
        return jnp.sum(leverages > most, axis=0) <= EXEMPT_ROWS

    phi, shares = rows
    values, value_shares = targets
    usual_lam = ridge.spectrum.sum() / kish_size(shares)
    pilot = matmul(phi, ridge.slopes(matmul(value_shares, values) / 2, usual_lam))[:, 0]
    is_valid = is_spread(*rows, MOST_LEVERAGE)
    is_valid &= is_spread(*targets, MOST_PULL * matmul(shares, pilot**2))
    is_valid = is_valid.at[-1].set(True) & jnp.all(jnp.isfinite(thetas), axis=1) & (lams > 0)
    comparison = _comparison(ridge, thetas, rows, targets, design_effect)
    return balanced_agreement(comparison, lams, 1, is_valid, CALIBRATED).index


def _comparison(
    ridge: Ridge,
    thetas: Float[Array, "lams centers"],
    rows: tuple[Gram, PerRow],
    targets: tuple[Gram, PerRow],
    design_effect: ScalarLike,
) -> Comparison:
    """A row adds (α φ − m(φ))/2 to the gradient, whose noise is taken along each axis."""
    (phi, shares), (values, value_shares) = rows, targets
    thetas, phi, values = (matmul(each, ridge.axes) for each in (thetas, phi, values))
    alphas = matmul(thetas, phi.T)
    values -= matmul(value_shares, values)
    means = matmul(alphas * shares, phi)
    squares = matmul((alphas * shares) ** 2, phi**2)
    squares += means * (means * jnp.sum(shares**2) - 2 * matmul(alphas * shares**2, phi))
    squares += matmul(value_shares**2, values**2)
    if len(values) == len(phi):  # both terms are of one row
        squares -= 2 * matmul(alphas * shares**2, phi * values)
        squares += 2 * means * matmul(shares**2, values)

    gaps = (thetas[:, None] - thetas) ** 2
    curvature = jnp.broadcast_to(ridge.spectrum, thetas.shape)
    noise = design_effect * jnp.abs(squares) / 4
    return Comparison(matmul(gaps, ridge.spectrum), gaps.sum(axis=2), curvature, curvature, noise)
