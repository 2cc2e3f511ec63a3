"""Draw mismatched pairs of rows, mostly those that could pass for matched ones."""

from typing import NamedTuple

import numpy as np

from drrkhs._dependence.canonical import Canonical, copula_terms

BLOCK = 2048  # each row can be paired with about so many others


class Pairings(NamedTuple):
    """Rows of each side, drawn in proportion to 1 + g; and the mean of that over all pairings."""

    left: np.ndarray
    right: np.ndarray
    mass: float


def pairings(
    canonical: Canonical, u: np.ndarray, v: np.ndarray, units: np.ndarray, count: int, seed: int
) -> Pairings:
    """g is the density of the variates' copula. Rows of one unit are never paired."""
    rng, (a, b, w) = np.random.default_rng(seed), copula_terms(canonical.correlations, u, v)
    blocks = np.array_split(rng.permutation(len(u)), -(-len(u) // BLOCK))
    lefts, rights, masses = [], [], []
    for rows in blocks:
        log_g = canonical.information + a[rows, None] + b[rows] + w[rows] @ v[rows].T
        is_apart = units[rows, None] != units[rows]
        totals = np.cumsum((1 + np.exp(np.minimum(log_g, 300))) * is_apart)
        draws = -(-count // len(blocks))
        marks = (np.arange(draws) + rng.random(draws)) * totals[-1] / draws
        left, right = np.divmod(np.searchsorted(totals, marks), len(rows))
        lefts.append(rows[left])
        rights.append(rows[right])
        masses.append(totals[-1] / is_apart.sum())
    return Pairings(np.concatenate(lefts), np.concatenate(rights), float(np.mean(masses)))
