"""The autocorrelation (memory) and trend of each variable, and so how rows may be permuted."""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from drrkhs._data import Encoding, listed
from drrkhs._features import mid_ranks
from drrkhs._util import checks
from drrkhs.drift._spectra import WHITE, Explanation, explain, spectrum

MOST_CELLS = 4096  # a longer series is described by the means of so many runs
FEWEST_MOVES = 8  # a variable that moves less often has segments, and no process to describe
BLOCKS = 20  # that a stretch keeps, however long its memory
MISSED = 1.05  # the factor by which permuted blocks may fall short of a mean's variance
LINE_PRICES = 3.75, 6.0  # nats, in a level and in a spread, which cannot be taken out
DOUBT = 3.0  # over √spells: the logarithm of the factor by which τ and R may be underestimated
WANDERING = 0.72  # a correlation between neighbouring blocks that leaves no level to compare
AROUND_A_LINE = 0.4  # the same once a line is gone, which hides much of any wandering


class Blocks(NamedTuple):
    """How to permute a stretch. For each column, φ is the correlation of its blocks' sums s.

    Then (sᵢ − φ sᵢ₋₁)/scale are alike and nearly independent, except across the rows of `steps`.
    """

    length: int
    correlations: np.ndarray
    scales: np.ndarray
    steps: np.ndarray

    @classmethod
    def independent(cls, length: int, columns: int) -> Self:
        return cls(length, np.zeros(columns), np.ones(columns), np.zeros(0, int))


