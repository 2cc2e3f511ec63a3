"""For the eager calls on a CPU: a kernel's values from NumPy, in the place of the kernel.

A program that sees only those values does not depend on the table's columns, so all tables of
about the same length share it.
"""

from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from jax.typing import DTypeLike

from drrkhs import links
from drrkhs._core.problem import Problem
from drrkhs._core.results import Fit, Model, training_of, with_problem
from drrkhs._util import Gram, PerRow, Points, in_numpy, nan_unless, on_host, on_rows, replace
from drrkhs.kernels import Kernel

MOST_CELLS = 2**23  # rows × centres. More repay a program of their own
BLOCK_ROWS = 1024  # so that a block's features stay in a core's cache


class HostKernel(Kernel):
    """A kernel that NumPy can evaluate too."""

    def against(self, centers: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
        """The map from rows x to k(x, centers), with k(x, x) as one more column."""
        raise NotImplementedError


class Tabulated(Kernel):
    """Its points are such rows of values. So it can only be taken against those centres."""

    def gram(self, xs: Points, ys: Points) -> Gram:
        return xs[:, :-1]

    def _diagonal(self, xs: Points) -> PerRow:
        return xs[:, -1]


def is_tabulable(kernel: Kernel | None, arrays: object, cells: int) -> bool:
    return isinstance(kernel, HostKernel) and on_host(arrays) and cells <= MOST_CELLS


def _tabulator(holder: Any, precision: DTypeLike) -> Callable[[Any], np.ndarray]:
    """For a model or a problem. The values are worked out in `precision`, and then rounded."""
    centers = np.asarray(holder.centers)
    with in_numpy():
        of_block = holder.kernel.against(centers.astype(precision))

    def table(points: Any) -> np.ndarray:
        x = np.asarray(points, centers.dtype)
        blocks = np.array_split(x.astype(precision), -(-len(x) // BLOCK_ROWS) or 1)
        with in_numpy():
            values = np.vstack(list(map(of_block, blocks)), dtype=x.dtype)
            return nan_unless(np.isfinite(x).all(axis=1, keepdims=True), values)

    return table


def tabulated(problem: Problem) -> Problem:
    """The same problem on its kernel's values, if it is one for the host, and is not streamed."""
    cells = len(problem.x) * len(problem.centers)
    is_stored = problem.stored_blocks == problem.blocks.count
    if not (is_stored and is_tabulable(problem.kernel, problem.x, cells)):
        return problem
    x, centers = map(_tabulator(problem, problem.x.dtype), (problem.x, problem.centers))
    return replace(
        problem, kernel=Tabulated(), x=jax.device_put(x), centers=jax.device_put(centers)
    )


def on_points_of(problem: Problem, model: Model) -> Model:
    """The model of a problem as that of its tabulated form, or the other way round."""
    return replace(model, kernel=problem.kernel, centers=problem.centers)


def tabulated_fit(fit: Fit) -> Fit:
    problem = tabulated(training_of(fit).problem)
    return with_problem(replace(fit, model=on_points_of(problem, fit.model)), problem)


def evaluate(
    model: Model, x: np.ndarray, method: Callable[..., Any] = Model.log_ratio, *shared: Any,
    precision: DTypeLike = float,
) -> np.ndarray:  # fmt: skip
    """`method(model, x, *shared)`, for rows on the host.

    In float32 it takes half as long, but BLAS then rounds a row by its place among the others.
    """
    cells = len(x) * len(model.centers)
    if type(model) is not Model or not is_tabulable(model.kernel, model, cells):
        return on_rows(method, model, x, shared=shared)
    table = _tabulator(model, precision)
    model = replace(model, kernel=Tabulated(), centers=table(model.centers))
    return on_rows(method, model, table(x), shared=shared)


def log_ratios_of(model: Model, x: np.ndarray) -> np.ndarray:
    """In float64, and within the limits of a reported ratio."""
    return np.clip(evaluate(model, x).astype(float), *np.log([links.FLOOR, links.CAP]))
