"""Two samples, encoded and ready for fitting, and the clusters of their rows."""

import hashlib
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy import special

from drrkhs._data.copies import Repeats, row_keys
from drrkhs._data.encoding import Encoding
from drrkhs._features import winsorized
from drrkhs._stats import design_effect, kish_size, shuffled_ranks
from drrkhs._util import Weighted

COMPONENTS = 3
COMPONENT_CELLS = 2**19
COLUMNS_AT_ONCE = 16


@dataclass(frozen=True)
class Sample:
    """Encoded rows with weights other than 0. Only some calls let those be negative."""

    x: np.ndarray
    weights: np.ndarray
    source: np.ndarray  # for each of the user's rows, its first row here; −1 if its weight is 0
    given_weights: np.ndarray  # of the user's rows, times their counts
    head_count: float | None = None  # if counts were given. A counted row is repeated here
    groups: np.ndarray | None = None  # codes that both samples share, or None in both
    shared: np.ndarray | None = None  # the rows that are in both, if one is a part of the other
    signed: np.ndarray | None = None  # the user's weights, if positive ones stand in for them

    @classmethod
    def of(
        cls, x: np.ndarray, weights: np.ndarray | None = None, groups: np.ndarray | None = None
    ) -> "Sample":
        weights = np.ones(len(x)) if weights is None else weights
        return cls(x, weights, np.arange(len(x)), weights, groups=groups)

    def __len__(self) -> int:
        return len(self.x)

    def take(self, rows: np.ndarray | slice) -> "Sample":
        by_row = self.groups, self.shared, self.signed
        groups, shared, signed = (None if each is None else each[rows] for each in by_row)
        part = Sample.of(self.x[rows], self.weights[rows], groups)
        return replace(part, shared=shared, signed=signed)

    def per_row(self, values: np.ndarray) -> np.ndarray:
        """Values at the user's rows, at the rows here, where a counted row is repeated."""
        used = self.source >= 0
        return np.repeat(values[used], np.diff(self.source[used], append=len(self)), axis=0)

    def at_given_rows(self, values: np.ndarray) -> np.ndarray:
        """Values at the rows here, at the user's rows of positive weight."""
        firsts = self.source[self.source >= 0]
        return values if len(firsts) == len(self) else values[firsts]

    @property
    def given_rows(self) -> np.ndarray:
        """The user's rows of positive weight, encoded."""
        return self.at_given_rows(self.x)

    @property
    def is_weighted(self) -> bool:
        return bool(np.ptp(self.weights) > 0)

    @property
    def is_signed(self) -> bool:
        return bool(np.any(self.weights < 0))


