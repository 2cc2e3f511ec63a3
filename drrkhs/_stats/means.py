"""Weighted means with their intervals: the sandwich, the design effect and AIPW."""

from functools import cache
from typing import Any, NamedTuple

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jax.scipy.ndimage import map_coordinates
from jax.scipy.special import ndtri
from jax.typing import ArrayLike
from scipy import special

from drrkhs._stats.weights import kish_size, normalized
from drrkhs._util import (
    Module,
    Weighted,
    checks,
    matmul,
    namespace,
    numpy_or_jit,
    safe_sqrt,
    segment_sum,
)

# Set with benchmarks/calibration.py.
REMAINDER = 2.9
GAP_FREEDOM = 3.0
STUDENT_GRID = 257  # points along each axis of the table
FARTHEST_Z = 6.5


class Measurement(Module):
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
    note: str = eqx.field(static=True, default="")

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
    """An estimate whose error is Student's."""

    value: Any
    variance: Any
    freedom: Any  # the variance's own degrees of freedom

    @numpy_or_jit
    def measured(self, confidence: Any) -> Measurement:
        stderr = safe_sqrt(self.variance)[()]
        margin = student_quantile((1 - confidence) / 2, self.freedom).astype(stderr.dtype) * stderr
        return Measurement(self.value[()], stderr, (self.value - margin, self.value + margin))


@numpy_or_jit
def sum_of_means(*samples: Weighted) -> Sampled:
    """The sum of each sample's weighted mean, with the cluster-robust sandwich as its variance.

    A heavy cluster drags the mean toward itself, and so hides its own error e. With shares w that
    sum to 1, Σ w² e² then falls short by (2 Σw³ − (Σw²)²) σ², where Σ w e²/(1 − Σw²) estimates σ².
    The degrees of freedom are those of Welch and Satterthwaite.
    """
    xp = namespace(samples)
    count = sum(len(sample.values) for sample in samples)
    if xp is np and samples[0].clusters is not None:
        count = 1 + max(sample.clusters.max() for sample in samples)
    means, variances, freedoms, influences, masses = zip(
        *(_mean(sample, count) for sample in samples), strict=True
    )
    variance = sum(variances)
    fractions = (each / xp.where(variance > 0, variance, 1) for each in variances)
    inverse = sum(part**2 / freedom for part, freedom in zip(fractions, freedoms, strict=True))
    freedom = 1 / xp.maximum(inverse, 1e-9)
    if samples[0].clusters is not None:  # one with rows in several samples ties their errors
        variance += xp.sum(sum(influences) ** 2 - sum(each**2 for each in influences), axis=-1)
        freedom = xp.minimum(freedom, xp.maximum(xp.sum(sum(masses) > 0) - 1, 1))
    return Sampled(sum(means), variance, freedom)


def _mean(sample: Weighted, clusters: int) -> tuple[Any, ...]:
    """The mean, its variance and that one's freedom; and each cluster's influence and share."""
    xp = namespace(sample)
    shares = normalized(sample.weights, sample.values)
    values = xp.where(shares == 0, 0, sample.values.T).astype(shares.dtype)
    mean = matmul(values, shares)
    totals = (values - mean[..., None]) * shares
    shares = abs(shares) / abs(shares).sum()  # a negative weight drags the mean as far
    if sample.clusters is not None:
        totals, shares = (segment_sum(a.T, sample.clusters, clusters).T for a in (totals, shares))

    squares = xp.sum(shares**2)
    # 1 − Σw², in a form that rounding cannot take to 0 while two clusters have any weight.
    others = xp.sum(xp.where(xp.arange(len(shares)) == xp.argmax(shares), 0, shares))
    spread = xp.sum(shares * xp.where(shares > 0.5, others, 1 - shares))
    factors = shares**2 + shares * (2 * xp.sum(shares**3) - squares**2) / spread
    variance = matmul((totals / xp.where(shares > 0, shares, 1)) ** 2, factors)

    parts = factors * ((1 - shares) ** 2 + xp.maximum(squares - shares**2, 0))
    freedom = xp.maximum(kish_size(parts / parts.max()) - 1, 1)
    plain = xp.sum(totals**2, axis=-1)
    influences = totals * safe_sqrt(variance / xp.where(plain > 0, plain, 1))[..., None]
    return mean, variance, freedom, influences, shares


