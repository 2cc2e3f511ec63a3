"""A model's metrics, as functions of rows with masses, and each row's influence on them.

A row has a score, a mass, and a `total`: its mass times its outcome. Keeping those two apart lets a
row stand for a predicted outcome, or for a residual alone, with no mass.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from drrkhs._data import listed
from drrkhs._util import checks

SUREST = float(np.finfo(float).eps)  # how near 0 or 1 a chance counts as, as in scikit-learn
# Of a label y, whether its row is flagged, and its chance: E[first]/E[second], both linear in y.
QUOTIENTS: dict[str, Callable[..., tuple[Any, Any]]] = {
    "accuracy": lambda y, flag, _: (y * flag + (1 - y) * (1 - flag), 1),
    "precision": lambda y, flag, _: (y * flag, flag),
    "recall": lambda y, flag, _: (y * flag, y),
    "f1": lambda y, flag, _: (2 * y * flag, y + flag),
    "log_loss": lambda y, _, chance: (-y * np.log(chance) - (1 - y) * np.log1p(-chance), 1),
}
ERRORS = {"absolute_error": 1, "squared_error": 2}  # powers
NAMES = *QUOTIENTS, "auc", *ERRORS


class Tangent(NamedTuple):
    """A metric's value. A row with the outcome u has the influence `level` + `slope` · u on it."""

    value: float
    level: np.ndarray
    slope: np.ndarray

    def __call__(self, outcomes: np.ndarray) -> np.ndarray:
        return self.level + self.slope * outcomes


class Metric(NamedTuple):
    """All of it is at the rows of both samples.

    Attributes:
        unknowns: What only labels tell: a 0/1 label, a row's loss, or its absolute error.
        guesses: What the model itself expects them to be; 0 if it does not say.
        scores: One number for each row, which sums up the model's answer.
        tangent: From the masses and the totals.
        most: The largest outcome, and the largest value.
        power: Of the unknowns, which gives the outcomes.
    """

    unknowns: np.ndarray
    guesses: np.ndarray
    scores: np.ndarray
    tangent: Callable[[np.ndarray, np.ndarray], Tangent]
    most: tuple[float, float]
    power: int = 1

    @property
    def outcomes(self) -> np.ndarray:
        return self.unknowns**self.power

    def predicted(self, unknowns: np.ndarray, masses: np.ndarray) -> np.ndarray:
        """The outcomes, from predicted unknowns and the masses of the rows with labels.

        A few rows would decide a regression of squares. So E e² is taken to be in proportion to
        (E|e|)², as it is for errors of any one shape.
        """
        if self.power == 1:
            return unknowns
        powers = unknowns**self.power
        return powers * (masses @ np.nan_to_num(self.outcomes)) / (masses @ powers or 1)


def metric_of(name: str, y: np.ndarray, scores: np.ndarray, threshold: float) -> Metric:
    """`y` is NaN where it is unknown."""
    if scores.ndim == 2:
        return _of_classes(name, y, scores)
    if name in ERRORS:
        return Metric(abs(y - scores), 0 * scores, scores, _mean, (np.inf, np.inf), ERRORS[name])
    guesses = scores * _are_chances(scores)
    if name == "auc":
        return Metric(y, guesses, scores, partial(_auc, scores), (1, 1))
    chances = scores.clip(SUREST, 1 - SUREST)
    at_0, at_1 = (QUOTIENTS[name](label, 1.0 * (scores >= threshold), chances) for label in (0, 1))
    most = np.inf if name == "log_loss" else 1
    return Metric(y, guesses, scores, partial(_quotient, at_0, at_1), (1, most))


def _of_classes(name: str, y: np.ndarray, chances: np.ndarray) -> Metric:
    classes = np.nan_to_num(y).astype(int)
    if name == "accuracy":
        top = chances.max(axis=1)
        hits = np.where(np.isnan(y), np.nan, chances.argmax(axis=1) == classes)
        return Metric(hits, top, top, _mean, (1, 1))
    losses = -np.log(chances[np.arange(len(y)), classes].clip(SUREST))
    entropy = special.entr(chances).sum(axis=1)
    return Metric(np.where(np.isnan(y), np.nan, losses), entropy, entropy, _mean, (np.inf, np.inf))


