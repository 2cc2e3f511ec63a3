"""Squared distances between two sets of points, accurate near 0 and cheap to differentiate."""

import jax
import jax.numpy as jnp
from jax import Array, lax

from drrkhs._util.arrays import matmul

MAX_UNROLLED_COLUMNS = 24  # past this, a matrix product is several times faster


@jax.custom_jvp
def squared_distances(xs: Array, ys: Array) -> Array:
    """‖x − y‖² for every row x of `xs` and y of `ys`."""
    if xs.shape[1] <= MAX_UNROLLED_COLUMNS:
        terms = ((x[:, None] - y) ** 2 for x, y in zip(xs.T, ys.T, strict=True))
        return sum(terms, start=jnp.zeros((), xs.dtype))
    xs, ys = _centred(xs, ys)
    norms = jnp.sum(xs**2, axis=1)[:, None] + jnp.sum(ys**2, axis=1)
    squares = norms - 2 * matmul(xs, ys.T)
    return jnp.where(squares < 8 * jnp.finfo(xs.dtype).eps * norms, 0, squares)


@squared_distances.defjvp
def _tangent(points: tuple[Array, Array], changes: tuple[Array, Array]) -> tuple[Array, Array]:
    # Products, so that a gradient never holds a rows × centres × columns array.
    (xs, ys), (dxs, dys) = _centred(*points), changes
    own = jnp.sum(xs * dxs, axis=1)[:, None] + jnp.sum(ys * dys, axis=1)
    return squared_distances(*points), 2 * (own - matmul(dxs, ys.T) - matmul(xs, dys.T))


def _centred(xs: Array, ys: Array) -> tuple[Array, Array]:
    """Both sets, moved to a typical point, since products lose digits far from the origin."""
    middle = jnp.median(lax.stop_gradient(ys[:: max(1, len(ys) // 9)]), axis=0)
    return xs - middle, ys - middle
