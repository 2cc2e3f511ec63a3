"""Everything that defines a fit except λ, and the checks of the arguments that give it."""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from drrkhs._core.model import Model
from drrkhs._core.pooling import all_rows, draw_rows, float_dtype, pool, pooled_rows
from drrkhs._util import checks
from drrkhs._util.blocks import Blocks
from drrkhs._util.devices import compiled, device_count
from drrkhs._util.distances import squared_distances
from drrkhs._util.pytree import Pytree, cast, static
from drrkhs.kernels import Constant, Gaussian, Kernel, as_kernel
from drrkhs.losses import as_loss
from drrkhs.solvers._objective import Risk
from drrkhs.solvers._solver import ConjugateGradient, Solver

MAX_EXACT_ROWS = 2000  # up to here, centers=None is the exact solution
DEFAULT_CENTERS = 1000
MAX_CENTERS = 20_000  # a fit holds several centres × centres matrices, and factors them
DEFAULT_MEMORY = 5 * 2**28  # bytes that Φ may take on one device before it is streamed
BANDWIDTH_ROWS = 100


class Problem(Pytree):
    """The pooled rows, their risk, and the functions among which to minimise it."""

    x: Array
    risk: Risk
    kernel: Kernel
    centers: Array
    active: Array  # 1 for each centre, but 0 for one that is only padding
    offset: Array
    iterations: int = static()
    solver: Solver
    blocks: Blocks = static()
    stored_blocks: int = static()  # how many the memory holds

    def model(self, coefficients: Array) -> Model:
        return Model(self.kernel, self.centers, coefficients, self.offset, self.risk.loss)


def define(
    x_p: Any,
    x_q: Any,
    *,
    kernel: Any,
    loss: Any,
    link: Any,
    iterations: Any,
    centers: Any,
    weights_p: Any,
    weights_q: Any,
    solver: Any,
    offset: Any,
    memory: Any,
    key: Any,
) -> Problem:
    """Check the arguments of `fit`, and fill in those left to be automatic."""
    samples = checks.samples(x_p, x_q, weights_p, weights_q)
    rows, columns = len(samples[0]) + len(samples[1]), samples[0].shape[1]
    count, points = checked_centers(centers, rows, columns)
    offset = checks.real_array("offset", offset)
    if offset.ndim or not (checks.is_traced(offset) or np.isfinite(np.asarray(offset))):
        raise ValueError(f"offset is {offset}, but must be one finite number.")
    if solver is not None:
        checks.instance("solver", solver, Solver, "solvers.Newton()")
    return _assemble(
        samples,
        None if kernel is None else as_kernel(kernel),
        as_loss(loss, link),
        points,
        offset,
        key,
        count=count,
        iterations=checks.count("iterations", iterations),
        solver=solver or ConjugateGradient(),
        memory=DEFAULT_MEMORY if memory is None else checks.count("memory", memory),
    )


def checked_centers(centers: Any, rows: int, columns: int) -> tuple[int, Any]:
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


@partial(compiled, static_argnames=("count", "iterations", "memory"))
def _assemble(
    samples: tuple[Any, Any, Any, Any],
    kernel: Kernel | None,
    loss: Any,
    centers: Any,
    offset: Any,
    key: Array | None,
    *,
    count: int,
    iterations: int,
    solver: Solver,
    memory: int,
) -> Problem:
    x_p, x_q = samples[:2]
    dtype, devices = float_dtype(x_p, x_q), device_count((x_p, x_q))
    blocks = Blocks.of(pooled_rows(x_p, x_q), count, dtype, devices, memory)
    stored = min(memory // (blocks.size * count * dtype.itemsize), blocks.count)
    x, risk = pool(*samples, loss, blocks.rows)
    if centers is not None:
        centers, active = jnp.asarray(centers, x.dtype), jnp.ones(count, x.dtype)
    else:
        key = jax.random.key(0) if key is None else key
        m, n = len(x_p), len(x_q)
        rows = all_rows(m, n, blocks) if count == m + n else draw_rows(risk, count, key)
        centers, active = x[rows], (risk.weights[rows] > 0).astype(x.dtype)
    if kernel is None:
        kernel = Constant() + Gaussian(median_distance(x, risk))
    offset = jnp.asarray(offset, x.dtype)
    problem = Problem(x, risk, kernel, centers, active, offset, iterations, solver, blocks, stored)
    return cast(problem, x.dtype)


def median_distance(x: Array, risk: Risk) -> Array:
    """The median distance between different points of a subsample; 1 if all are the same."""
    rows = draw_rows(risk, min(BANDWIDTH_ROWS, len(x)), jax.random.key(0))
    first, second = np.triu_indices(len(rows), 1)
    squares = squared_distances(x[rows], x[rows])[first, second]
    present = risk.weights[rows] > 0
    usable = (squares > 0) & present[first] & present[second]
    median = jnp.sort(jnp.where(usable, squares, jnp.inf))[jnp.sum(usable) // 2]
    return jnp.sqrt(jnp.where(jnp.any(usable), median, 1))
