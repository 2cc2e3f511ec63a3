import warnings

import jax
import numpy as np
import pandas as pd
import pytest
from causaldata import cps_mixtape, nhefs_complete, nsw_mixtape
from jax.test_util import check_grads
from scipy import stats
from scipy.optimize import brentq

import drrkhs as dr
from drrkhs._stats import truncated
from drrkhs._util import Weighted

PAIR = dr.datasets.gaussians(0.7)
P, Q = PAIR.sample(500)
RNG = np.random.default_rng(1)
SURVEY = RNG.uniform(0.2, 3, 500)
RATIOS = RNG.lognormal(0, 1.5, 500)


@pytest.mark.slow
def test_importance_includes_the_fits_survey_weights_and_averages_one():
    estimate = dr.estimate(P, Q, weights_q=1000 * SURVEY)
    expected = SURVEY * estimate(Q)
    np.testing.assert_allclose(dr.weights.importance(estimate, Q), expected / expected.mean(), 1e-5)
    for other in Q[::-1], Q[:100]:
        with pytest.raises(ValueError, match="Pass weights_q"):
            dr.weights.importance(estimate, other)
    given = dr.weights.importance(estimate, Q[::-1], weights_q=SURVEY[::-1])
    np.testing.assert_allclose(given[::-1], expected / expected.mean(), 1e-4)


def test_a_row_of_zero_weight_may_be_missing_and_gets_none():
    x_q, survey = np.r_[[[np.nan]], Q], np.r_[0, np.ones(500)]
    weights = dr.weights.importance(dr.estimate(P, x_q, weights_q=survey), x_q)
    assert weights[0] == 0
    np.testing.assert_allclose(
        weights[1:] * 500 / 501, dr.weights.importance(dr.estimate(P, Q), Q), 1e-3
    )


@pytest.mark.slow
def test_a_cross_fitted_weight_has_not_seen_its_row():
    sharp = {"kernel": dr.kernels.Gaussian(1e-6), "lams": 1e-5, "centers": 100}
    estimate = dr.estimate(P[:100], Q[:100], **sharp)
    assert dr.weights.importance(estimate, Q[:100]).min() < 0.1  # it knows its centres by heart
    np.testing.assert_allclose(dr.weights.importance(estimate, Q[:100], folds=2), 1, 1e-3)
    crossed = dr.weights.importance(dr.estimate(P, Q), Q, folds=5)
    assert np.corrcoef(np.log(crossed), PAIR.log_ratio(Q))[0, 1] > 0.95
    with pytest.raises(ValueError, match="fitted sample"):
        dr.weights.importance(estimate, Q, folds=5)


def test_shaping_matches_its_formulas():
    shaped = SURVEY * (RATIOS / (0.1 * RATIOS + 0.9)) ** 0.5
    actual = dr.weights.from_ratios(RATIOS, weights=SURVEY, relative=0.1, flatten=0.5)
    np.testing.assert_allclose(actual, shaped / shaped.mean(), 1e-5)
    scale = brentq(lambda c: np.minimum(c * RATIOS, 4).mean() - 1, 0, 100)
    np.testing.assert_allclose(
        dr.weights.from_ratios(RATIOS, clip=4), np.minimum(scale * RATIOS, 4), 1e-5
    )
    assert dr.weights.effective_size(RATIOS) == pytest.approx(
        RATIOS.sum() ** 2 / np.sum(RATIOS**2), 1e-5
    )


@pytest.mark.parametrize("option", [{"clip": 0.5}, {"flatten": 2}, {"relative": -0.1}], ids=str)
def test_bad_shaping_is_refused_by_name(option):
    with pytest.raises(ValueError, match=next(iter(option))):
        dr.weights.from_ratios(RATIOS, **option)


@pytest.mark.slow
def test_the_pure_functions_have_the_derivatives_of_finite_differences(float64):
    @jax.jit
    def results(ratios, y):
        weights = dr.weights.from_ratios(ratios, weights=SURVEY[:20], clip=3, flatten=0.8)
        return dr.weights.risk(y, weights), dr.weights.augmented_mean(y, ratios, y[:9] / 2, y / 2)

    check_grads(results, (RATIOS[:20], Q[:20, 0]), order=1, eps=1e-6)


