"""What `estimate` returns, and its log-ratio as a pure function of the user's own numbers."""

from collections.abc import Callable
from functools import cached_property
from typing import Any, Self

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from scipy.special import ndtri

from drrkhs._core import Model, evaluate, unclipped_log_ratio
from drrkhs._data import Data, Encoding, Samples, as_table
from drrkhs._estimate.bridges import Bridged
from drrkhs._estimate.diagnostics import Diagnostics, diagnose, summarize
from drrkhs._estimate.tuned import Tuned
from drrkhs._learn import DeepKernel, TableKernel
from drrkhs._util import Display, Module, Numbers, PerRow, Points, PointsLike, checks, jit, replace


class Standardizer(Module):
    """An `Encoding` of numbers, in JAX. `fill` is what stands in a blank cell, once centred."""

    center: Numbers
    scale: Numbers
    fill: Numbers
    has_blanks: tuple[bool, ...] = eqx.field(static=True)
    sources: tuple[int, ...] = eqx.field(static=True)  # 2j for column j, and 2j + 1 for its flag
    image: tuple[int, ...] = eqx.field(static=True)

    @classmethod
    def of(cls, encoding: Encoding) -> Self:
        for name, field in zip(encoding.names, encoding.fields, strict=True):
            if field.kind not in ("number", "vector"):
                raise TypeError(
                    f"function() takes numbers, but {name!r} is a {field.kind}. Convert it to "
                    "numbers before fitting."
                )
        values = np.flatnonzero(encoding.is_value)
        fields = [encoding.fields[owner] for owner in encoding.owners[values]]
        center, scale, fill = np.transpose([(f.center, f.scale, f.fill - f.center) for f in fields])
        # A flag follows the last of its field's values.
        sources = 2 * (np.cumsum(encoding.is_value) - 1) + ~encoding.is_value
        has_blanks = tuple(field.has_blanks for field in fields)
        return cls(center, scale, fill, has_blanks, tuple(sources.tolist()), encoding.image)

    def __call__(self, name: str, x: PointsLike) -> Points:
        if getattr(x, "columns", None) is not None:
            raise TypeError(
                f"{name} is a table, whose columns would be matched by position. Pass "
                f"{name}[fitted_columns].to_numpy(), or call log_ratio, which matches them by name."
            )
        if self.image and np.shape(x)[1:] == self.image:
            x = checks.real_array(name, x).reshape(-1, len(self.has_blanks))
        points = checks.points(name, x, len(self.has_blanks))
        if isinstance(points, np.ndarray) and not checks.is_traced(self):
            return _standardized(self, points - np.asarray(self.center), 0.0)  # before any rounding
        return _standardized(self, points, self.center)

    def origins(self) -> Array:
        """How far each encoded column was moved, in its new units, which sets its rounding."""
        moves = jnp.abs(jnp.asarray(self.center)) / jnp.asarray(self.scale)
        return moves[np.array(self.sources) // 2]


@jit
def _standardized(standardizer: Standardizer, x: Points, center: Array) -> Points:
    is_blank = jnp.isnan(x) & np.array(standardizer.has_blanks)
    values = jnp.where(is_blank, standardizer.fill, x - center) / standardizer.scale
    if not any(standardizer.has_blanks):
        return values
    kept = np.array(standardizer.sources)
    return jnp.stack([values, is_blank], axis=2).reshape(len(x), 2 * x.shape[1])[:, kept]


class RawFunction(Module):
    """What `Estimate.function` returns."""

    standardizer: Standardizer
    model: Model

    def __call__(self, x: PointsLike) -> PerRow:
        """The log-ratio at each row."""
        return _log_ratio(self, self.standardizer("x", x))


@jit
def _log_ratio(function: RawFunction, x: Points) -> PerRow:
    model = function.model
    inside = x = x.astype(model.centers.dtype)
    steps = model.steps if isinstance(model, Bridged) else (model,)
    for kernel in (
        step.kernel for step in steps if isinstance(step.kernel, TableKernel | DeepKernel)
    ):
        x = kernel.features.snapped(x, function.standardizer.origins())
        inside = kernel.features.within_reach(x)
    if isinstance(model, Bridged):  # its Gaussians go on by themselves
        return unclipped_log_ratio(model, x)
    value, change = jax.jvp(lambda z: unclipped_log_ratio(model, z), (inside,), (x - inside,))
    return value + change


class Estimate:
    """A tuned estimate of dP/dQ. Its methods take the kind of input that it was fitted on.

    Attributes:
        path: The fits on the whole λ grid.
        selection: The rule's choice from the path, with its reasons. With `bridges`, these two and
            `lam` are those of the first step.
    """

    def __init__(self, _tuned: Tuned, _test: Callable[[Samples], float]) -> None:
        self._tuned = _tuned
        self._test = _test  # of P = Q, for the summary of a flat fit
        path = _tuned.path
        fit = _tuned.selection.fit
        self.path = replace(path, _models=_tuned.reporting(path._models))
        self.selection = replace(
            _tuned.selection, fit=replace(fit, model=_tuned.reporting(fit.model))
        )

    @property
    def model(self) -> Model:
        """The chosen model, a pytree. It takes points from `transform`, and not raw rows."""
        return self._tuned.reporting(self._tuned.model)

    def function(self) -> RawFunction:
        """The log-ratio as a pure pytree function of numeric rows, in the columns' own units.

        It takes shape (rows, columns), in the fitted order, or the shape of the fitted images. A
        column of vectors takes as many places as they are long. It works under `jit`, `vmap` and
        `grad`. It is not clipped. Well beyond the fitted rows, where `log_ratio` levels off, it
        goes on in a straight line, so that its gradient does not vanish.
        """
        return RawFunction(Standardizer.of(self._tuned.encoding), self.model)

    @property
    def lam(self) -> float:
        """The chosen λ."""
        return float(self.selection.lam)

    def transform(self, x: Data) -> np.ndarray:
        """`x` as the model takes it: encoded, centred and scaled in float64, and then cast."""
        return self._tuned.encoding("x", x)

    def __call__(self, x: Data) -> np.ndarray:
        """The ratio at each row of `x`. To weight the fitted rows, use `weights.importance`."""
        return evaluate(self.model, self.transform(x), Model.__call__)

    def log_ratio(self, x: Data) -> np.ndarray:
        """The logarithm of the ratio at each row of `x`."""
        return evaluate(self.model, self.transform(x))

    def band(self, x: Data, *, confidence: float = 0.95) -> tuple[np.ndarray, np.ndarray]:
        """Pointwise lower and upper limits for the log-ratio.

        They count the noise, the penalty's pull toward the ratio 1, and terms too faint for the
        tuning to keep. A `kernel` of your own, with one λ, is taken to be right. Where the
        samples overlap too little, a limit that no rows can set is infinite: the upper one where Q
        has no rows, and the lower one where P has none.
        """
        z = ndtri((1 + checks.probability("confidence", confidence)) / 2)
        low, high = map(self._tuned.reported, self._tuned.band(self.transform(x), z))
        return low, high

    @cached_property
    def diagnostics(self) -> Diagnostics:
        """The figures of `summary()`, as numbers."""
        return diagnose(self._tuned, self._test)

    def summary(self) -> Display:
        """What was fitted and how far to trust it. A notebook shows it as HTML."""
        return summarize(self._tuned, self.diagnostics)

    def relevance(self) -> Any:
        """A table of each `column` and its `share` of the shift, the largest first.

        A share is how much the log-ratio changes when that column is shuffled, over the total for
        all columns. They sum to 1, or to less if the ratio is nearly flat. Of over 100 columns only
        the likeliest are tried. A column of vectors has one share. The table is a DataFrame of the
        kind that was fitted, or else a dict of columns.
        """
        encoding = self._tuned.encoding
        shares = np.array([self.diagnostics.drivers.get(name, 0.0) for name in encoding.names])
        order = np.argsort(-shares, kind="stable")
        names = [encoding.fields[i].name for i in order]
        return as_table({"column": names, "share": shares[order]}, encoding.library)

    def __repr__(self) -> str:
        centers = len(self.model.centers)
        return f"<Estimate of {self._tuned.name}: λ = {self.lam:.3g}, {centers} centres>"


def tuned_of(estimate: Estimate) -> Tuned:
    """The inside of the argument `estimate`."""
    return checks.instance("estimate", estimate, Estimate, "estimate(x_p, x_q)")._tuned
