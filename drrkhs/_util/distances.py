"""Squared distances between two sets of points, accurate near 0 and cheap to differentiate."""

import jax
import jax.numpy as jnp
from jax import Array, lax

from drrkhs._util.arrays import matmul
from drrkhs._util.compilation import standard_rules
from drrkhs._util.shapes import Gram, Points

MAX_UNROLLED_COLUMNS = 24  # past this, a matrix product is several times faster


@jax.custom_jvp
@standard_rules()
def squared_distances(xs: Points, ys: Points) -> Gram:
    """‖x − y‖² for every row x of `xs` and y of `ys`."""
    if xs.shape[1] <= MAX_UNROLLED_COLUMNS:
        terms = ((x[:, None] - y) ** 2 for x, y in zip(xs.T, ys.T, strict=True))
        return sum(terms, start=jnp.zeros((), xs.dtype))
    squares, norms = by_products(*_centred(xs, ys))
    return jnp.where(squares < 8 * jnp.finfo(xs.dtype).eps * norms, 0, squares)


def by_products(xs: Points, ys: Points) -> tuple[Gram, Gram]:
    """‖x − y‖² by a matrix product, and the sum of norms to which its error is due."""
    ones = jnp.ones_like(xs, shape=(1, xs.shape[1]))
    norms = matmul(ones, (xs**2).T).T + matmul(ones, (ys**2).T)
    return norms - 2 * matmul(xs, ys.T), norms


@squared_distances.defjvp
@standard_rules()
def _tangent(points: tuple[Array, Array], changes: tuple[Array, Array]) -> tuple[Array, Array]:
    # Products, so that a gradient never holds a rows × centres × columns array.
    (xs, ys), (dxs, dys) = _centred(*points), changes
    own = jnp.sum(xs * dxs, axis=1)[:, None] + jnp.sum(ys * dys, axis=1)
    return squared_distances(*points), 2 * (own - matmul(dxs, ys.T) - matmul(xs, dys.T))


def _centred(xs: Points, ys: Points) -> tuple[Array, Array]:
    """Both sets, moved to a typical point, since products lose digits far from the origin."""
    middle = jnp.median(lax.stop_gradient(ys[:: max(1, len(ys) // 9)]), axis=0)
    return xs - middle, ys - middle
