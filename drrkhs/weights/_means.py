"""Means under P, from outcomes that were seen under Q."""

from typing import Any, Unpack

import jax
import jax.numpy as jnp
import numpy as np
import numpy.typing as npt
from jax.typing import ArrayLike
from jaxtyping import Float

from drrkhs._data import Data, Units, read
from drrkhs._estimate import FEWEST_ROWS, Given, Options, Overlap, cross_fit, predictions
from drrkhs._util import (
    Measurement,
    Sampled,
    checks,
    compiled,
    float_dtype,
    group_codes,
    normalized,
    padded,
    same_order,
    sum_of_means,
)
from drrkhs._util.shapes import PerRow, PerRowLike
from drrkhs.weights._precision import HostUnits
from drrkhs.weights._remainder import (
    leeway,
    outcome_range,
    thin_evidence,
    truncated,
    unseen_variance,
)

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

    The estimate is doubly robust: a regression of the outcome predicts it on `x_p`, and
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
    settings, folds = Options(options), checks.count("folds", folds, minimum=2)
    confidence = checks.probability("confidence", confidence)
    table = read("x_q", x_q)
    same_order(x_q=table, y_q=y_q, weights_q=weights_q, counts_q=counts_q, groups_q=groups_q)
    given = np.asarray(checks.vector("y_q", y_q, len(table), max_ndim=2), float)
    columns = given.reshape(len(given), -1)
    both = (weights_p, weights_q), (counts_p, counts_q), (groups_p, groups_q)
    samples = settings.prepare(x_p, table, *both, FEWEST_ROWS, y_q=columns)
    p, q = samples.p, samples.q
    checks.finite("y_q", columns, q.given_weights)
    seen = q.per_row(columns)
    thin = [warning for y in seen.T for warning in thin_evidence("y_q", y)]
    for warning in thin:
        checks.warn(warning)
    center, scale = np.median(seen, axis=0), np.ptp(seen, axis=0)
    scale = np.where(scale > 0, scale, 1)
    outcomes = (seen - center) / scale  # so that float32 keeps their detail

    (log_ratios_p,), (log_ratios_q,) = cross_fit(samples, settings, folds)
    log_ratios = np.r_[log_ratios_q, log_ratios_p]
    fits = [predictions(samples.encoding, q, y, p.x, log_ratios, settings) for y in outcomes.T]
    on_q, on_p = map(np.column_stack, zip(*fits, strict=True))
    codes = (None, None) if p.groups is None else np.split(Units.of(p, q).of_row, [len(p)])
    residuals, weights = (
        outcomes - on_q,
        truncated(log_ratios_q, q.weights, log_ratios_p, p.weights),
    )
    terms = (on_p, p.weights, codes[0]), (residuals, weights, codes[1])
    sampled = sum_of_means(*jax.tree.map(padded, terms))
    # Where Q has few rows, the regression can be wrong unseen. What the weights did correct is
    # the best sign of how wrong.
    overlap = Overlap.of(p.weights, log_ratios_p, log_ratios_q)
    unseen = np.average(residuals, axis=0, weights=weights) ** 2
    unseen += unseen_variance(outcomes, residuals, p.weights, q.weights, overlap.uncovered)
    result = sampled._replace(variance=sampled.variance + unseen).measured(confidence)

    value, low, high = center + scale * np.array([result.value, *result.interval], float)
    widening = np.array([leeway(overlap, y) for y in seen.T])
    lowest, highest = np.transpose([outcome_range(y) for y in seen.T])
    low, high = np.clip([low - widening, high + widening], lowest, highest)
    value, stderr, low, high = (
        each.reshape(given.shape[1:])[()]
        for each in (value, scale * np.asarray(result.stderr, float), low, high)
    )
    note = " ".join([*samples.notes, *overlap.warnings, *thin])
    return Measurement(value, stderr, (low, high), note)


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
    The interval holds if neither it nor the ratio was fitted on the row that it is given for.

    Examples:
        >>> float(dr.weights.augmented_mean([1, 3], [1, 1], [5, 7], [1, 1]).value)
        7.0
    """
    same_order(predictions_p=predictions_p, weights_p=weights_p, groups_p=groups_p)
    same_order(
        y_q=y_q,
        ratios_q=ratios_q,
        predictions_q=predictions_q,
        weights_q=weights_q,
        groups_q=groups_q,
    )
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
    codes_p, codes_q = group_codes(
        ("groups_p", groups_p, len(on_p), weights_p), ("groups_q", groups_q, len(y), weights_q)
    )
    units = HostUnits.of((on_p, weights_p), (1.0 * y - on_q, weights_q))
    p, q = (units.values[0], weights_p, codes_p), (units.values[1], weights_q, codes_q)
    return units.restored(_augmented_mean(p, q, checks.rescaled(ratios)).measured(confidence))


@compiled
def _augmented_mean(p: tuple, q: tuple, ratios: PerRow) -> Sampled:
    """`p` holds the predictions and `q` the residuals, each with their weights and groups."""
    dtype = float_dtype(p[0], q[0], ratios)
    shares = normalized(q[1], len(ratios), dtype)
    weights = shares * jnp.where(shares == 0, 0, ratios)
    return sum_of_means((p[0].astype(dtype), *p[1:]), (q[0].astype(dtype), weights, q[2]))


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
    same_order(losses=losses, weights=weights, groups=groups)
    given = checks.vector("weights", weights)
    values, shares = checks.weighted("losses", losses, "weights", given, max_ndim=2)
    if baseline is not None:
        if values.ndim != 2 or checks.count("baseline", baseline, minimum=0) >= values.shape[1]:
            raise ValueError(
                f"baseline is {baseline}, but losses has shape {values.shape}. Pass one column of "
                "losses for each model, and the position of one of them."
            )
        values = 1.0 * values - values[:, baseline, None]
    (codes,) = group_codes(("groups", groups, len(values), shares))
    units = HostUnits.of((values, shares))
    sampled = sum_of_means((jnp.asarray(units.values[0], float_dtype(values)), shares, codes))
    return units.restored(sampled.measured(checks.probability("confidence", confidence)))
