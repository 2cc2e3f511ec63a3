"""How long a series remembers, measured so that its changes do not pass for memory."""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
from scipy import stats

from drrkhs.drift._spectra import Explanation, explain, spectrum

WHITE = 0, 0, 1
MOST_CELLS = 4096  # a longer series is described by the means of so many runs
FEWEST_MOVES = 8  # a variable that moves less often has segments, and no process to describe
BLOCKS = 20  # that a stretch keeps, however long its memory
MISSED = 1.05  # the factor by which permuted blocks may fall short of a mean's variance
WANDERING = 0.72  # a correlation between those blocks that leaves no level to compare
AROUND_A_LINE = 0.4  # the same once a line is gone, which hides much of any wandering
LINE_PRICES = 3.75, 6.0  # nats, in a level and in a spread, which cannot be taken out
DOUBT = 3.0  # over √spells: the logarithm of the factor by which τ and R may be underestimated


class Blocks(NamedTuple):
    """How to permute a stretch. For each column, φ is the correlation of its blocks' sums s.

    Then (sᵢ − φ sᵢ₋₁)/scale are alike and nearly independent, except across the rows of `steps`.
    """

    length: int
    correlations: np.ndarray
    scales: np.ndarray
    steps: np.ndarray


@dataclass(frozen=True)
class Memory:
    """The `shortest` block to permute, and the model of the noise, if it has any memory."""

    shortest: int
    owners: np.ndarray
    fit: "_Fit | None" = None

    @classmethod
    def of(cls, x: np.ndarray, owners: np.ndarray) -> tuple[Self, np.ndarray, np.ndarray]:
        """Also which variables have a trend, and `x` less the straight ones.

        The third result is NaN in the variables whose trend is not straight.
        """
        fit = _Fit.of(x, owners)
        has_trend, level = fit.trending(WANDERING), x
        # A line can be taken from a measurement, and would fill a flag with values of its own.
        tilted = [j for j in np.flatnonzero(has_trend[owners]) if len(np.unique(x[:, j])) > 2]
        if tilted:
            level, steps = x.copy(), np.zeros(0, int)
            for _ in range(2):  # the first line shows the steps, which would tilt it
                level[:, tilted] = _less_lines(x[:, tilted], steps)
                fit = _Fit.of(level, owners)
                steps = fit.steps
        is_curved = fit.trending(WANDERING) | (has_trend & fit.trending(AROUND_A_LINE))
        if is_curved.any():
            level = np.where(is_curved[owners], np.nan, level)
        fit = replace(
            fit, spectra=np.where(is_curved[owners[fit.sources], None], WHITE, fit.spectra)
        )
        memory = cls(fit.shortest, owners, fit if fit.spectra[:, 1].any() else None)
        return memory, has_trend | is_curved, level

    def blocks(self, start: int, stop: int) -> Blocks:
        """The shortest that hold the memory, unless that leaves too few."""
        fit, rows, ones = self.fit, stop - start, np.ones(len(self.owners))
        if fit is None:
            return Blocks(self.shortest, 0 * ones, ones, np.zeros(0, int))
        spectra, which = np.unique(fit.spectra, axis=0, return_inverse=True)
        longest = max(rows // BLOCKS, self.shortest)
        for length in np.unique(np.geomspace(self.shortest, longest, 24).round()):
            shortfall = _shortfall(spectra, length / fit.cell, rows / fit.cell)
            if shortfall.max() <= MISSED:
                break
        correlations = _correlation(fit.worst(shortfall[which]))
        inflation = fit.worst(_shortfall(spectra, 1, rows / fit.cell)[which])
        return Blocks(
            int(length), correlations, (1 - correlations) * inflation**0.5, fit.steps - start
        )


def _shortfall(spectra: np.ndarray, block: float, cells: float) -> np.ndarray:
    """The variance of a long mean, over that of blocks taken as independent.

    The variance of a block's sum is the spectrum under Fejér's kernel.
    """
    count, block = 4 * int(cells + 1), max(block, 1)
    frequencies = np.pi * (np.arange(count) + 0.5) / count
    fejer = (np.sin(block * frequencies / 2) / np.sin(frequencies / 2)) ** 2
    of_blocks = np.average(spectrum(spectra, frequencies), axis=1, weights=fejer)
    return spectrum(spectra, np.zeros(1))[:, 0] / of_blocks


def _correlation(shortfall: np.ndarray) -> np.ndarray:
    """The φ of an autoregression whose mean has (1 + φ)/(1 − φ) times the variance."""
    return np.maximum((shortfall - 1) / (shortfall + 1), 0)


@dataclass(frozen=True)
class _Fit:
    """Of the ranks of the columns that move, and then of their spreads: the `sources`."""

    owners: np.ndarray
    sources: np.ndarray
    steps: np.ndarray
    spectra: np.ndarray
    has_line: np.ndarray
    correlations: np.ndarray  # of neighbouring blocks
    cell: float
    shortest: int

    @classmethod
    def of(cls, x: np.ndarray, owners: np.ndarray) -> Self:
        firsts = np.flatnonzero(np.diff(owners, prepend=-1))
        moves = np.logical_or.reduceat(x[1:] != x[:-1], firsts, axis=1).sum(axis=0)
        moving = np.flatnonzero(moves[owners] >= FEWEST_MOVES)
        ranks = stats.rankdata(x[:, moving], axis=0) / len(x)
        is_graded = np.any((ranks > ranks.min(axis=0)) & (ranks < ranks.max(axis=0)), axis=0)
        y = np.hstack([ranks, np.abs(ranks[:, is_graded] - 0.5)])
        sources = np.r_[moving, moving[is_graded]]
        cell = -(-len(x) // MOST_CELLS)
        cells = y[: len(y) // cell * cell].reshape(len(y) // cell, cell, len(sources))
        means = cells.mean(axis=1)
        varies = np.ptp(means, axis=0) > 1e-9
        is_spread = np.arange(len(sources)) >= len(moving)
        # Together, a smooth level would pay twice: its ranks' spread follows it.
        levels = explain(means[:, varies & ~is_spread], np.zeros(0, int), LINE_PRICES[0])
        spreads = explain(means[:, varies & is_spread], levels.steps, LINE_PRICES[1])
        found = Explanation(
            levels.steps, *map(np.concatenate, zip(levels[1:], spreads[1:], strict=True))
        )
        distinct, which = np.unique(found.spectra, axis=0, return_inverse=True)
        shortfall = _shortfall(distinct, len(means) / BLOCKS, len(means))[which]
        doubt = np.exp(DOUBT / np.sqrt(found.spells))
        spectra = found.spectra * np.c_[doubt, doubt, np.ones(len(doubt))]
        shortest = cell if cell > 1 and _are_alike_within(cells[..., varies]) else 1
        steps = cell * found.steps
        return cls(
            owners,
            sources[varies],
            steps,
            spectra,
            found.has_line,
            _correlation(shortfall),
            cell,
            shortest,
        )

    def worst(self, inflations: np.ndarray) -> np.ndarray:
        """For each column, the largest among its variable's sources, and at least 1."""
        largest = np.ones(self.owners.max() + 1)
        np.maximum.at(largest, self.owners[self.sources], inflations)
        return largest[self.owners]

    def trending(self, correlation: float) -> np.ndarray:
        """For each variable, whether it has a line or passes that correlation."""
        trending = self.owners[self.sources[self.has_line | (self.correlations > correlation)]]
        return np.isin(np.arange(self.owners.max() + 1), trending)


def _are_alike_within(cells: np.ndarray) -> bool:
    """Whether neighbouring cells differ by more than their rows' scatter explains."""
    between = np.diff(cells.mean(axis=1), axis=0) ** 2 * cells.shape[1] / 2
    within = cells.var(axis=1, ddof=1)
    excess = between - (within[1:] + within[:-1]) / 2
    return bool(np.any(excess.mean(axis=0) > 4.5 * excess.std(axis=0) / np.sqrt(len(excess))))


def _less_lines(x: np.ndarray, steps: np.ndarray) -> np.ndarray:
    """The slopes are those within the segments between `steps`, which therefore stay."""
    rows = np.arange(len(x))
    segments = np.searchsorted(np.sort(steps), rows, side="right")
    within = rows - (np.bincount(segments, rows) / np.bincount(segments))[segments]
    left = x - np.outer(rows, within @ x / (within @ within))
    return np.round((left - left[0]) / np.ptp(x, axis=0), 9)  # rounding errors have no changes
