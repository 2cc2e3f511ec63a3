"""Combine the chances of the arms and the regressions within them into effects."""

from typing import Any, NamedTuple

import jax
import numpy as np
from scipy.special import logsumexp

from drrkhs._data import as_table
from drrkhs._estimate import Options, Overlap, predictions
from drrkhs._util import checks, kish_size, padded, sum_of_means
from drrkhs.effects._propensity import TARGETS, Population, log_chances
from drrkhs.effects._result import Effect
from drrkhs.effects._study import Study
from drrkhs.weights._balance import Weighting, balance_columns
from drrkhs.weights._remainder import leeway, thin_evidence, truncated, unseen_variance

FEW_ROWS = 10  # an arm that its weights leave worth fewer cannot correct the regression
ASSUMPTIONS = (
    "It assumes that x holds every common cause of the treatment and the outcome, and nothing that "
    "the treatment changed; that each of those people could have been in either arm; and that "
    "nobody's treatment changes another's outcome."
)


class Side(NamedTuple):
    """One arm, as it stands for a population. The arrays cover all rows."""

    outcomes: np.ndarray  # under this arm, as predicted
    residuals: np.ndarray
    weights: np.ndarray  # 0 outside the arm
    unseen: float  # the variance that the residuals do not show
    leeway: float  # by which the rows that this arm does not cover could move its mean
    warnings: list[str]

    def mean(self, members: np.ndarray) -> float:
        correction = np.average(self.residuals, weights=self.weights)
        return np.average(self.outcomes, weights=members) + correction


class Analysis:
    """The fits that all of a study's effects share."""

    def __init__(self, study: Study, options: Options, folds: int) -> None:
        self.study, self.everyone, self.options = study, study.everyone, options
        self.log_chances = log_chances(study, options, folds)
        self.center, self.scale = float(np.median(study.y)), float(np.ptp(study.y)) or 1.0
        self.y = (study.y - self.center) / self.scale  # so that float32 keeps its detail
        self._predictions: dict[int, np.ndarray] = {}

    def effect(self, arm: int, target: str, confidence: float) -> Effect:
        study, (who, population_of) = self.study, TARGETS[target]
        population = population_of(self.log_chances, study.arms, arm)
        members = study.weights * population.members
        treated, control = (self._side(each, population, who) for each in (arm, 0))
        terms = [
            (treated.outcomes - control.outcomes, members),
            (treated.residuals, treated.weights),
            (-control.residuals, control.weights),
        ]
        sampled = sum_of_means(*jax.tree.map(padded, [(*t, self.everyone.groups) for t in terms]))
        sampled = sampled._replace(variance=sampled.variance + treated.unseen + control.unseen)
        result = jax.tree.map(lambda v: self.scale * float(v), sampled.measured(confidence))
        widening = float(treated.leeway + control.leeway)

        warnings, weights = treated.warnings + control.warnings, treated.weights + control.weights
        for each in (arm, 0):
            name = f"In the arm {study.labels[each]!r}, y"
            warnings += thin_evidence(name, study.y[study.arms == each])
        for warning in warnings:
            checks.warn(warning)
        what = f"The mean effect of {study.labels[arm]!r} against {study.labels[0]!r}, on {who}."
        first, second = (
            float(self.center + self.scale * s.mean(members)) for s in (treated, control)
        )
        return Effect(
            value=result.value,
            stderr=result.stderr,
            interval=(result.interval[0] - widening, result.interval[1] + widening),
            note=" ".join([what, ASSUMPTIONS, *study.notes, *warnings]),
            means=(first, second),
            weights=np.bincount(study.rows, weights, len(study.table)),
            balance=self._balance(arm, weights),
            balance_before=self._balance(arm, study.weights),
        )

    def _side(self, arm: int, population: Population, who: str) -> Side:
        survey, own, is_member = self.study.weights, self.study.arms == arm, population.members > 0
        if np.array_equal(is_member, own):  # the arm is the target, and shows its own outcomes
            return Side(self.y, 0 * self.y, own * survey / survey[own].mean(), 0.0, 0.0, [])
        log_ratios = population.log_tilt - self.log_chances[:, arm]
        log_ratios -= logsumexp(log_ratios[own], b=survey[own] / survey[own].sum())
        members, weights = (survey * population.members)[is_member], np.zeros(len(own))
        ratios, residuals = np.exp(log_ratios[own]), self.y - self._predicted(arm)
        weights[own] = truncated(log_ratios[own], survey[own], log_ratios[is_member], members)
        overlap = Overlap.of(members, log_ratios[is_member], log_ratios[own])
        unseen = float(
            unseen_variance(self.y[own], residuals[own], members, survey[own], overlap.uncovered)
        )
        warnings = _concerns(overlap, survey[own] * ratios, repr(self.study.labels[arm]), who)
        slack = leeway(overlap, self.study.y)
        return Side(self._predicted(arm), residuals, weights, unseen, slack, warnings)

    def _predicted(self, arm: int) -> np.ndarray:
        if arm not in self._predictions:
            own, logs, values = self.study.arms == arm, self.log_chances, np.empty(len(self.y))
            log_odds = logs[:, arm] - logsumexp(np.delete(logs, arm, axis=1), axis=1)
            values[own], values[~own] = predictions(
                self.study.samples.encoding, self.everyone.take(own), self.y[own],
                self.everyone.x[~own], np.r_[log_odds[own], log_odds[~own]], self.options,
            )  # fmt: skip
            self._predictions[arm] = values
        return self._predictions[arm]

    def _balance(self, arm: int, weights: np.ndarray) -> Any:
        study, sides = self.study, [self.study.arms == each for each in (arm, 0)]
        p, q = (study.table.take("x", study.rows[side]) for side in sides)
        weightings = (Weighting(weights[side], study.weights[side]) for side in sides)
        return as_table(balance_columns(p, q, *weightings)[0], p.library)


def _concerns(overlap: Overlap, weights: np.ndarray, arm: str, who: str) -> list[str]:
    if overlap.is_poor:
        return [
            f"The arms overlap too little: {overlap.uncovered:.0%} of {who} are unlike any row of "
            f"the arm {arm}, so their outcome under it is an extrapolation. Pass "
            'target="overlap", or keep to the rows that could be in either arm.'
        ]
    if (size := kish_size(weights)) < min(FEW_ROWS, len(weights) / 4):
        return [
            f"The arms overlap too little: a few rows of the arm {arm} carry nearly all of its "
            f"weight, so it is worth about {size:.1f} rows, and the effect rests on the regression "
            "alone. Keep to the rows that could be in either arm."
        ]
    return []
