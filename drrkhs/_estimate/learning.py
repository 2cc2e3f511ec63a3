"""Learn the table's kernel on a subsample, and choose its centres."""

from typing import Any

import numpy as np
from jax import Array

from drrkhs._data import Encoding, Samples
from drrkhs._estimate.options import Options
from drrkhs._features import pivoted_cholesky
from drrkhs._learn import MOST_ROWS, Layout, TableKernel, Values, ascent_for, learn, most_rows
from drrkhs._stats import frequency_weights
from drrkhs._util import eagerly, one_blas_thread, padded, replace
from drrkhs.solvers._objective import noise_level

CANDIDATE_ROWS = 4000  # for the centres


@one_blas_thread()
def learnt(
    samples: Samples, options: Options, most_centers: int, limit: int | None = None
) -> tuple[Any, Any]:
    """The kernel, from at most `limit` rows; and up to about so many centres, if that is not 0."""
    layout = layout_of(samples.encoding)
    x, labels, counts = _subsample(
        samples, min(most_rows(layout), limit or MOST_ROWS), options.seed
    )
    # Fewer rows add noise of their own, and leave that of the clusters as it is.
    level = noise_level(*samples.sizes)
    own_level = noise_level(counts[labels > 0].sum(), counts[labels < 0].sum())
    own_effect = 1 + (1 - 1 / samples.design_effect) * level / own_level
    rows = tuple(a.astype(x.dtype) for a in (padded(x), padded(labels, "edge"), padded(counts)))
    units = units_of(samples.encoding)
    ascent = ascent_for(len(rows[0]), layout, options.kernel, is_pilot=limit is not None)
    kernel, precisions = eagerly(
        learn, rows, options.kernel, options.loss, options.key, options.prior, layout, ascent,
        float(own_effect), units, work=len(rows[0]) * ascent.centers,
    ).checked()  # fmt: skip
    precisions = np.asarray(precisions, float)[: len(x)] * own_effect * own_level / level
    centers = choose_centers(kernel, x, precisions + 1e-30, most_centers) if most_centers else None
    if options.kernel is None and samples.encoding.named:
        kernel = replace(kernel, names=tuple(samples.encoding.names))
    return kernel, centers


def _subsample(samples: Samples, limit: int, seed: int) -> tuple[np.ndarray, ...]:
    """At most `limit` rows with their labels and frequency weights: evenly from both samples.

    Their order depends on neither that of the rows nor that of the columns.
    """
    parts = []
    for label, side, other in (1.0, samples.p, samples.q), (-1.0, samples.q, samples.p):
        size = min(len(side), max(limit // 2, limit - len(other)))
        taken = np.random.default_rng(seed).choice(len(side), size, replace=False)
        parts.append((side.x[taken], np.full(size, label), frequency_weights(side.weights[taken])))
    x, labels, counts = map(np.concatenate, zip(*parts, strict=True))
    order = np.lexsort([np.abs(x).sum(axis=1, dtype=float), x.sum(axis=1, dtype=float)])
    order = order[np.random.default_rng(seed).permutation(len(x))]
    return x[order], labels[order], counts[order]


def choose_centers(
    kernel: TableKernel, x: np.ndarray, precisions: np.ndarray, most: int
) -> np.ndarray:
    """Among the first rows of `x`, which are in a random order and stand for all of them."""
    rows = padded(x[:CANDIDATE_ROWS])
    features, variances = eagerly(_features_and_variances, kernel, rows)
    precisions = padded(precisions[:CANDIDATE_ROWS] * max(len(x) / CANDIDATE_ROWS, 1))

    def gram(indices: np.ndarray) -> Array:
        return eagerly(_gram_at, kernel, features, indices, work=len(rows) * len(indices))

    return rows[pivoted_cholesky(gram, np.asarray(variances, float), precisions, most)]


def _features_and_variances(kernel: TableKernel, x: Array) -> tuple[Values, Array]:
    features = kernel.features(x)
    return features, kernel.scales.diagonal(features)


def _gram_at(kernel: TableKernel, features: Values, rows: Array) -> Array:
    return kernel.scales.gram(features, features.at(rows, kernel.features.layout))


def layout_of(encoding: Encoding) -> Layout:
    fields = [*encoding.owners.tolist(), *encoding.coded]
    return Layout.of(encoding.numbers, fields, encoding.vectors, list(encoding.coded.values()))


def units_of(encoding: Encoding) -> np.ndarray:
    return np.r_[encoding.units, np.ones(len(encoding.coded))].astype(encoding.dtype)
