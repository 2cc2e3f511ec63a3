"""Trials without covariates, ratios, and outcomes that are missing."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import expit
from scipy.stats import contingency

import drrkhs as dr

RNG = np.random.default_rng(0)
TREATED = RNG.random(2000) < 0.4
EVENTS = RNG.random(2000) < np.where(TREATED, 0.3, 0.15)
CELLS = np.array([[np.sum((a == TREATED) & (b == EVENTS)) for b in (1, 0)] for a in (1, 0)])


@pytest.mark.parametrize("target", ["all", "treated", "overlap"])
def test_a_trial_without_covariates_is_welchs_test(target):
    y = np.random.default_rng(1).normal(2 * TREATED, 1 + TREATED)[:60]
    effect = dr.effects.estimate(None, TREATED[:60], y, target=target)
    expected = stats.ttest_ind(y[TREATED[:60]], y[~TREATED[:60]], equal_var=False)
    np.testing.assert_allclose(effect.interval, expected.confidence_interval(), 1e-9)
    assert effect.balance is None


def test_ratios_have_the_textbook_intervals():
    risk = contingency.relative_risk(CELLS[0, 0], CELLS[0].sum(), CELLS[1, 0], CELLS[1].sum())
    odds = contingency.odds_ratio(CELLS, kind="sample")
    for scale, value, known in (
        ("ratio", risk.relative_risk, risk),
        ("odds_ratio", odds.statistic, odds),
    ):
        effect = dr.effects.estimate(None, TREATED, EVENTS, scale=scale)
        assert effect.value == pytest.approx(value)
        np.testing.assert_allclose(effect.interval, known.confidence_interval(), 1e-3)


def test_an_event_that_an_arm_never_has_leaves_one_end_open():
    effect = dr.effects.estimate(None, TREATED, EVENTS & ~TREATED, scale="ratio")
    rule_of_three = 3 / TREATED.sum() / effect.means[1]
    assert effect.value == effect.interval[0] == 0
    assert rule_of_three < effect.interval[1] < 3 * rule_of_three
    turned = dr.effects.estimate(None, TREATED, EVENTS & ~TREATED, scale="ratio", control=True)
    assert turned.interval == pytest.approx((1 / effect.interval[1], np.inf))


@pytest.mark.parametrize("dtype", [float, "boolean", "Int64", object])
def test_a_blank_outcome_is_missing_however_it_is_stored(dtype):
    is_lost = np.arange(2000) % 5 == 0
    y = pd.Series(1 * EVENTS).astype(dtype).mask(is_lost)
    effect = dr.effects.estimate(None, TREATED, y)
    complete = dr.effects.estimate(None, TREATED[~is_lost], EVENTS[~is_lost])
    assert effect.interval == pytest.approx(complete.interval)
    assert "missing in 400 rows" in effect.note
    assert not effect.weights[is_lost].any()


@pytest.mark.parametrize(
    ("y", "scale", "message"),
    [
        (2 * EVENTS, "odds_ratio", "not within 0 and 1"),
        (EVENTS - 0.2, "ratio", "has the mean -0.0"),
        (EVENTS, "risk", "scale is 'risk'"),
        (np.where(TREATED, np.nan, 1), "difference", "0 rows that have an outcome"),
    ],
)
def test_bad_input_is_named(y, scale, message):
    with pytest.raises(ValueError, match=message):
        dr.effects.estimate(None, TREATED, y, scale=scale)


@pytest.mark.slow
def test_outcomes_that_are_lost_at_random_given_x_leave_the_effect_as_it_is():
    rng = np.random.default_rng(1)
    a, b = rng.uniform(-2, 2, (2, 1000))
    treated = rng.random(1000) < expit(0.5 * a)
    gains = 1 + 2 * b
    y = np.sin(a) + treated * gains + 0.5 * rng.normal(size=1000)
    y[rng.random(1000) < expit(b - 1 + 0.5 * treated)] = np.nan
    assert np.nanmean(y[treated]) - np.nanmean(y[~treated]) < 0.6
    for target, members in ("all", slice(None)), ("treated", treated):
        effect = dr.effects.estimate(np.c_[a, b], treated, y, target=target, folds=2)
        assert effect.value == pytest.approx(gains[members].mean(), abs=0.15)
        assert effect.balance["smd"][1] == pytest.approx(0, abs=0.2)


@pytest.mark.slow
def test_a_confounded_risk_ratio_is_corrected():
    rng = np.random.default_rng(2)
    x = rng.uniform(-2, 2, (1000, 2))
    treated = rng.random(1000) < expit(x[:, 0])
    y = rng.random(1000) < 0.6 * expit(1.5 * x[:, 0]) * np.where(treated, 1.5, 1)
    low, high = dr.effects.estimate(x, treated, y, scale="ratio", folds=2).interval
    assert 1 < low < 1.5 < high < 2.1 < y[treated].mean() / y[~treated].mean()
