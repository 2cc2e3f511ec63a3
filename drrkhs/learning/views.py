"""Fit the fences and the warp of each column."""

import numpy as np
from scipy.special import ndtri

from drrkhs.base.pytree import replace
from drrkhs.learning.kernel import Views

FENCE_TAIL = 0.005
STRAIGHT_WIDTH = 1e3  # in units of a column's range: the warp is then the identity
WARP_GAIN = 3.0  # how far a warp must straighten a column, in units of the sampling noise
QUANTILES = 64


def fit_views(x: np.ndarray, labels: np.ndarray) -> tuple[Views, np.ndarray]:
    """The views of the rows `x`, and which columns the warp bends."""
    lows, highs = zip(*(_fences(x[labels == label]) for label in (1, -1)), strict=True)
    low, high = np.minimum(*lows), np.maximum(*highs)
    x = np.clip(x, low, high)
    sides = [np.sort(x[labels == label], axis=0).T for label in (1, -1)]
    *origins, width, bent = np.transpose([_warp(columns) for columns in zip(*sides, strict=True)])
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
    return np.where(is_rare_flag, ordered[0], low - margin), np.where(
        is_rare_flag, ordered[-1], high + margin
    )


def _warp(sides: tuple[np.ndarray, ...]) -> tuple[float, float, float, bool]:
    """The origins and width that best straighten the normal quantile plots of both sorted sides."""
    levels = (np.arange(QUANTILES) + 0.5) / QUANTILES
    ranks = [(levels * len(side)).astype(int) for side in sides]
    quantiles = np.array([side[rank] for side, rank in zip(sides, ranks, strict=True)])
    normal = np.array(
        [ndtri((rank + 0.5) / len(side)) for side, rank in zip(sides, ranks, strict=True)]
    )
    distinct = np.unique(quantiles)
    ends = min(side[0] for side in sides), max(side[-1] for side in sides)
    straight = distinct.mean(), distinct.mean(), STRAIGHT_WIDTH * (ends[1] - ends[0] or 1.0), False
    if len(distinct) < 4:
        return straight

    low, *inner, high = np.quantile(distinct, [0, 0.1, 0.25, 0.4, 0.5, 0.6, 0.75, 0.9, 1])
    # With its origins beyond an end the warp is a logarithm; with one at each end, a logit.
    beyond = np.array([0, 0.1, 0.3, 1])
    origins = np.r_[low - beyond * (inner[0] - low), inner, high + beyond * (high - inner[-1])]
    pairs = np.vstack([np.c_[origins, origins], ends])
    gap = min(inner[0] - low, high - inner[-1], inner[4] - inner[2])
    widths = np.geomspace(max(gap / 10, 1e-5 * (inner[5] - inner[1])), high - low, 12)
    pairs, widths = np.repeat(pairs, len(widths), axis=0), np.tile(widths, len(pairs))
    scaled = (quantiles - pairs[..., None, None]) / widths[:, None, None, None]
    warps = np.concatenate([quantiles[None], np.arcsinh(scaled).sum(axis=1)])
    warps -= warps.mean(axis=2, keepdims=True)
    fits = np.sum(warps * normal, axis=2) ** 2 / (
        np.sum(warps**2, axis=2) * np.sum(normal**2, axis=1) + 1e-300
    )
    straight_misfit, *misfits = np.round(1 - fits.mean(axis=1), 9)
    best = np.argmin(misfits)
    noise = 1e-3 + sum(0.5 / len(side) for side in sides)
    if straight_misfit - misfits[best] < max(WARP_GAIN * noise, 0.2 * straight_misfit):
        return straight
    return pairs[best, 0], pairs[best, 1], widths[best], True
