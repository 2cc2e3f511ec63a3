"""Each row's chance of each arm, and the target populations that those chances define."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.special import log_softmax, logsumexp

from drrkhs._data import Units
from drrkhs._estimate import Options, encoded, estimate_prepared
from drrkhs.effects._study import Study


def log_chances(study: Study, options: Options, count: int) -> np.ndarray:
    """Of shape (rows, arms), from each arm's ratio to the controls, fitted without the row."""
    samples, x, arms = study.samples, study.everyone.x, study.arms
    units = Units.of(samples.p, samples.q)
    fold_p, fold_q = units.folds(min(count, units.counts.min()), options.seed)
    folds, log_ratios = np.r_[fold_p, fold_q], np.zeros((len(x), len(study.labels)))
    for fold in np.unique(folds):
        for arm in range(1, len(study.labels)):
            own = arms[arms > 0] == arm
            # A small arm may lie in this fold alone, and is then fitted as it is.
            kept = own & (fold_p != fold) if np.sum(own & (fold_p != fold)) > 1 else own
            fit = encoded(estimate_prepared(samples.take(kept, fold_q != fold), options))
            log_ratios[folds == fold, arm] = fit.log_ratio(x[folds == fold])
    return log_softmax(log_ratios + np.log(np.bincount(arms, study.weights)), axis=1)


class Population(NamedTuple):
    """A target, whose density is that of all rows times h(x). Li, Morgan and Zaslavsky, 2018.

    Attributes:
        log_tilt: log h at each row.
        members: Weights of the rows that give the same population, and to first order do not
            depend on errors in the chances.
    """

    log_tilt: np.ndarray
    members: np.ndarray

    @classmethod
    def of_arm(cls, log_chances: np.ndarray, arms: np.ndarray, arm: int) -> "Population":
        return cls(log_chances[:, arm], 1.0 * (arms == arm))

    @classmethod
    def of_overlap(cls, log_chances: np.ndarray, arms: np.ndarray) -> "Population":
        """h = 1/Σ(1/chance), which for two arms is the product of their chances."""
        log_tilt = -logsumexp(-log_chances, axis=1)
        return cls(log_tilt, np.exp(2 * (log_tilt - log_chances[np.arange(len(arms)), arms])))


# For each target: who it is, and its population from the log-chances, the rows' arms and one arm.
TARGETS: dict[str, tuple[str, Callable[[np.ndarray, np.ndarray, int], Population]]] = {
    "all": ("everyone", lambda _, arms, __: Population(np.zeros(len(arms)), np.ones(len(arms)))),
    "treated": ("the treated", Population.of_arm),
    "controls": ("the controls", lambda logs, arms, _: Population.of_arm(logs, arms, 0)),
    "overlap": (
        "those who could be in any arm",
        lambda logs, arms, _: Population.of_overlap(logs, arms),
    ),
}
