"""Where only one sample has rows, they bound the ratio on one side only."""

from dataclasses import dataclass

import numpy as np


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
