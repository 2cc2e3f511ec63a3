"""Learn the table's kernel on a subsample, and choose its centres."""

import operator
from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

import numpy as np
from jax import Array

from drrkhs._data import Encoding, Samples
from drrkhs._estimate.options import Options
from drrkhs._features import pivoted_cholesky
from drrkhs._learn import (
    MOST_ROWS,
    Ascent,
    HeadStart,
    Layout,
    TableKernel,
    Values,
    ascent_for,
    learn,
    learn_head_start,
    most_rows,
)
from drrkhs._stats import frequency_weights
from drrkhs._util import bucket, eagerly, in_numpy, namespace, on_host, padded, replace
from drrkhs.solvers._objective import noise_level

T = TypeVar("T")
FEWEST_SHARED = 300  # rows of each sample
CANDIDATE_ROWS = 4000  # for the centres


def learnt(
    samples: Samples, options: Options, most_centers: int, limit: int | None = None
) -> tuple[Any, Any]:
    """The kernel, from at most `limit` rows; and up to about so many centres, if that is not 0."""
    rows, given, to_whole = _task(samples, options, limit)
    x = rows[0]
    kernel: Any
    kernel, precisions = ascended(
        learn, rows, **given, kernel=options.kernel, loss=options.loss,
        head_start=options.head_start(),
    ).checked()  # fmt: skip
    precisions = np.asarray(precisions, float)[: len(x)] * to_whole
    centers = choose_centers(kernel, x, precisions + 1e-30, most_centers) if most_centers else None
    if options.kernel is None and samples.encoding.named:
        kernel = replace(kernel, names=tuple(samples.encoding.names))
    return kernel, centers


def head_start_on(samples: Samples, options: Options) -> HeadStart | None:
    """For the table's kernel in a direct fit, unless these rows are too few to point the way."""
    is_plain = options.kernel is None and options.bridges == 1
    if not is_plain or min(map(len, samples.sides)) < FEWEST_SHARED or samples.is_signed:
        return None
    rows, given, _ = _task(samples.apart(), options, None)
    return ascended(learn_head_start, rows, **given)


def _task(samples: Samples, options: Options, limit: int | None) -> tuple[tuple, dict, float]:
    """A learner's rows, its other arguments, and by how much all rows tell more than those."""
    layout = layout_of(samples.encoding)
    x, labels, counts = _subsample(
        samples, min(most_rows(layout), limit or MOST_ROWS), options.seed
    )
    # Fewer rows add noise of their own, and leave that of the clusters as it is.
    level = noise_level(*samples.sizes)
    own_level = noise_level(counts[labels > 0].sum(), counts[labels < 0].sum())
    own_effect = 1 + (1 - 1 / samples.design_effect) * level / own_level
    given = {
        "ascent": ascent_for(bucket(len(x)), layout, options.kernel, is_pilot=limit is not None),
        "key": options.key,
        "prior": options.prior,
        "layout": layout,
        "design_effect": float(own_effect),
        "units": units_of(samples.encoding),
    }
    rows = tuple(each.astype(x.dtype) for each in (x, labels, counts))
    return rows, given, own_effect * own_level / level


def ascended(learner: Callable[..., T], rows: tuple, ascent: Ascent, **given: Any) -> T:
    """`learner` on these rows, labels and weights: in NumPy on a CPU, but for a user's kernel."""
    x, labels, weights = rows
    with in_numpy():
        if on_host() and given.get("kernel") is None:
            return learner(
                rows, ascent=replace(ascent, centers=min(ascent.centers, len(x))), **given
            )
        rows = padded(x, "edge"), padded(labels, "edge"), padded(weights)
        return eagerly(learner, rows, ascent=ascent, **given)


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
    rows = x[:CANDIDATE_ROWS]
    precisions = precisions[:CANDIDATE_ROWS] * max(len(x) / CANDIDATE_ROWS, 1)
    run: Callable[..., Any] = operator.call
    if namespace(kernel) is not np:
        run = eagerly
        rows, precisions = map(padded, (rows, precisions))
    with in_numpy():
        features, variances = run(_features_and_variances, kernel, rows)
        gram = partial(run, _gram_at, kernel, features)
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
