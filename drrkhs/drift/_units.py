"""A stream's independent units: its rows, or the means of its groups."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from drrkhs._util import summing
from drrkhs.drift._windows import Clock

REMEMBERED = 2**17  # the latest groups, whose later rows are not counted again


def by_first_row(keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each row's group, numbered in the order of appearance; and each group's first row."""
    _, firsts, codes = np.unique(keys, return_index=True, return_inverse=True)
    return np.argsort(np.argsort(firsts))[codes], np.sort(firsts)


def _summed(features: np.ndarray, codes: np.ndarray) -> np.ndarray:
    sums = summing(codes, np.ones(len(codes))) @ features.reshape(len(codes), -1)
    return sums.reshape(-1, *features.shape[1:])


@dataclass(frozen=True)
class Groups:
    """The groups that have been counted. The latest stays open, since its rows may go on.

    Attributes:
        counted: Their keys.
        count, noise: How many there are, and Σ 1/size over them.
        usual_noise: The reference's mean of 1/size.
        open_key, open_sums, open_size: Each with one row, or none before the first of all.
    """

    counted: np.ndarray
    count: int
    noise: float
    usual_noise: float
    open_key: np.ndarray
    open_sums: tuple[np.ndarray, ...]
    open_size: np.ndarray

    @classmethod
    def like(cls, features: list[np.ndarray]) -> Self:
        """None yet, for such features."""
        keys = np.zeros(0, np.uint64)
        return cls(keys, 0, 0.0, 0.0, keys, tuple(f[:0].copy() for f in features), np.zeros(0))

    def as_reference(self, keys: np.ndarray) -> Self:
        """Once the reference has ended. It had the groups with these keys, compared or not."""
        counted = keys[~np.isin(keys, self.open_key)][-REMEMBERED:]
        return replace(self, counted=counted, usual_noise=self.noise / self.count)

    def is_new(self, keys: np.ndarray) -> np.ndarray:
        return ~np.isin(keys, self.counted)

    def closed(
        self, features: list[np.ndarray], keys: np.ndarray, rows: np.ndarray
    ) -> tuple[Self, list[np.ndarray], Clock]:
        """With new rows, at these places in the stream: the means of the groups that they end."""
        keys = np.r_[self.open_key, keys]
        codes, firsts = by_first_row(keys)
        sizes = np.bincount(codes, np.r_[self.open_size, np.ones(len(rows))])
        sums = [
            _summed(np.concatenate(both), codes)
            for both in zip(self.open_sums, features, strict=True)
        ]
        # A mean's variance goes at most as 1/size, so a change of sizes alone is allowed for.
        noises = 1 / sizes[:-1]
        pooled = (self.noise + np.cumsum(noises)) / (self.count + 1 + np.arange(len(noises)))
        inflation = np.maximum(np.maximum(noises, self.usual_noise) / pooled, 1)
        groups = replace(
            self,
            counted=np.r_[self.counted, keys[firsts[:-1]]][-REMEMBERED:],
            count=self.count + len(noises),
            noise=self.noise + noises.sum(),
            open_key=keys[firsts[-1:]],
            open_sums=tuple(each[-1:].copy() for each in sums),
            open_size=sizes[-1:],
        )
        means = [each[:-1] * noises[:, None, None] for each in sums]
        return groups, means, Clock(rows[firsts[1:] - len(self.open_key)], inflation)
