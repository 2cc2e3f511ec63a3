"""Importance weights, and conformal prediction with them."""

from collections.abc import Hashable, Iterable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import numpy.typing as npt
from jax import Array

from drrkhs._data import Data, Encoding, digest, listed
from drrkhs._estimate import Estimate, Overlap, cross_fitted, tuned_of
from drrkhs._stats import kish_size, normalized
from drrkhs._util import (
    Numbers,
    PerRow,
    PerRowLike,
    Scalar,
    ScalarLike,
    checks,
    eagerly,
    float_dtype,
    jit,
    nan_unless,
    padded,
    same_order,
    weighted,
)
from drrkhs.weights._calibration import Conditions, check_count, tilted

UNKNOWN_WEIGHTS = (
    "The estimate was fitted with weights_q or counts_q, and x_q is not that sample, in that "
    "order. Pass weights_q for these rows (ones, if they have no survey weights)."
)


def importance(
    estimate: Estimate,
    x_q: Data,
    *,
    weights_q: npt.ArrayLike | None = None,
    counts_q: npt.ArrayLike | None = None,
    clip: float | None = None,
    flatten: float = 1.0,
    relative: float = 0.0,
    folds: int | None = None,
    exact: bool | Sequence[Hashable] = False,
) -> np.ndarray:
    """Weights with mean 1 that make the rows `x_q` stand for P. Pass them as `sample_weight`.

    Under the deep kernel, each row of the fitted sample is weighted by a network that left it out.

    Args:
        estimate: The result of `drrkhs.estimate`.
        x_q: Rows from Q.
        weights_q: Their survey weights, which the result includes, with any signs. By default
            those of the fit.
        counts_q: Their head counts, which the result includes too. With neither argument, those
            of the fit.
        clip, flatten, relative: As in `from_ratios`.
        folds: Cross-fit: estimate again this many times, so that no row's weight comes from a fit
            that has seen it. `x_q` must be the fitted sample.
        exact: True, or a list of columns: move the weights as little as possible, in KL, so that
            these columns' means, and their shares of categories and blanks, are exactly those of
            P. `clip` still holds.

    Raises:
        ValueError: If no weights of `x_q` can give `exact` means. It names the columns.

    Examples:
        >>> x_p, x_q = dr.datasets.gaussians(1.0).sample(200)
        >>> weights = dr.weights.importance(dr.estimate(x_p, x_q), x_q, clip=10)
    """
    inside = tuned_of(estimate)
    fitted = inside.fingerprint_q
    table = inside.encoding.read("x_q", x_q)
    inherits = weights_q is None and counts_q is None and fitted.weights is not None
    if inherits and len(np.asarray(fitted.weights)) != len(table):
        raise ValueError(UNKNOWN_WEIGHTS)
    if len(table) == 0:
        return np.ones(0)
    same_order(weights_q=weights_q, counts_q=counts_q)
    survey = table.weights("weights_q", fitted.weights if inherits else weights_q, signed=True)
    survey = survey * table.counts("counts_q", counts_q)
    used = survey != 0
    x = inside.encoding.encode(table, used)
    if inherits and digest(x) != fitted.digest:
        raise ValueError(UNKNOWN_WEIGHTS)

    ratios = np.ones(len(table))
    if folds is None:
        ratios[used] = np.exp(inside.reported(inside.log_weights(x)))
    elif digest(x) == fitted.digest:
        samples, options, _ = inside.inputs
        on_p, on_q = samples.split(cross_fitted(samples.as_given, options, folds))
        checks.warn(*Overlap.of(samples.p.weights, on_p, on_q).warnings)
        ratios[used] = np.exp(inside.reported(samples.q.at_given_rows(on_q)))
    else:
        raise ValueError("folds needs x_q to be the fitted sample. Other rows need no folds.")
    shaping = dict(
        zip(("clip", "flatten", "relative"), _checked(clip, flatten, relative), strict=True)
    )
    sizes = padded(abs(survey) / survey.max())
    shaped = eagerly(from_ratios, padded(ratios), weights=sizes, **shaping)
    weights = np.sign(survey) * np.asarray(shaped, float)[: len(table)]
    columns = _exact_columns(inside.encoding, exact)
    if survey.min() < 0 and (columns or clip is not None):
        raise ValueError(
            "weights_q has negative values, which clip and exact do not take. Use relative or "
            "flatten."
        )
    if weights.sum() <= 0:
        raise ValueError(
            "The weighted rows of x_q have no positive total. Pass more rows, or use relative or "
            "flatten."
        )
    weights /= weights.sum()
    if columns:
        start = np.maximum(
            weights[used], 1e-30 * survey[used] / survey.max()
        )  # float32 may have rounded to 0
        most = np.inf if clip is None else clip * survey[used] / survey.sum()
        x = inside.encoding.unrounded().encode(table, used, warn=lambda _: None)  # said above
        x = inside.encoding.without_codes(x)
        gaps = ((x - inside.mean_p) * inside.encoding.is_filled(x))[:, columns]
        names = [inside.encoding.labels[column] for column in columns]
        cure = "x_q has too few rows like those of x_p. List fewer columns"
        cure += ", or raise clip." if clip is not None else "."
        weights[used] = tilted(
            start, Conditions(gaps, np.eye(len(columns)), names), 0, most, "exact", cure
        )
    return len(weights) * weights