def design_effect(*samples: Weighted) -> Any:
    """By how much the clusters multiply the variance of `sum_of_means`; NaN if it has none."""
    xp = namespace(samples)
    alone = sum_of_means(*(sample._replace(clusters=None) for sample in samples)).variance
    return sum_of_means(*samples).variance / xp.where(alone > 1e-20, alone, np.nan)


@numpy_or_jit
def aipw(target: Weighted, *arms: tuple[Weighted, Any]) -> Sampled:
    """The doubly robust mean E_P μ + Σ E_Q[β (y − μ)] (Robins, Rotnitzky and Zhao, 1994).

    `target` has the predictions μ on P. Each arm has its outcomes y under their importance weights,
    and its own predictions.

    The error is that of sampling, plus E_Q[(β̂ − β)(μ − μ̂)] for each arm. For the effective sizes m
    and n, β̂ is off by about √(1/m + 1/n), and μ̂ by r/√n. So their product is taken to have a
    variance in proportion to r² (1/m + 1/n)/n, up to the r²/4 that a range allows. The residuals'
    range flatters the regression and the outcomes' ignores it, so r² is the product of both. An
    outcome that never varies is taken to be an event that was not seen, with r = 1.
    """
    xp = namespace(target, arms)
    residuals = [seen._replace(values=1.0 * seen.values - predicted) for seen, predicted in arms]
    sampled = sum_of_means(target, *residuals)

    def extent(sample: Weighted) -> Any:
        values = 1.0 * sample.values.T
        is_used = sample.weights != 0
        highest = xp.where(is_used, values, -np.inf).max(axis=-1)
        return highest - xp.where(is_used, values, np.inf).min(axis=-1)

    m = kish_size(normalized(target.weights, target.values))
    remainder = 0.0
    for (seen, _), residual in zip(arms, residuals, strict=True):
        n = kish_size(normalized(seen.weights, seen.values))
        squared_range = xp.where(extent(seen) > 0, extent(seen) * extent(residual), 1)
        remainder += squared_range * xp.minimum(REMAINDER * (1 / m + 1 / n) / n, 1 / 4)
    variance = sampled.variance + remainder
    # Only the sandwich rests on the few heavy rows, so the sum has more freedom (Satterthwaite).
    share = xp.maximum(sampled.variance / xp.where(variance > 0, variance, 1), 1e-3)
    return Sampled(sampled.value, variance, sampled.freedom / share**2)


def above_bound(
    bound: Measurement, gap: float, confidence: float, least: float = 0.0
) -> tuple[float, float]:
    """The interval of a quantity that is at least `least`, from a lower bound's estimate.

    The bound falls short by a sum of the fit's squared errors. That is taken to be χ² with the mean
    `gap`, and lies anywhere from 0 to its upper quantile (Imbens and Manski, 2004).
    """
    low, high = map(float, bound.interval)
    most = gap * special.chdtri(GAP_FREEDOM, (1 - confidence) / 2) / GAP_FREEDOM
    return max(low, least), high + max(least - float(bound.value), 0) + float(most)


def student_quantile(tail: Any, freedom: Any) -> Any:
    """The t that is exceeded with the probability `tail` < 1/2, for 1 degree of freedom or more.

    JAX lacks it. There SciPy's is interpolated, which keeps four digits and has a derivative.
    """
    if namespace(tail, freedom) is np:
        return -special.stdtrit(freedom, tail)
    z = -ndtri(jnp.asarray(tail, freedom.dtype))
    places = jnp.broadcast_arrays(1 / freedom, z / FARTHEST_Z)
    table = jnp.asarray(_student_table(), freedom.dtype)
    return z * jnp.exp(
        map_coordinates(table, [(STUDENT_GRID - 1) * a for a in places], 1, "nearest")
    )


@cache
def _student_table() -> np.ndarray:
    """log(t/z), over 1/ν and the normal quantile z. It is nearly linear in the first."""
    steps = np.linspace(0, 1, STUDENT_GRID).clip(1e-6)
    tails = special.ndtr(-FARTHEST_Z * steps)
    return np.log(special.stdtrit(1 / steps[:, None], tails) / special.ndtri(tails))
