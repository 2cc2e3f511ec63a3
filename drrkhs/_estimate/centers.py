"""Choose centres, and how many, by randomly pivoted Cholesky.

See Chen, Epperly, Tropp and Webber, "Randomly pivoted Cholesky", 2023. Unlike a uniform draw, it
finds the rare rows, such as a small category, that the kernel needs.
"""

from functools import partial

import numpy as np
from jax import Array
from scipy.linalg import lapack

from drrkhs._learn import TableKernel, Values
from drrkhs._util import compiled, one_blas_thread

FEWEST_CENTERS = 128
CANDIDATES = 128  # in each round, of which at most half become centres
TOLERATED_LOSS = 0.03  # the share of the fit's degrees of freedom that may be left out
ROUNDING = 1e-4  # of a row's variance: less than this counts as explained


@one_blas_thread()
def choose_centers(
    kernel: TableKernel, x: np.ndarray, precisions: np.ndarray, most: int
) -> np.ndarray:
    """Rows of `x`. Their number doubles until more would hardly change the fit.

    Args:
        kernel: The prior covariance of the score.
        x: The rows to choose from, in a random order.
        precisions: What each tells about the score there, as an inverse variance; 0 for padding.
        most: The number of centres at which to stop doubling.
    """
    rng, (features, variances) = np.random.default_rng(0), _features(kernel, x)
    diagonal = np.asarray(variances, float) * (precisions > 0)
    if not np.isfinite(diagonal @ precisions):  # the loop below would never end
        raise ValueError(
            "kernel could not be learnt: its variances came out not finite. Check the data for "
            "extreme values, or try another `seed`."
        )
    residual, attention = diagonal.copy(), precisions + 0.1 * precisions.mean()
    factor = np.zeros((max(most, FEWEST_CENTERS), len(x)), np.float32)
    chosen, count = np.zeros(0, int), FEWEST_CENTERS
    while residual.any():
        done = len(chosen)
        if done == count:
            strengths = factor[:done] ** 2 @ precisions
            lost = min(np.mean(strengths[-16:]), 1) * (precisions @ residual)
            if count >= most or lost < TOLERATED_LOSS * np.sum(1 - 1 / (1 + strengths)) + 0.1:
                break
            count *= 2
        tickets = attention * residual / rng.exponential(size=len(x))
        candidates = np.resize(np.argsort(-tickets)[: np.count_nonzero(residual)], CANDIDATES)
        gram = np.asarray(_gram(kernel, features, candidates), np.float32).T
        gram = gram - factor[:done, candidates].T @ factor[:done]

        # Candidates may be alike, so they are pivoted among themselves.
        units = diagonal[candidates] ** -0.5
        among = gram[:, candidates] * units * units[:, None]
        root, order, rank, _ = lapack.dpstrf(among, tol=ROUNDING, lower=True)
        best = order[: min(rank, CANDIDATES // 2, count - done)] - 1
        if len(best):
            inverse = np.linalg.inv(np.tril(root[: len(best), : len(best)])) * units[best]
            factor[done : done + len(best)] = inverse @ gram[best]
        residual -= np.sum(factor[done : done + len(best)] ** 2, axis=0)
        residual[candidates[best] if len(best) else candidates] = 0
        residual[residual < ROUNDING * diagonal] = 0
        chosen = np.r_[chosen, candidates[best]]
    spare = np.setdiff1d(np.flatnonzero(precisions), chosen)
    return x[np.resize(np.r_[chosen, spare], count)]


@compiled
def _features(kernel: TableKernel, x: Array) -> tuple[Values, Array]:
    features = kernel.features(x)
    return features, kernel.scales.diagonal(features)


@partial(compiled, work=lambda _, features, rows: features.whole.shape[1] * len(rows))
def _gram(kernel: TableKernel, features: Values, rows: Array) -> Array:
    return kernel.scales.gram(features, features.at(rows, kernel.features.layout))
