"""Samples that are far apart give bounds, and no extrapolation that was not asked for."""

import io

import numpy as np
import pytest
from scipy import stats

import drrkhs as dr

pytestmark = [
    pytest.mark.slow,
    pytest.mark.filterwarnings(
        "ignore:The samples overlap too little", "ignore:The terms of .* have a heavy tail"
    ),
]
P, Q = stats.gamma(30), stats.gamma(2)
X_P, X_Q = P.rvs(500, random_state=0), Q.rvs(500, random_state=1)


@pytest.fixture(scope="module")
def apart():
    with pytest.warns(dr.FitWarning, match="overlap too little"):
        return dr.estimate(X_P, X_Q)


def test_the_band_is_open_on_the_side_that_no_rows_bound(apart):
    x = np.r_[P.rvs(100, random_state=2), Q.rvs(100, random_state=3)]
    true, (low, high) = P.logpdf(x) - Q.logpdf(x), apart.band(x)
    assert np.mean((low <= true) & (true <= high)) > 0.95
    assert np.mean(np.isinf(high[:100]) & np.isfinite(low[:100])) > 0.95
    assert np.mean(np.isinf(low[100:]) & np.isfinite(high[100:])) > 0.95
    dr.save(apart, file := io.BytesIO())
    np.testing.assert_array_equal(dr.load(file).band(x), (low, high))


def test_passing_the_defaults_changes_nothing(apart):
    defaults = {"solver": dr.solvers.LBFGS(), "bridges": 1, "loss": dr.losses.Logistic()}
    np.testing.assert_array_equal(dr.estimate(X_P, X_Q, **defaults)(X_P), apart(X_P))
    assert dr.two_sample_test(X_P, X_Q, **defaults).method == dr.two_sample_test(X_P, X_Q).method


def test_an_unbounded_divergence_is_a_lower_bound_and_a_bounded_one_has_an_interval():
    results = dr.divergences.estimate(X_P, X_Q, phi=["kl", "reverse_kl", "chi2", "js"])
    true = P.expect(lambda x: P.logpdf(x) - Q.logpdf(x))
    assert 3 < results["kl"].interval[0] < true
    for name in "kl", "reverse_kl", "chi2":
        assert results[name].interval[1] == np.inf
        assert repr(results[name]).startswith("at least")
    assert 0.6 < results["js"].interval[0] < results["js"].interval[1] == pytest.approx(np.log(2))


@pytest.mark.parametrize("bridges", [None, 2])
def test_a_few_rows_of_q_among_those_of_p_bound_the_ratio(bridges):
    x_p, x_q = np.random.default_rng(0).normal(size=(2, 500))
    x_p, x_q = x_p + 10, x_q + 10 * (np.arange(500) < 4)
    estimate = dr.estimate(x_p, x_q, bridges=bridges)
    assert 500 / 4 / 3 < np.median(estimate(x_p)) < 3 * 500 / 4
    assert estimate(x_q).mean() < 3


def test_a_mean_over_rows_that_q_lacks_is_open_unless_the_outcome_is_0_or_1():
    x_p, x_q = np.random.default_rng(0).uniform([[0], [0]], [[1.0], [0.7]], (2, 500))
    result = dr.weights.mean(x_p, x_q, np.c_[x_q**2, x_q > 0.35])
    low, high = result.interval
    assert (low[0], high[0]) == (-np.inf, np.inf)
    assert 0.2 < low[1] < 0.4 < 0.65 < high[1] <= 1  # 0.35 to 0.65, as the last 30 % are 0 or 1
