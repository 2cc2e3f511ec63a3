"""The fits of a study with arms: propensity scores, who has an outcome, and the regressions."""

from collections.abc import Iterable
from dataclasses import replace
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from drrkhs._data import Samples, as_table
from drrkhs._estimate import Options, Overlap, by_folds, predictions, thin_evidence
from drrkhs._stats import Sampled, aipw, kish_size, sum_of_means, truncated
from drrkhs._util import Weighted
from drrkhs.effects._study import FEWEST_UNITS, Study
from drrkhs.weights._balance import balance_columns

FEW_ROWS = 10  # an arm that its weights leave worth fewer cannot correct the regression
TARGETS = {
    "all": "everyone",
    "treated": "the treated",
    "controls": "the controls",
    "overlap": "those who could be in any arm",
}


class Side(NamedTuple):
    """One arm, as it stands for the target. The arrays cover all rows."""

    predictions: np.ndarray  # of the outcome under this arm
    weights: np.ndarray  # 0 outside the arm, and where the outcome is missing
    leeway: float  # by which the rows that this arm does not cover could move its mean
    warnings: list[str]


class Analysis:
    """The fits that all of a study's effects share."""

    def __init__(self, study: Study, options: Options, folds: int) -> None:
        self.study = study
        self.options = options
        self.folds = (
            None if study.samples is None else study.samples.clusters.folds(folds, options.seed)
        )
        arms = study.arms
        log_odds = [self._log_odds(arms == arm, arms == 0) for arm in range(1, len(study.labels))]
        self.log_propensities = special.log_softmax(np.column_stack([0 * arms, *log_odds]), axis=1)
        self.log_chances = cache(self._log_chances)
        self.predictions = cache(self._predictions)

    def sides(self, arm: int, target: str) -> tuple[np.ndarray, list[Side]]:
        """The weights that make the target of all rows; and the arm and the control."""
        log_tilt, members = self._population(target, arm)
        return members, [self._side(each, log_tilt, members, TARGETS[target]) for each in (arm, 0)]

    def sampled(self, members: np.ndarray, sides: list[Side], factors: Iterable[float]) -> Sampled:
        """The sum of the sides' means, each times its factor."""
        y = self.study.y
        weighted = partial(Weighted, clusters=self.study.everyone.groups)
        terms = [(side, factor) for side, factor in zip(sides, factors, strict=True) if factor]
        gains = weighted(sum((factor * side.predictions for side, factor in terms), 0 * y), members)
        # An arm that is the target shows its own outcomes, and has nothing to correct.
        arms = [
            (weighted(factor * y, side.weights), factor * side.predictions)
            for side, factor in terms
            if side.predictions is not y
        ]
        if self.folds is None and all(np.ptp(y[seen.weights > 0]) > 0 for seen, _ in arms):
            # Nothing was fitted, so no product of two errors remains.
            residuals = (seen._replace(values=seen.values - fitted) for seen, fitted in arms)
            return sum_of_means(gains, *residuals)
        return aipw(gains, *arms)

    def balance(self, arm: int, weights: np.ndarray) -> Any:
        if self.study.samples is None:
            return None
        sides = [self.study.arms == each for each in (arm, 0)]
        p, q = (self.study.table.take("x", self.study.rows[side]) for side in sides)
        both = ((weights[side], self.study.everyone.weights[side]) for side in sides)
        return as_table(balance_columns(p, q, *both)[0], p.library)

    def _log_odds(self, is_p: np.ndarray, is_q: np.ndarray) -> np.ndarray:
        """Of one set of rows against another, at every row, by a fit without its fold."""
        samples = self.study.samples
        everyone = self.study.everyone
        log_odds = np.full(len(is_p), np.log(everyone.weights @ is_p / (everyone.weights @ is_q)))
        clusters = np.asarray(everyone.groups)
        fewest = min(len(np.unique(clusters[own])) for own in (is_p, is_q))
        if samples is None or (folds := self.folds) is None or fewest < FEWEST_UNITS:
            return log_odds
        rows = replace(everyone, groups=None) if samples.p.groups is None else everyone

        def without(is_held: np.ndarray) -> Samples:
            # A small set may lie in this fold alone, and is then fitted as it is.
            is_one = np.ptp(folds[is_held]) == 0
            p, q = (
                rows.take(own & (~is_held | (is_one and np.sum(own & ~is_held) < 2)))
                for own in (is_p, is_q)
            )
            return replace(samples, p=p, q=q, notes=(), mean_p=None)

        return log_odds + by_folds(
            folds, without, self.options, lambda fit, at: fit.log_ratio(everyone.x[at])
        )

    def _log_chances(self, arm: int) -> np.ndarray:
        """That a row is in this arm, and has its outcome."""
        own = self.study.arms == arm
        is_seen = self.study.is_seen
        if is_seen[own].all():
            return self.log_propensities[:, arm]
        log_odds = self._log_odds(own & is_seen, own & ~is_seen)
        return self.log_propensities[:, arm] + special.log_expit(log_odds)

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
        study = self.study
        own = (study.arms == arm) & study.is_seen
        name = repr(study.labels[arm])
        thin = thin_evidence(f"In the arm {name}, y", study.y[own])
        if np.array_equal(members > 0, own) and np.ptp(study.y[own]) > 0:
            return Side(study.y, members / members[own].mean(), 0.0, thin)
        survey = study.everyone.weights[own]
        log_ratios = log_tilt - self.log_chances(arm)
        log_ratios -= special.logsumexp(log_ratios[own], b=survey / survey.sum())
        target = Weighted(log_ratios[members > 0], members[members > 0])
        weights = np.zeros(len(own))
        weights[own] = truncated(Weighted(log_ratios[own], survey), target)
        overlap = Overlap.of(target.weights, target.values, log_ratios[own])
        name += "" if study.is_seen[study.arms == arm].all() else " with an outcome"
        warnings = _concerns(overlap, survey * np.exp(log_ratios[own]), name, who) + thin
        return Side(
            self.predictions(arm), weights, overlap.bounded(study.y[study.is_seen])[0], warnings
        )

    def _predictions(self, arm: int) -> np.ndarray:
        study = self.study
        own = (study.arms == arm) & study.is_seen
        seen = study.everyone.take(own)
        values = np.full(len(own), np.average(study.y[own], weights=seen.weights))
        if study.samples is not None:
            log_odds = special.logit(np.exp(self.log_chances(arm)))
            values[own], values[~own] = predictions(
                study.samples.encoding, seen, study.everyone.x[~own],
                np.r_[log_odds[own], log_odds[~own]], self.options, study.y[own],
            )  # fmt: skip
        return values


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
