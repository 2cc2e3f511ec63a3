"""Means under P, from outcomes that were seen under Q."""

from typing import Any, Unpack

import jax
import jax.numpy as jnp
import numpy as np
import numpy.typing as npt
from jax import Array
from jax.typing import ArrayLike
from jaxtyping import Float

from drrkhs._data import Data
from drrkhs._estimate import FEWEST_ROWS, Given, Options, cross_fit
from drrkhs._util import (
    Measurement,
    check_order,
    checks,
    float_dtype,
    index_of,
    mean_and_variance,
    normal_measurement,
    normalized,
    padded,
)
from drrkhs._util.shapes import PerRow, PerRowLike
from drrkhs.weights._regression import predictions

Outcomes = Float[ArrayLike, "rows *outcomes"]


def mean(
    x_p: Data,
    x_q: Data,
    y_q: npt.ArrayLike,
    *,
    weights_p: npt.ArrayLike | None = None,
    weights_q: npt.ArrayLike | None = None,
    counts_p: npt.ArrayLike | None = None,
    counts_q: npt.ArrayLike | None = None,
    folds: int = 5,
    confidence: float = 0.95,
    **options: Unpack[Given],
) -> Measurement:
    """The mean of an outcome under P, if its law given x is the same as under Q.

    The estimate is doubly robust: a regression of the outcome predicts it on `x_p`, and
    cross-fitted importance weights correct that with the residuals on `x_q`. So an error in the
    weights enters only multiplied by the regression's, and the interval counts both samples.

    Args:
        x_p: The target's sample.
        x_q: The sample on which the outcome was seen.
        y_q: The outcome at each row of `x_q`. Several columns, such as the losses of several
            models, share one fit and give arrays in the result.
        weights_p, weights_q, counts_p, counts_q: As in `drrkhs.estimate`.
        folds: The folds of cross-fitting.
        confidence: The interval's level.
        **options: Those of `drrkhs.estimate`.

    Examples:
        >>> x_p, x_q = dr.datasets.gaussians(1.0).sample(200)
        >>> low, high = dr.weights.mean(x_p, x_q, x_q[:, 0] ** 2).interval
    """
    settings, folds = Options(options), checks.count("folds", folds, minimum=2)
    confidence = checks.probability("confidence", confidence)
    samples = settings.prepare(x_p, x_q, (weights_p, weights_q), (counts_p, counts_q), FEWEST_ROWS)
    p, q = samples.p, samples.q
    given = np.asarray(checks.vector("y_q", y_q, len(q.source), max_ndim=2), float)
    check_order("y_q", y_q, "x_q", index_of(x_q))
    checks.finite("y_q", given.reshape(len(given), -1), q.given_weights)
    outcomes = q.per_row(given.reshape(len(given), -1))
    center, scale = np.median(outcomes, axis=0), np.ptp(outcomes, axis=0) + np.finfo(float).tiny
    outcomes = (outcomes - center) / scale  # so that float32 keeps their detail

    (log_ratios_p,), (log_ratios_q,) = cross_fit(samples, settings, folds)
    on_p, on_q = predictions(samples, log_ratios_p, log_ratios_q, outcomes)
    arrays = outcomes, np.exp(log_ratios_q), on_p, on_q, p.weights, q.weights
    value, variance, correction = _augmented_mean(*map(padded, arrays))
    # Where Q has few rows, the regression can be wrong unseen. What the weights did correct is
    # the best sign of how wrong.
    result = normal_measurement(value, variance + correction**2, confidence)

    def restored(values: Array, origin: Any) -> Any:
        return (origin + scale * np.asarray(values, float)).reshape(given.shape[1:])[()]

    low, high = (restored(end, center) for end in result.interval)
    return Measurement(restored(result.value, center), restored(result.stderr, 0), (low, high))


def augmented_mean(
    y_q: Outcomes,
    ratios_q: PerRowLike,
    predictions_p: Outcomes,
    predictions_q: Outcomes,
    *,
    weights_p: PerRowLike | None = None,
    weights_q: PerRowLike | None = None,
    confidence: float = 0.95,
) -> Measurement:
    """mean_P[μ] + mean_Q[β (y − μ)]/mean_Q[β], the pure function under `mean`.

    `predictions_p` and `predictions_q` are any regression μ of y on x, at the rows of each sample.
    The interval holds if neither it nor the ratio was fitted on the row that it is given for.

    Examples:
        >>> float(dr.weights.augmented_mean([1, 3], [1, 1], [5, 7], [1, 1]).value)
        7.0
    """
    ratios, weights_q = checks.ratios("ratios_q", ratios_q, "weights_q", weights_q)
    checks.vector("y_q", y_q, len(ratios), max_ndim=2)
    y, _ = checks.weighted("y_q", y_q, "weights_q", weights_q, max_ndim=2)
    on_q, _ = checks.weighted("predictions_q", predictions_q, "weights_q", weights_q, max_ndim=2)
    on_p, weights_p = checks.weighted(
        "predictions_p", predictions_p, "weights_p", weights_p, max_ndim=2
    )
    if on_q.shape != y.shape or on_p.shape[1:] != y.shape[1:]:
        raise ValueError(
            f"y_q, predictions_q and predictions_p have shapes {y.shape}, {on_q.shape} and "
            f"{on_p.shape}. Pass one prediction for each row and outcome."
        )
    confidence = checks.probability("confidence", confidence)
    value, variance, _ = _augmented_mean(y, ratios, on_p, on_q, weights_p, weights_q)
    return normal_measurement(value, variance, confidence)


@jax.jit
def _augmented_mean(
    y: Array,
    ratios: PerRow,
    on_p: Array,
    on_q: Array,
    weights_p: PerRow | None,
    weights_q: PerRow | None,
) -> tuple[Array, Array, Array]:
    """The mean, its variance, and the part of it that the weights add to the regression."""
    dtype = float_dtype(y, ratios, on_p, on_q)
    shares = normalized(weights_q, len(y), dtype)
    predicted, variance_p = mean_and_variance(on_p.astype(dtype), weights_p)
    residuals = y.astype(dtype) - on_q
    correction, variance_q = mean_and_variance(
        residuals, shares * jnp.where(shares == 0, 0, ratios)
    )
    return predicted + correction, variance_p + variance_q, correction


def risk(losses: Outcomes, weights: PerRowLike, *, confidence: float = 0.95) -> Measurement:
    """A model's risk under P, from its losses on held-out rows of Q. A pure function.

    The interval takes the importance `weights` as exact; `mean` counts their error too.

    Args:
        losses: Of shape (rows,), or (rows, models) to compare several.
        weights: The rows' importance weights.
        confidence: The interval's level.

    Examples:
        >>> float(dr.weights.risk([0.0, 1.0], [1.0, 3.0]).value)
        0.75
    """
    check_order("weights", weights, "losses", index_of(losses))
    given = checks.vector("weights", weights)
    values, _ = checks.weighted("losses", losses, "weights", given, max_ndim=2)
    value, variance = mean_and_variance(
        jnp.asarray(values, float_dtype(values)), jnp.asarray(given)
    )
    return normal_measurement(value, variance, checks.probability("confidence", confidence))
