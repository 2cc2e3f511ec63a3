"""What fitting returns: a `Model`, in a `Fit` or in a `Path` of them."""

import operator
from collections.abc import Iterator
from functools import partial
from typing import Any, Self, TypeVar

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Bool, Float, Int

from drrkhs._core.problem import Problem
from drrkhs._util import (
    Module,
    PerCenter,
    PerLam,
    PerRow,
    Points,
    PointsLike,
    Scalar,
    cast,
    checks,
    jit,
    map_rows,
    matmul,
    nan_unless,
    replace,
)
from drrkhs.kernels import Kernel
from drrkhs.links import Link
from drrkhs.losses import Loss
from drrkhs.solvers._directions import Pairs
from drrkhs.solvers._objective import Preconditioner

Result = TypeVar("Result", "Fit", "Path")
NOT_FINITE = (
    "a value was not finite. Check that the kernel is positive definite and finite on these "
    "points, and that the loss is finite at the score `offset`"
)
OUT_OF_STEPS = (
    "the solver ran out of steps, or rounding swamps the coefficients, as it does for repeated "
    "centres at a tiny λ. Use a larger λ, float64, or a solver with a larger max_steps; with a "
    "loss that is not convex there may be no minimum"
)


class Model(Module):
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

    def __getstate__(self) -> tuple[dict[str, Any], Any]:
        return vars(self), getattr(self.centers, "dtype", None)

    def __setstate__(self, state: tuple[dict[str, Any], Any]) -> None:
        vars(self).update(state[0])
        if getattr(self.centers, "dtype", None) != state[1]:  # JAX narrows arrays in silence
            raise ValueError(
                "The pickled model is in float64, and float32 would change its results. "
                'Call jax.config.update("jax_enable_x64", True) first.'
            )

    def _evaluate(self, x: PointsLike, method: str | None) -> PerRow:
        return _evaluate(self, checks.points("x", x, self.centers.shape[-1]), method=method)

    def _values(self, x: Points, method: str | None) -> PerRow:
        """The scores, or that method of the link applied to them."""

        def of_block(rows: Array) -> Array:
            return matmul(self.kernel(rows, self.centers), self.coefficients)

        scores = self.offset + map_rows(of_block, x, len(self.centers))
        scores = nan_unless(jnp.all(jnp.isfinite(x), axis=1), scores)
        return scores if method is None else getattr(self.link, method)(scores)


@partial(jit, static_argnames=["method"])
def _evaluate(model: Model, x: Points, method: str | None) -> PerRow:
    dtype = jnp.result_type(model.centers, model.coefficients)
    return cast(model, dtype)._values(jnp.asarray(x, dtype), method)


def unclipped_log_ratio(model: Model, x: PointsLike) -> PerRow:
    return model._evaluate(x, "_unclipped_log_ratio")


class Info(Module):
    """How a solve ended.

    Attributes:
        converged: Whether every iteration reached the solver's tolerance.
        steps: The solver's steps, over all iterations.
        residual: The relative distance left to the minimum. NaN if a value was not finite.
    """

    converged: Bool[Array, "*lams"]
    steps: Int[Array, "*lams"]
    residual: Float[Array, "*lams"]


class Training(Module):
    """What a solve leaves, for this package alone, to measure its fits by and to start from."""

    problem: Problem
    iterates: Float[Array, "*lams iterations centers"]  # θ after each iteration
    preconditioner: Preconditioner
    history: Pairs  # what the solver remembered at the end, for each λ
    # Of a path: the whitening, and in its coordinates the eigenbasis of the flat fit's Hessian.
    axes: Any


class Fit(Module):
    """A `model`, the `lam` that it was fitted at, and `info` on the solve.

    If the solve failed, the model predicts NaN.
    """

    model: Model
    lam: Scalar
    info: Info
    _training: Training | None

    def __repr__(self) -> str:
        return f"Fit(lam={self.lam}, centers={self.model.centers.shape[-2]}, info={self.info})"


class Path(Module):
    """Fits on an increasing grid `lams`. `path[i]` is a `Fit`, and `i` may be traced.

    `valid` marks the grid points whose solve converged; the others predict NaN. Each field of
    `info` has one entry for each grid point. `iterations` is the t of iterated regularization.
    """

    lams: PerLam
    info: Info
    iterations: int = eqx.field(static=True)
    # With a row of coefficients for each λ: 0 where a fit failed, which spoils no other's gradient.
    _models: Model
    _training: Training | None

    @classmethod
    def without_samples(cls, models: Model, lams: PerLam, info: Info, iterations: int) -> Self:
        """A path that can only predict. `models` has one row of coefficients for each λ."""
        return cls(lams, info, iterations, models, None)

    @property
    def valid(self) -> Array:
        return self.info.converged

    def __len__(self) -> int:
        return self.lams.shape[-1]

    def __iter__(self) -> Iterator[Fit]:
        return (self[index] for index in range(len(self)))

    def __getitem__(self, index: int | Array) -> Fit:
        if not checks.is_traced(index) and not -len(self) <= operator.index(index) < len(self):
            raise IndexError(f"The path has {len(self)} fits, so it has none at index {index}.")
        problem = None if self._training is None else self._training.problem
        return with_problem(_entry(with_problem(self, None), index), problem)

    def __repr__(self) -> str:
        return f"Path(lams={self.lams}, valid={self.valid})"


def training_of(result: Fit | Path, name: str = "path") -> Training:
    """The `Training` of a result that was not loaded from a file."""
    if result._training is None:
        raise ValueError(f"{name} comes from a saved file, which keeps no samples. Fit it again.")
    return result._training


def with_problem(result: Result, problem: Problem | None) -> Result:
    """Compiled functions return results without one, since they would copy all of its rows."""
    training = result._training
    return replace(result, _training=training and replace(training, problem=problem))


def check_convergence(path: Path) -> None:
    """Name the cause of each failed solve, unless a transformation hides the values."""
    if checks.is_traced((path.lams, path.info)) or np.all(np.asarray(path.valid)):
        return
    failed = ~np.asarray(path.valid)
    cause = NOT_FINITE if np.isnan(np.asarray(path.info.residual)[failed]).any() else OUT_OF_STEPS
    values = ", ".join(f"{lam:.3g}" for lam in np.asarray(path.lams)[failed])
    checks.warn(f"The fit at λ = {values} did not converge and predicts NaN: {cause}.")


def checked_fit(name: str, value: Fit) -> Fit:
    return checks.instance(name, value, Fit, "fit(...), or path[i]")


def checked_path(path: Path) -> Path:
    return checks.instance("path", path, Path, "fit_path(...)")


@jit
def _entry(path: Path, index: Array) -> Fit:
    lam, info, coefficients = jax.tree.map(
        lambda field: field[index], (path.lams, path.info, path._models.coefficients)
    )
    exists = (-len(path) <= index) & (index < len(path))
    info = Info(jnp.logical_and(info.converged, exists), info.steps, info.residual)
    model = replace(path._models, coefficients=nan_unless(info.converged, coefficients))
    own = path._training
    if own is not None:
        iterates, history = jax.tree.map(lambda field: field[index], (own.iterates, own.history))
        own = replace(own, iterates=iterates, history=history, axes=None)
    return Fit(model, lam, info, own)
