"""The Pareto index k̂ of importance weights."""

import numpy as np

PRIOR_COUNT, PRIOR_INDEX = 10, 0.5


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
    count, steps = len(excess), 30 + int(np.sqrt(len(excess)))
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
