"""`fit` and `fit_path`."""

from typing import Any

import numpy as np
from jax.typing import ArrayLike
from jaxtyping import Float

from drrkhs._core.problem import MAX_CENTERS, assemble, row_count
from drrkhs._core.results import Fit, Path, check_convergence, checked_fit, with_problem
from drrkhs._core.solving import solve
from drrkhs._util import (
    Budget,
    Numbers,
    PerRowLike,
    PointsLike,
    RandomKey,
    ScalarLike,
    checks,
    namespace,
    two_samples,
)
from drrkhs.kernels import Kernel, as_kernel
from drrkhs.links import Link
from drrkhs.losses import Loss, as_loss
from drrkhs.solvers._directions import Solver, as_solver

MAX_EXACT_ROWS = 2000  # up to here, centers=None is the exact solution
DEFAULT_CENTERS = 1000


def fit(
    x_p: PointsLike,
    x_q: PointsLike,
    *,
    lam: ScalarLike,
    kernel: Kernel | None = None,
    loss: Loss | None = None,
    link: Link | None = None,
    iterations: int = 1,
    centers: int | PointsLike | None = None,
    weights_p: PerRowLike | None = None,
    weights_q: PerRowLike | None = None,
    solver: Solver | None = None,
    offset: ScalarLike = 0.0,
    init: Fit | None = None,
    memory: int | None = None,
    key: RandomKey | None = None,
) -> Fit:
    """Fit the ratio dP/dQ = g(offset + h), where h minimises R̂ + (λ/2)‖h‖².

    The function is pure: it works under `jit`, `vmap` and `grad`, in the samples' dtype.

    Args:
        x_p: The numerator's sample, of shape (rows, columns) or (rows,).
        x_q: The denominator's sample, with the same columns.
        lam: The penalty λ > 0.
        kernel: By default a constant plus a Gaussian at the median distance.
        loss: By default `losses.Logistic()`.
        link: Recomposes the loss's generator with this link.
        iterations: The t of iterated regularization; each fit is penalised toward the last.
        centers: How many rows to draw as centres, or the centres themselves. A count of all
            rows or more gives the exact solution. By default that is used up to 2000 rows in
            all, and 1000 centres beyond.
        weights_p: Weights of the rows of `x_p`, on any scale. A weight of 0 removes a row.
        weights_q: The same for `x_q`.
        solver: By default `solvers.LBFGS()`.
        offset: The score toward which the penalty pulls.
        init: An earlier fit to start from. It changes the cost, and not the result.
        memory: The bytes that the rows × centres features may take, on each device, by default
            1 GiB on a CPU, and on an accelerator half of its memory or three quarters of what is
            free, whichever is less. The rest are streamed in blocks.
        key: The random key that draws the centres. By default the draw is fixed.

    Returns:
        The fit. If the solve fails, its model predicts NaN and `info.converged` is false; outside
        a transformation there is also a `FitWarning`.

    Examples:
        >>> fit = dr.fit(*dr.datasets.gaussians(1.0).sample(200), lam=0.01, centers=30)
        >>> ratios = fit.model([0.0, 1.0])
    """
    return _fitted(
        x_p, x_q, checks.positive("lam", lam), None, kernel, loss, link, iterations, centers,
        weights_p, weights_q, solver, offset, init, memory, key,
    )[0]  # fmt: skip


def fit_path(
    x_p: PointsLike,
    x_q: PointsLike,
    *,
    lams: Float[ArrayLike, " lams"] | None = None,
    batch_size: int | None = None,
    kernel: Kernel | None = None,
    loss: Loss | None = None,
    link: Link | None = None,
    iterations: int = 1,
    centers: int | PointsLike | None = None,
    weights_p: PerRowLike | None = None,
    weights_q: PerRowLike | None = None,
    solver: Solver | None = None,
    offset: ScalarLike = 0.0,
    init: Fit | None = None,
    memory: int | None = None,
    key: RandomKey | None = None,
) -> Path:
    """Fit at every λ of a grid, as one `vmap` over shared features.

    The arguments that are not listed here are those of `fit`.

    Args:
        lams: The grid, in any order. By default 24 values that reach from an overfitted ratio to
            a flat one.
        batch_size: How many values of λ to solve at once, to bound the memory. By default all,
            but one with `solvers.Newton`.

    Returns:
        The path, sorted by increasing λ.

    Examples:
        >>> path = dr.fit_path(*dr.datasets.gaussians(1.0).sample(200), centers=30)
        >>> len(path)
        24
    """
    grid = None if lams is None else checks.positive("lams", lams, max_ndim=1)
    return _fitted(
        x_p, x_q, grid, batch_size, kernel, loss, link, iterations, centers, weights_p, weights_q,
        solver, offset, init, memory, key,
    )  # fmt: skip


def _fitted(
    x_p: PointsLike, x_q: PointsLike, lams: Any, batch_size: int | None, kernel: Kernel | None,
    loss: Loss | None, link: Link | None, iterations: int, centers: int | PointsLike | None,
    weights_p: PerRowLike | None, weights_q: PerRowLike | None, solver: Solver | None, offset: Any,
    init: Fit | None, memory: int | None, key: RandomKey | None,
) -> Path:  # fmt: skip
    """Check the arguments, fill in those left to be automatic, and solve."""
    samples = two_samples(x_p, x_q, weights_p, weights_q)
    columns = samples[0].shape[1]
    count, points = checked_centers(centers, sum(map(row_count, samples[:2])), columns)
    offset = checks.real_array("offset", offset)
    if offset.ndim or not (checks.is_traced(offset) or np.isfinite(np.asarray(offset))):
        raise ValueError(f"offset is {offset}, but must be one finite number.")
    if init is not None:
        checks.points("init.model.centers", checked_fit("init", init).model.centers, columns)
    problem = assemble(
        samples, None if kernel is None else as_kernel(kernel), as_loss(loss, link), points, offset,
        key, as_solver(solver), count=count, iterations=checks.count("iterations", iterations),
        budget=Budget.of(samples, checks.optional_count("memory", memory)),
    )  # fmt: skip
    grid = None if lams is None else namespace(lams).reshape(lams, -1)
    path = solve(problem, grid, init, batch_size=checks.optional_count("batch_size", batch_size))
    check_convergence(path)
    return with_problem(path, problem)


def checked_centers(centers: object, rows: int, columns: int) -> tuple[int, Numbers | None]:
    """The number of centres, and the centres themselves if they were given."""
    points = None
    if centers is None:
        count = rows if rows <= MAX_EXACT_ROWS else DEFAULT_CENTERS
    elif checks.real_array("centers", centers).ndim == 0:
        count = min(checks.count("centers", centers), rows)
    else:
        points = checks.points("centers", centers, columns)
        checks.finite("centers", points)
        count = checks.count("the number of centers", len(points))
    if count > MAX_CENTERS:
        raise ValueError(
            f"centers asks for {count:,} centres, and the limit is {MAX_CENTERS:,}: the cost grows "
            f"with their cube. Pass centers={DEFAULT_CENTERS} or leave it out; every row is "
            "still used."
        )
    return count, points
