"""How long a series remembers, measured so that a few changes do not pass for memory."""

import numpy as np
from scipy import special

from drrkhs._util import normal_scores

LAG = 3
CHANCE = 0.005  # that each of the four tests finds memory in independent rows
BLOCKS = 40.0  # times ρ/(1 − ρ²) rows: permuting those misses a twentieth of a mean's variance


def autocorrelation(x: np.ndarray) -> float:
    """The ρ of an autoregression like the most persistent column or spread, or else 0.

    Differences at a lag are 1 + ρ + ρ² + … times as large, in variance, as those of neighbours.
    A change touches only a few of them, and they are capped.
    """
    scores = normal_scores(x).T
    growth = max(_growth(scores), _growth(np.abs(scores - np.median(scores, axis=1)[:, None])))
    return float(min(np.sqrt(np.exp(growth) - 0.75) - 0.5, 0.999))


def _growth(columns: np.ndarray) -> float:
    """The logarithm of that factor: the largest that is clear, for one column or for their mean."""
    found = []
    for series in columns:
        near, far = ((series[lag:] - series[:-lag]) ** 2 for lag in (1, LAG))
        if min(map(np.count_nonzero, (near, far))) >= len(series) / 10:
            cap = 8 * np.median(far[far > 0])
            near, far = (np.minimum(each[: len(far)], cap) for each in (near, far))
            spread = np.hypot(np.std(far / far.mean() - near / near.mean()), 0.3)
            found.append((np.log(far.mean() / near.mean()), spread / np.sqrt(len(series))))
    if not found:
        return 0.0
    growth, noise = np.transpose(found)
    clear = growth[growth > -special.ndtri(CHANCE / len(growth)) * noise]
    is_shared = growth.sum() > -special.ndtri(CHANCE) * np.linalg.norm(noise)
    return float(max([growth.mean() * is_shared, *clear]))


def block_length(rho: float) -> int:
    return max(int(np.ceil(BLOCKS * rho / (1 - rho**2))), 1)
