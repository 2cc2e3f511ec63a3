"""Means under P, from outcomes that were seen under Q."""

from collections.abc import Mapping
from functools import partial
from typing import Any, Unpack

import numpy as np
import numpy.typing as npt
from jax import Array
from jax.typing import ArrayLike
from jaxtyping import Float

from drrkhs._data import Data, read
from drrkhs._estimate import Given, Options, Overlap, cross_fitted, predictions, thin_evidence
from drrkhs._stats import Measurement, Sampled, aipw, normalized, sum_of_means, truncated
from drrkhs._util import (
    PerRow,
    PerRowLike,
    Weighted,
    checks,
    group_codes,
    namespace,
    nan_unless,
    numpy_or_jit,
    same_order,
    weighted_samples,
)
from drrkhs.weights._calibration import calibrated, unexplained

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
    groups_p: npt.ArrayLike | None = None,
    groups_q: npt.ArrayLike | None = None,
    folds: int = 5,
    confidence: float = 0.95,
    **options: Unpack[Given],
) -> Measurement:
    """The mean of an outcome under P, if its law given x is the same as under Q.

    The estimate is doubly robust (AIPW): a regression of the outcome predicts it on `x_p`, and
    cross-fitted importance weights correct that with the residuals on `x_q`. So an error in the
    weights enters only multiplied by the regression's, and the interval counts both samples.

    Args:
        x_p: The target's sample.
        x_q: The sample on which the outcome was seen.
        y_q: The outcome at each row of `x_q`. Several columns, such as the losses of several
            models, share one fit and give arrays in the result.
        weights_p, weights_q, counts_p, counts_q, groups_p, groups_q: As in `drrkhs.estimate`.
        folds: The folds of cross-fitting.
        confidence: The interval's level.
        **options: Those of `drrkhs.estimate`.

    Returns:
        A `Measurement`. If the samples overlap too little, the outcome could be anything where
        `x_q` has no rows, so the interval is open; that of a 0/1 outcome widens by that share.

    Warns:
        FitWarning: If the mean rests on extrapolation, on a few heavy weights, or on an outcome
            that hardly varies. The result's `note` repeats it.

    Examples:
        >>> x_p, x_q = dr.datasets.gaussians(0.5).sample(200)
        >>> low, high = dr.weights.mean(x_p, x_q, x_q[:, 0] ** 2).interval
    """
    settings = Options(options)
    confidence = checks.probability("confidence", confidence)
    table = read("x_q", x_q)
    same_order(x_q=table, y_q=y_q, weights_q=weights_q, counts_q=counts_q, groups_q=groups_q)
    given = np.asarray(checks.vector("y_q", y_q, len(table), max_ndim=2), float)
    columns = given.reshape(len(given), -1)
    both = (weights_p, weights_q), (counts_p, counts_q), (groups_p, groups_q)
    samples = settings.prepare(x_p, table, *both, y_q=columns)
    checks.finite("y_q", columns, samples.q.given_weights)
    seen = samples.q.per_row(columns)

    p, q = samples.weighted(cross_fitted(samples, settings, folds))
    log_ratios = np.r_[q.values, p.values]
    fit = partial(predictions, samples.encoding, samples.q, samples.p.x, log_ratios, settings)
    on_q, on_p = map(np.column_stack, zip(*map(fit, seen.T), strict=True))
    result = augmented_mean(
        seen, truncated(q, p), on_p, on_q, weights_p=p.weights, groups_p=p.clusters,
        groups_q=q.clusters, confidence=confidence,
    )  # fmt: skip

    overlap = Overlap.of(p.weights, p.values, q.values)
    warnings = overlap.warnings + [each for y in seen.T for each in thin_evidence("y_q", y)]
    checks.warn(*warnings)
    leeway, lowest, highest = np.transpose([overlap.bounded(y) for y in seen.T])
    ends = np.clip(np.add(result.interval, [-leeway, leeway]), lowest, highest)
    value, stderr, low, high = np.reshape(
        [result.value, result.stderr, *ends], (4, *given.shape[1:])
    )
    return Measurement(value, stderr, (low, high), " ".join([*samples.notes, *warnings]))


