"""Tell copies of a record, as a join makes them, from the ties of discrete data.

The evidence is the sample's own. Ties come with near misses: other records that differ in one
column, or the next value of a rounded one. Copies have none. The other sample can only speak for
ties, by holding the same records.
"""

from typing import NamedTuple, Self

import numpy as np
from scipy import ndimage, special

CACHED_ROWS = 2**13
FEWEST_RECORDS = 24  # fewer are point masses, however often they repeat
POINT_MASS = 5.0  # times as often as nine copied records in ten: a mass among them
NEIGHBOURS = 10  # values on either side, which show a column's grain and density
SURPRISE = 0.1  # the chance under which a value's count is suspect
ECHO = 0.25  # of the suspect repeats, which the other sample must show for them to be ties
FILLED = 0.8  # of a column's grid, for its values to be codes
MAY_BE_TIES = (
    "{}, more than chance explains. They may be ties, and count as given. If they are copies, as "
    "from a join, give each record's rows one label in {}."
)
ARE_COPIES = (
    "{}, far more than its columns explain. Each record's copies count as one group. If every row "
    "is an observation of its own, pass range(rows) as {}."
)


class Repeats(NamedTuple):
    """Warnings about repeated rows; and a key for each that is one of several copies, or else 0."""

    notes: list[str]
    copies: np.ndarray

    @classmethod
    def of(
        cls,
        argument: str,
        option: str,
        cells: np.ndarray,
        keys: np.ndarray | None = None,
        other_keys: np.ndarray | None = None,
    ) -> Self:
        """In these rows, which have a number for each variable. `option` would label them.

        `keys` are the rows' in the variables that both samples have, and `other_keys` the other's.
        """
        counts, copies = _repeats(cells, row_keys(cells) if keys is None else keys, other_keys)
        if counts is None:
            return cls([], np.zeros(len(cells), np.uint64))
        found = f"{argument} has repeated rows: {len(counts):,} records fill {counts.sum():,} rows"
        if copies is None:
            return cls([MAY_BE_TIES.format(found, option)], np.zeros(len(cells), np.uint64))
        return cls([ARE_COPIES.format(found, option)], copies)

    def clusters(self, codes: np.ndarray | None = None) -> np.ndarray | None:
        """The rows' `codes` of clusters, with each record's copies moved to one of their own."""
        if not self.copies.any():
            return codes
        codes = np.arange(len(self.copies)) if codes is None else codes
        own = codes.max() + np.unique(np.r_[np.uint64(0), self.copies], return_inverse=True)[1][1:]
        return np.unique(np.where(self.copies > 0, own, codes), return_inverse=True)[1]


def _repeats(
    cells: np.ndarray, keys: np.ndarray, other_keys: np.ndarray | None
) -> tuple[np.ndarray | None, np.ndarray | None]:
    """The counts of records that repeat beyond chance; and `copies`, unless they may be ties."""
    if not has_repeats(keys):
        return None, None
    first, _, counts = _records(cells)
    if np.count_nonzero(counts > 1) < FEWEST_RECORDS:
        return None, None
    # Independent draws never give dozens of counts a common factor. A balanced design does.
    is_stacked = np.gcd.reduce(counts) > 1
    doubtful = counts if is_stacked and np.ptp(counts) > 0 else None
    if is_stacked or len(np.unique(keys)) < len(counts):
        other_keys = None

    measured = cells[:, [not _is_code(column) for column in cells[first].T]]
    first, which, counts = _records(measured)
    if len(counts) < FEWEST_RECORDS:
        return doubtful, None
    records = measured[first]
    if _is_one_curve(records):
        suspects, expected, by_chance = _beyond_their_neighbours(records[:, 0], counts)
        is_clear = False
    else:
        near_misses = _near_misses(records)
        suspects = (counts > 1) & (near_misses == 0)
        expected = np.zeros(len(counts))
        # A tie with no near miss is rarer than a near miss with no tie.
        by_chance = 0 if is_stacked else int(np.count_nonzero(near_misses == 1))
        is_clear = suspects.sum() > 2 * by_chance
    if suspects.sum() < max(FEWEST_RECORDS, by_chance):
        return doubtful, None
    if other_keys is not None:
        echoes = np.isin(other_keys, keys[suspects[which]]).mean() * len(keys)
        if echoes - expected[suspects].sum() > ECHO * np.sum((counts - 1 - expected)[suspects]):
            return None, None
    if not is_clear:
        return counts[counts > 1], None

    first, which, all_counts = _records(cells)
    is_copied = (all_counts > 1) & (all_counts <= POINT_MASS * np.quantile(counts[suspects], 0.9))
    copies = np.where(is_copied[which], row_keys(cells[first])[which] | np.uint64(1), 0)
    return all_counts[is_copied], copies


