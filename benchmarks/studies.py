"""Simulated studies whose effects are known, and the usual estimators to compare with."""

from dataclasses import dataclass

import numpy as np
from lightgbm import LGBMClassifier, LGBMRegressor, early_stopping
from scipy import optimize, special
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import StratifiedKFold

COLUMNS, ROWS = 5, 1000


def kang_schafer(rng):
    """Kang and Schafer (2007): distorted covariates, y with the mean 210, and who responded."""
    z = rng.normal(size=(ROWS, 4))
    y = 210 + z @ [27.4, 13.7, 13.7, 13.7] + rng.normal(size=ROWS)
    responded = z @ [-1, 0.5, -0.25, -0.1] > rng.logistic(size=ROWS)
    a, b, c, d = z.T
    x = np.c_[np.exp(a / 2), b / (1 + np.exp(a)) + 10, (a * c / 25 + 0.6) ** 3, (b + d + 20) ** 2]
    return x, y, responded


@dataclass(frozen=True)
class Design:
    """The last arm is compared with the first. The effect grows with the first column."""

    is_curved: bool = False
    is_binary: bool = False
    clinic_size: int = 1  # clinics are treated as a whole, and have a level of their own
    is_survey: bool = False
    arms: int = 2

    def chances(self, x):
        odds = 0.7 * x[:, 0] - 0.4 * x[:, 1]
        if self.is_curved:
            odds = np.tanh(x[:, 0]) + 0.8 * (np.abs(x[:, 1]) > 1) - 0.5 * (x[:, 2] > 0)
        return special.softmax(np.outer(odds, np.linspace(0, 1, self.arms)), axis=1)

    def means(self, x, dose):
        base = x[:, 0] - x[:, 1] + 0.5 * x[:, 3]
        if self.is_curved:
            base = np.sin(1.5 * x[:, 0]) + np.abs(x[:, 1]) + (x[:, 2] > 0) * x[:, 0]
        mean = base + dose * (1 + 0.5 * x[:, 0])
        return special.expit(mean) if self.is_binary else mean

    def draw(self, rng):
        """x, the arms, y, and the options of `effects.estimate`."""
        x, options = rng.normal(size=(ROWS, COLUMNS)), {}
        lots, noise = rng.random(ROWS), rng.normal(size=ROWS)
        if self.clinic_size > 1:
            options["groups"] = clinic = np.arange(ROWS) // self.clinic_size
            x[:, :2], lots = x[clinic, :2], lots[clinic]
            noise += 0.6 * rng.normal(size=ROWS)[clinic]
        if self.is_survey:
            x[:, 0] -= 0.5
            options["weights"] = np.exp(0.5 * x[:, 0])
        arms = np.sum(lots[:, None] > self.chances(x).cumsum(axis=1), axis=1)
        means = self.means(x, arms / (self.arms - 1))
        return x, arms, rng.random(ROWS) < means if self.is_binary else means + noise, options

    def effects(self, rng):
        """For each target."""
        x = rng.normal(size=(2_000_000, COLUMNS))
        chances, gains = self.chances(x), self.means(x, 1) - self.means(x, 0)
        tilts = {"all": None, "treated": chances[:, -1], "controls": chances[:, 0]}
        tilts["overlap"] = 1 / np.sum(1 / chances, axis=1)
        return {target: np.average(gains, weights=tilt) for target, tilt in tilts.items()}


DESIGNS = {
    "linear": Design(),
    "curved": Design(is_curved=True),
    "0/1 outcome": Design(is_binary=True),
    "100 clinics": Design(clinic_size=10),
    "survey weights": Design(is_survey=True),
    "three arms": Design(is_curved=True, arms=3),
}


def _standardized(x):
    return (x - x.mean(axis=0)) / x.std(axis=0)


def logistic_odds(x, is_p):
    """Of P, at the rows of Q."""
    model = LogisticRegression(C=1e4, max_iter=2000).fit(z := _standardized(x), is_p)
    return np.exp(model.decision_function(z[~is_p]))


def entropy_weights(x, is_target, is_q):
    """Hainmueller (2012). A slight ridge keeps it finite where a mean cannot be met."""
    z = _standardized(x)
    gaps = z[is_q] - z[is_target].mean(axis=0)

    def dual(theta):
        value = special.logsumexp(gaps @ theta) + 1e-5 * theta @ theta / 2
        return value, special.softmax(gaps @ theta) @ gaps + 1e-5 * theta

    return special.softmax(
        gaps @ optimize.minimize(dual, 0 * gaps[0], jac=True, method="L-BFGS-B").x
    )


def boosted(kind, x, y):
    """Stopped early on a fifth of the rows."""
    model = kind(n_estimators=2000, learning_rate=0.05, num_leaves=8, n_jobs=1, verbose=-1)
    held = np.arange(len(y)) % 5 == 0
    stop = early_stopping(50, verbose=False)
    return model.fit(x[~held], y[~held], eval_set=[(x[held], y[held])], callbacks=[stop])


def boosted_fits(x, is_p, y):
    """Cross-fitted: each row's odds of P, at most 99, and the regression of y within Q."""
    odds, predicted = np.empty((2, len(y)))
    for kept, held in StratifiedKFold(5, shuffle=True, random_state=0).split(x, is_p):
        chances = boosted(LGBMClassifier, x[kept], is_p[kept]).predict_proba(x[held])[:, 1]
        odds[held], own = chances / np.maximum(1 - chances, 0.01), kept[~is_p[kept]]
        predicted[held] = boosted(LGBMRegressor, x[own], y[own]).predict(x[held])
    return odds, predicted