def test_risk_ranks_models_as_the_target_would():
    guesses = np.array([0.0, 0.7])
    measured = dr.weights.risk((Q - guesses) ** 2, PAIR.ratio(Q))
    assert np.all(np.abs(measured.value - (1 + (0.7 - guesses) ** 2)) < 3 * measured.stderr)
    assert np.argmin(measured.value) == 1


def test_the_difference_of_two_risks_has_the_paired_interval():
    losses = (Q - np.array([0.0, 0.1, 0.2])) ** 2
    low, high = dr.weights.risk(losses, np.ones(500), baseline=1).interval
    expected = stats.ttest_rel(losses[:, 2], losses[:, 1]).confidence_interval()
    np.testing.assert_allclose([low[2], high[2]], expected, 1e-4)
    assert low[1] == high[1] == 0
    with pytest.raises(ValueError, match="baseline is 3"):
        dr.weights.risk(losses, np.ones(500), baseline=3)


@pytest.mark.slow
def test_mean_covers_and_its_error_counts_the_target_sample():
    """For y = x the weights are all that is uncertain: the answer is the mean of x_p."""
    scores = []
    for seed in range(12):
        x_p, x_q = PAIR.sample(500, seed=seed)
        y = np.c_[1e9 + x_q, x_q**2 + np.random.default_rng(100 + seed).normal(size=(500, 1))]
        measured = dr.weights.mean(x_p, x_q, y, folds=2)
        assert measured.stderr[0] == pytest.approx(500**-0.5, rel=0.15)
        scores.append((measured.value - [1e9 + 0.7, 1.49]) / measured.stderr)
    assert 0.6 < np.sqrt(np.mean(np.square(scores))) < 1.4


def test_mean_names_a_bad_outcome():
    with pytest.raises(ValueError, match=r"y_q has shape \(3,\)"):
        dr.weights.mean(P, Q, [1, 2, 3])
    with pytest.raises(ValueError, match=r"y_q has 1 missing.*row 7"):
        dr.weights.mean(P, Q, np.where(np.arange(500) == 7, np.nan, 1))


def test_conformal_quantile_is_the_usual_one_without_a_shift():
    scores = np.arange(1.0, 100)
    assert dr.weights.conformal_quantile(scores, np.ones(99), [1, 12]).tolist() == [90, np.inf]


def test_a_conformal_bound_covers_the_float64_scores_that_tie_with_it():
    scores, ones = 1e9 + np.random.default_rng(0).permutation(99) / 10, np.ones(99)
    assert dr.weights.conformal_quantile(scores, ones, 1.0) == np.sort(scores)[89]
    traced = jax.jit(lambda new: dr.weights.conformal_quantile(0.7 * ones, ones, new))(1.0)
    assert 0.7 <= float(traced) < 0.7 + 1e-7


@pytest.mark.slow
def test_conformal_quantile_restores_coverage():
    (new, _), (_, seen) = PAIR.sample(5000, seed=1), PAIR.sample(5000, seed=2)
    estimate = dr.estimate(*PAIR.sample(2000))
    bounds = jax.jit(dr.weights.conformal_quantile)(seen[:, 0], estimate(seen), estimate(new))
    assert np.mean(new[:, 0] <= np.quantile(seen, 0.9)) < 0.8
    assert np.mean(new[:, 0] <= bounds) == pytest.approx(0.9, abs=0.025)


@pytest.mark.parametrize("rows", [4, 10, 100])
def test_an_interval_over_equal_weights_is_students(rows):
    expected = stats.ttest_1samp(RATIOS[:rows], 0).confidence_interval()
    interval = dr.weights.risk(RATIOS[:rows], np.ones(rows)).interval
    np.testing.assert_allclose(interval, expected, atol=0.005 * np.ptp(expected))


@pytest.mark.parametrize("heaviest", [1e2, 1e4, 1e12])
def test_a_dominant_weight_widens_the_interval(heaviest):
    draws, weights = RNG.normal(size=(100, 2000)), np.r_[heaviest, np.ones(99)]
    low, high = dr.weights.risk(draws, weights).interval
    assert np.mean((low < 0) & (high > 0)) > 0.92
    assert np.isfinite(high - low).all()


