"""Pairs of columns whose dependence has changed, whatever has happened to each alone."""

from dataclasses import dataclass, replace

import numpy as np

from drrkhs._data import Sample
from drrkhs._features import normal_scores
from drrkhs._stats import moments, skew_corrected
from drrkhs.hypothesis._blocks import likely_pairs
from drrkhs.hypothesis._two_sample import PooledTest

FEWEST_ROWS = 10  # of each sample, off a column's most frequent value
MOST_PAIRS = 20
AT_ONCE = 100


@dataclass(frozen=True)
class Pair:
    """Two columns whose dependence differs between the samples.

    Attributes:
        columns: Their names. A category or the blanks of a column count as a column of 0 and 1.
        correlation_p: That of their normal scores in P. No monotone change affects it.
        correlation_q: The same in Q.
        pvalue: Adjusted for all pairs, and asymptotic.
    """

    columns: tuple[str, str]
    correlation_p: float
    correlation_q: float
    pvalue: float


def changed_pairs(test: PooledTest, columns: np.ndarray, level: float) -> list[Pair]:
    """Among these encoded columns."""
    if len(columns) < 2:
        return []
    encoding = test.samples.encoding
    sides = [replace(side, x=side.x[:, columns]) for side in test.samples.sides]
    owners = encoding.owners[columns]
    labels = np.array(encoding.labels, object)[columns]
    scores, usable = zip(*map(_scores, sides), strict=True)
    # The second of a field's two flags says nothing new.
    seconds = [
        at.stop - 1
        for field, at in zip(encoding.fields, encoding.slices, strict=True)
        if field.kind == "category" and field.width == 2
    ]
    used = np.flatnonzero(usable[0] & usable[1] & ~np.isin(columns, seconds))
    z = np.concatenate(scores)[test.order].astype(np.float32)
    pairs = used[likely_pairs(z[:, used])]
    pairs = pairs[owners[pairs[:, 0]] != owners[pairs[:, 1]]]
    if len(pairs) == 0:
        return []
    squares = np.concatenate(
        [_squares(z, these, test) for these in np.array_split(pairs, 1 + len(pairs) // AT_ONCE)]
    )
    pvalues = np.maximum(test.labellings.step_down(squares), test.pvalue)
    found: dict[tuple[int, ...], Pair] = {}  # the clearest for each two fields
    for at in np.argsort(-squares[:, 0])[: np.count_nonzero(pvalues <= level)]:
        i, j = pairs[at]
        p, q = (
            np.average(s[:, i] * s[:, j], weights=side.weights)
            for s, side in zip(scores, sides, strict=True)
        )
        pair = Pair((labels[i], labels[j]), float(p), float(q), float(pvalues[at]))
        found.setdefault(tuple(owners[[i, j]]), pair)
    return list(found.values())[:MOST_PAIRS]


def _scores(sample: Sample) -> tuple[np.ndarray, np.ndarray]:
    """Standardised normal scores within the sample, and which columns vary enough."""
    z = normal_scores(sample.x, sample.weights)
    mean, variance = moments(z, sample.weights)
    commonest = np.array([np.unique_counts(column).counts.max() for column in sample.x.T])
    return (z - mean) / np.sqrt(variance + 1e-12), len(z) - commonest >= FEWEST_ROWS


def _squares(z: np.ndarray, pairs: np.ndarray, test: PooledTest) -> np.ndarray:
    """The squared change of each pair's correlation over its variance, for each labelling."""
    left, right = (z[:, each] for each in pairs.T)
    influence = left * right
    influence -= influence.mean(axis=0) * (left**2 + right**2) / 2
    influence -= influence.mean(axis=0)
    cubes = test.labellings.skew * np.sum(influence**2 * influence, axis=0)
    sums = skew_corrected(test.labellings(influence), np.sum(influence**2, axis=0), cubes)
    return sums**2 / (np.mean(sums**2, axis=1, keepdims=True) + 1e-4 * len(z))
