"""Check two raw samples, and prepare them for fitting."""

import hashlib
from dataclasses import dataclass, replace

import jax.numpy as jnp
import numpy as np
import numpy.typing as npt

from drrkhs._data.encoding import Encoding, fit_encoding
from drrkhs._data.multiplicity import are_cells, originals, repeats, row_keys
from drrkhs._data.tables import Data, read
from drrkhs._util import checks

Both = tuple[npt.ArrayLike | None, npt.ArrayLike | None]  # for the rows of P, and of Q


@dataclass(frozen=True)
class Sample:
    """Encoded rows with positive weights."""

    x: np.ndarray
    weights: np.ndarray
    source: np.ndarray  # for each of the user's rows, its first row here; −1 if its weight is 0
    given_weights: np.ndarray  # of the user's rows, times their counts
    head_count: float | None = None  # if counts were given. A counted row is repeated here

    @classmethod
    def of(cls, x: np.ndarray, weights: np.ndarray | None = None) -> "Sample":
        weights = np.ones(len(x)) if weights is None else weights
        return cls(x, weights, np.arange(len(x)), weights)

    def __len__(self) -> int:
        return len(self.x)

    def take(self, rows: np.ndarray | slice) -> "Sample":
        return Sample.of(self.x[rows], self.weights[rows])

    def per_row(self, values: np.ndarray) -> np.ndarray:
        """Columns of values at the user's rows, at the rows here. Merged copies get their mean."""
        used = self.source >= 0
        rows, weights = self.source[used], self.given_weights[used]
        firsts = np.unique(rows)
        totals = np.array([np.bincount(rows, weights * column) for column in values[used].T])
        means = totals[:, firsts] / np.bincount(rows, weights)[firsts]
        return np.repeat(means.T, np.diff(firsts, append=len(self)), axis=0)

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
        return replace(self, p=self.p.take(rows_p), q=self.q.take(rows_q), notes=())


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


def prepare(
    x_p: Data, x_q: Data, weights: Both, counts: Both, *, center: bool, scale: bool, fewest: int
) -> Samples:
    """Read, check and encode two samples of at least `fewest` rows."""
    tables = read("x_p", x_p), read("x_q", x_q)
    heads, totals = [], []
    for side, table, weight, count in zip("pq", tables, weights, counts, strict=True):
        survey = table.weights(f"weights_{side}", weight)
        heads.append(table.counts(f"counts_{side}", count) * (survey > 0))
        totals.append(survey * heads[-1])
        if (rows := int(heads[-1].sum())) < fewest:
            state = f"has only {rows} row{'s' * (rows > 1)}" if rows else "is empty"
            raise ValueError(
                f"{table.argument} {state}{' with a positive weight' * (rows < len(table))} (shape "
                f"{table.shape}). Pass at least {fewest} rows, with one point in each."
            )
    times = [repeats(own, other.sum()) for own, other in zip(heads, heads[::-1], strict=True)]
    encoding, notes = fit_encoding(
        *tables,
        [np.repeat(np.arange(len(each)), each) for each in times],
        center=center,
        scale=scale,
        dtype=jnp.result_type(float),
    )
    samples = [
        _repeated(
            encoding.encode(table, each > 0), total, each, None if count is None else own.sum()
        )
        for table, total, each, count, own in zip(tables, totals, times, counts, heads, strict=True)
    ]
    keys = [row_keys(sample.x) for sample in samples]
    for own, side in enumerate("pq"):
        sample, given = samples[own], totals[own][totals[own] > 0]
        if counts[own] is not None:
            continue
        if weights[own] is not None and are_cells(keys[own], given, keys[1 - own]):
            notes.append(
                f"x_{side} looks like the cells of a table, with their head counts as "
                f"weights_{side}. Weights add no evidence, so it counts as {len(sample):,} "
                f"observations. Pass them as counts_{side}."
            )
        elif (copied := originals(keys[own], keys[1 - own])) is not None:
            samples[own] = _merged(sample, copied)
            notes.append(
                f"x_{side} has repeated rows ({len(sample):,} rows, {len(samples[own]):,} "
                "different), which would overstate the evidence. Copies of a row count as one "
                "observation with their total weight."
            )
    for note in notes:
        checks.warn(note)
    return Samples(samples[0], samples[1], encoding, tuple(notes))


def _repeated(x: np.ndarray, totals: np.ndarray, times: np.ndarray, count: float | None) -> Sample:
    """`x` holds the user's rows whose `times` is positive. Repeats share their row's total."""
    used = times > 0
    weights = np.repeat(totals[used] / times[used], times[used])
    source = np.where(used, np.cumsum(times) - times, -1)
    x = x if len(x) == len(weights) else np.repeat(x, times[used], axis=0)
    return Sample(x, weights / weights.max(), source, totals, count)


def _merged(sample: Sample, copied: np.ndarray) -> Sample:
    kept, row = np.unique(copied, return_inverse=True)
    source = np.where(sample.source < 0, -1, row[sample.source])
    return Sample(sample.x[kept], np.bincount(row, sample.weights), source, sample.given_weights)