def calibrated_mean(
    x_q: Data,
    y_q: npt.ArrayLike,
    margins: Mapping[Any, Any],
    *,
    weights: npt.ArrayLike | None = None,
    bounds: tuple[float | None, float | None] | None = None,
    groups: npt.ArrayLike | None = None,
    confidence: float = 0.95,
) -> Measurement:
    """The mean of an outcome under the weights of `calibrate`, with an error that counts them.

    What the margins explain of the outcome does not vary from sample to sample. So the standard
    error is that of its residuals on them (Deville and Särndal, 1992). The margins count as exact.

    Args:
        x_q, margins, weights, bounds: As in `calibrate`.
        y_q: The outcome at each row of `x_q`. Several columns give arrays in the result.
        groups: A label for each row, such as its household. Rows with one label may be dependent.
        confidence: The interval's level.

    Examples:
        >>> x, margins = {"sex": list("ffmmmm")}, {"sex": {"f": 0.5, "m": 0.5}}
        >>> float(dr.weights.calibrated_mean(x, [1, 3, 5, 6, 6, 7], margins).value.round(6))
        4.0
    """
    confidence = checks.probability("confidence", confidence)
    same_order(x_q=x_q, y_q=y_q, weights=weights, groups=groups)
    raked, used, conditions = calibrated(x_q, margins, weights, bounds)
    given = np.asarray(checks.vector("y_q", y_q, len(raked), max_ndim=2), float)
    checks.finite("y_q", given, 1 * used)
    (codes,) = group_codes(("groups", groups, len(raked), 1 * used))
    y = given.reshape(len(given), -1)[used]
    raked = raked[used]
    # A weight at its bound does not answer to the margins.
    limits = np.array(() if bounds is None else bounds, float)
    is_free = ~np.isclose(raked[:, None], limits, 1e-9, 0).any(axis=1)
    residuals = unexplained(y, conditions, raked * np.where(is_free, 1, 1e-6))
    terms = residuals + np.average(y - residuals, axis=0, weights=raked)
    rows = Weighted(
        terms.reshape(-1, *given.shape[1:]), raked, None if codes is None else codes[used]
    )
    return sum_of_means(rows).measured(confidence)


def augmented_mean(
    y_q: Outcomes,
    ratios_q: PerRowLike,
    predictions_p: Outcomes,
    predictions_q: Outcomes,
    *,
    weights_p: PerRowLike | None = None,
    weights_q: PerRowLike | None = None,
    groups_p: Any = None,
    groups_q: Any = None,
    confidence: float = 0.95,
) -> Measurement:
    """mean_P[μ] + mean_Q[β (y − μ)]/mean_Q[β], the pure function under `mean`.

    `predictions_p` and `predictions_q` are any regression μ of y on x, at the rows of each sample.
    The interval holds if neither it nor the ratio was fitted on the row that it is given for. Its
    variance is the sandwich, plus that of the product of both fits' errors, which falls as 1/rows².

    Examples:
        >>> float(dr.weights.augmented_mean([1, 3], [1, 1], [5, 7], [1, 1]).value)
        7.0
    """
    same_order(y_q=y_q, ratios_q=ratios_q, predictions_q=predictions_q, weights_q=weights_q)
    target, seen = weighted_samples(
        {"predictions_p": predictions_p, "weights_p": weights_p, "groups_p": groups_p},
        {"y_q": y_q, "weights_q": weights_q, "groups_q": groups_q},
        max_ndim=2,
    )
    ratios = checks.vector("ratios_q", ratios_q, len(seen.values))
    on_q = checks.vector("predictions_q", predictions_q, max_ndim=2)
    if on_q.shape != seen.values.shape or target.values.shape[1:] != on_q.shape[1:]:
        raise ValueError(
            f"y_q, predictions_q and predictions_p have shapes {seen.values.shape}, {on_q.shape} "
            f"and {target.values.shape}. Pass one prediction for each row and outcome."
        )
    checks.finite("predictions_q", on_q, seen.weights)
    checks.finite("ratios_q", ratios, seen.weights)
    checks.ratios("ratios_q", ratios, seen.weights)
    sampled = _augmented_mean(seen, target, on_q, checks.rescaled(ratios))
    return sampled.measured(checks.probability("confidence", confidence))


@numpy_or_jit
def _augmented_mean(seen: Weighted, target: Weighted, on_q: Array, ratios: PerRow) -> Sampled:
    shares = normalized(seen.weights, ratios)
    ratios = namespace(shares).where(shares == 0, 0, 1.0 * ratios)
    weights = shares * nan_unless(ratios >= 0, ratios)
    return aipw(target, (seen._replace(weights=weights), on_q))


def risk(
    losses: Outcomes,
    weights: PerRowLike,
    *,
    baseline: int | None = None,
    groups: Any = None,
    confidence: float = 0.95,
) -> Measurement:
    """A model's risk under P, from its losses on held-out rows of Q. A pure function.

    The interval takes the importance `weights` as exact; `mean` counts their error too.

    Args:
        losses: Of shape (rows,), or (rows, models) to compare several.
        weights: The rows' importance weights.
        baseline: A column of `losses`. The result is then each model's risk less that model's. The
            rows are paired, so its interval is usually far narrower than either risk's own.
        groups: Labels of rows that depend on each other.
        confidence: The interval's level.

    Examples:
        >>> float(dr.weights.risk([0.0, 1.0], [1.0, 3.0]).value)
        0.75
    """
    checks.vector("weights", weights)
    (rows,) = weighted_samples(
        {"losses": losses, "weights": weights, "groups": groups}, max_ndim=2, signed=True
    )
    values = rows.values
    if baseline is not None:
        if values.ndim != 2 or checks.count("baseline", baseline, minimum=0) >= values.shape[1]:
            raise ValueError(
                f"baseline is {baseline}, but losses has shape {values.shape}. Pass one column of "
                "losses for each model, and the position of one of them."
            )
        rows = rows._replace(values=1.0 * values - values[:, baseline, None])
    return sum_of_means(rows).measured(checks.probability("confidence", confidence))