@dataclass(frozen=True)
class Samples:
    """The numerator, the denominator, their encoding, and warnings about them."""

    p: Sample
    q: Sample
    encoding: Encoding
    notes: tuple[str, ...]
    mean_p: np.ndarray | None = None  # `Encoding.means`, for exact balance; None for a part of P

    @property
    def sides(self) -> tuple[Sample, Sample]:
        return self.p, self.q

    @property
    def x(self) -> np.ndarray:
        """The rows of P, and then those of Q."""
        return np.concatenate([self.p.x, self.q.x])

    @property
    def is_p(self) -> np.ndarray:
        return np.arange(len(self.p) + len(self.q)) < len(self.p)

    @property
    def is_signed(self) -> bool:
        return self.p.is_signed or self.q.is_signed

    @property
    def shares(self) -> np.ndarray:
        """Of each row of `x` in its own sample."""
        return np.concatenate([side.weights / side.weights.sum() for side in self.sides])

    @cached_property
    def clusters(self) -> "Clusters":
        return Clusters.of(self.p, self.q)

    def split(self, values: np.ndarray) -> list[np.ndarray]:
        """Values at the rows of `x`, as those of P and those of Q."""
        return np.split(values, [len(self.p)])

    def weighted(self, values: np.ndarray) -> list[Weighted]:
        """The same, each with its sample's weights and clusters."""
        codes = [None, None] if self.p.groups is None else self.split(self.clusters.of_row)
        return list(map(Weighted, self.split(values), (self.p.weights, self.q.weights), codes))

    @property
    def as_given(self) -> "Samples":
        """With the user's signed weights, if positive ones stand in for them."""
        if self.p.signed is None and self.q.signed is None:
            return self
        p, q = (
            s if s.signed is None else replace(s, weights=s.signed, signed=None) for s in self.sides
        )
        return replace(self, p=p, q=q)

    @cached_property
    def design_effect(self) -> float:
        """How many times noisier the rows are than independent ones with these weights."""
        given = self.as_given
        noises = [sum(1 / kish_size(side.weights) for side in s.sides) for s in (given, self)]
        return float(max(given._dependence() * noises[0] / noises[1], 1))

    def _dependence(self) -> float:
        """By how much the groups multiply the variance of a difference of means, at worst.

        It is measured for each column and a few principal components, and for their spreads. The
        largest is taken, less what chance adds to the largest of so many.
        """
        if self.p.groups is None:
            return 1.0
        x = winsorized(self.encoding.without_codes(self.x), 0.01)
        axes = np.linalg.svd(x[:: 1 + x.size // COMPONENT_CELLS], full_matrices=False)[2]
        x = np.hstack([x, x @ axes[:COMPONENTS].T])
        signs = np.where(self.is_p, 1, -1)[:, None]
        parts = np.array_split(x, 1 + x.shape[1] // COLUMNS_AT_ONCE, axis=1)
        effects = np.hstack(
            [design_effect(*self.weighted(signs * np.c_[a, abs(a)])) for a in parts]
        )
        effects = effects[np.isfinite(effects)]
        if len(effects) == 0:
            return 1.0
        freedom = max(kish_size(self.clusters.shares.sum(axis=0) ** 2) - 2, 1)
        by_chance = special.chdtri(freedom, 1 / (len(effects) + 1)) / freedom - 1
        typical = np.median(effects)
        return float(max(effects.max() - by_chance * max(typical, 1), typical))

    @property
    def sizes(self) -> np.ndarray:
        """How many independent rows of equal weight P and Q are worth."""
        return np.array([kish_size(side.weights) for side in self.sides]) / self.design_effect

    @property
    def blanks(self) -> dict[str, tuple[int, int]]:
        """For each column that has any, its blank cells among the user's rows of P and of Q."""
        encoding = self.encoding
        p, q = (side.given_rows for side in self.sides)
        return {
            name: (int(p[:, at.stop - 1].sum()), int(q[:, at.stop - 1].sum()))
            for name, field, at in zip(
                encoding.names, encoding.fields, encoding.slices, strict=True
            )
            if field.has_blanks
        }

    def where(self, mask: np.ndarray) -> "Samples":
        """The rows of `x` at which the mask is true."""
        return self.take(*self.split(mask))

    def take(self, rows_p: np.ndarray | slice, rows_q: np.ndarray | slice) -> "Samples":
        return replace(self, p=self.p.take(rows_p), q=self.q.take(rows_q), notes=(), mean_p=None)

    def with_repeats(self, found: Repeats) -> "Samples":
        """With these warnings, and the copies among the rows of `x` as clusters."""
        codes = found.clusters(None if self.p.groups is None else self.clusters.of_row)
        groups = [None, None] if codes is None else self.split(codes)
        p, q = (replace(side, groups=own) for side, own in zip(self.sides, groups, strict=True))
        return replace(self, p=p, q=q, notes=(*self.notes, *found.notes))

    @property
    def shared_shares(self) -> np.ndarray:
        """The share of each sample that lies in the other too."""
        return np.array(
            [
                0.0 if s.shared is None else np.average(s.shared, weights=s.weights)
                for s in self.sides
            ]
        )

    @property
    def rows_apart(self) -> list[np.ndarray | slice]:
        """Those of each sample that `apart` keeps."""
        return [
            slice(None) if s.shared is None or s.shared.all() else ~s.shared for s in self.sides
        ]

    def apart(self) -> "Samples":
        """If one is a part of the other, that part and the rest; or else these very samples."""
        if self.p.shared is None:
            return self
        p, q = map(Sample.take, (self.p, self.q), self.rows_apart)
        if len(np.unique(np.r_[p.groups, q.groups])) == len(p) + len(q):  # they only paired twins
            p, q = (replace(side, groups=None) for side in (p, q))
        return replace(self, p=replace(p, shared=None), q=replace(q, shared=None))


@dataclass(frozen=True)
class Clusters:
    """The independent units of two samples: their groups, or else their rows.

    Attributes:
        of_row: The cluster of each row of P, and then of Q.
        shares: Each cluster's in P, and in Q, whatever the signs of its weights.
        sizes: Their effective numbers in P and in Q, which allow for their weights.
        are_exchangeable: Whether they are alike in all but their values, and each in one sample.
    """

    of_row: np.ndarray
    shares: np.ndarray
    sizes: list[float]
    are_exchangeable: bool

    @classmethod
    def of(cls, p: Sample, q: Sample) -> Self:
        of_row = np.arange(len(p) + len(q))
        if p.groups is not None:
            of_row = np.unique(np.r_[p.groups, q.groups], return_inverse=True)[1]
        sides = list(zip((p.weights, q.weights), np.split(of_row, [len(p)]), strict=True))
        shares = np.array(
            [np.bincount(at, abs(w) / abs(w).sum(), of_row.max() + 1) for w, at in sides]
        )
        sizes = [float(kish_size(np.bincount(at, w))) for w, at in sides]
        are_apart = not (p.is_weighted or q.is_weighted or shares.all(axis=0).any())
        return cls(of_row, shares, sizes, are_apart and bool(np.ptp(np.bincount(of_row)) == 0))

    @property
    def counts(self) -> np.ndarray:
        """How many have rows in P, and in Q."""
        return np.count_nonzero(self.shares, axis=1)

    def places(self, seed: int) -> np.ndarray:
        """For each row, its cluster's random rank in its sample. Those in both come first."""
        strata = np.array([1, 2]) @ (self.shares > 0)
        ranks = shuffled_ranks(self.of_row, seed, strata)
        return ranks + np.where(strata[self.of_row] == 3, 0, np.sum(strata == 3))

    def folds(self, count: int, seed: int) -> np.ndarray:
        """A fold for each row, of which each sample has its share. Few clusters make fewer."""
        return self.places(seed) % min(count, *self.counts)

    def held_out(self, shares: tuple[float, float], seed: int) -> np.ndarray:
        """A mask of about these shares of each sample. It holds a cluster, and leaves two."""
        common = np.count_nonzero(self.shares.all(axis=0))
        held_common = min(round(max(shares) * common), self.counts.min() - 2)
        held = np.clip(np.round(self.counts * shares), 1, self.counts - 2) - held_common
        own = np.where(self.shares[0, self.of_row] > 0, *held)
        places = self.places(seed)
        return np.where(places < common, places < held_common, places - common < own)


@dataclass(frozen=True)
class Fingerprint:
    """Enough to recognise a sample without keeping its rows, and its weights if they differ."""

    digest: str
    weights: np.ndarray | None

    @classmethod
    def of(cls, sample: Sample) -> "Fingerprint":
        weights = sample.given_weights
        return cls(digest(sample.given_rows), weights if np.ptp(weights) > 0 else None)


@dataclass(frozen=True)
class RowValues:
    """A value for each row of a sample, which is recognised in any order but is not kept."""

    digest: str
    values: np.ndarray

    @classmethod
    def of(cls, x: np.ndarray, values: np.ndarray) -> "RowValues":
        order = np.argsort(row_keys(x), kind="stable")
        return cls(digest(x[order]), values[order])

    def at(self, x: np.ndarray) -> np.ndarray | None:
        """None, unless these are that sample's rows."""
        order = np.argsort(row_keys(x), kind="stable")
        return self.values[np.argsort(order)] if digest(x[order]) == self.digest else None


def digest(x: np.ndarray) -> str:
    return hashlib.sha256(row_keys(x).astype("<u8").tobytes()).hexdigest()


def column_moments(sample: Sample, encoding: Encoding, factors: Any = 1.0) -> np.ndarray:
    """Each encoded column's mean and variance, with the weights times `factors`.

    A number's missing values are left out, unless it has no others.
    """
    weights = sample.weights * factors
    found = []
    is_filled = encoding.is_filled(sample.x)
    for at in np.array_split(np.arange(is_filled.shape[1]), 1 + is_filled.size // COMPONENT_CELLS):
        kept = weights[:, None] * (is_filled[:, at] | ~is_filled[:, at].any(axis=0))
        x = sample.x[:, at].astype(float)
        first = x[kept.argmax(axis=0), np.arange(len(at))]  # so that a constant has no variance
        mean = first + np.average(x - first, axis=0, weights=kept)
        found.append([mean, np.average((x - mean) ** 2, axis=0, weights=kept)])
    return np.hstack(found)
