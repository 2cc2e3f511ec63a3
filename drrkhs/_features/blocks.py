"""Blocks of features, from which the learner, the tests and the scans all build theirs.

A block of single columns adds an axis before the last. So with the rows last, which is fastest on
a CPU, (columns, rows) becomes (columns, features, rows). `flat` turns that into a design matrix.
"""

import math
from typing import Any

import numpy as np

from drrkhs._util import eigh, namespace

SURFACE_ORDERS = 1 + np.arange(9)  # of the cosines whose products make a pattern in two columns
SURFACE_WAVES = 1.7, 3.7, 7.0  # the orders around which its waves may lie


def flat(block: Any) -> Any:
    """From (…, rows) to (rows, features)."""
    return block.reshape(math.prod(block.shape[:-1]), block.shape[-1]).T


def powers(values: Any, degree: int) -> Any:
    """x, x², … up to the degree."""
    return namespace(values).stack([values**k for k in range(1, degree + 1)], axis=-2)


def ramps(values: Any, knots: Any) -> Any:
    """clip((x − tₖ)/(tₖ₊₁ − tₖ), 0, 1) for the knots t. Two equal knots give 0."""
    xp = namespace(values, knots)
    gaps = xp.diff(knots)[..., None]
    rise = values[..., None, :] - knots[..., :-1, None]
    return xp.clip(rise / xp.where(gaps > 0, gaps, np.inf), 0, 1)


def bumps(values: Any, centers: np.ndarray, width: float = 1.0) -> Any:
    """exp(−((x − c)/h)²) at evenly spaced centres c, where h is `width` times their spacing."""
    distances = values[..., None, :] - centers.astype(values.dtype)[:, None]
    return namespace(values).exp(-((distances / float(width * (centers[1] - centers[0]))) ** 2))


def cosines(ranks: Any, orders: np.ndarray) -> Any:
    """cos(π k u) for each order k. On uniform u from 0 to 1 they are orthogonal."""
    return namespace(ranks).cos(np.pi * orders.astype(ranks.dtype)[:, None] * ranks[..., None, :])


def octave(orders: np.ndarray, middle: float) -> np.ndarray:
    """Prior variances of cosines that lean on about an octave of them."""
    return np.exp(-3 * np.log(orders / middle) ** 2)


def products(left: Any, right: Any) -> Any:
    """Each feature of one block times each of another, as (…, left, right, rows)."""
    return left[..., :, None, :] * right[..., None, :, :]


def radial_profile(squares: Any) -> Any:
    """The rational quadratic (1 + r²/4)⁻², a mixture of Gaussians that forgives a wrong scale."""
    return 16 / (4 + squares) ** 2


def inverse_root(covariance: Any, floor: float) -> Any:
    """W with Wᵀ (C + floor · I) W = I, along the principal axes from the narrowest."""
    spectrum, axes = eigh(covariance)
    return axes / (spectrum + floor) ** 0.5


def contrast_axes(covariance: Any, floor: float) -> Any:
    """The same, but a direction with less variance than `floor` is rounding, and fades out."""
    spectrum, axes = eigh(covariance)
    return axes * spectrum / (spectrum + floor) ** 1.5