def _quotient(at_0: tuple, at_1: tuple, masses: np.ndarray, totals: np.ndarray) -> Tangent:
    above, below = (
        np.sum(zero * (masses - totals) + one * totals)
        for zero, one in zip(at_0, at_1, strict=True)
    )
    below = below if below > 0 else np.nan
    value = above / below
    zero, one = ((first - value * second) / below + 0 * masses for first, second in (at_0, at_1))
    return Tangent(float(value), zero, one - zero)


_mean = partial(_quotient, (0, 1), (1, 1))


def _auc(scores: np.ndarray, masses: np.ndarray, totals: np.ndarray) -> Tangent:
    """The chance that a positive outscores a negative, with the influence of DeLong et al."""
    places = np.unique(scores, return_inverse=True)[1]
    by_class = np.array([np.bincount(places, each) for each in (masses - totals, totals)])
    sizes = by_class.sum(axis=1)
    sizes = np.where(sizes > 1e-12, sizes, np.nan)
    negatives_below, positives_below = (by_class.cumsum(axis=1) - by_class / 2) / sizes[:, None]
    value = by_class[1] @ negatives_below / sizes[1]
    zero = (1 - positives_below[places] - value) / sizes[0]
    one = (negatives_below[places] - value) / sizes[1]
    return Tangent(float(value), zero, one - zero)


def checked_names(metric: Any) -> list[str]:
    names = list(metric) if isinstance(metric, list | tuple) else [metric]
    if not names or not all(isinstance(name, str) and name in NAMES for name in names):
        raise ValueError(
            f"metric is {metric!r}. Pass one of {', '.join(NAMES)}, or a list of them."
        )
    return names


def checked_scores(
    argument: str, given: object, weights: np.ndarray, names: list[str]
) -> np.ndarray:
    """A score for each row, or the chances of three classes or more."""
    scores = np.asarray(checks.vector(argument, given, len(weights), max_ndim=2), float)
    scores = scores[:, 0] if scores.shape[1:] == (1,) else scores
    checks.finite(argument, scores, weights)
    used = scores[weights > 0]
    if scores.ndim == 2 and not np.allclose(used.sum(axis=1), 1, atol=0.02):
        raise ValueError(
            f"{argument} has {scores.shape[1]} columns that do not sum to 1. Pass one score for "
            "each row, or the chance of each class, as from predict_proba."
        )
    if (scores.ndim == 2 or "log_loss" in names) and not _are_chances(used):
        raise ValueError(
            f"{argument} runs from {used.min():g} to {used.max():g}. Pass chances, from 0 to 1."
        )
    if scores.shape[1:] == (2,):
        return scores[:, 1]
    if scores.ndim == 2 and (others := set(names) - {"accuracy", "log_loss"}):
        raise ValueError(
            f"{argument} has {scores.shape[1]} classes, and {listed(others)} takes one score. "
            f"Judge one class k against the rest, with {argument}[:, k] and the labels y == k."
        )
    return scores


def checked_labels(
    argument: str, given: object, weights: np.ndarray, names: list[str], classes: int
) -> np.ndarray:
    cure = (
        "Pass 1 or True for the class that the scores speak for, and 0 for the other, as with "
        f"{argument} == 'yes'. For a regression, pass metric='absolute_error' or 'squared_error'."
        if classes == 2
        else f"Pass each row's column of the scores, from 0 to {classes - 1}."
    )
    is_classifier = not ERRORS.keys() >= set(names)
    if is_classifier and any(isinstance(label, str) for label in np.ravel(np.asarray(given))):
        raise TypeError(f"{argument} holds text. {cure}")
    y = np.asarray(checks.vector(argument, given, len(weights)), float)
    checks.finite(argument, y, weights)
    if is_classifier and (odd := np.setdiff1d(y[weights > 0], np.arange(classes))).size:
        raise ValueError(f"{argument} holds the label {odd[0]:g}. {cure}")
    return y


def odd_threshold(names: list[str], scores: np.ndarray, threshold: float) -> list[str]:
    """A warning if margins or percentages are cut where chances would be."""
    is_used = not {"accuracy", "precision", "recall", "f1"}.isdisjoint(names)
    warning = (
        f"threshold is 0.5, but the scores run from {scores.min():.3g} to {scores.max():.3g}, so "
        "they are no chances. Pass the threshold that the model is used with."
    )
    return [warning] * (is_used and threshold == 0.5 and not _are_chances(scores))


def _are_chances(scores: np.ndarray) -> bool:
    return bool(scores.min() >= 0 and scores.max() <= 1)
