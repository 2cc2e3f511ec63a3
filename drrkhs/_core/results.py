"""What fitting returns: a `Fit`, or a `Path` of them."""

import operator
from collections.abc import Iterator
from typing import Any, Self, TypeVar

import jax
import jax.numpy as jnp
from jax import Array
from jaxtyping import Bool, Float, Int

from drrkhs._core.comparison import Comparison
from drrkhs._core.model import Model
from drrkhs._core.problem import Problem
from drrkhs._util import Pytree, checks, compiled, nan_unless, replace, static
from drrkhs._util.shapes import Matrix, PerLam, Scalar
from drrkhs.links import Link
from drrkhs.losses import Relinked
from drrkhs.solvers._preconditioner import Preconditioner

Result = TypeVar("Result", "Fit", "Path")


class Info(Pytree):
    """How a solve ended.

    Attributes:
        converged: Whether every iteration reached the solver's tolerance.
        steps: The solver's steps, over all iterations.
        residual: The relative distance left to the minimum. NaN if a value was not finite.
    """

    converged: Bool[Array, "*lams"]
    steps: Int[Array, "*lams"]
    residual: Float[Array, "*lams"]


class Training(Pytree):
    """What a solve leaves, for this package alone, to measure its fits by and to start from."""

    problem: Problem
    iterates: Float[Array, "*lams iterations centers"]  # θ after each iteration
    preconditioner: Preconditioner
    history: Any  # what the solver remembered at the end, for each λ
    # Of a path: the whitening, and in its coordinates the eigenbasis of the flat fit's Hessian.
    axes: tuple[Matrix, Matrix] | None
    comparison: Comparison | None  # of a path, if it was made while Φ was at hand


class Fit(Pytree):
    """A `model`, the `lam` that it was fitted at, and `info` on the solve.

    If the solve failed, the model predicts NaN.
    """

    model: Model
    lam: Scalar
    info: Info
    _training: Training | None

    def __repr__(self) -> str:
        return f"Fit(lam={self.lam}, centers={self.model.centers.shape[-2]}, info={self.info})"


class Path(Pytree):
    """Fits on an increasing grid `lams`. `path[i]` is a `Fit`, and `i` may be traced.

    `valid` marks the grid points whose solve converged; the others predict NaN. Each field of
    `info` has one entry for each grid point. `iterations` is the t of iterated regularization.
    """

    lams: PerLam
    info: Info
    iterations: int = static()
    _models: Model  # coefficients are 0 where a fit failed, which cannot spoil another's gradient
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


def models_of(path: Path) -> Model:
    """What `Path.without_samples` takes. A failed fit's coefficients are 0, so do not predict."""
    return path._models


def relinked(path: Path, link: Link) -> Path:
    """The same scores, read through another link."""
    return replace(
        path, _models=replace(path._models, loss=Relinked(loss=path._models.loss, link=link))
    )


def checked_fit(name: str, value: Fit) -> Fit:
    return checks.instance(name, value, Fit, "fit(...), or path[i]")


def checked_path(path: Path) -> Path:
    return checks.instance("path", path, Path, "fit_path(...)")


@compiled
def _entry(path: Path, index: Array) -> Fit:
    lam, info, coefficients = jax.tree.map(
        lambda field: field[index], (path.lams, path.info, path._models.coefficients)
    )
    exists = (-len(path) <= index) & (index < len(path))
    info = Info(jnp.logical_and(info.converged, exists), info.steps, info.residual)
    model = replace(path._models, coefficients=nan_unless(info.converged, coefficients))
    whole = path._training
    if whole is None:
        return Fit(model, lam, info, None)
    iterates, history = jax.tree.map(lambda field: field[index], (whole.iterates, whole.history))
    own = Training(whole.problem, iterates, whole.preconditioner, history, None, None)
    return Fit(model, lam, info, own)