def test_a_mean_that_rests_on_one_row_says_so():
    with pytest.warns(dr.FitWarning, match="nearly all of its weight"):
        mean = dr.weights.mean(P, Q, Q[:, 0], weights_p=np.r_[1e5, np.ones(499)], folds=2)
    assert mean.stderr > 0.5
    assert "weights_p" in mean.note


@pytest.mark.slow
def test_the_lalonde_effect_lands_in_the_experiments_interval():
    treated, controls = (
        nsw_mixtape.load_pandas().data.query("treat == 1"),
        cps_mixtape.load_pandas().data,
    )
    x_p, x_q = (side.drop(columns=["data_id", "treat", "re78"]) for side in (treated, controls))
    weights = dr.weights.importance(dr.estimate(x_p, x_q), x_q)
    assert treated.re78.mean() - np.average(controls.re78, weights=weights) == pytest.approx(
        1794, abs=1.96 * 671
    )


@pytest.mark.slow
def test_quitting_smoking_adds_the_known_weight():
    data = nhefs_complete.load_pandas().data
    names = [
        "sex",
        "race",
        "age",
        "education",
        "smokeintensity",
        "smokeyrs",
        "exercise",
        "active",
        "wt71",
    ]
    x = pd.DataFrame(data[names])
    quit, kept = (
        dr.weights.mean(x, x[arm], data.wt82_71[arm], folds=2)
        for arm in (data.qsmk == 1, data.qsmk == 0)
    )
    assert 3.0 < quit.value - kept.value < 3.9


@pytest.mark.slow
def test_a_mean_from_ten_rows_on_each_side_still_covers():
    pair = dr.datasets.gaussians([0.7, 0, 0])
    draws = (pair.sample(10, seed=seed) for seed in range(25))
    with warnings.catch_warnings(action="ignore", category=dr.FitWarning):  # some do not overlap
        means = [dr.weights.mean(x_p, x_q, x_q.sum(axis=1), folds=2) for x_p, x_q in draws]
    assert sum(mean.interval[0] < 0.7 < mean.interval[1] for mean in means) >= 22


def test_one_wild_ratio_cannot_carry_a_mean():
    weights = truncated(
        Weighted(np.r_[14.0, np.zeros(399)], np.ones(400)), Weighted(np.zeros(9), np.ones(9))
    )
    assert (weights[0] / weights[1], weights.mean()) == pytest.approx((20, 1), 1e-4)


@pytest.mark.slow
@pytest.mark.parametrize("events", [0, 3])
def test_the_interval_of_a_rare_event_reaches_the_exact_binomial_limit(events):
    x_p, x_q = dr.datasets.gaussians(0.0).sample(200)
    high = dr.weights.mean(x_p, x_q, np.arange(200) < events).interval[1]
    assert high == pytest.approx(stats.binomtest(events, 200).proportion_ci().high, rel=0.3)


def test_an_outcome_of_unknown_range_that_hardly_varies_is_named():
    x_p, x_q = dr.datasets.gaussians(0.2).sample(200)
    with pytest.warns(dr.FitWarning, match="rare value"):
        assert "rare value" in dr.weights.mean(x_p, x_q, 7.0 * (np.arange(200) < 3)).note


@pytest.mark.slow
def test_an_outlying_responder_cannot_carry_a_mean():
    rng = np.random.default_rng(0)
    z = rng.normal(size=(1000, 2))
    responded = rng.random(1000) < 1 / (1 + np.exp(z[:, 0]))
    z[0], responded[0] = (5, -3), True
    x, y = np.c_[np.exp(z[:, 0]), z[:, 1] / (1 + np.exp(z[:, 0]))], z @ [2, 1]
    assert dr.weights.mean(x, x[responded], y[responded]).value == pytest.approx(y.mean(), abs=0.2)


def test_a_few_rows_that_stand_for_most_of_p_keep_their_weight():
    log_ratios_q = np.log(np.where(np.arange(1000) < 12, 0.8 / 0.012, 0.2 / 0.988))
    log_ratios_p = np.repeat(log_ratios_q[[0, -1]], [800, 200])
    weights = truncated(
        Weighted(log_ratios_q, np.ones(1000)), Weighted(log_ratios_p, np.ones(1000))
    )
    assert weights[:12].sum() / weights.sum() == pytest.approx(0.8)
