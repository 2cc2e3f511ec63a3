"""How much each row counts: survey weights, head counts, and copies of a record."""

import numpy as np

# Counted rows are repeated, up to this many in a sample. Past 20 times the other sample, more
# would add under 5 % to the information.
FEWEST_REPEATS, MOST_REPEATS, REPEATS_PER_OTHER = 20_000, 250_000, 20
FEWEST_COPIES = 10


def repeats(counts: np.ndarray, other_total: float) -> np.ndarray:
    """How often to repeat each row: by its count, or in proportion if that would be too often."""
    limit = np.clip(REPEATS_PER_OTHER * other_total, FEWEST_REPEATS, MOST_REPEATS)
    share = min(max(limit, 2 * np.count_nonzero(counts)) / counts.sum(), 1)
    return np.minimum(np.ceil(share * counts), np.floor(counts)).astype(int)


def row_keys(x: np.ndarray) -> np.ndarray:
    """A 64-bit hash of each row."""
    keys = np.zeros(len(x), np.uint64)
    for column in x.T:
        keys = (keys ^ (column + 0.0).view(f"u{x.itemsize}")) * np.uint64(0x9E3779B97F4A7C15)
        keys ^= keys >> np.uint64(32)
    return keys


def are_cells(keys: np.ndarray, weights: np.ndarray, other_keys: np.ndarray) -> bool:
    """Whether weighted rows look like the cells of a population's table, and not like a sample."""
    if len(np.unique(keys)) < len(keys) or np.mean(np.isin(other_keys, keys)) < 0.9:
        return False
    are_head_counts = np.all(weights % 1 == 0) and np.mean(weights) > len(keys)
    return bool(are_head_counts or len(other_keys) >= 2 * len(keys))


def originals(keys: np.ndarray, other_keys: np.ndarray) -> np.ndarray | None:
    """For each row, the row that it copies, or itself. None if repeats are ties and not copies.

    Ties of discrete data turn up in the other sample too. Copies of a record do not.
    """
    ordered = np.sort(keys)
    if np.count_nonzero(ordered[1:] == ordered[:-1]) < max(FEWEST_COPIES, 0.1 * len(keys)):
        return None
    distinct, first, group, counts = np.unique(
        keys, return_index=True, return_inverse=True, return_counts=True
    )
    repeated, shared = counts > 1, np.isin(distinct, other_keys)
    expected = np.sum(-np.expm1(-(counts[repeated] - 1) * len(other_keys) / len(keys)))
    if expected < FEWEST_COPIES / 2 or np.sum(repeated & shared) > 0.25 * expected:
        return None
    # A value that is very common in this sample alone is a point mass, and no copy.
    is_copy = (~shared & (counts <= 5 * np.median(counts[repeated])))[group]
    return np.where(is_copy, first[group], np.arange(len(keys)))