@dataclass(frozen=True)
class Memory:
    """A model of the ranks of the columns that move, and of those ranks' spreads.

    Attributes:
        owners: The variable of each column.
        variables: That of each series in the `model`.
        model: In units of `cell` rows.
        shortest: The block that holds any memory within a cell.
    """

    owners: np.ndarray
    variables: np.ndarray
    model: Explanation
    cell: int
    cells: int
    shortest: int

    @classmethod
    def of(cls, x: np.ndarray, owners: np.ndarray) -> Self:
        firsts = np.flatnonzero(np.diff(owners, prepend=-1))
        moves = np.logical_or.reduceat(x[1:] != x[:-1], firsts, axis=1).sum(axis=0)
        moving = np.flatnonzero(moves[owners] >= FEWEST_MOVES)
        ranks = mid_ranks(x[:, moving])
        is_graded = np.any((ranks > ranks.min(axis=0)) & (ranks < ranks.max(axis=0)), axis=0)
        series = np.hstack([ranks, np.abs(ranks[:, is_graded] - 0.5)])
        sources = np.r_[moving, moving[is_graded]]
        is_spread = np.arange(len(sources)) >= len(moving)

        cell = -(-len(x) // MOST_CELLS)
        count = len(x) // cell
        cells = series[: count * cell].reshape(count, cell, len(sources))
        means = cells.mean(axis=1)
        varies = np.ptp(means, axis=0) > 1e-9
        shortest = cell if cell > 1 and _are_alike_within(cells[..., varies]) else 1

        # Together, a smooth level would pay twice: its ranks' spread follows it.
        levels = explain(means[:, varies & ~is_spread], np.zeros(0, int), LINE_PRICES[0])
        spreads = explain(means[:, varies & is_spread], levels.steps, LINE_PRICES[1])
        both = map(np.concatenate, zip(levels[1:], spreads[1:], strict=True))
        model = Explanation(levels.steps, *both)
        return cls(owners, owners[sources[varies]], model, cell, count, shortest)

    @property
    def steps(self) -> np.ndarray:
        return self.cell * self.model.steps

    def trending(self, correlation: float) -> np.ndarray:
        """For each column, whether its variable has a line, or blocks that are more correlated."""
        spectra, which = np.unique(self.model.spectra, axis=0, return_inverse=True)
        shortfall = _shortfall(spectra, self.cells / BLOCKS, self.cells)[which]
        has_trend = self.model.has_line | (_correlation(shortfall) > correlation)
        return np.isin(self.owners, self.variables[has_trend])

    def without(self, columns: np.ndarray) -> Self:
        is_gone = np.isin(self.variables, self.owners[columns])
        spectra = np.where(is_gone[:, None], WHITE, self.model.spectra)
        return replace(self, model=self.model._replace(spectra=spectra))

    def blocks(self, start: int, stop: int) -> Blocks:
        """The shortest that hold the memory, unless that leaves too few."""
        if not self.model.spectra[:, 1].any():
            return Blocks.independent(self.shortest, len(self.owners))
        doubt = np.exp(DOUBT / np.sqrt(self.model.spells))
        cautious = self.model.spectra * doubt[:, None] ** np.array([1, 1, 0])
        spectra, which = np.unique(cautious, axis=0, return_inverse=True)
        cells = (stop - start) / self.cell
        longest = max((stop - start) // BLOCKS, self.shortest)
        for length in np.unique(np.geomspace(self.shortest, longest, 24).round()):
            shortfall = _shortfall(spectra, length / self.cell, cells)
            if shortfall.max() <= MISSED:
                break
        correlations = _correlation(self._worst(shortfall[which]))
        scales = (1 - correlations) * np.sqrt(self._worst(_shortfall(spectra, 1, cells)[which]))
        return Blocks(int(length), correlations, scales, self.steps - start)

    def _worst(self, shortfalls: np.ndarray) -> np.ndarray:
        """For each column, the largest among its variable's series, and at least 1."""
        largest = np.ones(self.owners.max() + 1)
        np.maximum.at(largest, self.variables, shortfalls)
        return largest[self.owners]


def _shortfall(spectra: np.ndarray, block: float, cells: float) -> np.ndarray:
    """The variance of a long mean, over that of blocks taken as independent.

    The variance of a block's sum is the spectrum under Fejér's kernel.
    """
    count = 4 * int(cells + 1)
    block = max(block, 1)
    frequencies = np.pi * (np.arange(count) + 0.5) / count
    fejer = (np.sin(block * frequencies / 2) / np.sin(frequencies / 2)) ** 2
    of_blocks = np.average(spectrum(spectra, frequencies), axis=1, weights=fejer)
    return spectrum(spectra, np.zeros(1))[:, 0] / of_blocks


def _correlation(shortfall: np.ndarray) -> np.ndarray:
    """The φ of an autoregression whose mean has (1 + φ)/(1 − φ) times the variance."""
    return np.maximum((shortfall - 1) / (shortfall + 1), 0)


def _are_alike_within(cells: np.ndarray) -> bool:
    """Whether neighbouring cells differ by more than their rows' scatter explains."""
    between = np.diff(cells.mean(axis=1), axis=0) ** 2 * cells.shape[1] / 2
    within = cells.var(axis=1, ddof=1)
    excess = between - (within[1:] + within[:-1]) / 2
    return bool(np.any(excess.mean(axis=0) > 4.5 * excess.std(axis=0) / np.sqrt(len(excess))))


def levelled(x: np.ndarray, encoding: Encoding) -> tuple[np.ndarray, Memory]:
    """The series without its trends, each of which is named; and the memory of what is left.

    A trend is no change. A straight one is subtracted, and a column with any other is set aside.
    """
    memory = Memory.of(x, encoding.owners)
    level = x.copy()
    has_trend = memory.trending(WANDERING)
    # A line can be taken from a measurement, and would fill a flag with values of its own.
    tilted = [j for j in np.flatnonzero(has_trend) if len(np.unique(x[:, j])) > 2]
    if tilted:
        steps = np.zeros(0, int)
        for _ in range(2):  # the first line shows the steps, which would tilt it
            level[:, tilted] = _less_lines(x[:, tilted], steps)
            memory = Memory.of(level, encoding.owners)
            steps = memory.steps
    is_curved = memory.trending(WANDERING) | (has_trend & memory.trending(AROUND_A_LINE))
    level[:, is_curved] = 0

    def named(columns: np.ndarray) -> str:
        return listed({encoding.fields[owner].name for owner in encoding.owners[columns]})

    straight = named(has_trend & ~is_curved)
    if straight:
        checks.warn(
            f"x has a trend in column {straight}. A straight line is taken out, and the changes "
            "are those around it."
        )
    curved = named(is_curved)
    if curved:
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
