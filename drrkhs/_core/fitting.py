"""`fit` and `fit_path`."""

import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike
from jaxtyping import Float

from drrkhs._core.problem import Problem, define
from drrkhs._core.results import Fit, Info, Path, checked_fit
from drrkhs._core.solving import solve
from drrkhs._util import checks
from drrkhs._util.shapes import PerLam, PerRowLike, PointsLike, RandomKey, ScalarLike
from drrkhs.kernels import Kernel
from drrkhs.links import Link
from drrkhs.losses import Loss
from drrkhs.solvers._solver import Solver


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
            1 GiB on a CPU and half of an accelerator's memory. The rest are streamed in blocks.
        key: The random key that draws the centres. By default the draw is fixed.

    Returns:
        The fit. If the solve fails, its model predicts NaN and `info.converged` is false; outside
        a transformation there is also a `FitWarning`.

    Examples:
        >>> fit = dr.fit(*dr.datasets.gaussians(1.0).sample(200), lam=0.01, centers=30)
        >>> ratios = fit.model([0.0, 1.0])
    """
    lams = checks.positive("lam", lam)
    problem = define(
        x_p, x_q, kernel=kernel, loss=loss, link=link, iterations=iterations, centers=centers,
        weights_p=weights_p, weights_q=weights_q, solver=solver, offset=offset, memory=memory,
        key=key,
    )  # fmt: skip
    path = solve(problem, jnp.asarray(lams, problem.x.dtype)[None], _checked(init, problem))
    warn_of_failures(path.lams, path.info)
    return path[0]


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
        batch_size: How many values of λ to solve at once, to bound the memory. By default all.

    Returns:
        The path, sorted by increasing λ.

    Examples:
        >>> path = dr.fit_path(*dr.datasets.gaussians(1.0).sample(200), centers=30)
        >>> len(path)
        24
    """
    grid = None if lams is None else checks.positive("lams", lams, max_ndim=1)
    problem = define(
        x_p, x_q, kernel=kernel, loss=loss, link=link, iterations=iterations, centers=centers,
        weights_p=weights_p, weights_q=weights_q, solver=solver, offset=offset, memory=memory,
        key=key,
    )  # fmt: skip
    path = solve(
        problem,
        None if grid is None else jnp.asarray(grid, problem.x.dtype).reshape(-1),
        _checked(init, problem),
        batch_size=None if batch_size is None else checks.count("batch_size", batch_size),
    )
    warn_of_failures(path.lams, path.info)
    return path


def _checked(init: Fit | None, problem: Problem) -> Fit | None:
    if init is None:
        return None
    checks.points("init.model.centers", checked_fit("init", init).model.centers, problem.x.shape[1])
    return init


def warn_of_failures(lams: PerLam, info: Info) -> None:
    """Name the cause of each failed solve, unless a transformation hides the values."""
    if checks.is_traced((lams, info)) or np.all(np.asarray(info.converged)):
        return
    failed = ~np.asarray(info.converged)
    if np.isnan(np.asarray(info.residual)[failed]).any():
        cause = (
            "a value was not finite. Check that the kernel is positive definite and finite on "
            "these points, and that the loss is finite at the score `offset`"
        )
    else:
        cause = (
            "the solver ran out of steps, or rounding swamps the coefficients, as it does for "
            "repeated centres at a tiny λ. Use a larger λ, float64, or a solver with a larger "
            "max_steps; with a loss that is not convex there may be no minimum"
        )
    values = ", ".join(f"{lam:.3g}" for lam in np.asarray(lams)[failed])
    checks.warn(f"The fit at λ = {values} did not converge and predicts NaN: {cause}.")