def has_repeats(keys: np.ndarray) -> bool:
    """Whether enough rows repeat to be worth a search."""
    ordered = np.sort(keys)
    return bool(np.count_nonzero(ordered[1:] == ordered[:-1]) >= FEWEST_RECORDS)


def row_keys(x: np.ndarray) -> np.ndarray:
    """A 64-bit hash of each row."""
    keys = np.zeros(len(x), np.uint64)
    for start in range(0, len(x), CACHED_ROWS):
        part = keys[start : start + CACHED_ROWS]
        for column in x[start : start + CACHED_ROWS].T:
            part ^= (column + 0.0).view(f"u{x.itemsize}")
            part *= np.uint64(0x9E3779B97F4A7C15)
            part ^= part >> np.uint64(32)
    return keys


def _records(cells: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each different record's first row, each row's record, and each record's count."""
    found = np.unique_all(row_keys(cells))
    return found.indices, found.inverse_indices, found.counts


def _is_code(column: np.ndarray) -> bool:
    """Whether it is constant, or numbers most of the records, and so would explain any tie."""
    values = np.unique(column[np.isfinite(column)]).astype(float)
    if len(values) < 2:
        return True
    places = 1 + np.ptp(values) / np.diff(values).min()
    return len(values) >= max(len(column) / 2, FILLED * places)


def _is_one_curve(records: np.ndarray) -> bool:
    """Whether every column is a monotone function of the first, and so adds nothing to it."""
    filled = records[np.isfinite(records).all(axis=1)]
    steps = np.diff(filled[np.argsort(filled[:, 0])], axis=0)
    is_monotone = np.all(steps > 0, axis=0) | np.all(steps < 0, axis=0)
    return len(filled) >= len(records) - 1 and bool(is_monotone.all())


def _near_misses(records: np.ndarray) -> np.ndarray:
    """For each record, how many others differ from it in exactly one column."""

    def term(j: int) -> np.ndarray:
        return row_keys(np.c_[np.full(len(records), 1.0 + j), records[:, j]])

    total = sum(map(term, range(1, records.shape[1])), start=term(0))
    misses = np.zeros(len(records), int)
    for j in range(records.shape[1]):
        _, which, counts = np.unique(total - term(j), return_inverse=True, return_counts=True)
        misses += counts[which] - 1
    return misses


def _beyond_their_neighbours(
    values: np.ndarray, counts: np.ndarray
) -> tuple[np.ndarray, np.ndarray, float]:
    """Which values are too frequent for a Poisson count at the density of those beside them.

    Also each one's expected count, and a generous limit to how many would be suspect by chance.
    """
    order = np.argsort(values)[: np.count_nonzero(np.isfinite(values))]
    steps = np.diff(values[order].astype(float), append=np.inf)
    width = 2 * NEIGHBOURS + 1
    grain = ndimage.minimum_filter1d(steps, width)
    rows, span = (
        ndimage.uniform_filter1d(each, width) * width - each
        for each in (1.0 * counts[order], np.gradient(values[order].astype(float)))
    )
    expected = counts.astype(float)  # a blank is no surprise
    expected[order] = np.maximum(rows * grain / np.maximum(span, grain), 1e-9)
    is_seen = special.pdtrc(0, expected)
    suspects = special.pdtrc(counts - 1, expected) < SURPRISE * is_seen
    by_chance = np.minimum(special.pdtrc(1, expected) / is_seen, SURPRISE).sum()
    return suspects, expected, 3 * float(by_chance)
