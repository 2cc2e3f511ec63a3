"""The rows on which a kernel is learnt."""

from dataclasses import dataclass

import numpy as np

from drrkhs._util import kish_size


@dataclass(frozen=True)
class Subsample:
    """Rows of both samples, in an order that depends on neither the rows' nor the columns'."""

    x: np.ndarray
    labels: np.ndarray
    counts: np.ndarray  # weights that sum to the effective size of each side

    @classmethod
    def of(
        cls, samples: list[np.ndarray], weights: list[np.ndarray], limit: int, seed: int
    ) -> "Subsample":
        """At most `limit` rows, half from each sample where it has as many."""
        rows, counts = [], []
        for x, w, other in zip(samples, weights, reversed(samples), strict=True):
            size = min(len(x), max(limit // 2, limit - len(other)))
            taken = np.random.default_rng(seed).choice(len(x), size, replace=False)
            rows.append(x[taken])
            counts.append(w[taken] * kish_size(w[taken]) / w[taken].sum())
        x, labels = np.concatenate(rows).astype(float), np.repeat([1.0, -1.0], list(map(len, rows)))
        order = np.lexsort([np.sum(np.abs(x), axis=1), np.sum(x, axis=1)])
        order = order[np.random.default_rng(seed).permutation(len(x))]
        return cls(x[order], labels[order], np.concatenate(counts)[order])
