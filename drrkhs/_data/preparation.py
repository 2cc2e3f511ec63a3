"""Check two raw samples, and prepare them for fitting."""

from dataclasses import replace

import jax.numpy as jnp
import numpy as np
import numpy.typing as npt

from drrkhs._data.copies import originals
from drrkhs._data.encoding import fit_encoding
from drrkhs._data.multiplicity import are_cells, repeats, row_keys
from drrkhs._data.nesting import nested
from drrkhs._data.samples import Sample, Samples
from drrkhs._data.tables import Data, Table, read
from drrkhs._data.units import Units
from drrkhs._util import check_order, group_codes

Both = tuple[npt.ArrayLike | None, npt.ArrayLike | None]  # for the rows of P, and of Q
FEW_UNITS = 10


def prepare(
    x_p: Data,
    x_q: Data,
    weights: Both,
    counts: Both,
    groups: Both,
    *,
    center: bool,
    scale: bool,
    fewest: int,
) -> Samples:
    """Read, check and encode two samples of at least `fewest` rows, and as many groups."""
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
    rows_of = [np.repeat(np.arange(len(each)), each) for each in times]
    codes = _groups(tables, groups, totals, rows_of)
    encoding, notes = fit_encoding(
        *tables, rows_of, center=center, scale=scale, dtype=jnp.result_type(float)
    )
    samples = []
    for own, table in enumerate(tables):
        sample = _repeated(encoding.encode(table, times[own] > 0), totals[own], times[own])
        head_count = None if counts[own] is None else heads[own].sum()
        samples.append(replace(sample, head_count=head_count, groups=codes[own]))
    mean_p = encoding.means(tables[0], samples[0].given_rows, totals[0] * (times[0] > 0))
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
        elif (copied := originals(sample, keys[own], keys[1 - own], encoding)) is not None:
            samples[own] = _merged(sample, copied)
            notes.append(
                f"x_{side} has repeated rows ({len(sample):,} rows, {len(samples[own]):,} "
                "different), which would overstate the evidence. Copies of a row count as one "
                "observation with their total weight. If each is an observation of its own, pass "
                f"ones as counts_{side}."
            )
    if counts[0] is None and counts[1] is None:
        keys = [
            k if len(k) == len(s) else row_keys(s.x) for k, s in zip(keys, samples, strict=True)
        ]
        samples = nested(samples, keys) or samples
    notes += _few_units(samples, fewest)
    return Samples(samples[0], samples[1], encoding, tuple(notes), mean_p)


def _groups(
    tables: tuple[Table, Table], groups: Both, totals: list[np.ndarray], rows_of: list[np.ndarray]
) -> list[np.ndarray | None]:
    """Codes for the rows that are kept. Repeats of a row without a label stay independent."""
    given = []
    for side, table, labels, total in zip("pq", tables, groups, totals, strict=True):
        check_order(f"groups_{side}", labels, table.argument, table.index)
        given.append((f"groups_{side}", labels, len(table), total))
    if (codes := group_codes(*given))[0] is None:
        return codes
    return [
        sum(map(len, tables)) + np.arange(len(rows)) if labels is None else own[rows]
        for labels, own, rows in zip(groups, codes, rows_of, strict=True)
    ]


def _few_units(samples: list[Sample], fewest: int) -> list[str]:
    """Refuse too few groups, and name weights that leave a sample worth a handful of rows."""
    units, notes = Units.of(*samples), []
    for side, sample, count, size in zip("pq", samples, units.counts, units.sizes, strict=True):
        kind = "rows" if sample.groups is None else "groups"
        if sample.groups is not None and count < fewest:
            raise ValueError(
                f"groups_{side} names only {count} group{'s' * int(count > 1)}, so chance cannot "
                f"be told from a shift. Pass at least {fewest}, or leave groups_{side} out to "
                "describe these very groups."
            )
        if size < min(FEW_UNITS, count / 4):
            notes.append(
                f"A few of the {count:,} {kind} of x_{side} carry nearly all of its weight, so it "
                f"is worth about {size:.1f} independent ones, and little can be learnt from it. "
                f"Check weights_{side}, or cap them."
            )
    return notes


def _repeated(x: np.ndarray, totals: np.ndarray, times: np.ndarray) -> Sample:
    """`x` holds the user's rows whose `times` is positive. Repeats share their row's total."""
    used = times > 0
    weights = np.repeat(totals[used] / times[used], times[used])
    source = np.where(used, np.cumsum(times) - times, -1)
    x = x if len(x) == len(weights) else np.repeat(x, times[used], axis=0)
    return Sample(x, weights / weights.max(), source, totals)


def _merged(sample: Sample, copied: np.ndarray) -> Sample:
    kept, row = np.unique(copied, return_inverse=True)
    return replace(
        sample.take(kept),
        weights=np.bincount(row, sample.weights),
        source=np.where(sample.source < 0, -1, row[sample.source]),
        given_weights=sample.given_weights,
    )
