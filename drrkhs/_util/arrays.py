"""Array arithmetic that holds up under every transformation and on every device."""

from collections.abc import Callable
from functools import partial, wraps
from typing import Any, Literal

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike, DTypeLike

from drrkhs._util import devices


def matmul(left: Array, right: Array) -> Array:
    """A product at full precision: a GPU's default, TF32, keeps three digits."""
    return jnp.matmul(left, right, precision=lax.Precision.HIGHEST)


def one_by_one_on_a_cpu(function: Callable[..., Any]) -> Callable[..., Any]:
    """For a factorisation under `vmap`: batched LAPACK calls can deadlock, but a GPU needs them."""
    in_turn = jax.custom_batching.sequential_vmap(function)
    return wraps(function)(lambda *arrays: (in_turn if devices.is_cpu() else function)(*arrays))


@one_by_one_on_a_cpu
def eigh(matrix: Array) -> tuple[Array, Array]:
    spectrum, axes = jnp.linalg.eigh(matrix)
    return spectrum, axes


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


def bucket(rows: int) -> int:
    """A row count to pad to, so that similar counts share a compiled program.

    The steps avoid round numbers, and get finer where padding would cost more than compiling.
    """
    size = 280
    while size < rows:
        size += size if size < 2000 else size // 4 if size < 30_000 else size // 12
    return size


def padded(array: np.ndarray, mode: Literal["constant", "edge"] = "constant") -> np.ndarray:
    """`array`, with rows added up to the next bucket."""
    widths = [(0, bucket(len(array)) - len(array))] + [(0, 0)] * (array.ndim - 1)
    return np.pad(array, widths, mode)


def float_dtype(*arrays: ArrayLike) -> np.dtype:
    """The dtype to work in: that of the samples, and at least float32."""
    return jnp.promote_types(jnp.result_type(*arrays, float), jnp.float32)


def interpolate(x: Array, knots: Array, values: Array) -> Array:
    """Each column through its own points, which increase, and on in a straight line beyond them."""
    line = partial(jnp.interp, left="extrapolate", right="extrapolate")
    return jax.vmap(line, (1, 0, 0), 1)(x, knots, values)


def on_device(dtype: DTypeLike, *arrays: Any) -> list[Array]:
    """Arrays from the host. They are cast there, which compiles nothing."""
    return [jax.device_put(np.asarray(array, dtype)) for array in arrays]
