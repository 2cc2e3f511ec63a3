"""Check two raw samples, and prepare them for fitting."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import jax.numpy as jnp
import numpy as np
import numpy.typing as npt
from scipy import sparse

from drrkhs._data.copies import Repeats, has_repeats, row_keys
from drrkhs._data.encoding import blank_rows, fit_encoding
from drrkhs._data.samples import Sample, Samples
from drrkhs._data.tables import Data, Table, read
from drrkhs._util import group_codes, same_order

Both = tuple[npt.ArrayLike | None, npt.ArrayLike | None]  # for the rows of P, and of Q
FEW_UNITS = 10
# Counted rows are repeated, up to this many in a sample. Past 20 times the other sample, more
# would add under 5 % to the information.
REPEATS = 20_000, 250_000
REPEATS_PER_OTHER = 20
FEWEST_OTHERS = 10  # rows of a whole that are not in its part
NEW_ROWS = 10.0  # of a part that would be new to the whole, were they drawn apart from it
ARE_CELLS = (
    "x_{side} looks like the cells of a table, with their head counts as weights_{side}. Weights "
    "add no evidence, so it counts as {rows:,} observations. Pass them as counts_{side}."
)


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
    coded_from: float = np.inf,
    y_q: np.ndarray | None = None,
    signed: bool = False,
) -> Samples:
    """Read, check and encode two samples of at least `fewest` rows, and as many groups.

    `y_q` has columns of outcomes at the rows of `x_q`, which help to tell copies from ties.
    Categories get codes if the samples tell as much as `coded_from` evenly split rows. Weights may
    be negative if `signed`.
    """
    tables = read("x_p", x_p), read("x_q", x_q)
    totals = []
    heads = []
    for side, table, weight, count, labels in zip(
        "pq", tables, weights, counts, groups, strict=True
    ):
        given = {f"weights_{side}": weight, f"counts_{side}": count, f"groups_{side}": labels}
        same_order(**{table.argument: table}, **given)
        survey = table.weights(f"weights_{side}", weight, signed=signed)
        heads.append(table.counts(f"counts_{side}", count) * (survey != 0))
        totals.append(survey * heads[-1])
        rows = int(heads[-1].sum())
        if rows < fewest:
            state = f"has only {rows} row{'s' * (rows > 1)}" if rows else "is empty"
            raise ValueError(
                f"{table.argument} {state}{' with a positive weight' * (rows < len(table))} (shape "
                f"{table.shape}). Pass at least {fewest} rows, with one point in each."
            )
    times = [
        _repeat_counts(own, other.sum()) for own, other in zip(heads, heads[::-1], strict=True)
    ]
    rows_of = [np.repeat(np.arange(len(each)), each) for each in times]
    codes = _groups(tables, groups, totals, rows_of)
    is_long = 4 / sum(1 / len(each) for each in rows_of) >= coded_from
    encoding, notes = fit_encoding(
        *tables, rows_of, center=center, scale=scale, dtype=jnp.result_type(float), coded=is_long
    )
    samples = []
    for own, table in enumerate(tables):
        notes += blank_rows(table.argument, table.columns.values(), rows_of[own])
        sample = _repeated(encoding.encode(table, times[own] > 0), totals[own], times[own])
        head_count = None if counts[own] is None else heads[own].sum()
        samples.append(replace(sample, head_count=head_count, groups=codes[own]))
    mean_p = encoding.means(tables[0], samples[0].given_rows, totals[0] * (times[0] > 0))
    both = Samples(samples[0], samples[1], encoding, tuple(notes), mean_p)

    keys = [row_keys(sample.x) for sample in samples]
    found = [Repeats([], np.zeros(len(sample), np.uint64)) for sample in samples]
    for own, side in enumerate("pq"):
        if counts[own] is not None:
            continue
        if weights[own] is not None and _are_cells(keys[own], totals[own], keys[1 - own]):
            found[own].notes.append(ARE_CELLS.format(side=side, rows=len(samples[own])))
        elif groups[own] is None and has_repeats(keys[own]):
            cells = encoding.cells(samples[own].x)
            search = partial(Repeats.of, f"x_{side}", f"groups_{side}")
            found[own] = search(cells, keys[own], keys[1 - own])
            if side == "q" and y_q is not None and not found[1].copies.any():
                with_outcomes = search(np.c_[cells, y_q[rows_of[1]]], keys[1], keys[0])
                found[1] = with_outcomes if with_outcomes.notes else found[1]
    copies = np.concatenate([each.copies for each in found])
    both = both.with_repeats(Repeats(found[0].notes + found[1].notes, copies))
    if counts[0] is None and counts[1] is None:
        both = _nested(both, keys)
    return replace(both, notes=(*both.notes, *_few_clusters(both, fewest)))


def _groups(
    tables: tuple[Table, Table], groups: Both, totals: list[np.ndarray], rows_of: list[np.ndarray]
) -> list[np.ndarray | None]:
    """Codes for the rows that are kept. Repeats of a row without a label stay independent."""
    codes = group_codes(
        *zip(("groups_p", "groups_q"), groups, map(len, tables), totals, strict=True)
    )
    if codes[0] is None:
        return codes
    return [
        sum(map(len, tables)) + np.arange(len(rows)) if labels is None else own[rows]
        for labels, own, rows in zip(groups, codes, rows_of, strict=True)
    ]


def _few_clusters(samples: Samples, fewest: int) -> Iterator[str]:
    """Refuse too few groups, and name weights that leave a sample worth a handful of rows."""
    if not any(side.is_weighted or side.groups is not None for side in samples.sides):
        return
    units = samples.clusters
    for side, sample, count, size in zip(
        "pq", samples.sides, units.counts, units.sizes, strict=True
    ):
        kind = "rows" if sample.groups is None else "groups"
        if sample.groups is not None and count < fewest:
            raise ValueError(
                f"groups_{side} names only {count} group{'s' * int(count > 1)}, so chance cannot "
                f"be told from a shift. Pass at least {fewest}, or leave groups_{side} out to "
                "describe these very groups."
            )
        if size < min(FEW_UNITS, count / 4) and sample.is_signed:
            yield (
                f"The signed weights of x_{side} nearly cancel, so its {count:,} {kind} are worth "
                f"about {size:.1f}, and little can be learnt from it. Pass more of them."
            )
        elif size < min(FEW_UNITS, count / 4):
            yield (
                f"A few of the {count:,} {kind} of x_{side} carry nearly all of its weight, so it "
                f"is worth about {size:.1f} independent ones, and little can be learnt from it. "
                f"Check weights_{side}, or cap them."
            )


def _repeated(x: np.ndarray, totals: np.ndarray, times: np.ndarray) -> Sample:
    """`x` holds the user's rows whose `times` is positive. Repeats share their row's total."""
    used = times > 0
    weights = np.repeat(totals[used] / times[used], times[used])
    source = np.where(used, np.cumsum(times) - times, -1)
    x = x if len(x) == len(weights) else np.repeat(x, times[used], axis=0)
    return Sample(x, weights / weights.max(), source, totals)


def _repeat_counts(counts: np.ndarray, other_total: float) -> np.ndarray:
    """How often to repeat each row: by its count, or in proportion if that would be too often."""
    limit = np.clip(REPEATS_PER_OTHER * other_total, *REPEATS)
    share = min(max(limit, 2 * np.count_nonzero(counts)) / counts.sum(), 1)
    return np.minimum(np.ceil(share * counts), np.floor(counts)).astype(int)


def _are_cells(keys: np.ndarray, weights: np.ndarray, other_keys: np.ndarray) -> bool:
    """Whether weighted rows look like the cells of a population's table, and not like a sample."""
    if len(np.unique(keys)) < len(keys) or np.mean(np.isin(other_keys, keys)) < 0.9:
        return False
    are_head_counts = np.all(weights % 1 == 0) and np.mean(weights[weights > 0]) > len(keys)
    return bool(are_head_counts or len(other_keys) >= 2 * len(keys))


