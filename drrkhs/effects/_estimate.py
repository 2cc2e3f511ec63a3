"""`effects.estimate`: from propensity scores and a regression in each arm to an effect."""

import textwrap
from collections.abc import Hashable
from dataclasses import KW_ONLY
from functools import cache
from typing import Any, Literal, NamedTuple, Unpack

import jax
import numpy as np
import numpy.typing as npt
from scipy import special

from drrkhs._data import Data, as_table
from drrkhs._estimate import Given, Options, Overlap, Tuned, predictions, thin_evidence
from drrkhs._stats import Measurement, aipw, cross_fit, kish_size, truncated
from drrkhs._util import Weighted, checks, replace
from drrkhs.effects._study import Study
from drrkhs.weights._balance import balance_columns

FEW_ROWS = 10  # an arm that its weights leave worth fewer cannot correct the regression
TARGETS = {
    "all": "everyone",
    "treated": "the treated",
    "controls": "the controls",
    "overlap": "those who could be in any arm",
}
ASSUMPTIONS = (
    "It assumes that x holds every common cause of the treatment and the outcome, and nothing that "
    "the treatment changed; that each of those people could have been in either arm; and that "
    "nobody's treatment changes another's outcome."
)


def estimate(
    x: Data,
    treatment: npt.ArrayLike,
    y: npt.ArrayLike,
    *,
    target: Literal["all", "treated", "controls", "overlap"] = "all",
    control: Hashable = None,
    groups: npt.ArrayLike | None = None,
    weights: npt.ArrayLike | None = None,
    folds: int = 5,
    confidence: float = 0.95,
    **options: Unpack[Given],
) -> Any:
    """The mean effect of a treatment on `y`, if `x` holds all that confounds it.

    A kernel regression in each arm predicts the outcome, and weights from the ratio of the arms
    correct it with its residuals (AIPW). That is doubly robust, except for the "overlap" target,
    which the propensity score defines and so must get right. A row's weight comes from a fit
    without it. So do the coefficients behind its residual, but their kernel has seen every row.

    Args:
        x: What was known of each row before the treatment, as in `drrkhs.estimate`.
        treatment: Each row's arm: booleans, numbers or text.
        y: Each row's outcome. For a 0/1 outcome the effect is a difference of risks.
        target: Whom the effect is on: "all" (the ATE), the "treated" (ATT), the "controls" (ATC),
            or the "overlap" population (ATO), in which a row counts as much as its arm was in
            doubt.
        control: The arm that the others are compared with. By default False, 0, or the lowest
            number; arms that are text need it.
        groups: A label for each row, such as its clinic. Rows with one label may be dependent.
        weights: Survey weights, on any scale. A weight of 0 removes a row.
        folds: The folds of cross-fitting.
        confidence: The interval's level.
        **options: Those of `drrkhs.estimate`, for the ratio of the arms.

    Returns:
        An `Effect`. For more than two arms, a dict with one for each arm but the control. If the
        arms overlap too little, its interval is open; that of a 0/1 outcome widens by the share
        that an arm does not cover.

    Warns:
        FitWarning: If the effect rests on extrapolation, or on a few heavy weights. The result's
            `note` repeats it.

    Examples:
        >>> x = dr.datasets.gaussians(0.0).sample(400)[0][:, 0]
        >>> treated = x + x[::-1] > 0
        >>> round(dr.effects.estimate(x, treated, x + 2 * treated).value, 1)
        2.0
    """
    settings = Options(options)
    folds = checks.count("folds", folds, minimum=2)
    confidence = checks.probability("confidence", confidence)
    if target not in list(TARGETS):
        raise ValueError(f"target is {target!r}. Pass one of {list(TARGETS)}.")
    study = Study.of(x, treatment, y, control, weights, groups, settings)
    checks.warn(*study.notes)
    analysis = Analysis(study, settings, folds)
    effects = {
        label: analysis.effect(arm, target, confidence)
        for arm, label in enumerate(study.labels[1:], 1)
    }
    return effects if len(effects) > 1 else effects.popitem()[1]


class Effect(Measurement):
    """The mean outcome under an arm less that under the control. `note` says what it assumes.

    Attributes:
        means: Those two means in the target population, the arm's first.
        weights: For each row of `x`, the weight that makes its arm stand for the target, with its
            survey weight. They average 1 within each of the two arms, and are 0 in any other.
        balance: The table of `weights.balance` for these weights, with the arm as P.
        balance_before: The same with the survey weights alone.
    """

    _: KW_ONLY
    means: tuple[float, float]
    weights: np.ndarray
    balance: Any
    balance_before: Any

    def __repr__(self) -> str:
        return f"{Measurement.__repr__(replace(self, note=''))}\n{textwrap.fill(self.note, 98)}"


class Side(NamedTuple):
    """One arm, as it stands for the target. The arrays cover all rows."""

    predictions: np.ndarray  # of the outcome under this arm
    weights: np.ndarray  # 0 outside the arm
    leeway: float  # by which the rows that this arm does not cover could move its mean
    warnings: list[str]


