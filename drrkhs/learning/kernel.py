"""The kernel that `estimate` learns.

Its shapes depend only on the number of columns, so that new data do not compile again. The same
formulas serve the search, in NumPy, and the fit, in JAX.
"""

import math
from typing import Any

import jax.numpy as jnp
from jax import Array

from drrkhs.base.arrays import matmul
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
        decorrelated = (
            matmul(plain, self.decorrelation) if xp is jnp else plain @ self.decorrelation
        )
        parts = xp.ones_like(plain[:, :1]), plain, warped, xp.stack(totals, axis=1), decorrelated
        inputs = xp.concat(parts, axis=1)

        def taken(indices: Any) -> Any:
            return xp.take(inputs, xp.round(indices).astype(xp.int32), axis=1, mode="clip")

        turns = self.frequency * (taken(self.wave_input) - self.wave_start)
        waves = _cosine(turns) if xp is jnp else xp.cos(2 * math.pi * turns)
        return xp.concat([taken(self.left) * taken(self.right), waves], axis=1)


def _cosine(turns: Array) -> Array:
    """cos(2π turns) to 1e-8, by its series. XLA's own cosine is far slower on a CPU."""
    square, total = (2 * math.pi * (turns - jnp.round(turns))) ** 2, jnp.zeros_like(turns)
    for power in range(9, -1, -1):
        total = total * square + (-1) ** power / float(math.factorial(2 * power))
    return total


def radial_profile(half_squared_distances: Any) -> Any:
    """The rational quadratic (1 + r²/4)⁻², a mixture of Gaussians that forgives a wrong scale."""
    return 4 / (2 + half_squared_distances) ** 2


class LearntKernel(Kernel):
    """Σ_f variance_f ψ_f(x) ψ_f(y) over a dictionary ψ, plus a radial kernel on the views."""

    views: Views
    dictionary: Dictionary
    feature_mean: Any
    feature_variance: Any
    inverse_scales: Any  # one for each view of each column; 0 where the radial kernel ignores it
    amplitude: Any

    _is_prior = True

    def gram(self, xs: Array, ys: Array) -> Array:
        plain, warped = self.views(jnp.concatenate([xs, ys]))  # together, to compile once
        features = self.dictionary(plain, warped) - self.feature_mean
        explicit = matmul(features[: len(xs)], (self.feature_variance * features[len(xs) :]).T)
        # The views are centred and fenced, so distances by products are accurate.
        points = jnp.hstack([plain, warped]) * self.inverse_scales
        left, right = points[: len(xs)], points[len(xs) :]
        halves = jnp.sum(left**2, axis=1)[:, None] / 2 + jnp.sum(right**2, axis=1) / 2
        return explicit + self.amplitude * radial_profile(halves - matmul(left, right.T))

    def __repr__(self) -> str:
        return f"LearntKernel(columns={self.views.low.shape[-1]})"
