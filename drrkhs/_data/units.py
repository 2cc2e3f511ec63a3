"""The independent units of two samples: their groups, or else their rows."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import sparse, special

from drrkhs._data.samples import Sample
from drrkhs._util import kish_size

COMPONENTS, COMPONENT_CELLS = 3, 2**19
COLUMNS_AT_ONCE = 16


@dataclass(frozen=True)
class Units:
    """`of_row` has the unit of each row of P, then of Q. `shares` has each unit's in P and in Q."""

    p: Sample
    q: Sample
    of_row: np.ndarray
    shares: np.ndarray

    @classmethod
    def of(cls, p: Sample, q: Sample) -> Self:
        of_row = np.arange(len(p) + len(q))
        if p.groups is not None:
            of_row = np.unique(np.r_[p.groups, q.groups], return_inverse=True)[1]
        shares = [
            np.bincount(units, side.weights / side.weights.sum(), of_row.max() + 1)
            for side, units in zip((p, q), np.split(of_row, [len(p)]), strict=True)
        ]
        return cls(p, q, of_row, np.array(shares))

    @property
    def counts(self) -> np.ndarray:
        """How many have rows in P, and in Q."""
        return np.count_nonzero(self.shares, axis=1)

    @property
    def sizes(self) -> list[float]:
        """The same as effective numbers, which allow for their weights."""
        return [float(kish_size(shares)) for shares in self.shares]

    @property
    def are_exchangeable(self) -> bool:
        """Whether they are alike in all but their values, and each lies in one sample."""
        if self.p.is_weighted or self.q.is_weighted or self.shares.all(axis=0).any():
            return False
        return bool(np.ptp(np.bincount(self.of_row)) == 0)

    def folds(self, count: int, seed: int) -> list[np.ndarray]:
        """A fold for each row of P and of Q. Each sample's units are dealt out evenly."""
        return [place % count for place in self.places(seed)]

    def held_out(self, shares: tuple[float, float], seed: int) -> list[np.ndarray]:
        """Masks of about these shares of each sample. One unit is held, and two kept, at least."""
        common = np.count_nonzero(self.shares.all(axis=0))
        held_common = min(round(max(shares) * common), self.counts.min() - 2)
        masks = []
        for place, share, count in zip(self.places(seed), shares, self.counts, strict=True):
            held_own = np.clip(round(share * count), 1, count - 2) - held_common
            masks.append(np.where(place < common, place < held_common, place - common < held_own))
        return masks

    def places(self, seed: int) -> list[np.ndarray]:
        """For each row, its unit's random rank in its sample. Units of both samples come first.

        Equally long samples get the same ranks, so twins stay together.
        """
        is_common, places = self.shares.all(axis=0), np.zeros(self.shares.shape[1], int)
        for members in (is_common, *(self.shares > 0) & ~is_common):
            start = 0 if members is is_common else is_common.sum()
            places[members] = start + np.random.default_rng(seed).permutation(members.sum())
        return np.split(places[self.of_row], [len(self.p)])

    def design_effect(self) -> float:
        """How many times noisier than for independent rows a difference of means is, at worst.

        It is measured for each column and a few principal components, and for their spreads. The
        largest is taken, less what chance adds to the largest of so many.
        """
        if self.p.groups is None:
            return 1.0
        sides, rows = (self.p, self.q), len(self.of_row)
        shares = np.concatenate([side.weights / side.weights.sum() for side in sides])
        totals = sparse.csr_array((np.where(np.arange(rows) < len(self.p), 1, -1) * shares,
                                   (self.of_row, np.arange(rows))))  # fmt: skip
        x, effects = _with_components(np.concatenate([side.x for side in sides])), []
        for start in range(0, x.shape[1], COLUMNS_AT_ONCE):
            columns = x[:, start : start + COLUMNS_AT_ONCE].astype(float)
            errors = np.hstack([columns, np.abs(columns)])
            for part in (slice(len(self.p)), slice(len(self.p), None)):
                errors[part] -= shares[part] @ errors[part]
            alone, together = shares**2 @ errors**2, np.sum((totals @ errors) ** 2, axis=0)
            effects.extend(together[alone > 1e-20] / alone[alone > 1e-20])
        if not effects:
            return 1.0
        units = kish_size(np.sum(self.shares, axis=0) ** 2)
        freedom = max(units - 2, 1)
        by_chance = special.chdtri(freedom, 1 / (len(effects) + 1)) / freedom - 1
        typical = np.median(effects)
        worst = max(max(effects) - by_chance * max(typical, 1), typical)
        return float(max(worst * min(units / freedom, 2), 1))


def _with_components(x: np.ndarray) -> np.ndarray:
    """The columns, standardised and with outliers pulled in, and their main components."""
    step = 1 + x.size // COMPONENT_CELLS
    low, high = np.quantile(x[::step], [0.01, 0.99], axis=0).astype(x.dtype)
    x = np.where(low < high, np.clip(x, low, high), x)
    x = (x - x.mean(axis=0)) / np.maximum(x.std(axis=0), 1e-20)
    axes = np.linalg.svd(x[::step], full_matrices=False)[2][:COMPONENTS]
    return np.hstack([x, x @ axes.T])
