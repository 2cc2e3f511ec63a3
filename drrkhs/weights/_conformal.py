"""Conformal prediction under covariate shift."""

import jax
import jax.numpy as jnp
from jax import Array

from drrkhs._util import checks, float_dtype, kish_size, nan_unless, normalized
from drrkhs._util.shapes import PerRow, PerRowLike, Scalar


def conformal_quantile(
    scores: PerRowLike,
    ratios: PerRowLike,
    new_ratios: PerRowLike,
    *,
    coverage: float = 0.9,
    weights: PerRowLike | None = None,
) -> PerRow:
    """For each new point from P, a bound that its score stays under with probability `coverage`.

    The method is that of Tibshirani, Barber, Candès and Ramdas (NeurIPS, 2019). The bound is
    infinite where the calibration rows are too few to vouch for a point. A pure function.

    Args:
        scores: Such as the absolute residuals of a model, on calibration rows from Q.
        ratios: The ratio at those rows.
        new_ratios: The ratio at the new points, on the same scale.
        coverage: The wanted probability.
        weights: Survey weights of the calibration rows. With them the coverage is asymptotic.

    Examples:
        >>> float(dr.weights.conformal_quantile([1, 2, 3], [1, 1, 1], 1.0, coverage=0.75))
        3.0
    """
    ratios, weights = checks.ratios("ratios", ratios, "weights", weights)
    checks.vector("scores", scores, len(ratios))
    scores, _ = checks.weighted("scores", scores, "weights", weights)
    new_ratios = checks.positive("new_ratios", new_ratios, max_ndim=1, or_zero=True)
    return _quantile(scores, ratios, new_ratios, checks.probability("coverage", coverage), weights)


@jax.jit
def _quantile(
    scores: PerRow, ratios: PerRow, new_ratios: Array, coverage: Scalar, weights: PerRow | None
) -> Array:
    dtype = float_dtype(scores, ratios)
    shares = normalized(weights, len(scores), dtype)
    order = jnp.argsort(scores)
    below = jnp.cumsum(jnp.where(shares == 0, 0, shares * ratios)[order])
    # The new point's own mass stands at infinity. Rounding must not push an exact rank up by one.
    needed = coverage * (below[-1] + new_ratios / kish_size(shares))
    ranks = jnp.searchsorted(below, needed * (1 - 4 * jnp.finfo(dtype).eps))
    is_valid = jnp.all(~jnp.isnan(scores) & (ratios >= 0), where=shares != 0) & (needed >= 0)
    return nan_unless(is_valid, jnp.append(scores[order].astype(dtype), jnp.inf)[ranks])
