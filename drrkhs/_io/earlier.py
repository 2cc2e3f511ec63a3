"""The kernels and the band that earlier formats hold. Nothing makes them, and they never change."""

from dataclasses import dataclass
from functools import cached_property

import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Float

from drrkhs import links
from drrkhs._core import Model, evaluate
from drrkhs._estimate import Band
from drrkhs._learn import Layout
from drrkhs._util import Gram, Matrix, Module, Points, Scalar, by_products, matmul
from drrkhs.kernels import Kernel


class Views(Module):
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


class Dictionary(Module):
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


class EarlierLayout(Layout):
    """That of formats 2 to 4. It has no scanned features, and coarser ones past 128 numbers."""

    @cached_property
    def blocks(self) -> dict[str, np.ndarray]:
        blocks = dict(list(super().blocks.items())[:13])
        if len(self.numbers) > 128:
            blocks["step"] = blocks["slope"].repeat(6)
            for kind in "curve", "wave", "common curve", "contrast":
                blocks[kind] = blocks[kind][:0]
        return blocks


@dataclass(frozen=True)
class Widened:
    """The `Band` of formats 1 to 3.

    Attributes:
        hidden: The variance of a constant and of a slope in each column, added to the posterior's.
        center, scale: The columns' means and standard deviations, for those slopes.
        outward: Away from the ratio 1, the variance grows by the factor 1 + outward · (log-ratio)².
    """

    root: Matrix
    prior_scale: float
    hidden: float
    center: np.ndarray
    scale: np.ndarray
    outward: float

    def margins(self, model: Model, x: np.ndarray, z: float) -> np.ndarray:
        signs = np.array([[-1], [1]])
        middle = evaluate(model, x)
        distances = np.mean(np.minimum(((x - self.center) / self.scale) ** 2, 25), axis=1)
        squares = Band(self.root, self.prior_scale).margins(model, x, z) ** 2
        squares = squares + z**2 * self.hidden * (1 + distances) / 2
        squares *= 1 + self.outward * np.maximum(signs * middle, 0) ** 2
        return (
            np.clip(middle + signs * np.sqrt(squares), *np.log([links.FLOOR, links.CAP])) - middle
        )
