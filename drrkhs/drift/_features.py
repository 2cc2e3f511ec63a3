"""Features of a stretch of rows, whose means move when their distribution does."""

import numpy as np
from scipy import special

from drrkhs._pooled import RadialFeatures, spread_out
from drrkhs._util import inverse_root, normal_scores

SPARSE = [0, 2, 3, 4]  # the families in which one feature may change alone
WIDEST, NARROWEST = 12, 4  # the principal components whose products are taken
CENTERS, SHARPNESS = 48, 2.0
TAILS = 0.02
WAVES = np.array([3, 4, 5], np.float32)  # cosines of each column's rank, past its mean and spread


def families(x: np.ndarray) -> list[np.ndarray]:
    """Centred blocks for means, contrasts, spreads, dependence, and single and joint shapes."""
    z = normal_scores(x[:, np.ptp(x, axis=0) > 0]).astype(np.float32)
    rows, width = z.shape
    waves = np.cos(np.pi * special.ndtr(z)[..., None] * WAVES).reshape(rows, -1) * 2**0.5
    z -= z.mean(axis=0)
    white = _whitened(z, 0.02 + width / rows)
    some = white if width <= WIDEST + NARROWEST else white[:, np.r_[:NARROWEST, -WIDEST:0]]
    left, right = np.triu_indices(some.shape[1])
    products = some[:, left] * some[:, right] * np.where(left == right, 0.5**0.5, 1).astype(z.dtype)
    radial = RadialFeatures.of(spread_out(z, CENTERS), SHARPNESS / np.sqrt(np.sum(z**2) / rows))(z)
    radial -= radial.mean(axis=0)
    shape = _whitened(radial, (0.1 + 10 / rows) * np.sum(radial**2) / radial.size)
    return [
        z,
        white,
        *(block - block.mean(axis=0) for block in (z**2 / 2**0.5, products, waves)),
        shape,
    ]


def winsorized(x: np.ndarray) -> np.ndarray:
    """Standardised columns, whose most extreme values count as less extreme ones."""
    low, high = np.quantile(x, [TAILS, 1 - TAILS], axis=0)
    clipped = np.where(low < high, np.clip(x, low, high), x)
    return ((clipped - clipped.mean(axis=0)) / clipped.std(axis=0)).astype(np.float32)


def inherited(values: np.ndarray) -> list[np.ndarray]:
    """For each family, a value for each feature: its column's, or the largest if it mixes them."""
    mixed = values.max(keepdims=True)
    return [values, mixed, values, mixed, np.repeat(values, len(WAVES)), mixed]


def _whitened(centred: np.ndarray, floor: float) -> np.ndarray:
    covariance = (centred.T @ centred).astype(float) / len(centred)
    return centred @ inverse_root(covariance, floor + 1e-12).astype(centred.dtype)
