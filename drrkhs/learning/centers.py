"""Choose centres, and how many, by randomly pivoted Cholesky.

See Chen, Epperly, Tropp and Webber, "Randomly pivoted Cholesky", 2023. Unlike a uniform draw, it
finds the rare rows, such as a small category, that the kernel needs.
"""

from collections.abc import Callable

import numpy as np

FEWEST_CENTERS = 128
TOLERATED_LOSS = 0.03  # the share of the fit's degrees of freedom that may be left out


def choose_centers(
    column: Callable[[int], np.ndarray], diagonal: np.ndarray, precisions: np.ndarray, most: int
) -> np.ndarray:
    """Indices of rows. Their number doubles until more would hardly change the fit.

    Args:
        column: A column of the rows' Gram matrix, by its index.
        diagonal: That matrix's diagonal.
        precisions: How much each row tells about the score there, as an inverse variance.
        most: The number of centres at which to stop doubling.
    """
    rng, rows = np.random.default_rng(0), len(diagonal)
    residual, factor = diagonal.copy(), np.zeros((min(most, rows), rows), np.float32)
    attention = precisions + 0.1 * precisions.mean()
    chosen: list[int] = []
    strengths: list[float] = []
    count = FEWEST_CENTERS
    while len(chosen) < len(factor) and residual.any():
        done = len(chosen)
        if done == count:
            kept = np.sum(1 - 1 / (1 + np.array(strengths)))
            lost = min(np.mean(strengths[-16:]), 1) * (precisions @ residual)
            if lost < TOLERATED_LOSS * kept + 0.1:
                break
        if done >= count:
            count *= 2
        totals = np.cumsum(attention * residual)
        pivot = int(np.searchsorted(totals, rng.random() * totals[-1]))
        factor[done] = (column(pivot) - factor[:done, pivot] @ factor[:done]) / np.sqrt(
            residual[pivot]
        )
        residual -= factor[done] ** 2
        residual[residual < 1e-4 * diagonal] = 0
        residual[pivot] = 0
        chosen.append(pivot)
        strengths.append(precisions @ factor[done] ** 2)
    spare = np.setdiff1d(np.arange(rows), chosen)  # the rows are already shuffled
    return np.resize(np.concatenate([chosen, spare]).astype(int), count)
