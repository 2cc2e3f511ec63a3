"""A fitted density ratio."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from drrkhs._util import Pytree, cast, checks, compiled, map_rows, matmul, nan_unless, padded
from drrkhs._util.shapes import PerCenter, PerRow, Points, PointsLike, Scalar
from drrkhs.kernels import Kernel
from drrkhs.links import Link
from drrkhs.losses import Loss


class Model(Pytree):
    """The ratio g(f), with f(x) = offset + Σ_j coefficients_j · kernel(x, centers_j).

    Its methods take points of shape (rows, columns), or (rows,) if there is one column, and
    return shape (rows,). A point that is not finite gives NaN. The model of an `Estimate` takes
    points from its `transform`; for rows in your own units, use its `function()`.
    """

    kernel: Kernel
    centers: Points
    coefficients: PerCenter
    offset: Scalar
    loss: Loss

    @property
    def link(self) -> Link:
        """The map g from a score to a ratio."""
        return self.loss.link

    def __call__(self, x: PointsLike) -> PerRow:
        """The ratio dP/dQ, between `links.FLOOR` and `links.CAP`."""
        return self._evaluate(x, "ratio")

    def log_ratio(self, x: PointsLike) -> PerRow:
        """The logarithm of the ratio."""
        return self._evaluate(x, "log_ratio")

    def score(self, x: PointsLike) -> PerRow:
        """The raw score f(x)."""
        return self._evaluate(x, None)

    def __repr__(self) -> str:
        return (
            f"<Model on centres of shape {np.shape(self.centers)}, with {self.loss!r} and "
            f"{self.kernel!r}. An estimate's model takes estimate.transform(x), not raw rows>"
        )

    def _evaluate(self, x: PointsLike, method: str | None) -> PerRow:
        points = checks.points("x", x, self.centers.shape[-1])
        if not isinstance(points, np.ndarray) or checks.is_traced(self):
            return _evaluate(self, points, method=method)
        # On the host, padding and cutting are free, and save compiling for each row count.
        values = _evaluate(self, padded(points), method=method)
        if checks.is_traced(values):
            return values[: len(points)]
        return jax.device_put(np.asarray(values)[: len(points)])

    def _values(self, x: Points, method: str | None) -> PerRow:
        """The scores, or that method of the link applied to them."""

        def of_block(rows: Array) -> Array:
            return matmul(self.kernel(rows, self.centers), self.coefficients)

        scores = self.offset + map_rows(of_block, x, len(self.centers))
        scores = nan_unless(jnp.all(jnp.isfinite(x), axis=1), scores)
        return scores if method is None else getattr(self.link, method)(scores)


@partial(compiled, static_argnames=["method"], work=lambda model, x: len(x) * len(model.centers))
def _evaluate(model: Model, x: Points, method: str | None) -> PerRow:
    dtype = jnp.result_type(model.centers, model.coefficients)
    return cast(model, dtype)._values(jnp.asarray(x, dtype), method)


def unclipped_log_ratio(model: Model, x: PointsLike) -> PerRow:
    return model._evaluate(x, "_unclipped_log_ratio")
