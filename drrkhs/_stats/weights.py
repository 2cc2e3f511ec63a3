"""Weights of rows: what they leave a sample worth, and how far they bring it to another."""

from typing import Any

import numpy as np
from jax import lax

from drrkhs._util import Weighted, float_dtype, matmul, namespace, nan_unless

PRIOR_COUNT = 10
PRIOR_INDEX = 0.5


def normalized(weights: Any, like: Any) -> Any:
    """Weights for the rows of `like` that sum to 1, or NaN if none do. A 0 has no gradient."""
    xp = namespace(weights, like)
    dtype = float if xp is np else float_dtype(like)
    if weights is None:
        return xp.full(like.shape[0], 1 / like.shape[0], dtype)
    weights = xp.asarray(weights, dtype)
    largest = weights.max() if xp is np else lax.stop_gradient(weights.max())
    kept = xp.where(weights == 0, 0, weights) / largest
    return nan_unless((largest > 0) & (kept.sum() > 0), kept / kept.sum())


def kish_size(weights: Any) -> Any:
    """The effective sample size (Σw)²/Σw² (Kish, 1965)."""
    return weights.sum() ** 2 / (weights**2).sum()


def frequency_weights(weights: Any) -> Any:
    """Weights that sum to their effective size, so that a likelihood counts them rightly."""
    return weights * weights.sum() / (weights**2).sum()


def moments(values: Any, weights: Any) -> tuple[Any, Any]:
    """The weighted mean and variance of each column. A constant gets no variance at all."""
    shares = normalized(weights, values)
    mean = values[0] + matmul(shares, values - values[0])
    return mean, matmul(shares, (values - mean) ** 2)


def standardized_difference(gap: Any, before_p: Any, before_q: Any) -> Any:
    """The SMD: a `gap` of means over √((s²_P + s²_Q)/2), from the `moments` before weighting.

    A column that is constant within each sample takes its spread over both.
    """
    xp = namespace(gap)
    spread = xp.sqrt((before_p[1] + before_q[1]) / 2)
    between = abs(before_p[0] - before_q[0])
    rounding = 1e-13 * xp.maximum(abs(before_p[0]), abs(before_q[0]))
    fallback = xp.where(between > rounding, between / 2, np.inf)
    return gap / xp.where(spread > rounding, spread, fallback)


def tail_index(weights: np.ndarray) -> float:
    """The shape of a generalised Pareto fit to the largest weights; NaN if too few of them differ.

    It follows Vehtari, Simpson, Gelman, Yao and Gabry (JMLR, 2024): the estimator of Zhang and
    Stephens (Technometrics, 2009), pulled toward 0.5 as if by ten more observations.
    """
    longest = int(np.ceil(min(len(weights) / 5, 3 * np.sqrt(len(weights)))))
    largest = np.sort(weights)[-longest - 1 :]
    excess = largest[largest > largest[0]] - largest[0]
    if len(np.unique(excess)) < 5:
        return float("nan")
    count = len(excess)
    steps = 30 + int(np.sqrt(count))
    quartile = excess[int(count / 4 + 0.5) - 1]
    rates = 1 / excess[-1] + (1 - np.sqrt(steps / (np.arange(steps) + 0.5))) / (3 * quartile)
    shapes = np.log1p(-np.outer(rates, excess)).mean(axis=1)
    profile = count * (np.log(-rates / shapes) - shapes)
    rate = np.average(rates, weights=np.exp(profile - profile.max()))
    total = np.log1p(-rate * excess).sum() + PRIOR_COUNT * PRIOR_INDEX
    return float(total / (count + PRIOR_COUNT))


def reliable_index(rows: int) -> float:
    """The index past which the same authors find a weighted mean of so many rows unreliable."""
    return min(1 - 1 / np.log10(max(rows, 10)), 0.7)


def truncated(seen: Weighted, target: Weighted) -> Any:
    """Importance weights with mean 1, from the log-ratios of the rows that are `seen`.

    A fit that has not seen an outlying row can give it any ratio. So ratios are at most √rows times
    their mean (Ionides, 2008), and that mean counts as at most 1, which is its true value. A ratio
    that half of the `target` reaches is no outlier's, so the limit is never below that.
    """
    xp = namespace(seen, target)
    ratios = xp.exp(seen.values)
    limit = len(ratios) ** 0.5 * xp.minimum(xp.average(ratios, weights=seen.weights), 1)
    median = xp.quantile(target.values, 0.5, weights=target.weights, method="inverted_cdf")
    kept = seen.weights * xp.minimum(ratios, xp.maximum(limit, xp.exp(median)))
    return kept / kept.mean()
