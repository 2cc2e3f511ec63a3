"""The calls on plain numbers check order and keep precision, as those on tables do."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import drrkhs as dr

X = np.random.default_rng(0).normal(size=1000)
SCORES, RATIOS = pd.Series(np.exp(X)), pd.Series(np.exp(X - 0.5))
PAIRED = {
    "conformal_quantile": lambda ratios: dr.weights.conformal_quantile(SCORES, ratios, 1.0),
    "risk": lambda ratios: dr.weights.risk(SCORES, ratios),
    "augmented_mean": lambda ratios: dr.weights.augmented_mean(SCORES, ratios, X, X),
    "balance": lambda ratios: dr.weights.balance(X, SCORES, weights=ratios),
    "calibrate": lambda ratios: dr.weights.calibrate(SCORES, {0: 2.0}, weights=ratios),
}


@pytest.mark.parametrize("call", PAIRED.values(), ids=PAIRED)
def test_a_series_in_another_order_is_refused(call):
    with pytest.raises(ValueError, match="index whose labels are not in the order"):
        call(RATIOS.sample(frac=1, random_state=0))


@pytest.mark.parametrize("scale", [1e-50, 1e50])
def test_the_scale_of_the_ratios_does_not_matter(scale):
    def answers(scale):
        bound = dr.weights.conformal_quantile(SCORES, scale * RATIOS, scale)
        return float(bound), float(dr.weights.risk(SCORES, scale * RATIOS).value)

    assert answers(scale) == pytest.approx(answers(1.0), rel=1e-5)


def test_losses_far_from_0_keep_their_mean():
    result = dr.weights.risk(1.7e9 + X, np.ones(1000))
    assert result.value - 1.7e9 == pytest.approx(X.mean(), abs=1e-5)
    assert result.stderr == pytest.approx(stats.sem(X), rel=0.01)


@pytest.mark.parametrize(("groups", "confidence"), [(2, 0.99), (3, 0.999), (5, 0.5), (50, 0.95)])
def test_few_groups_get_students_quantile(groups, confidence):
    labels = np.arange(900) * groups // 900
    result = dr.weights.risk(X[:900], np.ones(900), groups=labels, confidence=confidence)
    quantile = (result.interval[1] - result.value) / result.stderr
    assert quantile == pytest.approx(stats.t.ppf((1 + confidence) / 2, groups - 1), rel=2e-3)