def _nested(samples: Samples, both_keys: list[np.ndarray]) -> Samples:
    """Notice if one sample is a part of the other, as responders are of all who were asked.

    Their common rows are then marked, and each is in one cluster with its twin.
    """
    order = 1 if len(samples.p) > len(samples.q) else -1
    whole, part = samples.sides[::order]
    keys, part_keys = both_keys[::order]
    if len(whole) < len(part) + FEWEST_OTHERS or not np.isin(part_keys[:100], keys).all():
        return samples
    singles = np.sum(np.unique(keys, return_counts=True)[1] == 1)
    if len(part) * singles / len(whole) < NEW_ROWS:  # Good and Turing's estimate
        return samples
    twins = _twins(keys, part_keys)
    if twins is None or np.ptp(factors := whole.weights[twins] / part.weights) > 1e-6 * factors[0]:
        return samples
    groups = np.arange(len(whole))
    if whole.groups is not None and part.groups is not None:
        groups = _joined(whole.groups, part.groups, twins)
    p, q = [
        replace(whole, groups=groups, shared=np.bincount(twins, minlength=len(whole)) > 0),
        replace(part, groups=groups[twins], shared=np.ones(len(part), bool)),
    ][::order]
    return replace(samples, p=p, q=q)


def _joined(groups: np.ndarray, part_groups: np.ndarray, twins: np.ndarray) -> np.ndarray:
    """The whole's groups, joined wherever the part's labels tie their rows together."""
    count = 1 + max(groups.max(), part_groups.max())
    ties = sparse.coo_array((np.ones(len(twins)), (groups[twins], part_groups)), (count, count))
    return sparse.csgraph.connected_components(ties, directed=False)[1][groups]


def _twins(keys: np.ndarray, part_keys: np.ndarray) -> np.ndarray | None:
    """For each row of the part, an equal row of the whole. None is used twice."""
    order, part_order = (np.argsort(each, kind="stable") for each in (keys, part_keys))
    wanted = part_keys[part_order]
    repeat = np.arange(len(wanted)) - np.searchsorted(wanted, wanted)
    places = np.searchsorted(keys[order], wanted) + repeat
    if places.max() >= len(keys) or np.any(keys[order[places]] != wanted):
        return None
    return order[places][np.argsort(part_order)]
