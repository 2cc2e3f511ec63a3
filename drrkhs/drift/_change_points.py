"""`change_points`: split a series of rows where its distribution changes."""

from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from drrkhs._data import Column, Data, Encoding, Table, encoding_of, parsed, read
from drrkhs._util import checks, normal_scores, one_blas_thread
from drrkhs.drift._features import families
from drrkhs.drift._locate import SHORTEST, located
from drrkhs.drift._memory import autocorrelation, block_length
from drrkhs.drift._scan import FEWEST_RUNS, Scan, scan

MOST_ROWS, MOST_COLUMNS, MOST_CELLS = 10**6, 1000, 2 * 10**7
FEWEST_BLOCKS = 24
CLOCK_VALUES = 20  # a sorted column with so many different values only tells the time


@dataclass(frozen=True, repr=False, eq=False)
class ChangePoints:
    """The result of `change_points`. `plot.change_points` draws it.

    Attributes:
        locations: The position of the first row of each new segment.
        pvalues: Of a change between each one's neighbours, adjusted for the whole series. Below
            0.005 they are extrapolated.
        columns: For each, the column whose mean or spread changes most there.
        block: How many consecutive rows were kept together, to allow for serial dependence.
    """

    locations: np.ndarray
    pvalues: np.ndarray
    columns: list[str]
    block: int
    _x: np.ndarray
    _encoding: Encoding
    _clock: tuple[str, np.ndarray] | None

    @property
    def segments(self) -> np.ndarray:
        """The number of each row's segment, from 0."""
        return np.searchsorted(self.locations, np.arange(len(self._x)), side="right")

    def __repr__(self) -> str:
        count = len(self.locations)
        lines = [f"{count or 'No'} change{'s' * (count > 1)} in {len(self._x):,} rows"]
        if self.block > 1:
            lines[0] += f", allowing for serial dependence within blocks of {self.block:,}"
        for row, pvalue, column in zip(self.locations, self.pvalues, self.columns, strict=True):
            when = f" ({np.datetime_as_string(self._clock[1][row], 'auto')})" if self._clock else ""
            p = f"p = {pvalue:.2g}" if pvalue >= 1e-6 else "p < 1e-06"
            lines.append(f"  at row {row:,}{when}: {p}, most of all in {column}")
        return "\n".join(lines)


def change_points(
    x: Data, *, level: float = 0.05, block: int | None = None, seed: int = 0
) -> ChangePoints:
    """Find where a series of rows changes in mean, spread, shape or dependence.

    Args:
        x: An array or a table, with its rows in order. It may hold text and blank cells. A sorted
            column of times labels the rows, and is not searched.
        level: The probability of finding any change in a series that has none.
        block: How many consecutive rows to keep together when permuting, which should be several
            times the series' memory or its season. By default it follows the autocorrelation.
        seed: Seeds the permutations.

    Warns:
        FitWarning: If the series is too short for its serial dependence, or a column only counts
            the rows.

    Examples:
        >>> before, after = dr.datasets.gaussians(6.0).sample(100)
        >>> dr.drift.change_points([*before, *after]).locations
        array([100])
    """
    level = checks.probability("level", level)
    rng = np.random.default_rng(checks.count("seed", seed, minimum=0))
    encoded, encoding, clock = _prepared(read("x", x))
    with one_blas_thread():
        length = _automatic_block(encoded) if block is None else checks.count("block", block)
        if block is not None and FEWEST_RUNS * length > len(encoded):
            raise ValueError(
                f"block is {block}, for {len(encoded):,} rows. "
                f"Pass at most {len(encoded) // FEWEST_RUNS}."
            )
        locations, pvalues = _segmented(encoded, length, level, rng)
    bounds = [0, *locations, len(encoded)]
    columns = [
        encoding.names[encoding.owners[_most_changed(encoded[start:stop], at - start)]]
        for start, at, stop in zip(bounds, bounds[1:], bounds[2:], strict=False)
    ]
    return ChangePoints(
        np.array(locations, int), np.array(pvalues), columns, length, encoded, encoding, clock
    )


