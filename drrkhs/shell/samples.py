"""Check two raw samples, and prepare them for fitting."""

import hashlib
from dataclasses import dataclass, replace
from typing import Any

import jax.numpy as jnp
import numpy as np

from drrkhs.base import checks
from drrkhs.kernels import Kernel, is_stationary
from drrkhs.shell.encoding import Encoding, fit_encoding
from drrkhs.shell.tables import read

FEWEST_REPEATED = 10


@dataclass(frozen=True)
class Sample:
    """Encoded rows with positive weights."""

    x: np.ndarray
    weights: np.ndarray
    source: np.ndarray  # for each of the user's rows, its row here; −1 if its weight is 0
    given_weights: np.ndarray  # of the user's rows

    @classmethod
    def of(cls, x: np.ndarray, weights: np.ndarray | None = None) -> "Sample":
        weights = np.ones(len(x)) if weights is None else weights
        return cls(x, weights, np.arange(len(x)), weights)

    def __len__(self) -> int:
        return len(self.x)

    def take(self, rows: np.ndarray | slice) -> "Sample":
        return Sample.of(self.x[rows], self.weights[rows])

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

    def take(self, rows_p: np.ndarray, rows_q: np.ndarray) -> "Samples":
        return replace(self, p=self.p.take(rows_p), q=self.q.take(rows_q), notes=())


@dataclass(frozen=True)
class Fingerprint:
    """Enough to recognise a sample without keeping its rows, and its weights if they differ."""

    digest: str
    weights: np.ndarray | None

    @classmethod
    def of(cls, sample: Sample) -> "Fingerprint":
        weights = sample.given_weights
        rows = sample.x[sample.source[sample.source >= 0]]
        return cls(digest(rows), weights if np.ptp(weights) > 0 else None)


def digest(x: np.ndarray) -> str:
    return hashlib.sha256(_row_keys(x).astype("<u8").tobytes()).hexdigest()


def prepare(
    x_p: Any, x_q: Any, weights_p: Any, weights_q: Any, kernel: Kernel | None, fewest: int = 2
) -> Samples:
    """Columns keep their units for a user's `kernel`, and their origin unless it is stationary."""
    tables = read("x_p", x_p), read("x_q", x_q)
    weights = []
    for table, name, given in zip(
        tables, ("weights_p", "weights_q"), (weights_p, weights_q), strict=True
    ):
        checked = checks.weights(name, given, len(table))
        weights.append(np.ones(len(table)) if checked is None else np.asarray(checked, float))
        rows = int(np.count_nonzero(weights[-1]))
        if rows < fewest:
            state = f"has only {rows} row{'s' * (rows > 1)}" if rows else "is empty"
            raise ValueError(
                f"{table.argument} {state}{' with a positive weight' * (rows < len(table))} (shape "
                f"{table.shape}). Pass at least {fewest} rows, with one point in each."
            )
        table.refuse_missing(weights[-1] > 0)
    used = [w > 0 for w in weights]
    center = kernel is None or is_stationary(kernel)
    encoding, notes = fit_encoding(
        *tables, used, center=center, scale=kernel is None, dtype=jnp.result_type(float)
    )
    samples = [
        Sample(
            encoding.encode(table, kept),
            w[kept] / w.max(),
            np.where(kept, np.cumsum(kept) - 1, -1),
            w,
        )
        for table, w, kept in zip(tables, weights, used, strict=True)
    ]
    keys = [_row_keys(sample.x) for sample in samples]
    for own, other in ((0, 1), (1, 0)):
        if (merged := _merge_copies(samples[own], keys[own], keys[other])) is not None:
            notes.append(
                f"{tables[own].argument} has repeated rows ({len(samples[own]):,} rows, "
                f"{len(merged):,} different), which would overstate the evidence. Copies of a row "
                "count as one observation with their total weight."
            )
            samples[own] = merged
    for note in notes:
        checks.warn(note)
    return Samples(samples[0], samples[1], encoding, tuple(notes))


def _row_keys(x: np.ndarray) -> np.ndarray:
    """A 64-bit hash of each row."""
    keys = np.zeros(len(x), np.uint64)
    for column in x.T:
        keys = (keys ^ (column + 0.0).view(f"u{x.itemsize}")) * np.uint64(0x9E3779B97F4A7C15)
        keys ^= keys >> np.uint64(32)
    return keys


def _merge_copies(sample: Sample, keys: np.ndarray, other_keys: np.ndarray) -> Sample | None:
    """The sample without copies, if its repeated rows are copies and not ties.

    Ties of discrete data turn up in the other sample too. Copies of a record do not.
    """
    ordered = np.sort(keys)
    if np.count_nonzero(ordered[1:] == ordered[:-1]) < max(FEWEST_REPEATED, 0.1 * len(keys)):
        return None
    distinct, first, group, counts = np.unique(
        keys, return_index=True, return_inverse=True, return_counts=True
    )
    repeated, shared = counts > 1, np.isin(distinct, other_keys)
    expected = np.sum(-np.expm1(-(counts[repeated] - 1) * len(other_keys) / len(keys)))
    if expected < FEWEST_REPEATED / 2 or np.sum(repeated & shared) > 0.25 * expected:
        return None
    # A value that is very common in this sample alone is a point mass, and no copy.
    is_copy = (~shared & (counts <= 5 * np.median(counts[repeated])))[group]
    kept, row = np.unique(
        np.where(is_copy, first[group], np.arange(len(keys))), return_inverse=True
    )
    source = np.where(sample.source < 0, -1, row[sample.source])
    return Sample(sample.x[kept], np.bincount(row, sample.weights), source, sample.given_weights)
