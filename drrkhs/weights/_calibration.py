"""Weights that meet linear conditions, such as a target's margins, and change least in KL."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import numpy.typing as npt
from scipy import linalg, sparse

from drrkhs._data import (
    Column,
    Data,
    Field,
    blank_rows,
    case_twins,
    check_finite,
    common_kind,
    listed,
    read,
    read_cell,
)
from drrkhs._features import inverse_root
from drrkhs._util import checks

TOLERANCE = 1e-10  # in standard deviations
STEPS = 200
HALVINGS = 40
MOST_CONDITIONS = 5000
LARGEST_EXPONENT = 50.0
ROUNDING = 0.011  # by which published shares may miss a total of 1
COARSE = 0.01  # by which a share of two decimals, or of more, may be off
FINE = 0.001
BLOCK_CELLS = 2**22


@dataclass(frozen=True)
class Conditions:
    """The weighted mean of each column of `values @ mixing` is to be 0.

    `values` may be sparse. `names` has a name for each condition, for the error. `slack` says how
    far rounding may have moved each.
    """

    values: Any
    mixing: np.ndarray
    names: list[str]
    slack: np.ndarray = field(default_factory=lambda: np.zeros(0))


def check_count(argument: str, count: int) -> None:
    if count > MOST_CONDITIONS:
        raise ValueError(
            f"{argument} asks for {count:,} means and shares, and the limit is "
            f"{MOST_CONDITIONS:,}. Choose fewer columns, or merge categories."
        )


def reconciled(conditions: Conditions) -> Conditions:
    """Conditions that contradict each other within their slack, moved as little as ends that.

    Two crossed margins each imply the shares of what they have in common. Then a combination of
    the columns is the same in every row, and no weights can give it another mean.
    """
    values = conditions.values
    mixing = conditions.mixing
    slack = conditions.slack
    even = np.full(values.shape[0], 1 / values.shape[0])
    means = even @ values @ mixing
    spectrum, axes = np.linalg.eigh(
        mixing.T @ _gram(values, even) @ mixing - np.outer(means, means)
    )
    fixed = axes[:, spectrum < 1e-11].T
    if np.abs(fixed @ means).max(initial=0) < TOLERANCE:
        return conditions
    moves = np.linalg.lstsq(fixed * slack, fixed @ means)[0]
    if np.abs(moves).max() > 1:
        return conditions
    ones = sparse.csr_array(np.ones((len(even), 1)))
    values = sparse.hstack([values, ones], "csr")
    mixing = np.vstack([mixing, -moves * slack])
    return replace(conditions, values=values, mixing=mixing)


def tilted(
    base: np.ndarray, conditions: Conditions, low: Any, high: Any, argument: str, cure: str
) -> np.ndarray:
    """Weights that sum to 1, from `base` that does, and lie between `low` and `high`.

    They are `base` times an exponential of the columns, cut at the bounds. That is the raking of
    Deville and Särndal (JASA, 1992), but they bound the factor on `base`, and we the weight itself.
    Newton's method finds the exponent, as the maximum of the concave dual.
    """
    values = conditions.values
    mixing = conditions.mixing
    scales = np.sqrt(np.maximum(np.sum(mixing * (_gram(values, base) @ mixing), axis=0), 0))
    mixing = mixing / np.where(scales > 1e-7 * np.abs(mixing).max(axis=0), scales, np.inf)

    def dual(theta: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
        exponents = theta[0] + values @ (mixing @ theta[1:])
        free = base * np.exp(np.clip(exponents, -LARGEST_EXPONENT, LARGEST_EXPONENT))
        weights = np.clip(free, low, high)
        value = theta[0] + 1 + weights @ (np.log(weights / base) - 1 - exponents)
        return value, weights, weights * (weights == free)

    theta = np.zeros(1 + mixing.shape[1])
    value, weights, free = dual(theta)
    for _ in range(STEPS):
        slope = -np.r_[weights.sum() - 1, weights @ values @ mixing]
        if np.abs(slope).max() < TOLERANCE:
            return weights
        if value > -np.log(base.min()):  # no weights are so far from `base`
            break
        edge = free @ values @ mixing
        hessian = np.block(
            [[free.sum(), edge], [edge[:, None], mixing.T @ _gram(values, free) @ mixing]]
        )
        damping = 1e-3 * np.abs(slope).max() + 1e-12  # conditions may repeat each other
        step = np.linalg.solve(hessian + damping * np.eye(len(theta)), slope)
        for _ in range(HALVINGS):
            trial = dual(theta + step)
            if trial[0] >= value + 0.1 * slope @ step - 1e-13:
                break
            step /= 2
        theta = theta + step
        (value, weights, free) = trial

    # The exponent runs away along the conditions that are at odds.
    pulls = np.abs(theta[1:])
    guilty = {
        name
        for name, pull in zip(conditions.names, pulls, strict=True)
        if pull >= 0.2 * pulls.max()
    }
    raise ValueError(
        f"{argument} cannot be met: no weights of these rows match {listed(guilty)}"
        f"{' at once' * (len(guilty) > 1)}. {cure}"
    )


def unexplained(y: np.ndarray, conditions: Conditions, weights: np.ndarray) -> np.ndarray:
    """The residuals of each column of y on the conditions, by weighted least squares.

    Each is enlarged by its leverage, to the size of its noise. A row that a condition has to itself
    shows none of that, so it gets the others' root mean square, or else that of y.
    """
    shares = weights / weights.sum()
    values = conditions.values
    centre = shares @ values @ conditions.mixing
    covariance = conditions.mixing.T @ _gram(values, shares) @ conditions.mixing
    whitening = inverse_root(covariance - np.outer(centre, centre), 1e-10)
    blocks = np.array_split(np.arange(len(y)), 1 + len(y) * len(centre) // BLOCK_CELLS)
    mixing = conditions.mixing @ whitening
    gaps = y - shares @ y
    slopes = mixing.T @ (values.T @ (shares[:, None] * gaps))
    residuals = gaps - (values @ (mixing @ slopes) - centre @ whitening @ slopes)
    squares = [np.sum((values[at] @ mixing - centre @ whitening) ** 2, axis=1) for at in blocks]
    slack = 1 - shares * (1 + np.concatenate(squares))
    is_shown = slack > 1e-4
    residuals[is_shown] /= np.sqrt(slack[is_shown, None])
    typical = residuals[is_shown] if is_shown.any() else gaps
    signs = (-1.0) ** np.arange(np.sum(~is_shown))[:, None]
    residuals[~is_shown] = signs * np.sqrt(np.mean(typical**2, axis=0))
    return residuals


def _gram(values: Any, weights: np.ndarray) -> np.ndarray:
    if sparse.issparse(values):
        return (values.T @ (sparse.diags_array(weights) @ values)).toarray()
    return values.T @ (weights[:, None] * values)


def calibrate(
    x_q: Data,
    margins: Mapping[Any, Any],
    *,
    weights: npt.ArrayLike | None = None,
    bounds: tuple[float | None, float | None] | None = None,
) -> np.ndarray:
    """Weights with mean 1 that give the rows `x_q` these margins, and change as little as can be.

    The change is measured in KL, so for shares alone this is raking.

    Args:
        x_q: The sample, as in `drrkhs.estimate`. Columns without a margin are ignored.
        margins: For each column, its mean or a dict of its categories' shares. A margin is one of
            the filled-in cells, unless it gives the category None a share. Categories that are
            left out share what is left of 1. A total within 0.01 of 1 is taken for rounding.
            Margins that disagree by their rounding are met as nearly as they allow.
        weights: The weights to start from, such as a survey's design weights. A 0 stays 0.
        bounds: The least and the most that a weight of the result may be. Either may be None.

    Raises:
        ValueError: If margins cannot be met, or name what `x_q` lacks. It says which.

    Examples:
        >>> dr.weights.calibrate({"sex": list("fmmm")}, {"sex": {"f": 0.5, "m": 0.5}}).round(2)
        array([2.  , 0.67, 0.67, 0.67])
    """
    return calibrated(x_q, margins, weights, bounds)[0]


def calibrated(
    x_q: Data, margins: Mapping[Any, Any], weights: npt.ArrayLike | None, bounds: Any
) -> tuple[np.ndarray, np.ndarray, Conditions]:
    """The weights; a mask of the rows that had any, and the conditions on those."""
    if not hasattr(margins, "items") or len(margins) == 0:
        raise TypeError("margins must be a dict, as {'age': 47.5, 'sex': {'f': 0.51, 'm': 0.49}}.")
    margins = dict(margins.items())
    table = read("x_q", x_q, list(margins))
    absent = [name for name in margins if name not in table.columns]
    if absent:
        raise ValueError(
            f"margins names {listed(absent)}, but x_q has no such column. Use its column names, or "
            "positions for an array."
        )
    if len(table) == 0:
        raise ValueError("x_q is empty. Pass at least one row.")
    base = table.weights("weights", weights)
    used = base > 0
    check_count("margins", sum(len(m) if hasattr(m, "items") else 1 for m in margins.values()))
    checks.warn(*blank_rows("x_q", table.columns.values(), np.flatnonzero(used)))
    parts = [
        _shares(name, table.columns[name].take(used), dict(margin.items()))
        if hasattr(margin, "items")
        else _mean(name, table.columns[name].take(used), margin, used)
        for name, margin in margins.items()
    ]
    conditions = Conditions(
        sparse.hstack([part.values for part in parts], "csr"),
        linalg.block_diag(*(part.mixing for part in parts)),
        [name for part in parts for name in part.names],
        np.concatenate([part.slack for part in parts]),
    )
    if len(parts) > 1:
        conditions = reconciled(conditions)
    low, high = _checked_bounds(bounds, len(table) / used.sum()) / len(table)
    cure = "Drop a margin or merge rare categories" + ", or widen the bounds" * (bounds is not None)
    start = base[used] / base.max()
    result = np.zeros(len(table))
    result[used] = len(table) * tilted(
        start / start.sum(), conditions, low, high, "margins", f"{cure}."
    )
    result = result if bounds is None else np.where(used, np.clip(result, *bounds), 0)
    return result, used, conditions


def _checked_bounds(bounds: Any, mean: float) -> np.ndarray:
    if bounds is None:
        return np.array([0, np.inf])
    if np.shape(bounds) != (2,):
        raise TypeError(f"bounds is {bounds!r}. Pass the least and the most, such as (0.2, 5).")
    low = bounds[0] or 0
    high = np.inf if bounds[1] is None else bounds[1]
    if not 0 <= low <= mean <= high:
        raise ValueError(
            f"bounds is {bounds!r}, but the positive weights average {mean:.3g}. Pass bounds on "
            "either side of that, such as (0.2, 5)."
        )
    return np.array([low, high], float)


def _mean(name: Hashable, column: Column, margin: Any, used: np.ndarray) -> Conditions:
    given = read_cell(f"margins[{name!r}]", margin)
    if given.kind == "category" or given.missing.any():
        raise TypeError(f"margins[{name!r}] is {margin!r}. Pass a mean, or a dict of shares.")
    column = Field(name, given.kind, zoned=given.zoned).conformed(column, "x_q", "margins")
    check_finite("x_q", name, column, used)
    gaps = np.where(column.missing, 0, column.values - given.values.astype(float))
    reach = gaps[~column.missing]
    if len(reach) == 0 or reach.min() > 0 or reach.max() < 0:
        state = "blank" if len(reach) == 0 else "higher" if reach.min() > 0 else "lower"
        raise ValueError(
            f"margins[{name!r}] cannot be met: it is {margin}, and every row of x_q is {state}. "
            "Check its units."
        )
    scaled = gaps[:, None] / (np.abs(gaps).mean() or 1)
    return Conditions(sparse.csr_array(scaled), np.ones((1, 1)), [str(name)], np.array([COARSE]))


def _shares(name: Hashable, column: Column, margin: dict[Any, Any]) -> Conditions:
    argument = f"margins[{name!r}]"
    categories = list(margin)
    shares = np.array(list(margin.values()), float)
    if not (len(shares) and np.all(shares >= 0) and shares.sum() <= 1 + ROUNDING):
        raise ValueError(
            f"{argument} has shares that are negative or blank, or sum to {shares.sum():g}. Pass "
            "shares of 1: divide percentages or head counts by their total."
        )
    is_coarse = np.allclose(shares, shares.round(2), rtol=0, atol=1e-9)
    slack = np.minimum(COARSE if is_coarse else FINE, shares / 2)
    if column.kind == "vector":
        raise TypeError(f"{argument} gives shares, but that column holds vectors. Drop the margin.")
    column = common_kind(name, column, column)[0]
    codes, counted = _codes(argument, column, categories)
    rows = np.bincount(codes[counted], minlength=len(shares) + 1)
    unknown = [c for c, share, n in zip(categories, shares, rows, strict=False) if share and not n]
    if unknown:
        raise ValueError(
            f"{argument} names {listed(unknown)}, which no row of x_q has. It has "
            f"{listed(set(column.present.tolist()))}. Check the spelling, or merge categories."
        )
    if rows[-1] == 0 and shares.sum() >= 1 - ROUNDING:
        shares /= shares.sum()
    elif rows[-1] == 0:
        raise ValueError(
            f"{argument} names every category of x_q, but its shares sum to {shares.sum():g}. "
            "Merge the missing categories into others, or divide by that sum."
        )
    elif shares.sum() >= 1 - 1e-9:
        others = set(column.values[counted & (codes == len(shares))].tolist())
        raise ValueError(
            f"{argument} leaves no share for {listed(others)}, which x_q has. Merge them into a "
            "category, or give them the share 0 to drop their rows."
        )
    flags = sparse.csr_array(
        (counted * 1.0, (np.arange(len(codes)), codes)), (len(codes), len(rows))
    )
    mixing = np.eye(len(rows), len(shares)) - shares
    return Conditions(flags, mixing, [str(name)] * len(shares), slack)


def _codes(argument: str, column: Column, categories: list[Any]) -> tuple[np.ndarray, np.ndarray]:
    """Each row's place among `categories`, or their number; and the rows that the shares are of."""
    cells = (read_cell(argument, category, column.kind) for category in categories)
    places = {None if cell.missing[0] else cell.values[0]: i for i, cell in enumerate(cells)}
    if len(places) < len(categories):
        raise ValueError(f"{argument} names a category twice, in two spellings. Keep one.")
    for twins in case_twins(column.present) if column.kind == "category" else ():
        if 0 < len(places.keys() & twins) < len(twins):
            raise ValueError(
                f"x_q has the labels {listed(twins)}, which differ only in case, and {argument} "
                "does not name them all. Spell them alike, or give each its share."
            )
    if column.values.dtype == np.float32:
        places = {float(np.float32(k)) if isinstance(k, float) else k: i for k, i in places.items()}
    codes = np.array([places.get(value, len(places)) for value in column.values.tolist()])
    codes[column.missing] = places.get(None, 0)
    return codes, ~column.missing | (None in places)
