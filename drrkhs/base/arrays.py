"""Array arithmetic that holds up under every transformation and on every device."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike, DTypeLike

DEFAULT_MEMORY = 2**29  # bytes that a rows × centres matrix may take before it is streamed
BLOCK_BYTES = 2**23


def matmul(left: Array, right: Array) -> Array:
    """A product at full precision: a GPU's default, TF32, keeps three digits."""
    return jnp.matmul(left, right, precision=lax.Precision.HIGHEST)


def nan_unless(condition: ArrayLike, value: Array) -> Array:
    """`value` or NaN. It multiplies, because `where` would leave a healthy-looking gradient."""
    return value * jnp.where(condition, 1, jnp.nan).astype(value.dtype)


def safe_sqrt(square: Array) -> Array:
    """The square root, with slope 0 instead of NaN at 0."""
    is_zero = square <= 0
    return jnp.where(is_zero, 0, jnp.sqrt(jnp.where(is_zero, 1, square)))


def elementwise_grad(function: Callable[[Array], Array]) -> Callable[[Array], Array]:
    """The derivative of a function that acts on each entry separately."""
    return lambda x: jax.jvp(function, (x,), (jnp.ones_like(x),))[1]


def rows_per_block(rows: int, width: int, dtype: DTypeLike, memory: int | None) -> int | None:
    """How many rows of a rows × width matrix to hold at a time; None if all of them fit."""
    budget = DEFAULT_MEMORY if memory is None else memory
    row_bytes = width * jnp.dtype(dtype).itemsize
    if rows * row_bytes <= budget:
        return None
    return max(1, min(budget, BLOCK_BYTES) // row_bytes)


def bucket(rows: int) -> int:
    """A row count to pad to, so that similar counts share a compiled program.

    The steps avoid round numbers, and get finer where padding would cost more than compiling.
    """
    size = 35
    while size < rows:
        size += size if size < 2000 else size // 4 if size < 30_000 else size // 12
    return size


def padded(array: np.ndarray, mode: Any = "constant") -> np.ndarray:
    """`array`, with rows added up to the next bucket."""
    widths = [(0, bucket(len(array)) - len(array))] + [(0, 0)] * (array.ndim - 1)
    return np.pad(array, widths, mode)


def _split(rows: Any, block: int) -> tuple[Any, Any | None]:
    """Whole blocks, stacked along a new first axis, and the rows left over."""
    count = len(jax.tree.leaves(rows)[0])
    whole = count - count % block
    stacked = jax.tree.map(lambda a: a[:whole].reshape(whole // block, block, *a.shape[1:]), rows)
    return stacked, jax.tree.map(lambda a: a[whole:], rows) if whole < count else None


def map_blocks(function: Callable[..., Array], *rows: Any, block: int | None) -> Array:
    """`function(*rows)`, for a function that treats each row separately, a block at a time."""
    if block is None:
        return function(*rows)
    stacked, rest = _split(rows, block)
    # Without the checkpoint, a gradient would keep every block.
    values = lax.map(jax.checkpoint(lambda part: function(*part)), stacked)
    values = values.reshape(-1, *values.shape[2:])
    return values if rest is None else jnp.concatenate([values, function(*rest)])


def sum_blocks(function: Callable[..., Any], *rows: Any, block: int | None) -> Any:
    """`function(*rows)`, for a function that sums over rows, a block at a time."""
    if block is None:
        return function(*rows)
    stacked, rest = _split(rows, block)
    if rest is None:
        start = jax.tree.map(jnp.zeros_like, jax.eval_shape(function, *rows))
    else:
        start = function(*rest)

    def add(total: Any, part: Any) -> tuple[Any, None]:
        return jax.tree.map(jnp.add, total, jax.checkpoint(function)(*part)), None

    return lax.scan(add, start, stacked)[0]
