"""Two samples as one weighted, labelled set of rows, and draws from it."""

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from drrkhs.base.arrays import nan_unless
from drrkhs.losses import Loss
from drrkhs.solvers.objective import Risk


def float_dtype(*arrays: Any) -> Any:
    """The dtype to work in: that of the samples, and at least float32."""
    return jnp.promote_types(jnp.result_type(*arrays, float), jnp.float32)


def normalized(weights: Array | None, rows: int, dtype: Any) -> Array:
    """Weights that sum to 1; NaN if any is invalid. A weight of 0 has no gradient."""
    if weights is None:
        return jnp.full(rows, 1 / rows, dtype)
    weights = jnp.asarray(weights, dtype)
    kept = jnp.where(weights == 0, 0, weights) / lax.stop_gradient(jnp.max(weights))
    return nan_unless(jnp.all(weights >= 0), kept / jnp.sum(kept))


def pool(
    x_p: Array, x_q: Array, weights_p: Array | None, weights_q: Array | None, loss: Loss
) -> tuple[Array, Risk]:
    """The rows of P followed by those of Q, and the risk on them."""
    dtype = float_dtype(x_p, x_q)

    def prepared(x: Array, weights: Array | None, label: int) -> tuple[Array, Array, Array]:
        x, shares = jnp.asarray(x, dtype), normalized(weights, len(x), dtype)
        if weights is not None:  # padding may hold anything, so a real row takes its place
            stand_in = lax.stop_gradient(x[jnp.argmax(shares)])
            x = jnp.where((shares == 0)[:, None], stand_in, x)
        shares = nan_unless(jnp.all(jnp.isfinite(x)), shares)
        return x, jnp.full(len(x), label, dtype), shares / 2

    both = prepared(x_p, weights_p, 1), prepared(x_q, weights_q, -1)
    x, labels, weights = map(jnp.concatenate, zip(*both, strict=True))
    return x, Risk.of(loss, labels, weights)


def draw_rows(risk: Risk, count: int, key: Array) -> Array:
    """Indices of `count` different rows: half from each sample, while each has any left.

    Rows of zero weight come last. The draw does not depend on where they stand, nor on which
    sample is the numerator.
    """
    rows = len(risk.weights)
    lottery = jax.random.uniform(key, (rows,), jnp.float32)

    def queue(label: int) -> tuple[Array, Array]:
        eligible = (risk.labels == label) & (risk.weights > 0)
        tickets = jnp.where(eligible, lottery[jnp.cumsum(eligible) - 1], -1)
        tickets, indices = lax.top_k(tickets, count)
        return indices, jnp.where(tickets >= 0, jnp.arange(count), count)

    indices, turns = map(jnp.concatenate, zip(queue(1), queue(-1), strict=True))
    order = jnp.argsort(turns)[:count]
    return jnp.where(turns[order] < count, indices[order], jnp.argmin(risk.weights))


def assign_folds(risk: Risk, folds: int) -> Array:
    """A fold for each row, which divides each sample evenly whatever the order of its rows."""
    present = risk.weights > 0
    rank_p, rank_q = (jnp.cumsum(present & (risk.labels == label)) - 1 for label in (1, -1))
    rank = jnp.where(risk.labels > 0, rank_p, rank_q)
    rotations = jax.random.randint(jax.random.key(0), (len(rank),), 0, folds, jnp.int32)
    return (rank + rotations[rank // folds]) % folds
