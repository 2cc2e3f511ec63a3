"""Pairs of columns whose dependence has changed, whatever has happened to each alone."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from drrkhs._data import Sample
from drrkhs._pooled import PooledTest, likely_pairs, tamed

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


def changed_pairs(test: PooledTest, level: float) -> list[Pair]:
    encoding, sides = test.samples.encoding, (test.samples.p, test.samples.q)
    scores, usable = zip(*map(_scores, sides), strict=True)
    # The second of a field's two flags says nothing new.
    seconds = [
        at.stop - 1
        for field, at in zip(encoding.fields, encoding.slices, strict=True)
        if field.kind == "category" and field.width == 2
    ]
    used = np.setdiff1d(np.flatnonzero(usable[0] & usable[1]), seconds)
    z = np.concatenate(scores)[test.order].astype(np.float32)
    pairs = used[likely_pairs(z[:, used])]
    pairs = pairs[encoding.owners[pairs[:, 0]] != encoding.owners[pairs[:, 1]]]
    if len(pairs) == 0:
        return []
    squares = np.concatenate(
        [_squares(z, these, test) for these in np.array_split(pairs, 1 + len(pairs) // AT_ONCE)]
    )
    pvalues = np.maximum(test.labellings.adjusted(squares), test.pvalue)
    found: dict[tuple[int, ...], Pair] = {}  # the clearest for each two fields
    for at in np.argsort(-squares[:, 0])[: np.count_nonzero(pvalues <= level)]:
        i, j = pairs[at]
        p, q = (
            np.average(s[:, i] * s[:, j], weights=side.weights)
            for s, side in zip(scores, sides, strict=True)
        )
        pair = Pair(
            (encoding.labels[i], encoding.labels[j]), float(p), float(q), float(pvalues[at])
        )
        found.setdefault(tuple(encoding.owners[[i, j]]), pair)
    return list(found.values())[:MOST_PAIRS]


def _scores(sample: Sample) -> tuple[np.ndarray, np.ndarray]:
    """Standardised normal scores within the sample, and which columns vary enough."""
    shares, scores, usable = sample.weights / sample.weights.sum(), [], []
    for column in sample.x.T:
        _, values, counts = np.unique(column, return_inverse=True, return_counts=True)
        masses = np.bincount(values, shares)
        z = special.ndtri((np.cumsum(masses) - masses / 2).clip(1e-9, 1 - 1e-9))
        z -= masses @ z
        scores.append(z[values] / np.sqrt(masses @ z**2 + 1e-12))
        usable.append(len(column) - counts.max() >= FEWEST_ROWS)
    return np.transpose(scores), np.array(usable)


def _squares(z: np.ndarray, pairs: np.ndarray, test: PooledTest) -> np.ndarray:
    """The squared change of each pair's correlation over its variance, for each labelling."""
    left, right = z[:, pairs[:, 0]], z[:, pairs[:, 1]]
    influence = left * right
    influence -= influence.mean(axis=0) * (left**2 + right**2) / 2
    influence -= influence.mean(axis=0)
    sums, powers = test.labellings(influence), influence**2
    sums = tamed(
        sums, powers.sum(axis=0), test.labellings.skew * np.sum(powers * influence, axis=0)
    )
    return sums**2 / (np.mean(sums**2, axis=1, keepdims=True) + 1e-4 * len(z))
