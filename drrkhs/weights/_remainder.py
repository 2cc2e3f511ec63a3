"""What keeps a doubly robust mean and its interval sound when rows are few or weights extreme."""

import numpy as np

from drrkhs._estimate import Overlap
from drrkhs._util import kish_size

HIDDEN_TERMS = 6.0  # along which both fits can be off by their noise; from benchmarks/coverage.py
MISSED_ROWS = 1.88  # n rows miss a share of 3.7/n one time in 40, and 3.7 is 1.96 times this
FEWEST_EVENTS = 5


def truncated(
    log_ratios: np.ndarray, weights: np.ndarray, in_target: np.ndarray, weights_p: np.ndarray
) -> np.ndarray:
    """The rows' weights, with ratios of at most √rows times their mean (Ionides, 2008).

    A fit that has not seen an outlying row can give it any ratio, and the regression any residual.
    So the mean counts as at most 1, which is its true value. And a log-ratio that half of those
    `in_target` reach is no outlier's, so the limit is never below that.
    """
    ratios = np.exp(log_ratios)
    limit = np.sqrt(len(ratios)) * min(np.average(ratios, weights=weights), 1)
    common = np.quantile(in_target, 0.5, weights=weights_p, method="inverted_cdf")
    kept = weights * np.minimum(ratios, max(limit, np.exp(common)))
    return kept / kept.mean()


def unseen_variance(
    y: np.ndarray, residuals: np.ndarray, weights_p: np.ndarray, weights_q: np.ndarray, gap: float
) -> np.ndarray:
    """Of both fits' errors multiplied, of a rare outcome that Q missed, and of the `gap` beyond Q.

    The rare outcome is taken to differ by the residuals' range, or by 1 for an unseen event.
    Its share of P exceeds its share of Q by a ratio that the samples' noise can hide.
    """
    m, n = kish_size(weights_p), kish_size(weights_q)
    product = HIDDEN_TERMS * (1 / m + 1 / n) / n * np.var(y, axis=0)
    spans = np.where(np.ptp(y, axis=0) > 0, np.ptp(residuals, axis=0), 1)
    missed = min(MISSED_ROWS / n * np.exp(1.96 * np.sqrt(1 / m + 1 / n)), 1 / 1.96)
    return product + (missed * spans) ** 2 + gap**2 * np.var(residuals, axis=0)


def outcome_range(y: np.ndarray) -> tuple[float, float]:
    """The values that an outcome can take where it was not seen. Only two-valued ones tell."""
    if np.isin(y, [0, 1]).all():
        return 0.0, 1.0
    values = np.unique(y)
    return (values[0], values[1]) if len(values) == 2 else (-np.inf, np.inf)


def leeway(overlap: Overlap, y: np.ndarray) -> float:
    """How far the share that no rows cover could move a mean (Manski, 1990)."""
    lowest, highest = outcome_range(y)
    return overlap.uncovered * (highest - lowest) if overlap.is_poor else 0.0


def thin_evidence(name: str, y: np.ndarray) -> list[str]:
    """A warning if an outcome that is not 0 or 1 hardly varies, so that its range is unknown."""
    varying = len(y) - np.unique(y, return_counts=True)[1].max()
    if varying >= min(FEWEST_EVENTS, len(y) - 1) or np.isin(y, [0, 1]).all():
        return []
    return [
        f"{name} has one value in all but {varying} of its {len(y):,} rows. The interval allows "
        "for a rare value like those seen, and only more rows can rule out a larger one."
    ]
