"""Random keys of one kind, so that a draw does not depend on the caller's default generator."""

from typing import Any

import jax
import numpy as np
from jax import Array

from drrkhs._util.shapes import RandomKey

THREEFRY = "threefry2x32"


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
