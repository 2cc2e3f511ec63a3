"""A trend is no change. A straight one is subtracted, and a column with any other is set aside."""

import numpy as np

from drrkhs._data import Encoding, listed
from drrkhs._util import checks
from drrkhs.drift._memory import Memory

WANDERING = 0.72  # a correlation between neighbouring blocks that leaves no level to compare
AROUND_A_LINE = 0.4  # the same once a line is gone, which hides much of any wandering


def levelled(x: np.ndarray, encoding: Encoding) -> tuple[np.ndarray, Memory]:
    """The series without its trends, each of which is named; and the memory of what is left."""
    memory, level = Memory.of(x, encoding.owners), x.copy()
    has_trend = memory.trending(WANDERING)
    # A line can be taken from a measurement, and would fill a flag with values of its own.
    if tilted := [j for j in np.flatnonzero(has_trend) if len(np.unique(x[:, j])) > 2]:
        steps = np.zeros(0, int)
        for _ in range(2):  # the first line shows the steps, which would tilt it
            level[:, tilted] = _less_lines(x[:, tilted], steps)
            memory = Memory.of(level, encoding.owners)
            steps = memory.steps
    is_curved = memory.trending(WANDERING) | (has_trend & memory.trending(AROUND_A_LINE))
    level[:, is_curved] = 0

    def named(columns: np.ndarray) -> str:
        return listed({encoding.fields[owner].name for owner in encoding.owners[columns]})

    if straight := named(has_trend & ~is_curved):
        checks.warn(
            f"x has a trend in column {straight}. A straight line is taken out, and the changes "
            "are those around it."
        )
    if curved := named(is_curved):
        checks.warn(
            f"x has a trend in column {curved}, or wanders there: its rows depend on their "
            "neighbours so much that it has no level to change, so it is not searched. Pass its "
            "differences or a model's residuals, or block= to get a staircase."
        )
    return level, memory.without(is_curved)


def _less_lines(x: np.ndarray, steps: np.ndarray) -> np.ndarray:
    """The slopes are those within the segments between `steps`, which therefore stay."""
    rows = np.arange(len(x))
    segments = np.searchsorted(np.sort(steps), rows, side="right")
    within = rows - (np.bincount(segments, rows) / np.bincount(segments))[segments]
    left = x - np.outer(rows, within @ x / (within @ within))
    return np.round((left - left[0]) / np.ptp(x, axis=0), 9)  # rounding errors have no changes
