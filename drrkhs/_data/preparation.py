"""Check two raw samples, and prepare them for fitting."""

from dataclasses import replace

import jax.numpy as jnp
import numpy as np
import numpy.typing as npt

from drrkhs._data.copies import repeats_in, with_copies
from drrkhs._data.encoding import blank_rows, fit_encoding
from drrkhs._data.multiplicity import are_cells, repeats, row_keys
from drrkhs._data.nesting import nested
from drrkhs._data.samples import Sample, Samples
from drrkhs._data.tables import Data, Table, read
from drrkhs._data.units import Units
from drrkhs._util import group_codes, same_order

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
    y_q: np.ndarray | None = None,
) -> Samples:
    """Read, check and encode two samples of at least `fewest` rows, and as many groups.

    `y_q` has columns of outcomes at the rows of `x_q`, which help to tell copies from ties.
    """
    tables = read("x_p", x_p), read("x_q", x_q)
    for side, table, *given in zip("pq", tables, weights, counts, groups, strict=True):
        names = f"weights_{side}", f"counts_{side}", f"groups_{side}"
        same_order(**{table.argument: table}, **dict(zip(names, given, strict=True)))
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
        notes += blank_rows(table.argument, table.columns.values(), rows_of[own])
        sample = _repeated(encoding.encode(table, times[own] > 0), totals[own], times[own])
        head_count = None if counts[own] is None else heads[own].sum()
        samples.append(replace(sample, head_count=head_count, groups=codes[own]))
    mean_p = encoding.means(tables[0], samples[0].given_rows, totals[0] * (times[0] > 0))
    keys = [row_keys(sample.x) for sample in samples]
    copies: list[np.ndarray | None] = [None, None]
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
        elif groups[own] is None:
            cells = encoding.cells(sample.x)
            found = repeats_in(cells, keys[own], keys[1 - own])
            if side == "q" and y_q is not None and (found is None or found.copies is None):
                found = repeats_in(np.c_[cells, y_q[rows_of[1]]], keys[1], keys[0]) or found
            if found:
                notes.append(found.note(f"x_{side}", f"groups_{side}"))
                copies[own] = found.copies
    if any(each is not None for each in copies):
        samples = _grouped(samples, copies)
    if counts[0] is None and counts[1] is None:
        samples = nested(samples, keys) or samples
    notes += _few_units(samples, fewest)
    return Samples(samples[0], samples[1], encoding, tuple(notes), mean_p)


def _groups(
    tables: tuple[Table, Table], groups: Both, totals: list[np.ndarray], rows_of: list[np.ndarray]
) -> list[np.ndarray | None]:
    """Codes for the rows that are kept. Repeats of a row without a label stay independent."""
    given = []
    for side, table, labels, total in zip("pq", tables, groups, totals, strict=True):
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


def _grouped(samples: list[Sample], copies: list[np.ndarray | None]) -> list[Sample]:
    """Each record's copies become one group, which both samples may share."""
    p, q = samples
    codes = np.arange(len(p) + len(q)) if p.groups is None else np.r_[p.groups, q.groups]
    keys = [
        np.zeros(len(sample), np.uint64) if each is None else each
        for sample, each in zip(samples, copies, strict=True)
    ]
    groups_p, groups_q = np.split(with_copies(codes, np.concatenate(keys)), [len(p)])
    return [replace(p, groups=groups_p), replace(q, groups=groups_q)]