def _exact_columns(encoding: Encoding, exact: bool | Sequence[Hashable]) -> list[int]:
    """The encoded columns that `exact` stands for."""
    places = {
        field.name: place for field, place in zip(encoding.fields, encoding.slices, strict=True)
    }
    if isinstance(exact, bool | np.bool_):
        exact = list(places) if exact else []
    elif isinstance(exact, str) or not isinstance(exact, Iterable):
        raise TypeError(f"exact is {exact!r}. Pass True, False, or a list such as [{exact!r}].")
    unknown = [name for name in exact if name not in places]
    if unknown:
        raise ValueError(
            f"exact names {listed(unknown)}, but the fit's columns are {listed(places)}. "
            "Pass some of those."
        )
    columns = [i for name in exact for i in range(places[name].start, places[name].stop)]
    check_count("exact", len(columns))
    return columns


def from_ratios(
    ratios: PerRowLike,
    *,
    weights: PerRowLike | None = None,
    clip: ScalarLike | None = None,
    flatten: ScalarLike = 1.0,
    relative: ScalarLike = 0.0,
) -> PerRow:
    """Importance weights with mean 1, from the ratios β of some rows of Q. A pure function.

    Each option trades noise for bias. They apply in the order `relative`, `flatten`, `clip`.

    Args:
        ratios: β at each row.
        weights: Survey weights, which multiply the result.
        clip: The most that a row may count, as a multiple of the mean (and of its survey weight).
        flatten: Takes β to this power, from 0 to 1.
        relative: The a, from 0 to 1, of the relative ratio β/(aβ + 1 − a), which is below 1/a.

    Examples:
        >>> dr.weights.from_ratios([1.0, 3.0]).tolist()
        [0.5, 1.5]
    """
    ratios, weights, _ = weighted("ratios", ratios, "weights", weights)
    checks.ratios("ratios", ratios, weights)
    clip, flatten, relative = _checked(clip, flatten, relative)
    if not checks.is_traced(relative) and relative == 0:  # which alone depends on their scale
        ratios = checks.rescaled(ratios)
    return _shaped(ratios, weights, clip, flatten, relative)


def _checked(clip: Any, flatten: Any, relative: Any) -> tuple[Any, Any, Any]:
    if clip is not None and not checks.is_traced(clip) and checks.positive("clip", clip) < 1:
        raise ValueError(f"clip is {clip}, but the weights average 1. Pass a limit such as 10.")
    return clip, checks.fraction("flatten", flatten), checks.fraction("relative", relative)


@jit
def _shaped(
    ratios: PerRow, weights: PerRow | None, clip: Scalar | None, flatten: Scalar, relative: Scalar
) -> PerRow:
    shares = normalized(weights, ratios)
    counts = (shares != 0) & (ratios != 0)
    ratios = jnp.where(counts, ratios.astype(shares.dtype), 1)
    ratios = nan_unless(
        ratios > 0, counts * (ratios / (relative * ratios + 1 - relative)) ** flatten
    )
    if clip is not None:
        # With the k largest at the limit, this scale gives mean 1. The right k needs the largest.
        order = jnp.argsort(-ratios)
        capped = jnp.cumsum(shares[order]) - shares[order]
        free = jax.lax.cumsum((shares * ratios)[order], reverse=True)
        scales = jnp.where(free > 0, 1 - clip * capped, 0) / jnp.where(free > 0, free, 1)
        ratios = jnp.minimum(jnp.max(scales) * ratios, clip)
    return shares * ratios / jnp.mean(shares * ratios)


