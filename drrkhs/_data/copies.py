"""Tell copies of a record from ties. Ties turn up in the other sample too, and copies do not."""

import numpy as np

from drrkhs._data.encoding import Encoding
from drrkhs._data.samples import Sample

FEWEST_COPIES = 10
COMMON = 0.1  # of a sample


def originals(
    sample: Sample, keys: np.ndarray, other_keys: np.ndarray, encoding: Encoding
) -> np.ndarray | None:
    """For each row, the row that it copies, or itself. None if there are no copies."""
    ordered = np.sort(keys)
    if np.count_nonzero(ordered[1:] == ordered[:-1]) < 2:
        return None
    distinct, first, which, counts = np.unique(
        keys, return_index=True, return_inverse=True, return_counts=True
    )
    if sample.groups is not None:  # repeats within a group are already allowed for
        pairs = np.unique(sample.groups * len(keys) + which)
        counts = np.bincount(pairs % len(keys))
    shared = np.isin(distinct, other_keys)
    expected = (counts - 1) * len(other_keys) / len(keys)  # in the other sample, if they are ties
    is_copy = _stand_out(counts, shared) & (expected >= 1.5)
    if is_copy.any():
        arbitrary = _arbitrary_numbers(sample.x, first[is_copy], encoding)
        is_copy[is_copy] = arbitrary > (counts[is_copy] > COMMON * len(keys))
    if _are_widespread(counts, shared, expected):
        # A value that is very common in this sample alone is a point mass, and no copy.
        is_copy |= ~shared & (counts > 1) & (counts <= 5 * np.median(counts[counts > 1]))
    return np.where(is_copy[which], first[which], np.arange(len(keys))) if is_copy.any() else None


def _are_widespread(counts: np.ndarray, shared: np.ndarray, expected: np.ndarray) -> bool:
    """Whether many rows repeat, and the other sample has far fewer of them than of ties."""
    if np.sum(counts - 1) < max(FEWEST_COPIES, COMMON * counts.sum()):
        return False
    matches = np.sum(-np.expm1(-expected))
    return matches >= FEWEST_COPIES / 2 and np.sum(shared & (counts > 1)) <= 0.25 * matches


def _stand_out(counts: np.ndarray, shared: np.ndarray) -> np.ndarray:
    """Which rows repeat far more often than the ties of a sample whose rows mostly differ."""
    singles, doubles = np.sum(counts == 1), np.sum(counts == 2)
    if singles < counts.sum() / 2:
        return np.zeros(len(counts), bool)
    as_common_by_chance = singles * min(2 * (doubles + 1) / singles, 1) ** (counts - 1.0)
    third_largest_tie = np.sort(np.r_[0, 0, 0, counts[shared]])[-3]
    return ~shared & (counts > 2 * third_largest_tie) & (as_common_by_chance < 0.02)


def _arbitrary_numbers(x: np.ndarray, rows: np.ndarray, encoding: Encoding) -> np.ndarray:
    """How many of each row's numbers are no 0, blank, floor or cap, where point masses lie."""
    totals, values = np.zeros(len(rows), int), encoding.restore(x[rows])
    for field, place in zip(encoding.fields, encoding.slices, strict=True):
        if field.kind != "category" and not field.is_binary:
            column, is_blank = x[:, place.start], field.has_blanks & (x[rows, place.stop - 1] > 0)
            is_inside = (column.min() < column[rows]) & (column[rows] < column.max())
            totals += is_inside & ~is_blank & (np.abs(values[:, place.start]) > 1e-5 * field.scale)
    return totals
