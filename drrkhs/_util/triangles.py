"""Products that skip the half of a matrix that is zero, or a mirror image. XLA has neither."""

from itertools import pairwise

import jax.numpy as jnp
import numpy as np
from jax import Array

from drrkhs._util.arrays import matmul

PANEL_ROWS = 120  # thinner panels multiply more slowly
MOST_PANELS = 4  # they save 3/8 of the work, and each is compiled on its own


def lower_times(lower: Array, right: Array) -> Array:
    """`lower` · `right`ᵀ, for a lower-triangular matrix."""
    return jnp.vstack([matmul(lower[a:b, :b], right[:, :b].T) for a, b in _panels(len(lower))])


def lower_square(rows: Array) -> Array:
    """A matrix with the lower triangle of `rows` · `rows`ᵀ."""
    panels = [(matmul(rows[a:b], rows[:b].T), len(rows) - b) for a, b in _panels(len(rows))]
    return jnp.vstack([jnp.pad(panel, ((0, 0), (0, missing))) for panel, missing in panels])


def _panels(size: int) -> list[tuple[int, int]]:
    count = np.clip(size // PANEL_ROWS, 1, MOST_PANELS)
    return list(pairwise(np.linspace(0, size, count + 1, dtype=int).tolist()))
