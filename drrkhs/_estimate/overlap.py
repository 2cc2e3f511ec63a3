"""How much of P lies where Q has no rows, judged on rows that the fit has not seen."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from drrkhs._data import Samples
from drrkhs._util import checks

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
    def of_side(cls, samples: Samples, on_p: np.ndarray, on_q: np.ndarray, side: int) -> Self:
        """How far the other sample covers P (side 0) or Q (side 1)."""
        if side == 0:
            return cls.of(samples.p.weights, on_p, on_q)
        return cls.of(samples.q.weights, -on_q, -on_p)

    @property
    def is_poor(self) -> bool:
        is_gap = self.uncovered > SMALL_SHARE and self.missing > MISSING_ROWS
        return bool(is_gap or self.uncovered > LARGE_SHARE + 4 / self.rows_q)

    @property
    def warnings(self) -> list[str]:
        return self.is_poor * [
            f"The samples overlap too little: {self.uncovered:.0%} of x_p lies where x_q has no "
            "rows. There the ratio is an extrapolation, and no weighting of x_q can stand in for "
            "x_p. Drop the columns that separate the samples, or keep to the region that both "
            "cover."
        ]

    def warn(self) -> None:
        for message in self.warnings:
            checks.warn(message)