class Analysis:
    """The fits that all of a study's effects share."""

    def __init__(self, study: Study, options: Options, folds: int) -> None:
        self.study = study
        self.options = options
        log_ratios = cross_fit(study.samples.clusters.folds(folds, options.seed), self._log_ratios)
        log_shares = np.log(np.bincount(study.arms, study.everyone.weights))
        self.log_propensities = special.log_softmax(log_ratios + log_shares, axis=1)
        self.predictions = cache(self._predictions)

    def effect(self, arm: int, target: str, confidence: float) -> Effect:
        study = self.study
        clusters = study.everyone.groups
        log_tilt, members = self._population(target, arm)
        treated, control = sides = [
            self._side(a, log_tilt, members, TARGETS[target]) for a in (arm, 0)
        ]
        # An arm that is the target shows its own outcomes, and has nothing to correct.
        corrections = [
            (Weighted(sign * study.y, side.weights, clusters), sign * side.predictions)
            for sign, side in zip((1, -1), sides, strict=True)
            if side.predictions is not study.y
        ]
        gains = Weighted(treated.predictions - control.predictions, members, clusters)
        result = jax.tree.map(float, aipw(gains, *corrections).measured(confidence))
        first, second = (
            np.average(side.predictions, weights=members)
            + np.average(study.y - side.predictions, weights=side.weights)
            for side in sides
        )

        warnings = treated.warnings + control.warnings
        for each in (arm, 0):
            name = f"In the arm {study.labels[each]!r}, y"
            warnings += thin_evidence(name, study.y[study.arms == each])
        checks.warn(*warnings)
        what = f"The mean effect of {study.labels[arm]!r} against {study.labels[0]!r}"
        leeway = float(treated.leeway + control.leeway)
        weights = treated.weights + control.weights
        return Effect(
            value=result.value,
            stderr=result.stderr,
            interval=(result.interval[0] - leeway, result.interval[1] + leeway),
            note=" ".join([f"{what}, on {TARGETS[target]}.", ASSUMPTIONS, *study.notes, *warnings]),
            means=(float(first), float(second)),
            weights=np.bincount(study.rows, weights, len(study.table)),
            balance=self._balance(arm, weights),
            balance_before=self._balance(arm, study.everyone.weights),
        )

    def _log_ratios(self, is_held: np.ndarray) -> np.ndarray:
        """Of each arm to the controls, at the rows that are held out."""
        arms = self.study.arms
        log_ratios = np.zeros((is_held.sum(), len(self.study.labels)))
        for arm in range(1, len(self.study.labels)):
            # A small arm may lie in this fold alone, and is then fitted as it is.
            own = (arms == arm) & (~is_held | (np.sum(arms[~is_held] == arm) < 2))
            fit = Tuned.of(self.study.samples.where(own | (arms == 0) & ~is_held), self.options)
            log_ratios[:, arm] = fit.log_ratio(self.study.everyone.x[is_held])
        return log_ratios

    def _population(self, target: str, arm: int) -> tuple[np.ndarray, np.ndarray]:
        """A target has the density of all rows times h(x) (Li, Morgan and Zaslavsky, 2018).

        This gives log h; and weights of the rows that make the same population, and to first order
        do not depend on errors in the propensity scores e.
        """
        logs = self.log_propensities
        arms = self.study.arms
        survey = self.study.everyone.weights
        if target == "all":
            return np.zeros(len(arms)), survey
        if target == "overlap":  # h = 1/Σ(1/e), which for two arms is e (1 − e)
            log_tilt = -special.logsumexp(-logs, axis=1)
            return log_tilt, survey * np.exp(2 * (log_tilt - logs[np.arange(len(arms)), arms]))
        own = arm if target == "treated" else 0
        return logs[:, own], survey * (arms == own)

    def _side(self, arm: int, log_tilt: np.ndarray, members: np.ndarray, who: str) -> Side:
        own = self.study.arms == arm
        if np.array_equal(members > 0, own):
            return Side(self.study.y, members / members[own].mean(), 0.0, [])
        survey = self.study.everyone.weights[own]
        log_ratios = log_tilt - self.log_propensities[:, arm]
        log_ratios -= special.logsumexp(log_ratios[own], b=survey / survey.sum())
        target = Weighted(log_ratios[members > 0], members[members > 0])
        weights = np.zeros(len(own))
        weights[own] = truncated(Weighted(log_ratios[own], survey), target)
        overlap = Overlap.of(target.weights, target.values, log_ratios[own])
        name = repr(self.study.labels[arm])
        warnings = _concerns(overlap, survey * np.exp(log_ratios[own]), name, who)
        return Side(self.predictions(arm), weights, overlap.bounded(self.study.y)[0], warnings)

    def _predictions(self, arm: int) -> np.ndarray:
        study = self.study
        own = study.arms == arm
        others = special.logsumexp(np.delete(self.log_propensities, arm, axis=1), axis=1)
        log_odds = self.log_propensities[:, arm] - others
        values = np.empty(len(own))
        values[own], values[~own] = predictions(
            study.samples.encoding, study.everyone.take(own), study.everyone.x[~own],
            np.r_[log_odds[own], log_odds[~own]], self.options, study.y[own],
        )  # fmt: skip
        return values

    def _balance(self, arm: int, weights: np.ndarray) -> Any:
        sides = [self.study.arms == each for each in (arm, 0)]
        p, q = (self.study.table.take("x", self.study.rows[side]) for side in sides)
        both = ((weights[side], self.study.everyone.weights[side]) for side in sides)
        return as_table(balance_columns(p, q, *both)[0], p.library)


def _concerns(overlap: Overlap, weights: np.ndarray, arm: str, who: str) -> list[str]:
    if overlap.is_poor:
        return [
            f"The arms overlap too little: {overlap.uncovered:.0%} of {who} are unlike any row of "
            f"the arm {arm}, so their outcome under it is an extrapolation. Pass "
            'target="overlap", or keep to the rows that could be in either arm.'
        ]
    size = kish_size(weights)
    if size < min(FEW_ROWS, len(weights) / 4):
        return [
            f"The arms overlap too little: a few rows of the arm {arm} carry nearly all of its "
            f"weight, so it is worth about {size:.1f} rows, and the effect rests on the regression "
            "alone. Keep to the rows that could be in either arm."
        ]
    return []
