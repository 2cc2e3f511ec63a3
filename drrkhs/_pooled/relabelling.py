"""The samples' labels, and others that are as likely if P = Q."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from scipy import sparse

from drrkhs._data import Sample, Units
from drrkhs._util import Contrast, compiled, padded

MOST_BLOCKS = 8192  # of units that get one label together


@dataclass(frozen=True)
class Relabellings:
    """The true labelling, then one or two sets of `resamples` more. Each sums to 0.

    Attributes:
        parts: Each sums rows into blocks, and has the blocks' labels in each labelling.
        common: The rows' shares in the mean that is taken out.
        skew: The third moment of a label. The second is 1.
        is_exact: Whether the labellings are permutations.
        is_plain: Whether those are of independent rows.
    """

    parts: list[tuple[sparse.csr_array, np.ndarray]]
    common: np.ndarray
    resamples: int
    skew: float = 0.0
    is_exact: bool = False
    is_plain: bool = False

    @classmethod
    def of(
        cls,
        units: Units,
        order: np.ndarray,
        x: np.ndarray,
        resamples: int,
        rng: np.random.Generator,
    ) -> Self:
        """For the rows `x`, which are those of `units` in this order.

        Exchangeable units are permuted. Others get random signs, in each of the two ways of
        `Contrast` if they have weights.
        """
        p, q, rows = units.p, units.q, len(x)
        if units.are_exchangeable:
            blocks, labels = _equal_blocks(units, rng)
            drawn = np.tile(labels, (1 + resamples, 1))
            rng.permuted(drawn[1:], axis=1, out=drawn[1:])
            part = _summing(blocks[order], 1.0)[: len(labels)], np.ascontiguousarray(drawn.T)
            skew = float(np.mean(labels**3))
            return cls([part], np.full(rows, 1 / rows), resamples, skew, True, p.groups is None)

        if merged := _merged_copies(units):
            few, places = merged[0], np.argsort(order)[merged[1]]
            return cls.of(few, np.arange(len(places)), x[places], resamples, rng)._at(places, rows)

        shares, of_row = np.zeros((rows, 2)), units.of_row[order]
        shares[: len(p), 0], shares[len(p) :, 1] = (s.weights / s.weights.sum() for s in (p, q))
        is_weighted = p.is_weighted or q.is_weighted
        features = np.hstack([x, (x**2 - 1) / 3]) if is_weighted else x[:, :0]
        contrast = _contrast(padded(shares[order]).T, padded(of_row), padded(features))
        signed, common, flipped, pooled = np.array(contrast, np.float32)[:, :rows]
        size = np.sqrt(np.mean(signed**2))
        parts = [(_summing(0 * of_row, signed / size), np.ones((1, 1), np.float32))]
        for codes, weights in [(of_row, flipped), (np.arange(rows), pooled)][: 1 + is_weighted]:
            blocks = rng.permutation(codes.max() + 1)[codes] % MOST_BLOCKS
            signs = 2 * rng.integers(2, size=(blocks.max() + 1, resamples), dtype=np.int8) - 1
            parts.append((_summing(blocks, weights / size), signs.astype(np.float32)))
        return cls(parts, common, resamples)

    def _at(self, places: np.ndarray, rows: int) -> Self:
        """The same, for features in which these rows stand at `places` among that many."""
        ones = np.ones(len(places), np.float32)
        picking = sparse.csr_array((ones, (np.arange(len(places)), places)), (len(places), rows))
        parts = [(summing @ picking, labels) for summing, labels in self.parts]
        return replace(self, parts=parts, common=self.common @ picking, is_plain=False)

    def __call__(self, features: Any) -> np.ndarray:
        """Each feature's product with each labelling. The features may be sparse."""
        features = features.astype(np.float32, copy=False)
        sums = np.hstack([(summing @ features).T @ labels for summing, labels in self.parts])
        if self.is_exact:
            return sums
        totals = np.concatenate([summing.sum(axis=1) @ labels for summing, labels in self.parts])
        return sums - np.outer(self.common @ features, totals)

    def pvalue(self, statistics: np.ndarray) -> float:
        """The share of labellings that reach the true one's statistic; of two sets, the larger."""
        least = statistics[0] - 1e-4
        as_large = np.sum(statistics[1:].reshape(-1, self.resamples) >= least, axis=1)
        return float(1 + as_large.max()) / (1 + self.resamples)

    def adjusted(self, statistics: np.ndarray) -> np.ndarray:
        """A p-value for each row of statistics, by Westfall and Young's step-down of maxima."""
        order = np.argsort(statistics[:, 0])
        maxima = np.maximum.accumulate(statistics[order])
        pvalues = np.array([self.pvalue(each) for each in maxima])
        return np.maximum.accumulate(pvalues[::-1])[::-1][np.argsort(order)]


def _merged_copies(units: Units) -> tuple[Units, np.ndarray] | None:
    """If each group is copies of one row: those rows with their groups' weights, and their places.

    As groups they would get only their own signs, which reject too often if they are uneven.
    """
    if units.p.groups is None:
        return None
    sides, places = [], []
    for side, start in (units.p, 0), (units.q, len(units.p)):
        groups = np.unique_all(units.of_row[start : start + len(side)])
        if not np.array_equal(side.x, side.x[groups.indices][groups.inverse_indices]):
            return None
        weights = np.bincount(groups.inverse_indices, side.weights)
        sides.append(Sample.of(side.x[groups.indices], weights, groups.values))
        places.append(start + groups.indices)
    has_copies = sum(map(len, sides)) < len(units.of_row)
    return (Units.of(*sides), np.concatenate(places)) if has_copies else None


def _equal_blocks(units: Units, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Each row's block and each block's label. Units that fill no block get a spare code."""
    size = -(-units.counts.sum() // MOST_BLOCKS)
    counts = units.counts // size
    of_p, of_q = (places // size for places in units.places(int(rng.integers(2**31))))
    labels = np.repeat(np.array([1, 0], np.float32), counts)
    blocks = np.r_[np.where(of_p < counts[0], of_p, len(labels)), counts[0] + of_q]
    return blocks, (labels - labels.mean()) / labels.std()


def _summing(blocks: np.ndarray, weights: np.ndarray | float) -> sparse.csr_array:
    values = np.broadcast_to(weights, blocks.shape).astype(np.float32)
    return sparse.csr_array((values, (blocks, np.arange(len(blocks)))))


_contrast = compiled(Contrast.of)
