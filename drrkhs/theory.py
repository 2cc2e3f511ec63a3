"""The convergence rate that the theory promises, and the capacity exponent that it needs."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from drrkhs._core import Comparison, Path, checked_path, training_of
from drrkhs._util import checks, jit, nan_unless
from drrkhs.solvers._objective import noise_level

__all__ = ["Capacity", "capacity", "exponent"]

FEWEST_DIMENSIONS = 2.0
SATURATION = 0.15  # past this share of the centres or rows, the dimension stops growing freely


def exponent(r: float, alpha: float, iterations: int = 1) -> float:
    """The e for which the excess risk falls as N^(−e): 2sα/(2sα + 1), with s = min(r + ½, t).

    Args:
        r: The source exponent: the true score is H^r v, for the Hessian H and a v in the RKHS.
        alpha: The capacity exponent: the effective dimension grows at most as λ^(−1/α).
        iterations: The t of iterated regularization.

    Examples:
        >>> dr.theory.exponent(r=0.5, alpha=1.5)
        0.75
    """
    s = min(checks.positive("r", r, or_zero=True) + 0.5, checks.count("iterations", iterations))
    return 1 - 1 / (2 * s * checks.positive("alpha", alpha) + 1)


class Capacity(NamedTuple):
    """The power law df(λ) ≈ c λ^(−1/α). `rules.LepskiiTheorem(*capacity)` uses it."""

    c: Array
    alpha: Array


def capacity(path: Path) -> Capacity:
    """Fit a power law to the effective dimension along a path.

    It uses the grid points whose fits have at least 2 degrees of freedom, and at most 15 % as many
    as there are centres or rows. A kernel whose eigenvalues fall faster than any power, such as
    the Gaussian, gives a large α that describes this grid alone.

    Examples:
        >>> problem = dr.datasets.periodic(0.5)
        >>> path = dr.fit_path(*problem.sample(200), kernel=problem.kernel, centers=200)
        >>> c, alpha = dr.theory.capacity(path)
    """
    found = _capacity(checked_path(path))
    if not checks.is_traced(found) and not found.alpha > 0:
        raise ValueError(
            "path has fewer than two valid fits whose dimension is neither tiny nor saturated. "
            "Fit it on a finer grid `lams`, with more rows or more centres."
        )
    return found


@jit
def _capacity(path: Path) -> Capacity:
    path = lax.stop_gradient(path)
    problem = training_of(path).problem
    comparison = Comparison.of(path)
    shifted = comparison.curvature + path.lams[:, None]
    dimensions = jnp.sum(comparison.noise / shifted, axis=1) / noise_level(*problem.risk.sizes)
    freedom = jnp.sum(comparison.curvature / shifted, axis=1)
    most = SATURATION * jnp.minimum(jnp.sum(problem.active), jnp.sum(problem.risk.sizes))
    used = path.valid & (freedom >= FEWEST_DIMENSIONS) & (freedom <= most)
    x, y = jnp.log(jnp.stack([path.lams, dimensions]))
    mean_x, mean_y = (jnp.mean(each, where=used) for each in (x, y))
    alpha = -jnp.sum((x - mean_x) ** 2, where=used) / jnp.sum(
        (x - mean_x) * (y - mean_y), where=used
    )
    return Capacity(jnp.exp(mean_y + mean_x / alpha), nan_unless(jnp.sum(used) > 1, alpha))