def _segmented(
    x: np.ndarray, block: int, level: float, rng: np.random.Generator
) -> tuple[list[int], list[float]]:
    """Split while any stretch has a change; then test and place each between its neighbours.

    A stretch gets the level times its share of the rows, so that all together get about the level.
    """

    @cache
    def tested(start: int, stop: int) -> tuple[float, Scan | None]:
        share = (stop - start) / len(x)
        if stop - start < 2 * SHORTEST or not np.ptp(x[start:stop], axis=0).any():
            return 1.0, None
        found = scan(families(x[start:stop]), block, level * share, rng)
        return found.pvalue / share, found if found.pvalue <= level * share else None

    @cache
    def placed(start: int, near: int, stop: int) -> int:
        if not np.ptp(x[start:stop], axis=0).any():
            return near
        return start + located(families(x[start:stop]), near - start)

    bounds, stretches = [0, len(x)], [(0, len(x))]
    while stretches:
        start, stop = stretches.pop()
        if found := tested(start, stop)[1]:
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
        start, stop = bounds[index - 1], bounds[index + 1]
        pvalue, found = tested(start, stop)
        if found:
            bounds[index] = placed(start, start + found.split, stop)
            pvalues.append(pvalue)
        else:
            del bounds[index]
    return bounds[1:-1], pvalues


def _most_changed(x: np.ndarray, split: int) -> int:
    z = normal_scores(x)
    powers = np.array([z, z**2])
    changes = np.abs(powers[:, :split].mean(axis=1) - powers[:, split:].mean(axis=1))
    return int(np.max(changes / (powers.std(axis=1) + 1e-9), axis=0).argmax())


def _automatic_block(x: np.ndarray) -> int:
    rho, most = autocorrelation(x), max(len(x) // FEWEST_BLOCKS, 1)
    if block_length(rho) > 2 * most:
        checks.warn(
            f"The rows of x depend on their neighbours (an autocorrelation of about {rho:.2f}), "
            f"too much for {len(x):,} rows to allow for. Some changes may be chance or slow drift. "
            "Pass differences or a model's residuals, or a longer series."
        )
    return min(block_length(rho), most)


def _prepared(table: Table) -> tuple[np.ndarray, Encoding, tuple[str, np.ndarray] | None]:
    """The encoded rows, without the columns that only tell the time; and the first of those."""
    if not 2 * SHORTEST <= len(table) <= MOST_ROWS:
        raise ValueError(
            f"x has {len(table):,} rows (shape {table.shape}). Pass from {2 * SHORTEST} to "
            f"{MOST_ROWS:,}, in order, with one point in each."
        )
    kept, clock = {}, None
    for name, cells in table.columns.items():
        column = parsed(cells) if cells.is_text else cells
        if len(table.columns) == 1 or not _is_sorted(column):
            kept[name] = cells
        elif column.kind == "time":
            clock = clock or (str(name), (1e6 * column.values).astype("datetime64[us]"))
        else:
            checks.warn(
                f"Column {name!r} of x is sorted, like a counter, so it changes everywhere and is "
                "left out. Drop it, or pass its differences."
            )
    if not kept:
        raise ValueError("Every column of x is sorted, like a clock. Pass what was measured.")
    table, rows = replace(table, columns=kept), np.arange(len(table))
    encoding, notes = encoding_of(table, np.dtype(float))
    if (width := len(encoding.owners)) > min(MOST_COLUMNS, MOST_CELLS // len(table)):
        raise ValueError(
            f"x has {len(table):,} rows of {width:,} encoded columns. The limits are "
            f"{MOST_COLUMNS:,} columns and {MOST_CELLS:,} cells. Pass fewer of either."
        )
    for note in notes:
        checks.warn(note)
    return encoding.encode(table, rows >= 0), encoding, clock


def _is_sorted(column: Column) -> bool:
    if column.kind == "category" or column.missing.any():
        return False
    steps = np.sign(np.diff(column.values.astype(float)))
    return bool(abs(steps.sum()) == np.count_nonzero(steps) >= min(CLOCK_VALUES, len(steps)))
