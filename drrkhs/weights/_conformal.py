"""Conformal prediction under covariate shift."""

import jax.numpy as jnp
import numpy as np
from jax import Array

from drrkhs._util import (
    checks,
    compiled,
    float_dtype,
    kish_size,
    nan_unless,
    normalized,
    same_order,
)
from drrkhs._util.shapes import Numbers, PerRow, PerRowLike, Scalar


def conformal_quantile(
    scores: PerRowLike,
    ratios: PerRowLike,
    new_ratios: PerRowLike,
    *,
    coverage: float = 0.9,
    weights: PerRowLike | None = None,
) -> Numbers:
    """For each new point from P, a bound that its score stays under with probability `coverage`.

    The method is that of Tibshirani, Barber, Candès and Ramdas (NeurIPS, 2019). The bound is
    one of the scores, or infinite where the calibration rows are too few to vouch for a point. A
    pure function. Scores that are more precise than JAX's floats give a NumPy array, or under a
    transformation the next float up.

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
    same_order(scores=scores, ratios=ratios, weights=weights)
    ratios, weights = checks.ratios("ratios", ratios, "weights", weights)
    checks.vector("scores", scores, len(ratios))
    scores, _ = checks.weighted("scores", scores, "weights", weights)
    new_ratios = checks.positive("new_ratios", new_ratios, max_ndim=1, or_zero=True)
    if (scale := checks.scale_of(ratios)) != 1:
        ratios, new_ratios = ratios / scale, new_ratios / scale
    coverage = checks.probability("coverage", coverage)
    dtype = float_dtype(scores, ratios)
    if not isinstance(scores, np.ndarray) or np.can_cast(scores.dtype, dtype):
        return _bounds(scores, ratios, new_ratios, coverage, weights)
    # Their ranks stand in for scores that are too precise.
    order, is_nan = scores.argsort(), np.isnan(scores)
    ranks = _bounds(
        np.where(is_nan, np.nan, order.argsort()), ratios, new_ratios, coverage, weights
    )
    if not checks.is_traced(ranks):
        places = np.nan_to_num(np.asarray(ranks), posinf=len(scores)).astype(int)
        return np.where(np.isnan(ranks), np.nan, np.append(scores[order], np.inf)[places])
    rounded = scores.astype(dtype)
    rounded = np.where(rounded < scores, np.nextafter(rounded, np.inf), rounded)
    return _bounds(rounded, ratios, new_ratios, coverage, weights)


@compiled
def _bounds(
    scores: PerRow, ratios: PerRow, new_ratios: Array, coverage: Scalar, weights: PerRow | None
) -> Array:
    dtype, order = float_dtype(scores, ratios), scores.argsort()
    shares = normalized(weights, len(order), dtype)
    below = jnp.cumsum(jnp.where(shares == 0, 0, shares * ratios)[order])
    # The new point's own mass stands at infinity. Rounding must not push an exact rank up by one.
    needed = coverage * (below[-1] + new_ratios / kish_size(shares))
    ranks = jnp.searchsorted(below, needed * (1 - 4 * jnp.finfo(dtype).eps))
    is_valid = jnp.all((scores == scores) & (ratios >= 0), where=shares != 0) & (needed >= 0)
    return nan_unless(is_valid, jnp.append(scores.astype(dtype)[order], jnp.inf)[ranks])
