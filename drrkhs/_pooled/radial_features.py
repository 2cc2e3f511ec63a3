"""Fixed features of some rows, on the host, for fits that are linear in what they fit."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.spatial.distance import cdist

from drrkhs._learn import Columns, radial_profile
from drrkhs._util import compiled, padded

RAMPS = 20
MOST_CELLS = 2**19  # rows × columns in one compiled call


def fit_columns(x: np.ndarray) -> Columns:
    """The `Columns` of equally weighted rows."""
    return _fit_columns(padded(x, "edge"), padded(np.full(len(x), 1 / len(x))), ramps=RAMPS)


def views_of(columns: Columns, x: np.ndarray) -> np.ndarray:
    """`columns.views(x)`, of shape (2, rows, columns)."""
    parts = np.array_split(x, 1 + x.size // MOST_CELLS)
    views = [np.array(_views(columns, padded(part)), float)[..., : len(part)] for part in parts]
    return np.hstack([view.swapaxes(1, 2) for view in views])


_fit_columns = compiled(Columns.of, static_argnames=["ramps"])
_views = compiled(Columns.views)


@dataclass(frozen=True)
class RadialFeatures:
    """Nyström features of the radial kernel on `sharpness` × the points."""

    centers: np.ndarray
    sharpness: float
    whitening: np.ndarray

    @classmethod
    def of(cls, centers: np.ndarray, sharpness: float) -> Self:
        among = radial_profile(sharpness**2 * cdist(centers, centers, "sqeuclidean"))
        root = np.linalg.cholesky(among + 1e-4 * np.eye(len(centers)))
        return cls(centers, sharpness, np.linalg.inv(root).T)

    def __call__(self, points: np.ndarray) -> np.ndarray:
        x, centers = self.sharpness * points, self.sharpness * self.centers
        squares = np.sum(x**2, axis=1)[:, None] - x @ (2 * centers.T) + np.sum(centers**2, axis=1)
        return radial_profile(squares.astype(np.float32)) @ self.whitening.astype(np.float32)


def spread_out(x: np.ndarray, count: int) -> np.ndarray:
    """Rows that cover the data, as in the seeding of k-means++."""
    rng = np.random.default_rng(0)
    points = x[rng.permutation(len(x))[: 8 * count]]
    chosen, gaps = [], np.full(len(points), 1e9)
    for draw in rng.random(count):
        totals = np.cumsum(gaps)
        if totals[-1] < 1e-2:  # every distinct row is taken
            break
        chosen.append(np.searchsorted(totals, draw * totals[-1]))
        gaps = np.minimum(gaps, cdist(points[chosen[-1:]], points, "sqeuclidean")[0])
    return points[chosen]
