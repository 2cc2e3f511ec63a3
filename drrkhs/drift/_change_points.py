"""`change_points`: split a series of rows where its distribution changes."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, partial

import numpy as np

from drrkhs._data import Column, Data, Encoding, Table, encoding_of, parsed, read
from drrkhs._features import LEADING, normal_scores, powers
from drrkhs._learn import LONG
from drrkhs._util import checks, one_blas_thread
from drrkhs.drift._clock import Clock, split_off_times
from drrkhs.drift._memory import Blocks, levelled
from drrkhs.drift._scan import FEWEST_RUNS, SHORTEST, Scan, located, scan
from drrkhs.hypothesis._vectors import CHEAPER, Parts, hidden_columns, tested_width

BlocksOf = Callable[[int, int], Blocks]  # the stretch between two rows

MOST_ROWS = 10**6
MOST_COLUMNS = 1000
MOST_CELLS = 2 * 10**7
COUNTER_VALUES = 20  # a sorted column with so many different values only counts the rows


@dataclass(frozen=True, repr=False, eq=False)
class ChangePoints:
    """The result of `change_points`. `plot.change_points` draws it.

    Attributes:
        locations: The position in `x` of the first row of each new segment.
        pvalues: Of a change between each one's neighbours, adjusted for the whole series. Below
            0.005 they are extrapolated.
        columns: For each, the column whose mean or spread changes most there.
        block: How many consecutive rows were kept together, to allow for serial dependence.
    """

    locations: np.ndarray
    pvalues: np.ndarray
    columns: list[str]
    block: int
    _x: np.ndarray  # in the order of time, as are `_starts`
    _starts: np.ndarray
    _encoding: Encoding
    _clock: Clock | None

    @property
    def segments(self) -> np.ndarray:
        """The number of each row's segment, from 0."""
        places = np.argsort(self._clock.order) if self._clock else np.arange(len(self._x))
        return np.searchsorted(self._starts, places, side="right")

    def __repr__(self) -> str:
        count = len(self.locations)
        lines = [f"{count or 'No'} change{'s' * (count > 1)} in {len(self._x):,} rows"]
        if self.block > 1:
            lines[0] += f", allowing for serial dependence within blocks of {self.block:,}"
        dates = [""] * count
        if self._clock:
            times = self._clock.times[self._starts]
            dates = [f" ({np.datetime_as_string(time, 'auto')})" for time in times]
        changes = zip(self.locations, dates, self.pvalues, self.columns, strict=True)
        for row, when, pvalue, column in changes:
            p = f"p = {pvalue:.2g}" if pvalue >= 1e-6 else "p < 1e-06"
            lines.append(f"  at row {row:,}{when}: {p}, most of all in {column}")
        return "\n".join(lines)


def change_points(
    x: Data, *, level: float = 0.05, block: int | None = None, seed: int = 0
) -> ChangePoints:
    """Find where a series of rows changes in mean, spread, shape or dependence.

    Args:
        x: An array or a table, with its rows in order. It may hold text, vectors and blank cells.
            Times, in a column or in the index, order and label the rows, and are never searched.
        level: The probability of finding any change in a series that has none.
        block: How many consecutive rows to keep together when permuting, which should be several
            times the series' memory or its season. By default each column's memory and trend are
            measured. With a `block`, the columns are searched as they are.
        seed: Seeds the permutations.

    Warns:
        FitWarning: If a column has a trend. A straight one is taken out, and a column with any
            other is not searched.

    Examples:
        >>> before, after = dr.datasets.gaussians(6.0).sample(100)
        >>> dr.drift.change_points([*before, *after]).locations
        array([100])
    """
    level = checks.probability("level", level)
    rng = np.random.default_rng(checks.count("seed", seed, minimum=0))
    encoded, encoding, clock = _prepared(read("x", x))
    rows = len(encoded)
    if block is not None and FEWEST_RUNS * checks.count("block", block) > rows:
        raise ValueError(
            f"block is {block}, for {rows:,} rows. Pass at most {rows // FEWEST_RUNS}."
        )
    with one_blas_thread():
        if block is None:
            searched, memory = levelled(encoded, encoding)
            blocks: BlocksOf = memory.blocks
        else:
            searched = encoded
            blocks = partial(_given, Blocks.independent(int(block), encoded.shape[1]))
        starts, pvalues = _segmented(searched, blocks, level, rng)
    bounds = [0, *starts, rows]
    columns = [
        encoding.names[encoding.owners[_most_changed(searched[start:stop], at - start)]]
        for start, at, stop in zip(bounds, bounds[1:], bounds[2:], strict=False)
    ]
    at = np.array(starts, int)
    locations = clock.order[at] if clock else at
    length = blocks(0, rows).length
    return ChangePoints(locations, np.array(pvalues), columns, length, encoded, at, encoding, clock)


def _given(blocks: Blocks, *_: int) -> Blocks:
    return blocks


