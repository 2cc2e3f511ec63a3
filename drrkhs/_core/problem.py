"""Everything that defines a fit except λ, and the checks of the arguments that give it."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from drrkhs._core.model import Model
from drrkhs._core.pooling import all_rows, draw_rows, pool, pooled_rows
from drrkhs._util import (
    Blocks,
    Pytree,
    as_key,
    cast,
    checks,
    compiled,
    device_count,
    feature_budget,
    float_dtype,
    replace,
    squared_distances,
    static,
)
from drrkhs._util.shapes import (
    CheckedSamples,
    Numbers,
    PerCenter,
    PerRowLike,
    Points,
    PointsLike,
    RandomKey,
    Scalar,
    ScalarLike,
)
from drrkhs.kernels import Constant, Gaussian, Kernel, as_kernel
from drrkhs.links import Link
from drrkhs.losses import Loss, as_loss
from drrkhs.solvers import LBFGS
from drrkhs.solvers._objective import Risk
from drrkhs.solvers._solver import Solver

MAX_EXACT_ROWS = 2000  # up to here, centers=None is the exact solution
DEFAULT_CENTERS = 1000
MAX_CENTERS = 20_000  # a fit holds several centres × centres matrices, and factors them
LONG_ROWS, LONG_ROWS_PER_CENTER = 200_000, 400  # fewer are not worth compiling a sketch for
SKETCH_SHARE = 16  # one row in so many
BANDWIDTH_ROWS = 100


class Problem(Pytree):
    """The pooled rows, their risk, and the functions among which to minimise it."""

    x: Points
    risk: Risk
    kernel: Kernel
    centers: Points
    active: PerCenter  # 1 for each centre, but 0 for one that is only padding
    offset: Scalar
    iterations: int = static()
    solver: Solver
    blocks: Blocks = static()
    stored_blocks: int = static()  # how many the memory holds
    sketch_rows: int = static()  # on each device; 0 unless a sketch is enough to start from
    places: Array | None = None  # if rows come in groups: each group's random rank in its sample

    @property
    def entries(self) -> int:
        """Of Φ."""
        return self.x.shape[0] * len(self.centers)

    @property
    def is_long(self) -> bool:
        return self.sketch_rows > 0

    def model(self, coefficients: PerCenter) -> Model:
        return Model(self.kernel, self.centers, coefficients, self.offset, self.risk.loss)

    @compiled
    def without(self, rows: Array) -> "Problem":
        """The same problem, in which the rows of this mask have no weight."""
        risk, kept = self.risk, jnp.where(rows, 0, self.risk.weights)
        return replace(self, risk=Risk.balanced(risk.loss, risk.labels, kept, risk.design_effect))


def define(
    x_p: PointsLike, x_q: PointsLike, *,
    weights_p: PerRowLike | None, weights_q: PerRowLike | None,
    kernel: Kernel | None, loss: Loss | None, link: Link | None, iterations: int,
    centers: int | PointsLike | None, solver: Solver | None, offset: ScalarLike,
    memory: int | None, key: RandomKey | None,
) -> Problem:  # fmt: skip
    """Check the arguments of `fit`, and fill in those left to be automatic."""
    samples = checks.samples(x_p, x_q, weights_p, weights_q)
    rows, columns = _rows(samples[0]) + _rows(samples[1]), samples[0].shape[1]
    count, points = checked_centers(centers, rows, columns)
    offset = checks.real_array("offset", offset)
    if offset.ndim or not (checks.is_traced(offset) or np.isfinite(np.asarray(offset))):
        raise ValueError(f"offset is {offset}, but must be one finite number.")
    if solver is not None:
        checks.instance("solver", solver, Solver, "solvers.Newton()")
    return assemble(
        samples, None if kernel is None else as_kernel(kernel), as_loss(loss, link), points, offset,
        key, solver, count=count, iterations=checks.count("iterations", iterations),
        memory=None if memory is None else checks.count("memory", memory),
    )  # fmt: skip


def _rows(x: Numbers) -> int:
    """A count that `jax.export` leaves open is taken to be large."""
    return MAX_CENTERS + 1 if jax.export.is_symbolic_dim(x.shape[0]) else len(x)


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


@partial(compiled, static_argnames=("count", "iterations", "memory"))
def assemble(
    samples: CheckedSamples,
    kernel: Kernel | None,
    loss: Loss,
    centers: Points | None,
    offset: Scalar,
    key: RandomKey | None,
    solver: Solver | None,
    *,
    count: int,
    iterations: int,
    memory: int | None,
) -> Problem:
    """A problem from checked arguments. Without `centers`, `count` of them are drawn."""
    x_p, x_q = samples[:2]
    solver, memory = solver or LBFGS(), memory or feature_budget()
    dtype, devices = float_dtype(x_p, x_q), device_count((x_p, x_q))
    blocks = Blocks.of(pooled_rows(x_p, x_q), count, dtype, devices, memory)
    stored = 1
    if blocks.count > 1:
        stored = min(memory // (blocks.size * count * dtype.itemsize), blocks.count)
    x, risk = pool(*samples, loss, blocks.rows)
    if centers is not None:
        centers, active = jnp.asarray(centers, x.dtype), jnp.ones(count, x.dtype)
    else:
        m, n = _rows(x_p), _rows(x_q)
        rows = all_rows(m, n, blocks) if count == m + n else draw_rows(risk, count, as_key(key))
        centers, active = x[rows], (risk.weights[rows] > 0).astype(x.dtype)
    if kernel is None:
        # The distance grows with a gap, so its derivative would pay for moving the samples apart.
        kernel = Constant() + Gaussian(median_distance(*jax.lax.stop_gradient((x, risk))))
    offset = jnp.asarray(offset, x.dtype)
    total = _rows(x_p) + _rows(x_q)
    is_long = total >= max(LONG_ROWS, LONG_ROWS_PER_CENTER * count)
    is_long &= not jax.export.is_symbolic_dim(blocks.size)
    sketch_rows = is_long * total // (SKETCH_SHARE * devices)
    problem = Problem(
        x, risk, kernel, centers, active, offset, iterations, solver, blocks, stored, sketch_rows
    )
    return cast(problem, x.dtype)


def median_distance(x: Points, risk: Risk) -> Scalar:
    """The median distance between different points of a subsample; 1 if all are the same."""
    rows = draw_rows(risk, min(BANDWIDTH_ROWS, _rows(x)), as_key())
    first, second = np.triu_indices(len(rows), 1)
    squares = squared_distances(x[rows], x[rows])[first, second]
    present = risk.weights[rows] > 0
    usable = (squares > 0) & present[first] & present[second]
    median = jnp.sort(jnp.where(usable, squares, jnp.inf))[jnp.sum(usable) // 2]
    return jnp.sqrt(jnp.where(jnp.any(usable), median, 1))
