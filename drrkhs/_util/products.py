"""Squared distances and triangular products, in the forms that XLA runs fastest."""

from itertools import pairwise

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from drrkhs._util.arrays import Gram, Numbers, Points, matmul, namespace
from drrkhs._util.transforms import standard_rules

MAX_UNROLLED_COLUMNS = 24  # past this, a matrix product is several times faster
PANEL_ROWS = 120  # thinner panels multiply more slowly
MOST_PANELS = 4  # they save 3/8 of the work, and each is compiled on its own


@jax.custom_jvp
@standard_rules()
def squared_distances(xs: Points, ys: Points) -> Gram:
    """‖x − y‖² for every row x of `xs` and y of `ys`."""
    if xs.shape[1] <= MAX_UNROLLED_COLUMNS:
        terms = ((x[:, None] - y) ** 2 for x, y in zip(xs.T, ys.T, strict=True))
        return sum(terms, start=jnp.zeros((), xs.dtype))
    squares, norms = by_products(*_centred(xs, ys))
    return jnp.where(squares < 8 * jnp.finfo(xs.dtype).eps * norms, 0, squares)


def by_products(xs: Numbers, ys: Numbers) -> tuple[Gram, Gram]:
    """‖x − y‖² by a matrix product, and the sum of norms to which its error is due."""
    ones = namespace(xs, ys).ones((1, xs.shape[1]), xs.dtype)
    norms = matmul(ones, (xs**2).T).T + matmul(ones, (ys**2).T)
    return norms - 2 * matmul(xs, ys.T), norms


@squared_distances.defjvp
@standard_rules()
def _tangent(points: tuple[Array, Array], changes: tuple[Array, Array]) -> tuple[Array, Array]:
    # Products, so that a gradient never holds a rows × centres × columns array.
    xs, ys = _centred(*points)
    dxs, dys = changes
    own = jnp.sum(xs * dxs, axis=1)[:, None] + jnp.sum(ys * dys, axis=1)
    return squared_distances(*points), 2 * (own - matmul(dxs, ys.T) - matmul(xs, dys.T))


def _centred(xs: Points, ys: Points) -> tuple[Array, Array]:
    """Both sets, moved to a typical point, since products lose digits far from the origin."""
    middle = jnp.median(lax.stop_gradient(ys[:: max(1, len(ys) // 9)]), axis=0)
    return xs - middle, ys - middle


def lower_times(lower: Array, right: Array) -> Array:
    """`lower` · `right`ᵀ, for a lower-triangular matrix."""
    return jnp.vstack([matmul(lower[a:b, :b], right[:, :b].T) for a, b in _panels(len(lower))])


def lower_square(rows: Array) -> Array:
    """A matrix with the lower triangle of `rows` · `rows`ᵀ."""
    panels = [(matmul(rows[a:b], rows[:b].T), len(rows) - b) for a, b in _panels(len(rows))]
    return jnp.vstack([jnp.pad(panel, ((0, 0), (0, missing))) for panel, missing in panels])


def _panels(size: int) -> list[tuple[int, int]]:
    count = np.clip(size // PANEL_ROWS, 1, MOST_PANELS)
    return list(pairwise(np.linspace(0, size, count + 1, dtype=int).tolist()))
