"""Choose rows as centres: by a draw, which can be traced, or each in view of the last."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from scipy.linalg import lapack
from scipy.spatial.distance import cdist

from drrkhs._stats import random_bits, ranks_within
from drrkhs._util import RandomKey, device_count, largest, namespace, noise_like

FEWEST_CENTERS = 128
CANDIDATES = 128  # in each round, of which at most half become centres
TOLERATED_LOSS = 0.03  # the share of the fit's degrees of freedom that may be left out
ROUNDING = 1e-4  # of a row's variance: less than this counts as explained


def draw_by_odds(log_odds: Array, count: int, key: RandomKey) -> Array:
    """Indices drawn without replacement, as the largest of the log-odds plus Gumbel noise."""
    noisy = log_odds + noise_like(log_odds, jax.random.gumbel, key, len(log_odds))
    return (largest if namespace(noisy) is np else _largest)(noisy, count)[1]


def draw_evenly(labels: Array, weights: Array, count: int, key: RandomKey) -> Array:
    """Indices of `count` different rows: half with each label, while each has any left.

    Rows of zero weight come last. The draw does not depend on where they stand, on the number of
    devices, nor on which sample is the numerator.
    """
    lottery = (random_bits(key, ranks_within(labels, weights)) >> 8).astype(jnp.float32)

    def queue(label: int) -> tuple[Array, Array]:
        eligible = (labels == label) & (weights > 0)
        tickets, indices = _largest(jnp.where(eligible, lottery, -1), count)
        return indices, jnp.where(tickets >= 0, jnp.arange(count), count)

    indices, turns = map(jnp.concatenate, zip(queue(1), queue(-1), strict=True))
    order = jnp.argsort(turns)[:count]
    return jnp.where(turns[order] < count, indices[order], jnp.argmin(weights))


def _largest(values: Array, count: int) -> tuple[Array, Array]:
    """`lax.top_k`, which by itself would bring all values to every device."""
    if jax.export.is_symbolic_dim(values.shape[0]):  # there may be fewer than `count`
        values = jnp.pad(values, (0, count), constant_values=-2)
    indices = jnp.arange(values.shape[0])
    if device_count(values) > 1 and values.shape[0] % device_count(values) == 0:
        by_device = [each.reshape(device_count(values), -1) for each in (-values, indices)]
        negated, indices = (part[:, :count].ravel() for part in lax.sort(by_device))
        values = -negated
    values, places = lax.top_k(values, count)
    return values, indices[places]


def spread_out(x: np.ndarray, count: int) -> np.ndarray:
    """Rows that cover the data: the seeding of k-means++ (Arthur and Vassilvitskii, 2007)."""
    rng = np.random.default_rng(0)
    points = x[rng.permutation(len(x))[: 8 * count]]
    gaps = np.full(len(points), 1e9)
    chosen: list[int] = []
    while len(chosen) < count and gaps.sum() >= 1e-2:  # or else every distinct row is taken
        chosen.append(int(np.searchsorted(np.cumsum(gaps), rng.random() * gaps.sum())))
        gaps = np.minimum(gaps, cdist(points[chosen[-1:]], points, "sqeuclidean")[0])
    return points[chosen]


def pivoted_cholesky(
    gram: Callable[[np.ndarray], Any], diagonal: np.ndarray, precisions: np.ndarray, most: int
) -> np.ndarray:
    """Indices of rows, whose number doubles until more would hardly change a fit.

    See Chen, Epperly, Tropp and Webber, "Randomly pivoted Cholesky", 2023. Unlike a uniform draw,
    it finds the rare rows, such as a small category, that the kernel needs.

    Args:
        gram: The prior covariance between all rows and those with the given indices.
        diagonal: The prior variance at each row.
        precisions: What each tells about the function there, as an inverse variance; 0 for padding.
        most: The number at which to stop doubling.
    """
    if not np.isfinite(diagonal @ precisions):  # the loop below would never end
        raise ValueError(
            "kernel could not be learnt: its variances came out not finite. Check the data for "
            "extreme values, or try another `seed`."
        )
    rng = np.random.default_rng(0)
    residual = diagonal * (precisions > 0)
    attention = precisions + 0.1 * precisions.mean()
    factor = np.zeros((max(most, FEWEST_CENTERS), len(diagonal)), np.float32)
    chosen = np.zeros(0, int)
    count = FEWEST_CENTERS
    while residual.any():
        done = len(chosen)
        if done == count:
            strengths = factor[:done] ** 2 @ precisions
            lost = min(np.mean(strengths[-16:]), 1) * (precisions @ residual)
            if count >= most or lost < TOLERATED_LOSS * np.sum(1 - 1 / (1 + strengths)) + 0.1:
                break
            count *= 2
        tickets = attention * residual / rng.exponential(size=len(diagonal))
        candidates = np.resize(np.argsort(-tickets)[: np.count_nonzero(residual)], CANDIDATES)
        left = (
            np.asarray(gram(candidates), np.float32).T - factor[:done, candidates].T @ factor[:done]
        )
        # Candidates may be alike, so they are pivoted among themselves.
        units = diagonal[candidates] ** -0.5
        among = left[:, candidates] * units * units[:, None]
        root, order, rank, _ = lapack.dpstrf(among, tol=ROUNDING, lower=True)
        best = order[: min(rank, CANDIDATES // 2, count - done)] - 1
        inverse = np.linalg.inv(np.tril(root[: len(best), : len(best)])) * units[best]
        factor[done : done + len(best)] = inverse @ left[best]
        residual -= np.sum(factor[done : done + len(best)] ** 2, axis=0)
        residual[candidates[best] if len(best) else candidates] = 0
        residual[residual < ROUNDING * diagonal] = 0
        chosen = np.r_[chosen, candidates[best]]
    return np.resize(np.r_[chosen, np.setdiff1d(np.flatnonzero(precisions), chosen)], count)
