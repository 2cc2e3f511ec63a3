"""The kernel that `estimate` learns.

Its shapes depend only on the number of columns, so that new data do not compile again. The same
formulas serve the search, in NumPy, and the fit, in JAX.
"""

from typing import Any

import jax.numpy as jnp
from jax import Array

from drrkhs.base.arrays import matmul
from drrkhs.base.distances import squared_distances
from drrkhs.base.pytree import Pytree
from drrkhs.kernels import Kernel


class Views(Pytree):
    """Two standardised views of each column: as it is, and warped toward a normal shape."""

    low: Any  # values beyond these fences count as the fence
    high: Any
    origins: Any  # the warp is the sum of asinh((x − origin)/width) over two origins
    width: Any
    mean: Any  # of shape (2, columns), like `spread`
    spread: Any

    def __call__(self, x: Any) -> tuple[Any, Any]:
        xp = x.__array_namespace__()
        x = xp.clip(x, self.low, self.high)
        warped = sum(xp.asinh((x - origin) / self.width) for origin in self.origins)
        return (x - self.mean[0]) / self.spread[0], (warped - self.mean[1]) / self.spread[1]


class Dictionary(Pytree):
    """Explicit features: products of two inputs, and cosines of one.

    The inputs are 1, the plain columns, the warped columns, the sums and the sums of squares of
    both, and the decorrelated columns. Indices are held as floats, which `grad` accepts.
    """

    decorrelation: Any
    left: Any
    right: Any
    wave_input: Any
    frequency: Any
    wave_start: Any

    def __call__(self, plain: Any, warped: Any) -> Any:
        xp = plain.__array_namespace__()
        totals = [xp.sum(view**power, axis=1) for power in (1, 2) for view in (plain, warped)]
        decorrelated = matmul(plain, self.decorrelation) if xp is jnp else plain @ self.decorrelation
        parts = xp.ones_like(plain[:, :1]), plain, warped, xp.stack(totals, axis=1), decorrelated
        inputs = xp.concat(parts, axis=1)

        def taken(indices: Any) -> Any:
            return xp.take(inputs, xp.round(indices).astype(xp.int32), axis=1)

        waves = xp.cos(self.frequency * (taken(self.wave_input) - self.wave_start))
        return xp.concat([taken(self.left) * taken(self.right), waves], axis=1)


class LearntKernel(Kernel):
    """Σ_f variance_f ψ_f(x) ψ_f(y) over a dictionary ψ, plus a Gaussian on the views."""

    views: Views
    dictionary: Dictionary
    feature_mean: Any
    feature_variance: Any
    inverse_scales: Any  # one for each view of each column; 0 where the Gaussian ignores it
    amplitude: Any

    def gram(self, xs: Array, ys: Array) -> Array:
        (features_x, warped_x), (features_y, warped_y) = self._embed(xs), self._embed(ys)
        explicit = matmul(features_x, (self.feature_variance * features_y).T)
        return explicit + self.amplitude * jnp.exp(-squared_distances(warped_x, warped_y) / 2)

    def _embed(self, xs: Array) -> tuple[Array, Array]:
        plain, warped = self.views(xs)
        points = jnp.hstack([plain, warped]) * self.inverse_scales
        return self.dictionary(plain, warped) - self.feature_mean, points

    def __repr__(self) -> str:
        return f"LearntKernel(columns={self.inverse_scales.shape[-1]})"
