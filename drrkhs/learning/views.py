"""Fit the fences and the warp of each column."""

import numpy as np
from scipy.special import ndtri

from drrkhs.base.pytree import replace
from drrkhs.learning.kernel import Views

FENCE_TAIL = 0.005
STRAIGHT_WIDTH = 1e3  # in units of a column's range: the warp is then the identity
WARP_GAIN = 3.0  # how many times closer to normal a warp must bring a column


def fit_views(x: np.ndarray, labels: np.ndarray) -> tuple[Views, np.ndarray]:
    """The views of the rows `x`, and which columns the warp bends."""
    lows, highs = zip(*(_fences(x[labels == label]) for label in (1, -1)), strict=True)
    low, high = np.minimum(*lows), np.maximum(*highs)
    x = np.clip(x, low, high)
    *origins, width, bent = np.transpose([_warp(column) for column in np.sort(x, axis=0).T])
    raw = Views(low, high, np.array(origins), width, np.zeros((2, 1)), np.ones((2, 1)))
    both = np.stack(raw(x))
    spread = np.where(np.ptp(x, axis=0) > 0, both.std(axis=1), 1)
    return replace(raw, mean=both.mean(axis=1), spread=spread), bent > 0


def _fences(x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Limits that leave ordinary tails alone, and pull in a stray value."""
    ordered = np.sort(x, axis=0)
    tail = min(1 + int(FENCE_TAIL * len(x)), (len(x) - 1) // 4)
    low, high = ordered[tail], ordered[-1 - tail]
    margin = (high - low) / 2
    is_rare_flag = margin == 0
    return np.where(is_rare_flag, ordered[0], low - margin), np.where(is_rare_flag, ordered[-1], high + margin)


def _warp(ordered: np.ndarray) -> tuple[float, float, float, bool]:
    """The origins and width that make a sorted column's normal quantile plot straightest."""
    levels = (np.arange(min(len(ordered), 100)) + 0.5) / min(len(ordered), 100)
    quantiles = np.interp(levels * len(ordered) - 0.5, np.arange(len(ordered)), ordered)
    distinct = np.unique(quantiles)
    straight = quantiles.mean(), quantiles.mean(), STRAIGHT_WIDTH * (np.ptp(ordered) or 1.0), False
    if len(distinct) < 4:
        return straight
    low, *inner, high = np.quantile(distinct, [0, 0.1, 0.25, 0.4, 0.5, 0.6, 0.75, 0.9, 1])
    # Beyond an end of the data the warp is a logarithm.
    beyond = np.array([0, 0.1, 0.3, 1, 3])
    origins = np.r_[low - beyond * (inner[0] - low), inner, high + beyond * (high - inner[-1])]
    finest = max(min(inner[0] - low, high - inner[-1], inner[4] - inner[2]) / 10, 1e-5 * (inner[5] - inner[1]))
    # With an origin at each end it is a logit, which suits a bounded column.
    pairs = np.vstack([np.c_[origins, origins], [ordered[0], ordered[-1]]])
    widths = np.geomspace(finest, high - low, 14)
    pairs, widths = np.repeat(pairs, len(widths), axis=0), np.tile(widths, len(pairs))
    warps = np.arcsinh((quantiles - pairs[..., None]) / widths[:, None, None]).sum(axis=1)
    warps = np.vstack([quantiles, warps])
    warps = warps - warps.mean(axis=1, keepdims=True)
    normal = ndtri(levels)
    misfit = 1 - (warps @ normal) ** 2 / (np.sum(warps**2, axis=1) * np.sum(normal**2))
    best = np.argmin(np.round(misfit[1:], 9))
    sampling_noise = 2 / len(ordered) + 2e-3
    if misfit[0] - misfit[1 + best] < max(WARP_GAIN * sampling_noise, 0.2 * misfit[0]):
        return straight
    return *pairs[best], widths[best], True
