"""The learnt kernel that files of format 1 hold. Nothing learns it, and it must never change."""

import jax.numpy as jnp
from jax import Array
from jaxtyping import Float

from drrkhs._util import Pytree, by_products, matmul
from drrkhs._util.shapes import Gram, Points, Scalar
from drrkhs.kernels import Kernel


class Views(Pytree):
    """Two standardised views of each column: as it is, and warped toward a normal shape."""

    low: Array  # values beyond these fences count as the fence
    high: Array
    origins: Array  # the warp is the sum of asinh((x − origin)/width) over two origins
    width: Array
    mean: Float[Array, "2 columns"]
    spread: Float[Array, "2 columns"]

    def __call__(self, x: Points) -> tuple[Array, Array]:
        x = jnp.clip(x, self.low, self.high)
        warped = sum(jnp.asinh((x - origin) / self.width) for origin in self.origins)
        return (x - self.mean[0]) / self.spread[0], (warped - self.mean[1]) / self.spread[1]


class Dictionary(Pytree):
    """Explicit features: products of two inputs, and cosines of one.

    The inputs are 1, the plain columns, the warped columns, the sums and the sums of squares of
    both, and the decorrelated columns. Indices are held as floats, which `grad` accepts.
    """

    decorrelation: Array
    left: Array
    right: Array
    wave_input: Array
    frequency: Array
    wave_start: Array

    def __call__(self, plain: Array, warped: Array) -> Array:
        totals = [jnp.sum(view**power, axis=1) for power in (1, 2) for view in (plain, warped)]
        decorrelated = matmul(plain, self.decorrelation)
        parts = jnp.ones_like(plain[:, :1]), plain, warped, jnp.stack(totals, axis=1), decorrelated
        inputs = jnp.concat(parts, axis=1)

        def taken(indices: Array) -> Array:
            return jnp.take(inputs, jnp.round(indices).astype(jnp.int32), axis=1, mode="clip")

        turns = self.frequency * (taken(self.wave_input) - self.wave_start)
        waves = jnp.cos(2 * jnp.pi * turns)
        return jnp.concat([taken(self.left) * taken(self.right), waves], axis=1)


class LearntKernel(Kernel):
    """Σ_f variance_f ψ_f(x) ψ_f(y) over a dictionary ψ, plus a radial kernel on the views."""

    views: Views
    dictionary: Dictionary
    feature_mean: Array
    feature_variance: Array
    inverse_scales: Array  # one for each view of each column; 0 where the radial kernel ignores it
    amplitude: Scalar

    def gram(self, xs: Points, ys: Points) -> Gram:
        plain, warped = self.views(jnp.concatenate([xs, ys]))  # together, to compile once
        features = self.dictionary(plain, warped) - self.feature_mean
        explicit = matmul(features[: len(xs)], (self.feature_variance * features[len(xs) :]).T)
        # The views are centred and fenced, so distances by products are accurate.
        points = jnp.hstack([plain, warped]) * self.inverse_scales
        squares, _ = by_products(points[: len(xs)], points[len(xs) :])
        return explicit + self.amplitude * 16 / (4 + squares) ** 2

    def __repr__(self) -> str:
        return "learnt from the data"
