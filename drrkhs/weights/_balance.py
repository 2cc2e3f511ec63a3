"""How alike two samples are after weighting, column by column."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import numpy.typing as npt

from drrkhs._data import Column, Data, Table, as_table, paired_columns, read
from drrkhs._estimate import common_spread

FIGURES = "mean_p", "mean_q", "smd", "variance_ratio", "ks"
MOST_CATEGORIES = 2000


def balance(
    x_p: Data,
    x_q: Data,
    *,
    weights: npt.ArrayLike | None = None,
    weights_p: npt.ArrayLike | None = None,
) -> Any:
    """A table of how far the weighted rows `x_q` are from `x_p`, for weights from any source.

    It has a row for each numeric column, for each category, and for a column's blank cells, which
    the figures of a number leave out. Dates are in seconds since 1970.

    Args:
        x_p: The target's sample, as in `drrkhs.estimate`.
        x_q: The sample that is weighted.
        weights: The weights of the rows of `x_q`, on any scale. By default they are equal.
        weights_p: The same for `x_p`.

    Returns:
        A DataFrame of the kind that was passed, or else a dict, with these columns:
        `column`; `mean_p` and `mean_q`, the weighted means or shares; `smd`, their difference over
        the root of the mean of both unweighted variances, so that weights cannot change the unit;
        `variance_ratio`, P's weighted variance over Q's; and `ks`, the largest gap between the
        weighted distribution functions. A figure that does not exist is NaN.

    Examples:
        >>> dr.weights.balance([0, 1, 1, 2], [0, 2], weights=[3, 1])["mean_q"].tolist()
        [0.5]
    """
    p, q = read("x_p", x_p), read("x_q", x_q)
    columns = balance_columns(
        p, q, p.weights("weights_p", weights_p), q.weights("weights", weights)
    )
    return as_table(columns, p.library or q.library)


def balance_columns(p: Table, q: Table, *weights: np.ndarray) -> dict[str, Any]:
    """The columns of `balance`."""
    for table in p, q:
        if len(table) == 0:
            raise ValueError(f"{table.argument} is empty. Pass at least one row.")
    kept = [each / each.max() for each in weights]
    rows: list[tuple[str, np.ndarray]] = []
    for name, sides in paired_columns(p, q, [np.arange(len(p)), np.arange(len(q))]):
        label = str(name) if p.named else f"column {name}"
        if sides[0].kind == "category":
            rows += _categories(label, sides, kept)
        else:
            rows.append((label, _number(sides, kept)))
        if any(side.missing.any() for side in sides):
            blanks = [side.missing.astype(int) for side in sides]
            rows.append((f"{label} is blank", _flags(blanks, kept, 2)[1]))
    figures = np.array([row for _, row in rows]).T
    return {"column": [name for name, _ in rows], **dict(zip(FIGURES, figures, strict=True))}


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
    """A row of figures for each code."""
    plain = np.array([np.bincount(own, minlength=count) / len(own) for own in codes])
    shares = np.array(
        [np.bincount(c, w, count) / w.sum() for c, w in zip(codes, weights, strict=True)]
    )
    ks = np.abs(shares[0] - shares[1])
    return _figures((shares, np.abs(shares * (1 - shares))), (plain, plain * (1 - plain)), ks)


def _number(sides: list[Column], weights: list[np.ndarray]) -> np.ndarray:
    values = [side.present.astype(float) for side in sides]
    shares = [w[~side.missing] for side, w in zip(sides, weights, strict=True)]
    shares = [share / (share.sum() or 1) for share in shares]
    moments = np.full((4, 2), np.nan)
    for side, (x, share) in enumerate(zip(values, shares, strict=True)):
        if share.any():
            origin, x = x[0], x - x[0]  # so that a constant has no variance at all
            mean = share @ x
            moments[:, side] = origin + mean, share @ (x - mean) ** 2, origin + x.mean(), x.var()
    place = np.unique(np.concatenate(values), return_inverse=True)[1]
    gaps = np.cumsum(np.bincount(place, np.r_[shares[0], -shares[1]]))
    ks = min(np.abs(gaps).max(), 1) if all(map(np.any, shares)) else np.nan
    return _figures(moments[:2], moments[2:], ks)


def _figures(weighted: Any, plain: Any, ks: Any) -> np.ndarray:
    """From both samples' means and variances, with their weights and without."""
    means, variances = weighted
    smd = (means[0] - means[1]) / common_spread(*plain)
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.transpose([*means, smd, variances[0] / variances[1], ks])
