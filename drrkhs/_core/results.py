"""What fitting returns: a `Fit`, or a `Path` of them."""

import operator
from collections.abc import Iterator
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from drrkhs._core.model import Model
from drrkhs._core.problem import Problem
from drrkhs._util import checks
from drrkhs._util.arrays import nan_unless
from drrkhs._util.blocks import Blocks
from drrkhs._util.devices import compiled
from drrkhs._util.pytree import Pytree
from drrkhs.solvers._objective import Risk
from drrkhs.solvers._preconditioner import Preconditioner
from drrkhs.solvers._solver import ConjugateGradient


class Info(Pytree):
    """How a solve ended.

    Attributes:
        converged: Whether every iteration reached the solver's tolerance.
        steps: The solver's steps, over all iterations.
        residual: The relative distance left to the minimum. NaN if a value was not finite.
    """

    converged: Array
    steps: Array
    residual: Array


class Fit(Pytree):
    """A `model`, the `lam` that it was fitted at, and `info` on the solve.

    If the solve failed, the model predicts NaN.
    """

    model: Model
    lam: Array
    info: Info
    _problem: Problem
    _iterates: Array  # θ after each iteration; with the preconditioner, a warm start
    _preconditioner: Preconditioner

    def __repr__(self) -> str:
        return f"Fit(lam={self.lam}, centers={self.model.centers.shape[-2]}, info={self.info})"


class Path(Pytree):
    """Fits on an increasing grid `lams`. `path[i]` is a `Fit`, and `i` may be traced.

    `valid` marks the grid points whose solve converged; the others predict NaN. Each field of
    `info` has one entry for each grid point.
    """

    lams: Array
    info: Info
    _problem: Problem
    _coefficients: Array  # 0 where a fit failed, so that it cannot spoil another's gradient
    _iterates: Array
    _preconditioner: Preconditioner
    _whitening: Array
    _eigenbasis: Array  # of the Hessian at the flat fit, in whitened coordinates

    @classmethod
    def without_samples(cls, models: Model, lams: Array, info: Info, iterations: int) -> "Path":
        """A path that can only predict. `models` has one row of coefficients for each λ."""
        centers = models.centers
        none = jnp.zeros(0, centers.dtype)
        problem = Problem(
            centers[:0], Risk(models.loss, none, none, none), models.kernel, centers, none,
            models.offset, iterations, ConjugateGradient(), Blocks(1, 1, 0), 1,
        )  # fmt: skip
        iterates = none.reshape(len(lams), iterations, 0)
        no_hessian = Preconditioner(none, none, none)
        return cls(lams, info, problem, models.coefficients, iterates, no_hessian, none, none)

    @property
    def valid(self) -> Array:
        return self.info.converged

    def __len__(self) -> int:
        return self.lams.shape[-1]

    def __iter__(self) -> Iterator[Fit]:
        return (self[index] for index in range(len(self)))

    def __getitem__(self, index: Any) -> Fit:
        if not checks.is_traced(index) and not -len(self) <= operator.index(index) < len(self):
            raise IndexError(f"The path has {len(self)} fits, so it has none at index {index}.")
        return _entry(self, index)

    def __repr__(self) -> str:
        return f"Path(lams={self.lams}, valid={self.valid})"


def with_samples(name: str, value: Any, kind: type) -> Any:
    """A `Fit` or a `Path` that still carries its samples."""
    checks.instance(name, value, kind, "fit(...), or path[i]" if kind is Fit else "fit_path(...)")
    if value._problem.x.size == 0:
        raise ValueError(f"{name} comes from a saved file, which keeps no samples. Fit it again.")
    return value


@compiled
def _entry(path: Path, index: Array) -> Fit:
    lam, info, coefficients, iterates = jax.tree.map(
        lambda field: field[index], (path.lams, path.info, path._coefficients, path._iterates)
    )
    exists = (-len(path) <= index) & (index < len(path))
    info = Info(jnp.logical_and(info.converged, exists), info.steps, info.residual)
    model = path._problem.model(nan_unless(info.converged, coefficients))
    return Fit(model, lam, info, path._problem, iterates, path._preconditioner)
