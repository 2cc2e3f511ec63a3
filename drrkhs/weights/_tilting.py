"""The weights that are nearest to given ones, in KL, among those that meet linear conditions."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from scipy import sparse

from drrkhs._data import listed

TOLERANCE = 1e-10  # in standard deviations
STEPS, HALVINGS = 200, 40
MOST_CONDITIONS = 5000
LARGEST_EXPONENT = 50.0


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
    values, mixing, slack = conditions.values, conditions.mixing, conditions.slack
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
    values, mixing = sparse.hstack([values, ones], "csr"), np.vstack([mixing, -moves * slack])
    return replace(conditions, values=values, mixing=mixing)


def tilted(
    base: np.ndarray, conditions: Conditions, low: Any, high: Any, argument: str, cure: str
) -> np.ndarray:
    """Weights that sum to 1, from `base` that does, and lie between `low` and `high`.

    They are `base` times an exponential of the columns, cut at the bounds. That is the raking of
    Deville and Särndal (JASA, 1992), but they bound the factor on `base`, and we the weight itself.
    Newton's method finds the exponent, as the maximum of the concave dual.
    """
    values, mixing = conditions.values, conditions.mixing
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
        theta, (value, weights, free) = theta + step, trial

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


def _gram(values: Any, weights: np.ndarray) -> np.ndarray:
    if sparse.issparse(values):
        return (values.T @ (sparse.diags_array(weights) @ values)).toarray()
    return values.T @ (weights[:, None] * values)
