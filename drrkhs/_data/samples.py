"""Two samples, encoded and ready for fitting."""

import hashlib
from dataclasses import dataclass, replace

import numpy as np

from drrkhs._data.encoding import Encoding
from drrkhs._data.multiplicity import row_keys


@dataclass(frozen=True)
class Sample:
    """Encoded rows with positive weights."""

    x: np.ndarray
    weights: np.ndarray
    source: np.ndarray  # for each of the user's rows, its first row here; −1 if its weight is 0
    given_weights: np.ndarray  # of the user's rows, times their counts
    head_count: float | None = None  # if counts were given. A counted row is repeated here
    groups: np.ndarray | None = None  # codes that both samples share, or None in both
    shared: np.ndarray | None = None  # the rows that are in both, if one is a part of the other

    @classmethod
    def of(
        cls, x: np.ndarray, weights: np.ndarray | None = None, groups: np.ndarray | None = None
    ) -> "Sample":
        weights = np.ones(len(x)) if weights is None else weights
        return cls(x, weights, np.arange(len(x)), weights, groups=groups)

    def __len__(self) -> int:
        return len(self.x)

    def take(self, rows: np.ndarray | slice) -> "Sample":
        groups, shared = (
            None if each is None else each[rows] for each in (self.groups, self.shared)
        )
        return replace(Sample.of(self.x[rows], self.weights[rows], groups), shared=shared)

    def per_row(self, values: np.ndarray) -> np.ndarray:
        """Values at the user's rows, at the rows here, where a counted row is repeated."""
        used = self.source >= 0
        return np.repeat(values[used], np.diff(self.source[used], append=len(self)), axis=0)

    @property
    def given_rows(self) -> np.ndarray:
        """The user's rows of positive weight, encoded."""
        return self.x[self.source[self.source >= 0]]

    @property
    def is_weighted(self) -> bool:
        return bool(np.ptp(self.weights) > 0)


@dataclass(frozen=True)
class Samples:
    """The numerator, the denominator, their encoding, and warnings about them."""

    p: Sample
    q: Sample
    encoding: Encoding
    notes: tuple[str, ...]
    mean_p: np.ndarray | None = None  # `Encoding.means`, for exact balance; None for a part of P

    @property
    def blanks(self) -> dict[str, tuple[int, int]]:
        """For each column that has any, its blank cells among the user's rows of P and of Q."""
        encoding, (p, q) = self.encoding, (side.given_rows for side in (self.p, self.q))
        return {
            name: (int(p[:, at.stop - 1].sum()), int(q[:, at.stop - 1].sum()))
            for name, field, at in zip(
                encoding.names, encoding.fields, encoding.slices, strict=True
            )
            if field.has_blanks
        }

    def take(self, rows_p: np.ndarray, rows_q: np.ndarray) -> "Samples":
        return replace(self, p=self.p.take(rows_p), q=self.q.take(rows_q), notes=(), mean_p=None)

    def grouped(self, codes: np.ndarray) -> "Samples":
        """With these codes of groups, for the rows of P and then of Q."""
        groups_p, groups_q = np.split(codes, [len(self.p)])
        return replace(self, p=replace(self.p, groups=groups_p), q=replace(self.q, groups=groups_q))

    @property
    def shared_shares(self) -> np.ndarray:
        """The share of each sample that lies in the other too."""
        return np.array(
            [
                0.0 if s.shared is None else np.average(s.shared, weights=s.weights)
                for s in (self.p, self.q)
            ]
        )

    @property
    def rows_apart(self) -> list[np.ndarray | slice]:
        """Those of each sample that `apart` keeps."""
        return [
            slice(None) if s.shared is None or s.shared.all() else ~s.shared
            for s in (self.p, self.q)
        ]

    def apart(self) -> "Samples":
        """If one is a part of the other, that part and the rest; or else these very samples."""
        if self.p.shared is None:
            return self
        p, q = map(Sample.take, (self.p, self.q), self.rows_apart)
        if len(np.unique(np.r_[p.groups, q.groups])) == len(p) + len(q):  # they only paired twins
            p, q = replace(p, groups=None), replace(q, groups=None)
        return replace(self, p=replace(p, shared=None), q=replace(q, shared=None))


@dataclass(frozen=True)
class Fingerprint:
    """Enough to recognise a sample without keeping its rows, and its weights if they differ."""

    digest: str
    weights: np.ndarray | None

    @classmethod
    def of(cls, sample: Sample) -> "Fingerprint":
        weights = sample.given_weights
        return cls(digest(sample.given_rows), weights if np.ptp(weights) > 0 else None)


def digest(x: np.ndarray) -> str:
    return hashlib.sha256(row_keys(x).astype("<u8").tobytes()).hexdigest()
