"""How much of P lies where Q has no rows, judged on rows that the fit has not seen."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from drrkhs._data import Samples

# Set with benchmarks/coverage.py.
LARGE_SHARE = 0.1
SMALL_SHARE = 0.02  # a gap in Q's support that holds less of P goes unnamed
EDGE_ROWS = 20
MISSING_ROWS = 15.0
OUTERMOST_ROWS = 5  # of Q, or one in a hundred: so few bound no ratio beside them


@dataclass(frozen=True)
class Overlap:
    """`uncovered` is the share of P with a higher ratio than any row of Q.

    Even under full support a tail of P lies there, as between any two rows of Q. `missing` is how
    many rows Q would have had there, at the ratio that it has among its highest rows. It is a few
    for a tail, and many where Q's support ends. `end` is the log-ratio at which Q's rows give out.
    With the samples swapped and the log-ratios negated, it all describes P's cover of Q.
    """

    uncovered: float
    missing: float
    rows_q: int
    end: float

    @classmethod
    def of(cls, weights_p: np.ndarray, log_ratios_p: np.ndarray, log_ratios_q: np.ndarray) -> Self:
        edge = np.sort(log_ratios_q)[-EDGE_ROWS:]
        is_beyond = log_ratios_p > max(edge[-1] + 1e-3, 1)  # and more than a flat fit's noise
        uncovered, beside = (
            float(np.average(rows, weights=weights_p))
            for rows in (is_beyond, ~is_beyond & (log_ratios_p >= edge[0] - 1e-3))
        )
        rows_beside = np.count_nonzero(log_ratios_q >= edge[0] - 1e-3)
        missing = rows_beside * uncovered / (beside + 1 / len(weights_p))
        end = edge[-min(OUTERMOST_ROWS, 1 + len(log_ratios_q) // 100)] + 1e-3
        return cls(uncovered, missing, len(log_ratios_q), float(end))

    @classmethod
    def of_both(cls, samples: Samples, log_ratios: np.ndarray) -> tuple[Self, Self]:
        """How far Q covers P, and P covers Q."""
        on_p, on_q = samples.split(log_ratios)
        return cls.of(samples.p.weights, on_p, on_q), cls.of(samples.q.weights, -on_q, -on_p)

    @property
    def has_gap(self) -> bool:
        return bool(self.missing > MISSING_ROWS)

    @property
    def is_poor(self) -> bool:
        is_gap = self.has_gap and self.uncovered > SMALL_SHARE
        return bool(is_gap or self.uncovered > LARGE_SHARE + 4 / self.rows_q)

    @property
    def warnings(self) -> list[str]:
        message = (
            f"The samples overlap too little: {self.uncovered:.0%} of x_p lies where x_q has no "
            "rows. There the ratio is an extrapolation, and no weighting of x_q can stand in for "
            "x_p. Drop the columns that separate the samples, or keep to the region that both "
            "cover."
        )
        return [message] if self.is_poor else []

    def bounded(self, y: np.ndarray) -> tuple[float, float, float]:
        """How far the uncovered share could move a mean of y (Manski, 1990); and the range of y.

        Only an outcome of two values tells which it can take where it was not seen.
        """
        values = np.array([0.0, 1.0]) if np.isin(y, [0, 1]).all() else np.unique(y)
        low, high = values if len(values) == 2 else (-np.inf, np.inf)
        return self.uncovered * (high - low) if self.is_poor else 0.0, low, high


@dataclass(frozen=True)
class Reach:
    """Each pair holds a figure for P, and one for Q.

    Attributes:
        ends: The fitted log-ratios below which P has no rows, and above which Q has none. Infinite
            where that sample covers the other well.
        log_sizes: The logarithms of the effective sizes. That n rows miss a region shows only that
            it has a mass under about e/n, and so a log-ratio of log n − 1 at most.
        is_assumed: Whether a bridge, which the user asked for, stands in for that sample's tails.
    """

    ends: tuple[float, float] = -np.inf, np.inf
    log_sizes: tuple[float, float] = np.inf, np.inf
    is_assumed: tuple[bool, bool] = False, False

    def opened(
        self, log_ratios: np.ndarray, low: np.ndarray, high: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """A band's limits, cut back to what the rows can show."""
        lacks_p = log_ratios < self.ends[0]
        lacks_q = log_ratios > self.ends[1]
        is_unknown = (lacks_p & (not self.is_assumed[0])) | (lacks_q & (not self.is_assumed[1]))
        least = np.where(lacks_p, -np.inf, np.minimum(low, self.log_sizes[1] - 1))
        most = np.where(lacks_q, np.inf, np.maximum(high, 1 - self.log_sizes[0]))
        return np.where(is_unknown, least, low), np.where(is_unknown, most, high)
