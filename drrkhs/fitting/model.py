"""A fitted density ratio."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from drrkhs.base import checks
from drrkhs.base.arrays import BLOCK_BYTES, map_blocks, matmul, nan_unless, padded, rows_per_block
from drrkhs.base.pytree import Pytree, cast
from drrkhs.kernels import Kernel
from drrkhs.links import Link
from drrkhs.losses import Loss


class Model(Pytree):
    """The ratio g(f), with f(x) = offset + Σ_j coefficients_j · kernel(x, centers_j).

    Its methods take points of shape (rows, columns), or (rows,) if there is one column, and
    return shape (rows,). A point that is not finite gives NaN.
    """

    kernel: Kernel
    centers: Array
    coefficients: Array
    offset: Array
    loss: Loss

    @property
    def link(self) -> Link:
        """The map g from a score to a ratio."""
        return self.loss.link

    def __call__(self, x: ArrayLike) -> Array:
        """The ratio dP/dQ, between `links.FLOOR` and `links.CAP`."""
        return self.link.ratio(self.score(x))

    def log_ratio(self, x: ArrayLike) -> Array:
        """The logarithm of the ratio."""
        return self.link.log_ratio(self.score(x))

    def score(self, x: ArrayLike) -> Array:
        """The raw score f(x)."""
        points = checks.points("x", x, self.centers.shape[-1])
        if isinstance(points, np.ndarray):  # padding is free on the host, and saves compiling
            return _score(self, padded(points))[: len(points)]
        return _score(self, points)


@jax.jit
def _score(model: Model, x: Array) -> Array:
    dtype = jnp.result_type(model.centers, model.coefficients)
    x, model = jnp.asarray(x, dtype), cast(model, dtype)

    def of_block(rows: Array) -> Array:
        return matmul(model.kernel(rows, model.centers), model.coefficients)

    block = rows_per_block(len(x), len(model.centers), dtype, 4 * BLOCK_BYTES)
    scores = model.offset + map_blocks(of_block, x, block=block)
    return nan_unless(jnp.all(jnp.isfinite(x), axis=1), scores)
