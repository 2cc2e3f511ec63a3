"""What keeps a doubly robust mean and its interval sound when rows are few or weights extreme."""

import numpy as np

from drrkhs._util import kish_size, padded
from drrkhs.weights._importance import from_ratios

# Set with benchmarks/coverage.py.
HIDDEN_TERMS = 6.0  # along which both the ratio and the regression can be off by their noise
FEWEST_OUTCOMES = 15
FEWEST_EVENTS = 5


def truncated(ratios: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The rows' weights, with ratios of at most √rows times their mean (Ionides, 2008).

    A fit that has not seen an outlying row can give it any ratio, and the regression any residual.
    """
    shaped = from_ratios(padded(ratios), weights=padded(weights), clip=len(ratios) ** 0.5)
    kept = np.asarray(shaped, float)[: len(ratios)]
    return kept / kept.mean()


def unseen_variance(
    y: np.ndarray, residuals: np.ndarray, weights_p: np.ndarray, weights_q: np.ndarray, gap: float
) -> np.ndarray:
    """Of the product of both fits' errors, and of the regression on the share `gap` beyond Q."""
    m, n = kish_size(weights_p), kish_size(weights_q)
    product = HIDDEN_TERMS * (1 / m + 1 / n) / n * np.var(y, axis=0)
    return product + gap**2 * np.var(residuals, axis=0)


def thin_evidence(name: str, y: np.ndarray) -> list[str]:
    """A warning if the rows may have missed what matters in the outcome, which no interval sees."""
    varying = min(len(y) - np.unique(c, return_counts=True)[1].max() for c in np.atleast_2d(y.T))
    if len(y) >= FEWEST_OUTCOMES and varying >= FEWEST_EVENTS:
        return []
    cause = "rows" if len(y) < FEWEST_OUTCOMES else f"rows, and all but {varying} have one value"
    return [
        f"{name} was seen on {len(y):,} {cause}. A rare value may not have shown up in them, so "
        "the interval can be too narrow. Only more rows can tell."
    ]
