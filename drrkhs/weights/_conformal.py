"""Conformal prediction under covariate shift."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from drrkhs._util import checks, float_dtype, kish_size, nan_unless, normalized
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
    ratios, weights = checks.ratios("ratios", ratios, "weights", weights)
    checks.vector("scores", scores, len(ratios))
    scores, _ = checks.weighted("scores", scores, "weights", weights)
    new_ratios = checks.positive("new_ratios", new_ratios, max_ndim=1, or_zero=True)
    coverage = checks.probability("coverage", coverage)
    order = scores.argsort()
    ranks, is_valid = _ranks(order, ratios, new_ratios, coverage, weights, scores != scores)
    dtype = float_dtype(scores, ratios)
    if isinstance(scores, np.ndarray) and not np.can_cast(scores.dtype, dtype):
        if not checks.is_traced(ranks):
            return np.where(is_valid, np.append(scores[order], np.inf)[np.asarray(ranks)], np.nan)
        rounded = scores.astype(dtype)
        scores = np.where(rounded < scores, np.nextafter(rounded, np.inf), rounded)
    return nan_unless(is_valid, jnp.append(jnp.asarray(scores, dtype)[order], jnp.inf)[ranks])


@jax.jit
def _ranks(
    order: Array,
    ratios: PerRow,
    new_ratios: Array,
    coverage: Scalar,
    weights: PerRow | None,
    is_nan: Array,
) -> tuple[Array, Array]:
    """Where each bound stands among the ordered scores, and whether its inputs were valid."""
    dtype = float_dtype(ratios)
    shares = normalized(weights, len(order), dtype)
    below = jnp.cumsum(jnp.where(shares == 0, 0, shares * ratios)[order])
    # The new point's own mass stands at infinity. Rounding must not push an exact rank up by one.
    needed = coverage * (below[-1] + new_ratios / kish_size(shares))
    ranks = jnp.searchsorted(below, needed * (1 - 4 * jnp.finfo(dtype).eps))
    return ranks, jnp.all(~is_nan & (ratios >= 0), where=shares != 0) & (needed >= 0)
