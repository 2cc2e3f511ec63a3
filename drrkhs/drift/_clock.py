"""The times of a series, which order and label its rows and are never searched."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy import stats

from drrkhs._data import CURES, Column, Table, looks_like, parsed, read
from drrkhs._util import checks

NEARLY_SORTED = 0.9  # a rank correlation with the rows' positions


@dataclass(frozen=True)
class Clock:
    """`seconds` has a time for each row. A blank cell takes that of the row before it."""

    name: str
    seconds: np.ndarray
    is_index: bool

    @classmethod
    def of(cls, name: str, column: Column, is_index: bool) -> Self:
        filled = np.flatnonzero(~column.missing)
        latest = np.maximum(np.cumsum(~column.missing) - 1, 0)
        return cls(name, column.values[filled[latest]], is_index)

    @cached_property
    def agreement(self) -> float:
        """From 1 if the rows are in its order, to −1 if they are in the opposite one."""
        steps = np.diff(self.seconds)
        if np.all(steps >= 0) or np.all(steps <= 0):
            return 1.0 if np.all(steps >= 0) else -1.0
        places = stats.rankdata(self.seconds, "ordinal"), stats.rankdata(-self.seconds, "ordinal")
        forward, backward = (np.corrcoef(each, np.arange(len(each)))[0, 1] for each in places)
        return float(forward if forward >= backward else -backward)

    @cached_property
    def order(self) -> np.ndarray:
        """The rows from the earliest. Those of one time keep their sequence."""
        rows = np.arange(len(self.seconds))
        return np.lexsort([rows * np.sign(self.agreement), self.seconds])

    @property
    def times(self) -> np.ndarray:
        """In that order."""
        return np.round(1e6 * np.sort(self.seconds)).astype("datetime64[us]")


def split_off_times(table: Table) -> tuple[Table, Clock | None]:
    """The table's other columns, and the times that are nearest to being in order."""
    measured = {}
    clocks = _in_the_index(table)
    for name, cells in table.columns.items():
        column = parsed(cells)
        if column.kind == "time":
            clocks += [] if column.missing.all() else [Clock.of(str(name), column, False)]
        elif cells.is_text and _spells_dates(column):
            checks.warn(
                f"Column {name!r} of x looks like dates, so it is not searched. To order and label "
                f"the rows, it must hold times. {CURES['dates']}."
            )
        else:
            measured[name] = cells
    if not measured:
        raise ValueError("x has only times, which are never searched. Pass what was measured too.")
    ticking = [clock for clock in clocks if np.ptp(clock.seconds) > 0]
    best = max(ticking, key=lambda clock: abs(clock.agreement), default=None)
    if best and abs(best.agreement) < NEARLY_SORTED:
        where, sort, drop = (
            ("its index", "sort_index()", "reset_index(drop=True)")
            if best.is_index
            else (f"column {best.name!r}", f"sort_values({best.name!r})", "drop(columns=...)")
        )
        raise ValueError(
            f"The rows of x are not in the order of the times in {where}. Sort them, as with "
            f"x.{sort}; or, to keep their order, remove the times, as with x.{drop}."
        )
    return replace(table, columns=measured), best


def _spells_dates(column: Column) -> bool:
    return column.kind == "category" and looks_like(set(column.present)) == "dates"


def _in_the_index(table: Table) -> list[Clock]:
    clocks = []
    for level in range(0 if table.index is None else table.index.nlevels):
        labels = table.index.get_level_values(level)
        try:
            column = parsed(read("x", labels).columns[0])
        except (TypeError, ValueError):  # labels may be anything
            continue
        if column.kind == "time" and not column.missing.all():
            clocks.append(Clock.of(str(labels.name or "time"), column, True))
    return clocks
