"""Everything that defines a fit except λ. Both samples become one set of labelled rows."""

from functools import partial
from typing import Self

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from drrkhs._features import draw_evenly
from drrkhs._stats import normalized
from drrkhs._util import (
    Blocks,
    Budget,
    CheckedSamples,
    Module,
    Numbers,
    PerCenter,
    PerRow,
    Points,
    RandomKey,
    Scalar,
    ScalarLike,
    as_key,
    cast,
    device_count,
    float_dtype,
    jit,
    mesh_of,
    nan_unless,
    replace,
    spread,
    squared_distances,
)
from drrkhs.kernels import Constant, Gaussian, Kernel
from drrkhs.losses import Loss
from drrkhs.solvers import LBFGS
from drrkhs.solvers._directions import Solver
from drrkhs.solvers._objective import Risk

MAX_CENTERS = 20_000  # a fit holds several centres × centres matrices, and factors them
LARGE_ROWS = 200_000  # fewer are not worth compiling a subsample's fit for
LARGE_ROWS_PER_CENTER = 400
SUBSAMPLE_SHARE = 16  # one row in so many
BANDWIDTH_ROWS = 100


class Problem(Module):
    """The pooled rows, their risk, and the functions among which to minimise it."""

    x: Points
    risk: Risk
    kernel: Kernel
    centers: Points
    active: PerCenter  # 1 for each centre, but 0 for one that is only padding
    offset: Scalar
    iterations: int = eqx.field(static=True)
    solver: Solver
    blocks: Blocks = eqx.field(static=True)
    stored_blocks: int = eqx.field(static=True)  # how many the memory holds
    subsample_rows: int = eqx.field(static=True)  # on each device; 0 unless the rows are many
    places: Array | None = None  # if rows come in clusters: each one's random rank in its sample

    def without(self, rows: Numbers) -> Self:
        """The same problem, in which the rows of this mask have no weight."""
        risk = self.risk
        kept = jnp.where(rows, 0, risk.weights)
        return replace(self, risk=Risk.balanced(risk.loss, risk.labels, kept, risk.design_effect))

    def subsample(self) -> tuple[Self, PerRow]:
        """The problem on fewer rows, if they are many; and each row's weight in the whole.

        Each device draws systematically from its own rows, in proportion to weight.
        """
        draws = self.subsample_rows
        if not draws:
            return self, self.risk.weights
        count = -(-draws // self.blocks.size)
        blocks = Blocks(self.blocks.devices, count, -(-draws // count))
        turns = jnp.arange(blocks.count * blocks.size, dtype=self.x.dtype)

        def draw(x: Array, labels: Array, weights: Array) -> tuple[Array, ...]:
            totals = jnp.cumsum(weights)
            share = totals[-1] / draws
            rows = jnp.minimum(jnp.searchsorted(totals, share * (turns + 0.5)), len(x) - 1)
            return x[rows], labels[rows], jnp.where(turns < draws, share, 0), weights[rows]

        rows = self.x, self.risk.labels, self.risk.weights
        drawn = jax.vmap(draw)(
            *(each.reshape(blocks.devices, -1, *each.shape[1:]) for each in rows)
        )
        x, labels, shares, weights = (each.reshape(-1, *each.shape[2:]) for each in drawn)
        return replace(self, x=x, risk=self.risk.part(labels, shares), blocks=blocks), weights


@partial(jit, static_argnames=("count", "iterations", "budget"))
def assemble(
    samples: CheckedSamples,
    kernel: Kernel | None,
    loss: Loss,
    centers: Numbers | None = None,
    offset: ScalarLike = 0.0,
    key: RandomKey | None = None,
    solver: Solver | None = None,
    *,
    count: int,
    budget: Budget,
    iterations: int = 1,
) -> Problem:
    """A problem from checked arguments. Without `centers`, `count` of them are drawn."""
    m, n = map(row_count, samples[:2])
    dtype = float_dtype(*samples[:2])
    blocks = Blocks.of(pooled_rows(*samples[:2]), count, dtype, device_count(samples[:2]), budget)
    stored = 1 if blocks.count == 1 else budget.whole // (blocks.size * count * dtype.itemsize)
    x, risk = pool(*samples, loss, blocks.rows)

    active = jnp.ones(count, dtype)
    if centers is None:
        draw = partial(draw_evenly, risk.labels, risk.weights, count)
        rows = all_rows(m, n, blocks) if count == m + n else draw(as_key(key))
        centers = x[rows]
        active = (risk.weights[rows] > 0).astype(dtype)
    if kernel is None:
        # The distance grows with a gap, so its derivative would pay for moving the samples apart.
        distance = median_distance(*lax.stop_gradient((x, risk.labels, risk.weights)))
        kernel = Constant() + Gaussian(distance)

    is_large = m + n >= max(LARGE_ROWS, LARGE_ROWS_PER_CENTER * count)
    is_large &= not jax.export.is_symbolic_dim(blocks.size)
    drawn = (m + n) // (SUBSAMPLE_SHARE * blocks.devices) if is_large else 0
    problem = Problem(
        x, risk, kernel, jnp.asarray(centers, dtype), active, jnp.asarray(offset, dtype),
        iterations, solver or LBFGS(), blocks, min(stored, blocks.count), drawn,
    )  # fmt: skip
    return cast(problem, dtype)


def row_count(x: Numbers) -> int:
    """A count that `jax.export` leaves open is taken to be large."""
    return MAX_CENTERS + 1 if jax.export.is_symbolic_dim(x.shape[0]) else len(x)


def median_distance(x: Points, labels: PerRow, weights: PerRow) -> Scalar:
    """The median distance between different points of a subsample; 1 if all are the same."""
    rows = draw_evenly(labels, weights, min(BANDWIDTH_ROWS, row_count(x)), as_key())
    first, second = np.triu_indices(len(rows), 1)
    squares = squared_distances(x[rows], x[rows])[first, second]
    present = weights[rows] > 0
    usable = (squares > 0) & present[first] & present[second]
    median = jnp.sort(jnp.where(usable, squares, jnp.inf))[jnp.sum(usable) // 2]
    return jnp.sqrt(jnp.where(jnp.any(usable), median, 1))


def pool(
    x_p: Numbers,
    x_q: Numbers,
    weights_p: Numbers | None,
    weights_q: Numbers | None,
    loss: Loss,
    rows: int | None = None,
) -> tuple[Array, Risk]:
    """Both samples as one array, and the risk on it. Rows of zero weight fill it up to `rows`.

    Each device holds its own rows of P followed by its own rows of Q, so that none moves.
    """
    dtype = float_dtype(x_p, x_q)
    mesh = mesh_of((x_p, x_q))
    devices = device_count((x_p, x_q))
    filler = 0 if rows is None else rows - pooled_rows(x_p, x_q)

    def joined(on_p: Array, on_q: Array, fill: int = 0) -> Array:
        tail = on_p.shape[1:]

        def by_device(part: Array) -> Array:
            widths = [(0, -part.shape[0] % devices), *[(0, 0)] * len(tail)]
            even = spread(jnp.pad(part, widths, constant_values=fill), mesh)
            return even.reshape(devices, -1, *tail)

        rest = jnp.full((devices, filler // devices, *tail), fill, dtype)
        whole = jnp.concatenate([by_device(on_p), by_device(on_q), rest], axis=1)
        return spread(whole.reshape(-1, *tail), mesh)

    x_p, x_q = (jnp.asarray(x, dtype) for x in (x_p, x_q))
    # Behind the barrier the compiler cannot take equal weights for constants, and slowly fold them.
    shares_p, shares_q = lax.optimization_barrier(
        (normalized(weights_p, x_p), normalized(weights_q, x_q))
    )
    weights = joined(shares_p, shares_q) / 2
    labels = joined(jnp.ones_like(shares_p), jnp.full(x_q.shape[0], -1, dtype), -1)
    # Padding may hold anything, so a real row takes its place.
    places = jnp.arange(x_p.shape[0])
    is_last_real = places == jnp.max(places * (shares_p > 0))
    stand_in = jnp.sum(lax.stop_gradient(x_p), axis=0, where=is_last_real[:, None])
    x = jnp.where((weights == 0)[:, None], stand_in, joined(x_p, x_q))
    return x, Risk.of(loss, labels, nan_unless(jnp.all(jnp.isfinite(x)), weights))


def pooled_rows(x_p: Numbers, x_q: Numbers) -> int:
    """The rows of both samples, once each divides evenly among the devices."""
    devices = device_count((x_p, x_q))
    return sum(x.shape[0] + -x.shape[0] % devices for x in (x_p, x_q))


def all_rows(m: int, n: int, blocks: Blocks) -> np.ndarray:
    """Where `pool` puts the rows of P, and then those of Q."""
    places = np.arange(blocks.rows).reshape(blocks.devices, -1)
    own_p, own_q = (-(-rows // blocks.devices) for rows in (m, n))
    return np.r_[places[:, :own_p].ravel()[:m], places[:, own_p : own_p + own_q].ravel()[:n]]