def effective_size(weights: PerRowLike) -> Scalar:
    """(Σw)²/Σw²: how many unweighted rows would give a mean the same variance.

    Examples:
        >>> float(dr.weights.effective_size([1.0, 1.0, 0.0]))
        2.0
    """
    array = checks.vector("weights", weights)
    given = checks.weights("weights", array, len(array), signed=True)
    return kish_size(normalized(given, array))


def conformal_quantile(
    scores: PerRowLike,
    ratios: PerRowLike,
    new_ratios: PerRowLike,
    *,
    coverage: float = 0.9,
    weights: PerRowLike | None = None,
) -> Numbers:
    """For each new point from P, a bound that its score stays under with probability `coverage`.

    The method is that of Tibshirani, Barber, Candès and Ramdas (NeurIPS, 2019). The bound is
    one of the scores, or infinite where the calibration rows are too few to vouch for a point. A
    pure function. Scores that are more precise than JAX's floats give a NumPy array, or under a
    transformation the next float up.

    Args:
        scores: Such as the absolute residuals of a model, on calibration rows from Q.
        ratios: The ratio at those rows.
        new_ratios: The ratio at the new points, on the same scale.
        coverage: The wanted probability.
        weights: Survey weights of the calibration rows. With them the coverage is asymptotic.

    Examples:
        >>> float(dr.weights.conformal_quantile([1, 2, 3], [1, 1, 1], 1.0, coverage=0.75))
        3.0
    """
    same_order(scores=scores, ratios=ratios, weights=weights)
    ratios, weights, _ = weighted("ratios", ratios, "weights", weights)
    checks.ratios("ratios", ratios, weights)
    scores = checks.vector("scores", scores, len(ratios))
    checks.finite("scores", scores, weights)
    new_ratios = checks.positive("new_ratios", new_ratios, max_ndim=1, or_zero=True)
    if checks.scale_of(ratios) != 1:
        ratios, new_ratios = (each / checks.scale_of(ratios) for each in (ratios, new_ratios))
    coverage = checks.probability("coverage", coverage)
    dtype = float_dtype(scores, ratios)
    if not isinstance(scores, np.ndarray) or np.can_cast(scores.dtype, dtype):
        return _bounds(scores, ratios, new_ratios, coverage, weights)
    # Their ranks stand in for scores that are too precise.
    order = scores.argsort()
    ranks = _bounds(
        np.where(np.isnan(scores), np.nan, order.argsort()), ratios, new_ratios, coverage, weights
    )
    if not checks.is_traced(ranks):
        places = np.nan_to_num(np.asarray(ranks), posinf=len(scores)).astype(int)
        return np.where(np.isnan(ranks), np.nan, np.append(scores[order], np.inf)[places])
    rounded = scores.astype(dtype)
    rounded = np.where(rounded < scores, np.nextafter(rounded, np.inf), rounded)
    return _bounds(rounded, ratios, new_ratios, coverage, weights)


@jit
def _bounds(
    scores: PerRow, ratios: PerRow, new_ratios: Array, coverage: Scalar, weights: PerRow | None
) -> Array:
    scores = scores.astype(float_dtype(scores, ratios))
    order = scores.argsort()
    shares = normalized(weights, scores)
    below = jnp.cumsum(jnp.where(shares == 0, 0, shares * ratios)[order])
    # The new point's own mass stands at infinity. Rounding must not push an exact rank up by one.
    needed = coverage * (below[-1] + new_ratios / kish_size(shares))
    ranks = jnp.searchsorted(below, needed * (1 - 4 * jnp.finfo(scores.dtype).eps))
    is_valid = jnp.all((scores == scores) & (ratios >= 0), where=shares != 0) & (needed >= 0)
    return nan_unless(is_valid, jnp.append(scores[order], jnp.inf)[ranks])
