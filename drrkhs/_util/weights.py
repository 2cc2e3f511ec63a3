"""Weights of rows."""

from typing import Any

import jax.numpy as jnp
from jax import lax
from jax.typing import DTypeLike

from drrkhs._util.arrays import nan_unless
from drrkhs._util.shapes import Numbers, PerRow


def normalized(weights: Numbers | None, rows: int, dtype: DTypeLike) -> PerRow:
    """Weights that sum to 1; NaN if any is invalid. A weight of 0 has no gradient."""
    if weights is None:
        return jnp.full(rows, 1 / rows, dtype)
    weights = jnp.asarray(weights, dtype)
    kept = jnp.where(weights == 0, 0, weights) / lax.stop_gradient(jnp.max(weights))
    return nan_unless(jnp.all(weights >= 0), kept / jnp.sum(kept))


def kish_size(weights: Numbers) -> Any:
    """Kish's effective sample size, (Σw)²/Σw², on the host or under a transformation."""
    return weights.sum() ** 2 / (weights**2).sum()
