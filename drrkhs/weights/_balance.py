"""How alike two samples are after weighting, column by column."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import numpy.typing as npt

from drrkhs._data import Column, Data, Table, as_table, blank_rows, paired_columns, read, text_notes
from drrkhs._stats import moments, standardized_difference
from drrkhs._util import checks, same_order

FIGURES = "mean_p", "mean_q", "smd", "variance_ratio", "ks"
MOST_CATEGORIES = 2000


def balance(
    x_p: Data,
    x_q: Data,
    *,
    weights: npt.ArrayLike | None = None,
    weights_p: npt.ArrayLike | None = None,
    weights_q: npt.ArrayLike | None = None,
) -> Any:
    """A table of how far the weighted rows `x_q` are from `x_p`, for weights from any source.

    It has a row for each numeric column, for each category, and for a column's blank cells, which
    the figures of a number leave out. Dates are in seconds since 1970.

    Args:
        x_p: The target's sample, as in `drrkhs.estimate`.
        x_q: The sample that is weighted.
        weights: The weights of the rows of `x_q`, on any scale. By default `weights_q`.
        weights_p: Survey weights of `x_p`. In all three, a weight of 0 removes a row.
        weights_q: Survey weights of `x_q`, which `weights` include. They give Q before weighting.

    Returns:
        A DataFrame of the kind that was passed, or else a dict, with these columns:
        `column`; `mean_p` and `mean_q`, the weighted means or shares; `smd`, their difference over
        the root of the mean of both variances before weighting, so that `weights` cannot change the
        unit;
        `variance_ratio`, P's weighted variance over Q's; and `ks`, the largest gap between the
        weighted distribution functions. A figure that does not exist is NaN.

    Examples:
        >>> dr.weights.balance([0, 1, 1, 2], [0, 2], weights=[3, 1])["mean_q"].tolist()
        [0.5]
    """
    p, q = map(read, ("x_p", "x_q"), (x_p, x_q))
    same_order(weights=weights, weights_q=weights_q)
    survey_p = p.weights("weights_p", weights_p, signed=True)
    survey_q = q.weights("weights_q", weights_q, signed=True)
    judged = survey_q if weights is None else q.weights("weights", weights, signed=True)
    if len(q) and not np.any(judged * survey_q):
        raise ValueError("weights is 0 wherever weights_q is not. Pass weights that include those.")
    columns, notes = balance_columns(p, q, (survey_p, survey_p), (judged, survey_q))
    checks.warn(*notes)
    return as_table(columns, p.library or q.library)


def balance_columns(
    p: Table, q: Table, *given: Sequence[np.ndarray]
) -> tuple[dict[str, Any], list[str]]:
    """The columns of `balance`, and warnings about the tables.

    Each table is given the weights to be judged, and those that it had before.
    """
    used = [np.flatnonzero(np.all(both, axis=0)) for both in given]
    kept = [np.array(both)[:, at] for both, at in zip(given, used, strict=True)]
    notes = []
    for table, at in zip((p, q), used, strict=True):
        if len(table) == 0:
            raise ValueError(f"{table.argument} is empty. Pass at least one row.")
        notes += blank_rows(table.argument, table.columns.values(), at)
    rows: list[tuple[str, np.ndarray]] = []
    for name, sides in paired_columns(p, q, used):
        label = str(name) if p.named else f"column {name}"
        if sides[0].kind == "category":
            notes += text_notes(name, sides, [Counter(side.present) for side in sides])
            rows += _categories(label, sides, kept)
        else:
            for index in np.ndindex(sides[0].values.shape[1:]):  # a number is its only coordinate
                own = [replace(side, values=side.values[:, *index]) for side in sides]
                rows.append((label + str(list(index)) * bool(index), _number(own, kept)))
        if any(side.missing.any() for side in sides):
            blanks = [side.missing.astype(int) for side in sides]
            rows.append((f"{label} is blank", _flags(blanks, kept, 2)[1]))
    names, figures = zip(*rows, strict=True)
    return {"column": list(names), **dict(zip(FIGURES, np.transpose(figures), strict=True))}, notes


def _categories(label: str, sides: list[Column], weights: list[np.ndarray]) -> Iterator[tuple]:
    names = sorted({*sides[0].present, *sides[1].present})
    if len(names) > MOST_CATEGORIES:
        raise ValueError(
            f"Column {label!r} has {len(names):,} different values, and the limit is "
            f"{MOST_CATEGORIES:,}. Drop it, or convert it to numbers or times."
        )
    places = {name: place for place, name in enumerate(names)}
    codes = [np.array([places.get(v, len(names)) for v in side.values]) for side in sides]
    return zip(
        (f"{label} = {name}" for name in names),
        _flags(codes, weights, len(names) + 1),
        strict=False,
    )


def _flags(codes: list[np.ndarray], weights: list[np.ndarray], count: int) -> np.ndarray:
    """A row of figures for each code. Each sample has its weights after, and before."""
    shares = np.array([
        [np.bincount(own, each, count) / each.sum() for each in both]
        for own, both in zip(codes, weights, strict=True)
    ])  # fmt: skip
    both = np.stack([shares, np.abs(shares * (1 - shares))], axis=2)
    return _figures(both, np.abs(shares[0, 0] - shares[1, 0]))


def _number(sides: list[Column], weights: list[np.ndarray]) -> np.ndarray:
    is_single = any(side.values.dtype == np.float32 for side in sides)  # so that ties stay ties
    values = [side.present.astype("f4" if is_single else "f8").astype(float) for side in sides]
    present = [both[:, ~side.missing] for side, both in zip(sides, weights, strict=True)]
    both = [
        [moments(x, each) if len(x) else (np.nan, np.nan) for each in own]
        for x, own in zip(values, present, strict=True)
    ]
    place = np.unique(np.concatenate(values), return_inverse=True)[1]
    shares_p, shares_q = (after / after.sum() for after, _ in present)
    gaps = np.cumsum(np.bincount(place, np.r_[shares_p, -shares_q]))
    return _figures(np.array(both), min(np.abs(gaps).max(), 1) if all(map(len, values)) else np.nan)


def _figures(both: np.ndarray, ks: Any) -> np.ndarray:
    """From P's and Q's means and variances, each after weighting and before."""
    (p, before_p), (q, before_q) = both
    smd = standardized_difference(p[0] - q[0], before_p, before_q)
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.transpose([p[0], q[0], smd, p[1] / q[1], ks])
