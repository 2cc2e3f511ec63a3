"""Importance weights."""

from collections.abc import Hashable, Iterable, Sequence

import jax
import jax.numpy as jnp
import numpy as np
import numpy.typing as npt

from drrkhs._data import Data, Encoding, digest, listed
from drrkhs._estimate import Estimate, cross_fit, encoded
from drrkhs._util import (
    checks,
    compiled,
    float_dtype,
    kish_size,
    nan_unless,
    normalized,
    padded,
    same_order,
)
from drrkhs._util.shapes import PerRow, PerRowLike, Scalar, ScalarLike
from drrkhs.weights._tilting import Conditions, check_count, tilted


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

    Args:
        estimate: The result of `drrkhs.estimate`.
        x_q: Rows from Q.
        weights_q: Their survey weights, which the result includes. By default those of the fit.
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
    inside = encoded(estimate)
    fitted, table = inside.fingerprint_q, inside.encoding.read("x_q", x_q)
    inherits = weights_q is None and counts_q is None and fitted.weights is not None
    if inherits and len(np.asarray(fitted.weights)) != len(table):
        raise _unknown_weights()
    if len(table) == 0:
        return np.ones(0)
    same_order(weights_q=weights_q, counts_q=counts_q)
    survey = table.weights("weights_q", fitted.weights if inherits else weights_q)
    survey = survey * table.counts("counts_q", counts_q)
    survey, used = survey / survey.max(), survey > 0
    x = inside.encoding.encode(table, used)
    if inherits and digest(x) != fitted.digest:
        raise _unknown_weights()

    ratios = np.ones(len(table))
    if folds is None:
        ratios[used] = np.exp(inside.log_ratio(x))
    elif digest(x) == fitted.digest:
        samples, options = inside.fitted()
        held_out = cross_fit(samples, options, checks.count("folds", folds, minimum=2))[1][0]
        ratios[used] = np.exp(held_out[samples.q.source[samples.q.source >= 0]])
    else:
        raise ValueError("folds needs x_q to be the fitted sample. Other rows need no folds.")
    shaped = from_ratios(
        padded(ratios), weights=padded(survey), clip=clip, flatten=flatten, relative=relative
    )
    weights = np.asarray(shaped, float)[: len(table)]
    weights /= weights.sum()
    if columns := _exact_columns(inside.encoding, exact):
        start = np.maximum(weights[used], 1e-30 * survey[used])  # float32 may have rounded to 0
        most = np.inf if clip is None else clip * survey[used] / survey.sum()
        x = inside.encoding.unrounded().encode(table, used, warn=lambda _: None)  # said above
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
    if unknown := [name for name in exact if name not in places]:
        raise ValueError(
            f"exact names {listed(unknown)}, but the fit's columns are {listed(places)}. "
            "Pass some of those."
        )
    columns = [i for name in exact for i in range(places[name].start, places[name].stop)]
    check_count("exact", len(columns))
    return columns


def _unknown_weights() -> ValueError:
    return ValueError(
        "The estimate was fitted with weights_q or counts_q, and x_q is not that sample, in that "
        "order. Pass weights_q for these rows (ones, if they have no survey weights)."
    )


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
    ratios, weights = checks.ratios("ratios", ratios, "weights", weights)
    if clip is not None and not checks.is_traced(clip) and checks.positive("clip", clip) < 1:
        raise ValueError(f"clip is {clip}, but the weights average 1. Pass a limit such as 10.")
    flatten, relative = checks.fraction("flatten", flatten), checks.fraction("relative", relative)
    if not checks.is_traced(relative) and relative == 0:  # which alone depends on their scale
        ratios = checks.rescaled(ratios)
    return _shaped(ratios, weights, clip, flatten, relative)


@compiled
def _shaped(
    ratios: PerRow, weights: PerRow | None, clip: Scalar | None, flatten: Scalar, relative: Scalar
) -> PerRow:
    dtype = float_dtype(ratios)
    shares = normalized(weights, len(ratios), dtype)
    counts = (shares != 0) & (ratios != 0)
    ratios = jnp.where(counts, jnp.asarray(ratios, dtype), 1)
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
    given = checks.weights("weights", array, len(array))
    return kish_size(normalized(given, len(array), float_dtype(array)))
