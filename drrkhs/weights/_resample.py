"""Turn weights into a choice of rows."""

import numpy as np

from drrkhs._data import Data
from drrkhs._estimate import Estimate
from drrkhs._util import checks
from drrkhs.weights._importance import importance


def resample(
    estimate: Estimate, x_q: Data, size: int, *, replace: bool = False, seed: int = 0
) -> np.ndarray:
    """Positions of rows of `x_q` that look like a sample of P, in a random order.

    A row's chance is in proportion to its `importance`. Without replacement no chance can pass 1,
    so the more rows are drawn, the more they look like Q.

    Args:
        estimate: The result of `drrkhs.estimate`.
        x_q: The rows to choose from.
        size: How many to draw.
        replace: Whether a row may be drawn several times.
        seed: Seeds the draw.

    Examples:
        >>> x_p, x_q = dr.datasets.gaussians(1.0).sample(200)
        >>> chosen = x_q[dr.weights.resample(dr.estimate(x_p, x_q), x_q, 20)]
    """
    size = checks.count("size", size, minimum=0)
    rng = np.random.default_rng(checks.count("seed", seed, minimum=0))
    if not isinstance(replace, bool | np.bool_):
        raise TypeError(f"replace is {replace!r}. Pass True or False.")
    weights = importance(estimate, x_q)
    if np.any(weights < 0):
        raise ValueError(
            "x_q has signed weights, which no draw can stand for. Use weights.importance."
        )
    available = np.count_nonzero(weights)
    if size > available and not (replace and available):
        raise ValueError(
            f"size is {size:,}, but x_q has {available:,} rows with a positive weight. Pass a "
            "smaller size, more rows, or replace=True."
        )
    if size == 0:
        return np.zeros(0, int)

    # Systematic sampling (Madow, 1949) draws each row as often as expected, to within 1.
    order = rng.permutation(np.flatnonzero(weights))
    expected = size * weights / weights.sum() if replace else _chances(weights, size)
    places = np.searchsorted(np.cumsum(expected[order])[:-1], rng.random() + np.arange(size))
    return rng.permutation(order[places])


def _chances(weights: np.ndarray, size: int) -> np.ndarray:
    """min(1, c · weights), for the c at which they sum to `size`."""
    rests = np.cumsum(np.sort(weights))[::-1][:size]  # without the 0, 1, 2, … largest
    return np.minimum(weights * np.max((size - np.arange(size)) / rests), 1)
