"""What NumPy and JAX spell differently, for code that is written once and runs in either."""

from collections.abc import Callable
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
import jax.scipy.special
import numpy as np
import scipy.special
from jax import lax

from drrkhs._util.arrays import RandomKey, namespace
from drrkhs._util.checks import is_traced
from drrkhs._util.devices import varying

T = TypeVar("T")
FEWEST_DRAWS = 2**12  # on the host, so that most counts share one program


def special_for(*trees: object) -> Any:
    """`scipy.special`, or its twin in JAX."""
    return scipy.special if namespace(*trees) is np else jax.scipy.special


def each_row(function: Callable[..., Any], *arrays: Any) -> Any:
    """`jax.vmap(function)(*arrays)`."""
    if namespace(arrays) is jnp:
        return jax.vmap(function)(*arrays)
    count = len(arrays[0])
    rows = arrays if count else [np.zeros((1, *a.shape[1:]), a.dtype) for a in arrays]  # for shapes
    return jax.tree.map(lambda *parts: np.stack(parts)[:count], *map(function, *rows))


def repeated(step: Callable[[Any, T], T], state: T, first: Any, stop: int) -> T:
    """`state = step(index, state)` for each index in that range."""
    if namespace(state) is jnp:
        return lax.fori_loop(first, stop, step, varying(state))
    for index in range(first, stop):
        state = step(index, state)
    return state


def largest(values: Any, count: int) -> tuple[Any, Any]:
    """The `count` largest values of a vector and their indices. Of equal ones, the first."""
    if namespace(values) is jnp:
        return lax.top_k(values, count)
    indices = np.argsort(-values, kind="stable")[:count]
    return values[indices], indices


def running_max(values: Any) -> Any:
    return (np.maximum.accumulate if namespace(values) is np else lax.cummax)(values)


def quantile_among(values: Any, is_counted: Any, level: float) -> Any:
    """Along the last axis. It is NaN where nothing is counted."""
    xp = namespace(values, is_counted)
    ordered = xp.sort(xp.where(is_counted, values, np.nan), axis=-1)
    place = level * (xp.sum(is_counted) - 1).astype(values.dtype)
    low, high = (ordered[..., rounded(place).astype(int)] for rounded in (xp.floor, xp.ceil))
    return low + (high - low) * (place % 1)


def add_to_columns(matrix: Any, columns: Any, values: Any) -> Any:
    """For columns that all differ. A NumPy matrix is changed in place."""
    if namespace(matrix, values) is jnp:
        return matrix.at[:, columns].add(values)
    matrix[:, columns] += values
    return matrix


def noise_like(like: Any, law: Callable[..., Any], key: RandomKey, count: int) -> Any:
    """`count` draws from a law of `jax.random`, which are the same numbers in both."""
    if namespace(like) is jnp or is_traced(key):
        return law(key, (count,), like.dtype)
    drawn = max(1 << count.bit_length(), FEWEST_DRAWS)
    return np.asarray(law(key, (drawn,), like.dtype))[:count]
