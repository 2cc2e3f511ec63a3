"""Two samples as one weighted, labelled set of rows, and draws from it."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from drrkhs._util import (
    Blocks,
    as_key,
    device_count,
    float_dtype,
    mesh_of,
    nan_unless,
    normalized,
    spread,
)
from drrkhs._util.shapes import Numbers, RandomKey
from drrkhs.losses import Loss
from drrkhs.solvers._objective import Risk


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
    dtype, mesh = float_dtype(x_p, x_q), mesh_of((x_p, x_q))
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

    x_p, x_q = jnp.asarray(x_p, dtype), jnp.asarray(x_q, dtype)
    # Behind the barrier the compiler cannot take equal weights for constants, and slowly fold them.
    shares_p, shares_q = lax.optimization_barrier(
        (normalized(weights_p, x_p.shape[0], dtype), normalized(weights_q, x_q.shape[0], dtype))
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
    own_p, own_q = -(-m // blocks.devices), -(-n // blocks.devices)
    return np.r_[places[:, :own_p].ravel()[:m], places[:, own_p : own_p + own_q].ravel()[:n]]


def draw_rows(risk: Risk, count: int, key: RandomKey) -> Array:
    """Indices of `count` different rows: half from each sample, while each has any left.

    Rows of zero weight come last. The draw does not depend on where they stand, on the number of
    devices, nor on which sample is the numerator.
    """
    lottery = (_random_bits(key, _ranks(risk)) >> 8).astype(jnp.float32)

    def queue(label: int) -> tuple[Array, Array]:
        eligible = (risk.labels == label) & (risk.weights > 0)
        tickets, indices = _largest(jnp.where(eligible, lottery, -1), count)
        return indices, jnp.where(tickets >= 0, jnp.arange(count), count)

    indices, turns = map(jnp.concatenate, zip(queue(1), queue(-1), strict=True))
    order = jnp.argsort(turns)[:count]
    return jnp.where(turns[order] < count, indices[order], jnp.argmin(risk.weights))


def assign_folds(risk: Risk, folds: int) -> Array:
    """A fold for each row, which divides each sample evenly whatever the order of its rows."""
    ranks = _ranks(risk)
    rotations = _random_bits(as_key(), ranks // folds) % folds
    return (ranks + rotations.astype(ranks.dtype)) % folds


def _largest(values: Array, count: int) -> tuple[Array, Array]:
    """`lax.top_k`, which by itself would bring all values to every device."""
    if jax.export.is_symbolic_dim(values.shape[0]):  # there may be fewer than `count`
        values = jnp.pad(values, (0, count), constant_values=-2)
    devices, indices = device_count(values), jnp.arange(values.shape[0])
    if devices > 1:
        by_device = -values.reshape(devices, -1), indices.reshape(devices, -1)
        negated, indices = (part[:, :count].ravel() for part in lax.sort(by_device))
        values = -negated
    largest, places = lax.top_k(values, count)
    return largest, indices[places]


def _ranks(risk: Risk) -> Array:
    """For each row, how many rows of positive weight come before it in its own sample."""

    def within(label: int) -> Array:
        present = (risk.labels == label) & (risk.weights > 0)
        grouped = present.reshape(device_count(present), -1)
        totals = jnp.sum(grouped, axis=1, keepdims=True)
        return (jnp.cumsum(grouped, axis=1) + jnp.cumsum(totals, axis=0) - totals - 1).ravel()

    return jnp.maximum(jnp.where(risk.labels > 0, within(1), within(-1)), 0)


def _random_bits(key: RandomKey, counters: Array) -> Array:
    """32 bits for each counter, which a device can compute for its own rows alone."""
    return jax.vmap(lambda i: jax.random.key_data(jax.random.fold_in(key, i))[0])(counters)
