"""How long a series remembers, measured so that a few changes do not pass for memory."""

import numpy as np
from scipy import special

from drrkhs._pooled import normal_scores

LAG = 3
CHANCE = 0.02  # of finding memory in independent rows
BLOCKS = 40.0  # times ρ/(1 − ρ²) rows: permuting those misses a twentieth of a mean's variance


def autocorrelation(x: np.ndarray) -> float:
    """The ρ of an autoregression like the most persistent column or spread, or else 0.

    Differences at a lag are 1 + ρ + ρ² + … times as large, in variance, as those of neighbours.
    A change touches only a few of them, and they are capped.
    """
    growths = []
    for column in x.T:
        z = normal_scores(column[:, None])[:, 0]
        for series in (z, np.abs(z - np.median(z))):
            near, far = ((series[lag:] - series[:-lag]) ** 2 for lag in (1, LAG))
            if min(map(np.count_nonzero, (near, far))) >= len(x) / 10:
                cap = 8 * np.median(far[far > 0])
                near, far = (np.minimum(each[: len(far)], cap) for each in (near, far))
                noise = np.hypot(np.std(far / far.mean() - near / near.mean()), 0.3) / len(x) ** 0.5
                growths.append((np.log(far.mean() / near.mean()), noise))
    if not growths:
        return 0.0
    growth, noise = np.transpose(growths)
    clear = growth[growth > -special.ndtri(CHANCE / len(growth)) * noise]
    shared = growth.mean() * (growth.mean() > 3 * np.sqrt(np.sum(noise**2) * 2) / len(noise))
    return float(min(np.sqrt(np.exp(max([shared, *clear])) - 0.75) - 0.5, 0.999))


def block_length(rho: float) -> int:
    return max(int(np.ceil(BLOCKS * rho / (1 - rho**2))), 1)
