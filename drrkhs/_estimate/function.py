"""A tuned log-ratio as a pure function of the user's own numbers."""

from typing import Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from drrkhs._core import Model, unclipped_log_ratio
from drrkhs._data import Encoding
from drrkhs._estimate.bridged import Bridged
from drrkhs._learn import TableKernel
from drrkhs._util import Pytree, checks, compiled, static
from drrkhs._util.shapes import Numbers, PerRow, Points, PointsLike


class Standardizer(Pytree):
    """An `Encoding` of numbers, in JAX. `fill` is what stands in a blank cell, once centred."""

    center: Numbers
    scale: Numbers
    fill: Numbers
    has_blanks: tuple[bool, ...] = static()

    @classmethod
    def of(cls, encoding: Encoding) -> Self:
        for name, field in zip(encoding.names, encoding.fields, strict=True):
            if field.kind != "number":
                raise TypeError(
                    f"function() takes numbers, but {name!r} is a {field.kind}. Convert it to "
                    "numbers before fitting."
                )
        center, scale, fill = np.transpose(
            [(f.center, f.scale, f.fill - f.center) for f in encoding.fields]
        )
        return cls(center, scale, fill, tuple(f.has_blanks for f in encoding.fields))

    def __call__(self, name: str, x: PointsLike) -> Points:
        if getattr(x, "columns", None) is not None:
            raise TypeError(
                f"{name} is a table, whose columns would be matched by position. Pass "
                f"{name}[fitted_columns].to_numpy(), or call log_ratio, which matches them by name."
            )
        points = checks.points(name, x, len(self.has_blanks))
        if isinstance(points, np.ndarray) and not checks.is_traced(self):
            return _standardized(
                self, points - np.asarray(self.center), 0.0
            )  # keeps float64's detail
        return _standardized(self, points, self.center)

    def origins(self) -> Array:
        """How far each encoded column was moved, in its new units, which sets its rounding."""
        moves = jnp.abs(jnp.asarray(self.center)) / jnp.asarray(self.scale)
        return moves[np.repeat(np.arange(len(moves)), 1 + np.array(self.has_blanks))]


@compiled
def _standardized(standardizer: Standardizer, x: Points, center: Array) -> Points:
    is_blank = jnp.isnan(x) & np.array(standardizer.has_blanks)
    values = jnp.where(is_blank, standardizer.fill, x - center) / standardizer.scale
    kept = np.flatnonzero([(True, flag) for flag in standardizer.has_blanks])
    return jnp.stack([values, is_blank], axis=2).reshape(len(x), 2 * x.shape[1])[:, kept]


class RawFunction(Pytree):
    """What `Estimate.function` returns."""

    standardizer: Standardizer
    model: Model

    @classmethod
    def of(cls, model: Model, encoding: Encoding) -> Self:
        return cls(Standardizer.of(encoding), model)

    def __call__(self, x: PointsLike) -> PerRow:
        """The log-ratio at each row."""
        return _log_ratio(self, self.standardizer("x", x))


@compiled
def _log_ratio(function: RawFunction, x: Points) -> PerRow:
    model, x = function.model, x.astype(function.model.centers.dtype)
    steps = model.steps if isinstance(model, Bridged) else (model,)
    inside = x
    for kernel in (step.kernel for step in steps if isinstance(step.kernel, TableKernel)):
        numbers, columns = np.array(kernel.features.layout.numbers, int), kernel.features.columns
        origins = function.standardizer.origins()[numbers]
        x = x.at[:, numbers].set(columns.snapped(x[:, numbers], origins))
        inside = x.at[:, numbers].set(columns.within_reach(x[:, numbers]))
    if isinstance(model, Bridged):  # its Gaussians go on by themselves
        return unclipped_log_ratio(model, x)
    value, change = jax.jvp(lambda z: unclipped_log_ratio(model, z), (inside,), (x - inside,))
    return value + change
