"""Array arithmetic that holds up in NumPy, under every transformation and on every device."""

from collections.abc import Callable
from functools import partial, wraps
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike
from jaxtyping import Float, Key, UInt32
from scipy import sparse

Scalar = Float[Array, ""]
Points = Float[Array, "rows columns"]
PerRow = Float[Array, " rows"]
PerCenter = Float[Array, " centers"]
PerLam = Float[Array, " lams"]
Gram = Float[Array, "rows centers"]
Matrix = Float[Array, "centers centers"]
RandomKey = Key[ArrayLike, ""] | UInt32[ArrayLike, "2"]
# What users may pass for these, and what the checks make of it.
ScalarLike = Float[ArrayLike, ""]
PointsLike = Float[ArrayLike, "rows *columns"]
PerRowLike = Float[ArrayLike, " rows"]
Numbers = Array | np.ndarray
CheckedSamples = tuple[Numbers, Numbers, Numbers | None, Numbers | None]  # x_p, x_q, their weights
THREEFRY = "threefry2x32"
SPLIT_PRODUCTS = "TF32_TF32_F32_X3", "BF16_BF16_F32_X6"  # float32 in pieces, for tensor cores


def namespace(*trees: object) -> Any:
    """`jax.numpy` if any array is JAX's, or else `numpy`."""
    others = (leaf for leaf in jax.tree.leaves(trees) if type(leaf) is not np.ndarray)  # quicker
    return jnp if any(isinstance(leaf, jax.Array) for leaf in others) else np


def matmul(left: Any, right: Any) -> Any:
    """A product at full precision: a GPU's default, TF32, keeps three digits.

    Of the settings of `jax.default_matmul_precision`, only those that keep all digits are followed.
    """
    if namespace(left, right) is np:
        return left @ right
    chosen = jax.default_matmul_precision.value
    is_split = chosen in SPLIT_PRODUCTS and jnp.result_type(left, right) == jnp.float32
    return jnp.matmul(left, right, precision=chosen if is_split else lax.Precision.HIGHEST)


def segment_sum(values: Any, codes: Any, count: int) -> Any:
    """The sum of the rows that have each code. Codes below 0 or from `count` on are dropped."""
    if namespace(values, codes) is jnp:
        return jax.ops.segment_sum(values, codes, count)
    slots = codes.clip(-1, count) + 1
    if values.ndim > 1:
        return (summing(slots, np.ones(len(codes)), count + 2) @ values)[1:-1]
    return np.bincount(slots, values, count + 2)[1:-1].astype(np.result_type(values, np.float32))


def summing(codes: np.ndarray, weights: np.ndarray, count: int = 0) -> sparse.csr_array:
    """The matrix that gives the weighted sum of the rows with each code."""
    shape = max(count, codes.max() + 1), len(codes)
    return sparse.csr_array((weights, (codes, np.arange(len(codes)))), shape)


def one_by_one_on_a_cpu(function: Callable[..., Any]) -> Callable[..., Any]:
    """For a factorisation under `vmap`: batched LAPACK calls can deadlock, but a GPU needs them."""
    in_turn = jax.custom_batching.sequential_vmap(function)
    return wraps(function)(partial(lax.platform_dependent, cpu=in_turn, default=function))


@one_by_one_on_a_cpu
def _traced_eigh(matrix: Array) -> tuple[Array, ...]:
    return tuple(jnp.linalg.eigh(matrix))


def eigh(matrix: Any) -> tuple[Any, Any]:
    """The spectrum and the axes of a positive semi-definite matrix, whatever its rounding."""
    spectrum, axes = np.linalg.eigh(matrix) if namespace(matrix) is np else _traced_eigh(matrix)
    return abs(spectrum), axes


@one_by_one_on_a_cpu
def _traced_qr(columns: Array) -> tuple[Array, ...]:
    return tuple(jnp.linalg.qr(columns))


def orthonormal(columns: Any) -> Any:
    """A basis of their span."""
    return (np.linalg.qr if namespace(columns) is np else _traced_qr)(columns)[0]


def nan_unless(condition: Any, value: Any) -> Any:
    """`value` or NaN. It multiplies, because `where` would leave a healthy-looking gradient."""
    return value * namespace(condition, value).where(condition, 1, np.nan).astype(value.dtype)


def safe_sqrt(square: Any) -> Any:
    """The square root, with slope 0 instead of NaN at 0."""
    xp = namespace(square)
    return xp.where(square <= 0, 0, xp.sqrt(xp.where(square <= 0, 1, square)))


def elementwise_grad(function: Callable[[Array], Array]) -> Callable[[Array], Array]:
    """The derivative of a function that acts on each entry separately."""
    return lambda x: jax.jvp(function, (x,), (jnp.ones_like(x),))[1]


def float_dtype(*arrays: ArrayLike) -> np.dtype:
    """The dtype to work in: that of the samples, and at least float32."""
    return jnp.promote_types(jnp.result_type(*arrays, float), jnp.float32)


def as_key(key: RandomKey | int | None = None) -> Array:
    """From a key of any kind, typed or raw, or from a seed. None is the seed 0."""
    if key is None or isinstance(key, int):
        return jax.random.key(key or 0, impl=THREEFRY)
    words: Any = key
    if words.ndim == 0 and jax.dtypes.issubdtype(words.dtype, np.integer):  # NumPy's, or traced
        return jax.random.key(words, impl=THREEFRY)
    if jax.dtypes.issubdtype(words.dtype, jax.dtypes.prng_key):
        words = jax.random.key_data(words)
    return jax.random.wrap_key_data(words[:2], impl=THREEFRY)
