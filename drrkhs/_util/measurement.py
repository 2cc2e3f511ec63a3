"""A number with its uncertainty."""

from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.scipy.special import ndtri
from jax.typing import ArrayLike

from drrkhs._util import checks
from drrkhs._util.arrays import matmul, safe_sqrt
from drrkhs._util.pytree import Pytree, static
from drrkhs._util.shapes import PerRow, ScalarLike
from drrkhs._util.weights import kish_size, normalized


class Measurement(Pytree):
    """An estimated number.

    Attributes:
        value: The estimate.
        stderr: Its standard error.
        interval: Its confidence interval, as (low, high).
        note: What to keep in mind when reading it. Usually empty.
    """

    value: Any
    stderr: Any
    interval: tuple[Any, Any]
    note: str = static(default="")

    def __repr__(self) -> str:
        def shown(number: ArrayLike) -> str:
            if checks.is_traced(number):
                return repr(number)
            return np.array2string(np.asarray(number), formatter={"all": "{:.4g}".format})

        value, stderr, low, high = map(shown, (self.value, self.stderr, *self.interval))
        return f"{value} ± {stderr}, interval ({low}, {high})" + (self.note and f". {self.note}")


def normal_measurement(value: Array, variance: Array, confidence: ScalarLike) -> Measurement:
    stderr = safe_sqrt(variance)
    margin = ndtri((1 + confidence) / 2).astype(stderr.dtype) * stderr
    return Measurement(value, stderr, (value - margin, value + margin))


def mean_and_variance(values: Array, weights: PerRow | None) -> tuple[Array, Array]:
    """The weighted mean over the first axis, and that mean's sampling variance."""
    shares = normalized(weights, len(values), values.dtype)
    values = jnp.where(shares == 0, 0, values.T)
    mean = matmul(values, shares)
    scatter = matmul((values - mean[..., None]) ** 2, shares**2)
    return mean, scatter / (1 - 1 / kish_size(shares))
