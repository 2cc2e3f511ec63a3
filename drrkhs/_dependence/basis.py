"""Functions of one side's rows, in blocks. They see only ranks, so no monotone change matters."""

from collections.abc import Callable
from functools import cache
from types import ModuleType
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from scipy import special
from scipy.spatial.distance import cdist

from drrkhs._learn import radial_profile
from drrkhs._util import (
    Pytree,
    compiled,
    interpolate,
    inverse_root,
    matmul,
    on_device,
    padded,
    squared_distances,
)
from drrkhs._util.shapes import Matrix, Points

KNOTS = 65
FARTHEST = 5.0  # as a normal score
CURVE_FEATURES = 160  # in all columns together, at 4 to 24 for each
CENTERS = 128
RADII = np.linspace(-2.5, 2.5, 6)


class Scores(Pytree):
    """The normal scores of each column's ranks. Tied values share the mean of theirs."""

    knots: Matrix
    scores: Matrix

    @classmethod
    def of(cls, x: np.ndarray, dtype: np.dtype) -> Self:
        normal = special.ndtri((np.arange(len(x)) + 0.5) / len(x))
        places = np.searchsorted(normal, np.linspace(normal[0], normal[-1], KNOTS)[:-1])
        knots, scores = np.zeros((2, x.shape[1], KNOTS))
        for j, column in enumerate(np.sort(x.astype(dtype), axis=0).T):
            values, of_row = np.unique(column, return_inverse=True)
            means = np.bincount(of_row, normal) / np.bincount(of_row)
            kept = np.unique(np.r_[of_row[places], of_row[-1]])
            spare = np.arange(1, 1 + KNOTS - len(kept)) * (1 + abs(values[-1]))
            knots[j] = np.r_[values[kept], values[-1] + spare]
            scores[j] = np.pad(means[kept], (0, len(spare)), "edge")
        return cls(*on_device(dtype, knots, scores))

    def __call__(self, x: Points) -> Points:
        return jnp.clip(interpolate(x, self.knots, self.scores), -FARTHEST, FARTHEST)


class Basis(Pytree):
    """Slopes; a curve of each column; curves of the distance from the centre; and a surface."""

    scores: Scores
    radius: Scores
    whitening: Matrix
    centers: Points
    unmixing: Matrix  # of the centres' kernel values, which makes their prior the kernel's

    @classmethod
    def of(cls, x: np.ndarray, seed: int) -> Self:
        scores = Scores.of(x, x.dtype)
        z = on_rows(Scores.__call__, scores, x)
        whitening = inverse_root(z.T @ z / len(z), 0.01)
        radius = Scores.of(_radii(z @ whitening, z, np), x.dtype)
        centers = np.random.default_rng(seed).choice(z, CENTERS) @ whitening
        among = radial_profile(4 * cdist(centers, centers, "sqeuclidean") / x.shape[1])
        return cls(
            scores, radius, *on_device(x.dtype, whitening, centers, inverse_root(among, 1e-3))
        )

    def blocks(self, x: Points) -> list[Array]:
        z, width = self.scores(x), x.shape[1]
        curves = bumps(z, np.linspace(-3, 3, np.clip(CURVE_FEATURES // width, 4, 24)))
        if width == 1:
            return [z, curves]
        white = matmul(z, self.whitening)
        radius = self.radius(_radii(white, z, jnp))
        near = radial_profile(4 * squared_distances(white, self.centers) / width)
        return [z, curves, jnp.hstack([radius, bumps(radius, RADII)]), matmul(near, self.unmixing)]


def _radii(white: Any, z: Any, xp: ModuleType) -> Any:
    """Ranks shorten heavy tails, so a higher power can be nearer to the radius that matters."""
    return xp.stack([xp.sum(white**2, axis=1), xp.sum(z**6, axis=1)], axis=1)


def bumps(z: Points, at: np.ndarray) -> Array:
    distances = (z[..., None] - at.astype(z.dtype)) / float(at[1] - at[0])
    return jnp.exp(-(distances**2) / 2).reshape(len(z), z.shape[1] * len(at))


def on_rows(method: Callable[..., Any], owner: Pytree, *arrays: Any) -> Any:
    """A pure method's values at rows on the host, in float64."""
    rows = len(jax.tree.leaves(arrays)[0])
    values = _compiled(method)(owner, *jax.tree.map(lambda each: padded(each, "edge"), arrays))
    return jax.tree.map(lambda each: np.asarray(each)[:rows].astype(float), values)


_compiled = cache(compiled)
