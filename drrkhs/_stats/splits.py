"""Split rows so that no cluster is divided, and predict each row from a fit without it."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from drrkhs._util import RandomKey, as_key, device_count


def shuffled_ranks(clusters: np.ndarray, seed: int, strata: np.ndarray | None = None) -> np.ndarray:
    """For each row, its cluster's random rank within its stratum. Modulo k, that gives k folds.

    `strata` has one for each cluster, in the order of their codes. Equally large strata get the
    same ranks, so twins stay together.
    """
    codes = np.unique(clusters, return_inverse=True)[1]
    ranks = np.zeros(codes.max() + 1, int)
    strata = ranks.copy() if strata is None else strata
    for stratum, count in zip(*np.unique_counts(strata), strict=True):
        ranks[strata == stratum] = np.random.default_rng(seed).permutation(count)
    return ranks[codes]


def cross_fit(folds: np.ndarray, predict: Callable[[np.ndarray], Any]) -> np.ndarray:
    """Out-of-fold values, in the order of the rows (Chernozhukov and others, 2018).

    `predict(is_held)` fits on the other rows, and gives one value, or one row of them, for each of
    those that are held out.
    """
    by_fold = np.concatenate([predict(folds == fold) for fold in np.unique(folds)])
    return by_fold[np.argsort(np.argsort(folds, kind="stable"))]


def traced_folds(labels: Array, weights: Array, count: int) -> Array:
    """A fold for each row, which divides each label's rows evenly whatever their order."""
    ranks = ranks_within(labels, weights)
    rotations = random_bits(as_key(), ranks // count) % count
    return (ranks + rotations.astype(ranks.dtype)) % count


def ranks_within(labels: Array, weights: Array) -> Array:
    """For each row, how many rows of positive weight with its label, ±1, come before it."""

    def within(label: int) -> Array:
        present = (labels == label) & (weights > 0)
        grouped = present.reshape(device_count(present), -1)
        totals = jnp.sum(grouped, axis=1, keepdims=True)
        return (jnp.cumsum(grouped, axis=1) + jnp.cumsum(totals, axis=0) - totals - 1).ravel()

    return jnp.maximum(jnp.where(labels > 0, within(1), within(-1)), 0)


def random_bits(key: RandomKey, counters: Array) -> Array:
    """32 bits for each counter, which a device can compute for its own rows alone."""
    return jax.vmap(lambda i: jax.random.key_data(jax.random.fold_in(key, i))[0])(counters)
