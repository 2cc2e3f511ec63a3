"""Bring rows on the host to a standard scale."""

import numpy as np
from scipy import special, stats


def normal_scores(x: np.ndarray) -> np.ndarray:
    """The normal quantile of each value's rank in its column. Ties share their mean rank."""
    return special.ndtri((stats.rankdata(x, axis=0) - 0.5) / len(x))


def inverse_root(gram: np.ndarray, floor: float) -> np.ndarray:
    spectrum, axes = np.linalg.eigh(gram)
    return axes / np.sqrt(np.abs(spectrum) + floor)
