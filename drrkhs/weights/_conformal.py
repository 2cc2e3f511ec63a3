"""Conformal prediction under covariate shift."""

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from drrkhs._core.pooling import float_dtype, normalized
from drrkhs._util import checks
from drrkhs._util.arrays import nan_unless


def conformal_quantile(
    scores: ArrayLike,
    ratios: ArrayLike,
    new_ratios: ArrayLike,
    *,
    coverage: float = 0.9,
    weights: ArrayLike | None = None,
) -> Array:
    """For each new point from P, a bound that its score stays under with probability `coverage`.

    The method is that of Tibshirani, Barber, Candès and Ramdas (NeurIPS, 2019). The bound is
    infinite where the calibration rows are too few to vouch for a point. A pure function.

    Args:
        scores: Such as the absolute residuals of a model, on calibration rows from Q.
        ratios: The ratio at those rows.
        new_ratios: The ratio at the new points, on the same scale.
        coverage: The wanted probability.
        weights: Survey weights of the calibration rows. With them the coverage is asymptotic.
    """
    ratios, weights = checks.ratios("ratios", ratios, "weights", weights)
    checks.vector("scores", scores, len(ratios))
    scores, _ = checks.weighted("scores", scores, "weights", weights)
    new_ratios = checks.positive("new_ratios", new_ratios, max_ndim=1, or_zero=True)
    return _quantile(scores, ratios, new_ratios, checks.probability("coverage", coverage), weights)


@jax.jit
def _quantile(
    scores: Array, ratios: Array, new_ratios: Array, coverage: Array, weights: Array | None
) -> Array:
    dtype = float_dtype(scores, ratios)
    shares = normalized(weights, len(scores), dtype)
    order = jnp.argsort(scores)
    below = jnp.cumsum(jnp.where(shares == 0, 0, shares * ratios)[order])
    # The new point's own mass stands at infinity. Rounding must not push an exact rank up by one.
    needed = coverage * (below[-1] + new_ratios * jnp.sum(shares**2))
    ranks = jnp.searchsorted(below, needed * (1 - 4 * jnp.finfo(dtype).eps))
    is_valid = jnp.all(~jnp.isnan(scores) & (ratios >= 0), where=shares != 0) & (needed >= 0)
    return nan_unless(is_valid, jnp.append(scores[order].astype(dtype), jnp.inf)[ranks])
