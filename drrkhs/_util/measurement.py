"""A number with its uncertainty."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from drrkhs._util import checks
from drrkhs._util.arrays import matmul, safe_sqrt
from drrkhs._util.compilation import compiled, standard_rules
from drrkhs._util.pytree import Pytree, static
from drrkhs._util.shapes import PerRow, ScalarLike
from drrkhs._util.student import student_quantile
from drrkhs._util.weights import kish_size, normalized


class Measurement(Pytree):
    """An estimated number.

    Attributes:
        value: The estimate.
        stderr: Its standard error.
        interval: Its confidence interval, as (low, high). An end that the rows cannot bound is
            infinite, and a result that is bounded below only prints as "at least".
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
        text = f"{value} ± {stderr}, interval ({low}, {high})"
        if high == "inf" and low != "-inf":
            text = f"at least {low}: the bound is {value} ± {stderr}, and the interval open above"
        return text + (self.note and f". {self.note}")


class Sampled(NamedTuple):
    """A weighted mean over rows, or a sum of such, and how well it is known."""

    value: Array
    variance: Array
    freedom: Array  # the variance's own degrees of freedom

    @standard_rules()
    def measured(self, confidence: ScalarLike) -> Measurement:
        stderr = safe_sqrt(self.variance)
        margin = student_quantile((1 - confidence) / 2, self.freedom).astype(stderr.dtype) * stderr
        return Measurement(self.value, stderr, (self.value - margin, self.value + margin))


@compiled
def sum_of_means(*samples: tuple[Array, PerRow | None, Array | None]) -> Sampled:
    """The sum of each sample's mean, from its (values, weights, `group_codes`).

    The variance is the sandwich over independent units. A heavy unit drags the mean toward itself
    and so hides its own error; the variance among all units stands in for that part.
    """
    units = sum(len(values) for values, _, _ in samples)
    means, variances, freedoms, influences, masses = [], [], [], [], []
    for values, weights, groups in samples:
        shares = normalized(weights, len(values), values.dtype)
        values = jnp.where(shares == 0, 0, values.T)
        means.append(matmul(values, shares))
        errors = values - means[-1][..., None]
        if groups is not None:
            totals, shares = (
                jax.ops.segment_sum(part.T, groups, units).T for part in (errors * shares, shares)
            )
            errors = totals / jnp.where(shares > 0, shares, 1)
        squares = jnp.sum(shares**2)
        hidden = (2 * jnp.sum(shares**3) - squares**2) / _spread_of(shares)
        factors = shares**2 + hidden * shares
        variances.append(matmul(errors**2, factors))
        if groups is not None:
            plain = jnp.sum(totals**2, axis=-1)
            influences.append(
                totals * safe_sqrt(variances[-1] / jnp.where(plain > 0, plain, 1))[..., None]
            )
            masses.append(shares)
        parts = factors * ((1 - shares) ** 2 + jnp.maximum(squares - shares**2, 0))
        freedoms.append(jnp.maximum(kish_size(parts / jnp.max(parts)) - 1, 1))

    variance = sum(variances)
    fractions = (each / jnp.where(variance > 0, variance, 1) for each in variances)
    inverse = sum(part**2 / freedom for part, freedom in zip(fractions, freedoms, strict=True))
    freedom = 1 / jnp.maximum(inverse, 1e-9)  # Welch and Satterthwaite's
    if influences:  # a group with rows in several samples ties their errors together
        variance += jnp.sum(sum(influences) ** 2 - sum(each**2 for each in influences), axis=-1)
        freedom = jnp.minimum(freedom, jnp.maximum(jnp.sum(sum(masses) > 0) - 1, 1))
    return Sampled(*map(jnp.asarray, (sum(means), variance, freedom)))


def _spread_of(shares: PerRow) -> Array:
    """1 − Σw², in a form that rounding cannot take to 0 while two units have any weight."""
    others = jnp.sum(jnp.where(jnp.arange(len(shares)) == jnp.argmax(shares), 0, shares))
    return jnp.sum(shares * jnp.where(shares > 0.5, others, 1 - shares))