def _segmented(
    x: np.ndarray, blocks: BlocksOf, level: float, rng: np.random.Generator
) -> tuple[list[int], list[float]]:
    """Split while any stretch has a change; then test and place each between its neighbours.

    A stretch gets the level times its share of the rows, so that all together get about the level.
    """

    @cache
    def tested(start: int, stop: int) -> tuple[float, Scan | None]:
        share = (stop - start) / len(x)
        if stop - start < 2 * SHORTEST or not np.ptp(x[start:stop], axis=0).any():
            return 1.0, None
        found = scan(x[start:stop], blocks(start, stop), level * share, rng)
        return found.pvalue / share, found if found.pvalue <= level * share else None

    @cache
    def placed(start: int, near: int, stop: int) -> int:
        if not np.ptp(x[start:stop], axis=0).any():
            return near
        return start + located(x[start:stop], near - start)

    bounds = [0, len(x)]
    stretches = [(0, len(x))]
    while stretches:
        start, stop = stretches.pop()
        found = tested(start, stop)[1]
        if found:
            low, high = (start + end for end in found.window)
            if low == start:
                at = placed(start, high, stop)
            else:  # a window has two ends, and the next round finds the other
                reach = max(high - low, 2 * SHORTEST)
                at = placed(max(start, low - 2 * reach), low, min(low + reach, stop))
            bounds.append(at)
            stretches += [(start, at), (at, stop)]

    bounds.sort()
    pvalues: list[float] = []
    while len(pvalues) + 2 < len(bounds):
        index = len(pvalues) + 1
        start = bounds[index - 1]
        stop = bounds[index + 1]
        pvalue, found = tested(start, stop)
        if found:
            bounds[index] = placed(start, start + found.split, stop)
            pvalues.append(pvalue)
        else:
            del bounds[index]
    return bounds[1:-1], pvalues


def _most_changed(x: np.ndarray, split: int) -> int:
    both = powers(normal_scores(x).T, 2)
    changes = np.abs(both[..., :split].mean(axis=2) - both[..., split:].mean(axis=2))
    return int(np.max(changes / (both.std(axis=2) + 1e-9), axis=1).argmax())


def _prepared(table: Table) -> tuple[np.ndarray, Encoding, Clock | None]:
    """The encoded rows in the order of time, without the columns that tell it or count them."""
    if not 2 * SHORTEST <= len(table) <= MOST_ROWS:
        raise ValueError(
            f"x has {len(table):,} rows (shape {table.shape}). Pass from {2 * SHORTEST} to "
            f"{MOST_ROWS:,}, in order, with one point in each."
        )
    table, clock = split_off_times(table)
    order = clock.order if clock else np.arange(len(table))
    counters = [name for name, cells in table.columns.items() if _is_sorted(cells.take(order))]
    if len(counters) < len(table.columns):  # or else they are named as trends
        for name in counters:
            checks.warn(
                f"Column {name!r} of x is sorted, like a counter, so it is all trend and is left "
                "out. Drop it, or pass its differences."
            )
        kept = {name: cells for name, cells in table.columns.items() if name not in counters}
        table = replace(table, columns=kept)
    encoding, notes = encoding_of(table, np.dtype(float))
    width = tested_width(encoding)
    if width > min(MOST_COLUMNS, MOST_CELLS // len(table)):
        raise ValueError(
            f"x has {len(table):,} rows of {len(encoding.owners):,} encoded columns. The limits "
            f"are {MOST_COLUMNS:,} columns and {MOST_CELLS:,} cells, where {CHEAPER} columns of a "
            "long vector count as one. Pass fewer of either."
        )
    checks.warn(*notes)
    if hidden_columns(encoding):
        table = _condensed(table, encoding)
        encoding = encoding_of(table, np.dtype(float))[0]
    return encoding.encode(table, order >= 0)[order], encoding, clock


def _condensed(table: Table, encoding: Encoding) -> Table:
    """With each long vector as its principal components and its summaries.

    Plain numbers count as such a vector only if they are too many to search one by one.
    """
    x = replace(encoding, dtype="float32").encode(table, np.ones(len(table), bool))
    columns = dict(table.columns)
    is_wide = len(encoding.owners) > min(MOST_COLUMNS, MOST_CELLS // len(table))
    for at in map(list, encoding.vectors[0 if is_wide else 1 :]):
        if len(at) > LONG:
            parts = Parts.of(x[:, at], encoding.units[at])
            values = np.c_[parts.components, parts.summaries[:, LEADING:]]
            values[:, values.std(axis=0) < 1e-3] = 0  # rounding
            names = [encoding.fields[owner].name for owner in np.unique(encoding.owners[at])]
            missing = np.all([columns.pop(name).missing for name in names], axis=0)
            columns[names[0] if len(names) == 1 else "all numbers"] = Column(
                "vector", values, missing
            )
    return replace(table, columns=columns, named=table.named or is_wide)


def _is_sorted(cells: Column) -> bool:
    column = parsed(cells) if cells.is_text else cells
    if column.kind in ("category", "vector") or column.missing.any():
        return False
    steps = np.sign(np.diff(column.values.astype(float)))
    return bool(abs(steps.sum()) == np.count_nonzero(steps) >= min(COUNTER_VALUES, len(steps)))
