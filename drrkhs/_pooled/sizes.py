"""How many rows the pooled test takes."""

import numpy as np

from drrkhs._data import Samples, Units

MOST_ROWS, MOST_COLUMNS, MOST_CELLS = 250_000, 2000, 10**7
# Rows of the larger sample for each of the smaller: at the first it adds a tenth to the noise, and
# past the second nothing.
LOPSIDED = 10, 100
FEW_ROWS = 8000


def can_pool(samples: Samples) -> bool:
    """Whether `thinned` leaves nearly all of the evidence."""
    smaller, larger = sorted([len(samples.p), len(samples.q)])
    needed = smaller + min(larger, LOPSIDED[0] * smaller)
    return needed <= _most_rows(samples) and samples.p.x.shape[1] <= MOST_COLUMNS


def thinned(samples: Samples, seed: int) -> Samples:
    """Random units of samples that have more rows than the test can use."""
    rows, most = np.array([len(samples.p), len(samples.q)]), _most_rows(samples)
    each = min(max(most - rows.min(), most // 2), max(LOPSIDED[1] * rows.min(), FEW_ROWS))
    if rows.max() <= each:
        return samples
    units = Units.of(samples.p, samples.q)
    kept = np.maximum(units.counts * each / rows, LOPSIDED[1])
    return samples.take(*(place < n for place, n in zip(units.places(seed), kept, strict=True)))


def _most_rows(samples: Samples) -> int:
    return min(MOST_ROWS, MOST_CELLS // samples.p.x.shape[1])
