"""How much of P lies where Q has no rows, judged on rows that the fit has not seen."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from drrkhs._util import checks

# Set with benchmarks/coverage.py.
LARGE_SHARE = 0.1
SMALL_SHARE = 0.02  # a gap in Q's support that holds less of P goes unnamed
EDGE_ROWS = 20
MISSING_ROWS = 15.0


@dataclass(frozen=True)
class Overlap:
    """`uncovered` is the share of P with a higher ratio than any row of Q.

    Even under full support a tail of P lies there, as between any two rows of Q. `missing` is how
    many rows Q would have had there, at the ratio that it has among its highest rows. It is a few
    for a tail, and many where Q's support ends.
    """

    uncovered: float
    missing: float
    rows_q: int

    @classmethod
    def of(cls, weights_p: np.ndarray, log_ratios_p: np.ndarray, log_ratios_q: np.ndarray) -> Self:
        edge = np.sort(log_ratios_q)[-EDGE_ROWS:]
        is_beyond = log_ratios_p > max(edge[-1] + 1e-3, 1)  # and more than a flat fit's noise
        uncovered, beside = (
            float(np.average(rows, weights=weights_p))
            for rows in (is_beyond, ~is_beyond & (log_ratios_p >= edge[0] - 1e-3))
        )
        rows_beside = np.count_nonzero(log_ratios_q >= edge[0] - 1e-3)
        return cls(
            uncovered, rows_beside * uncovered / (beside + 1 / len(weights_p)), len(log_ratios_q)
        )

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
