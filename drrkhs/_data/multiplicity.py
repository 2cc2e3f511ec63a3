"""How much each row counts: survey weights and head counts."""

import numpy as np

# Counted rows are repeated, up to this many in a sample. Past 20 times the other sample, more
# would add under 5 % to the information.
FEWEST_REPEATS, MOST_REPEATS, REPEATS_PER_OTHER = 20_000, 250_000, 20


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
