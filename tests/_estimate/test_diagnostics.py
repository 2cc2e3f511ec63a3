import numpy as np
import pytest
from scipy import stats

import drrkhs as dr
from drrkhs._stats import tail_index

P, Q = dr.datasets.gaussians(0.7).sample(500)


@pytest.mark.parametrize(
    ("law", "rows", "index"),
    [
        (stats.pareto(1.25), 1000, 0.757459832716),
        (stats.lognorm(1), 4000, 0.263720026939),
        (stats.uniform(), 100, -0.404621480355),
        (stats.expon(), 50, 0.265663241951),
    ],
)
def test_the_pareto_index_is_that_of_arviz(law, rows, index):
    """The values are those of `arviz.psislw`, version 0.23.4."""
    assert tail_index(law.ppf((np.arange(rows) + 0.5) / rows)) == pytest.approx(index, abs=1e-9)


def test_the_pareto_index_counts_survey_weights():
    survey = stats.pareto(1.5).ppf((np.arange(500) + 0.5) / 500)
    assert dr.estimate(P, Q, weights_q=survey).diagnostics.tail_index > 0.45
    assert dr.estimate(P, Q).diagnostics.tail_index < 0.3


def test_the_smd_is_the_one_that_the_summary_states():
    estimate = dr.estimate(P, 3 * Q)
    expected = (P.mean() - 3 * Q.mean()) / np.sqrt((P.var() + 9 * Q.var()) / 2)
    assert estimate.diagnostics.imbalance_before == pytest.approx(expected, 1e-4)
    assert "root of the mean of their variances" in estimate.summary()


@pytest.mark.slow
def test_no_sign_of_a_shift_needs_a_test_to_agree():
    line = 1.0 + dr.kernels.Linear()
    assert "no sign of a shift" in dr.estimate(*dr.datasets.gaussians(0.0).sample(500)).summary()
    assert "a test finds a shift" in dr.estimate(P, Q, kernel=line, lams=1e3).summary()
    on_a_low_grid = dr.estimate(P, Q, kernel=line, lams=[1e-6, 1e-5, 1e-4]).summary()
    assert "no sign of a shift" not in on_a_low_grid
    assert "from 3 values in [1e-06, 0.0001]" in " ".join(on_a_low_grid.split())


def test_ratios_at_the_floor_are_named():
    options = {"loss": dr.losses.KuLSIF(), "kernel": 1.0 + dr.kernels.Linear(), "lams": 1e-5}
    estimate = dr.estimate(P, Q, **options)
    assert estimate.diagnostics.floored == np.mean(estimate(Q) < 1e-10) > 0.03
    assert "floor" in estimate.summary()


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:The samples overlap", "ignore:.*repeated rows")
def test_figures_of_two_constants_stay_in_their_ranges():
    ones, zeros = np.ones(500), np.zeros(500)
    assert dr.estimate(ones, zeros).diagnostics.imbalance_before == pytest.approx(2)
    results = dr.divergences.estimate(ones, zeros, phi=["js", "tv", "hellinger"], folds=2)
    for result, most in zip(results.values(), [np.log(2), 1, 1], strict=True):
        assert 0.5 < result.interval[0] <= result.value <= result.interval[1] <= most


@pytest.mark.slow
def test_a_fit_that_knows_its_rows_by_heart_is_judged_on_others():
    x_p, x_q = np.random.default_rng(0).normal(size=(2, 100, 60))
    options = {"kernel": dr.kernels.Gaussian(3.0), "lams": 1e-5, "centers": 200}
    estimate = dr.estimate(x_p + 0.1, x_q, **options)
    assert estimate.log_ratio(x_p + 0.1).min() > estimate.log_ratio(x_q).max()
    assert estimate.diagnostics.uncovered < 0.1


@pytest.mark.slow
@pytest.mark.parametrize("outside", [0.2, 0.1])
def test_whatever_rests_on_a_gap_in_the_support_says_so(outside):
    rng = np.random.default_rng(0)
    x_p, x_q = rng.uniform(0, 1 / (1 - outside), 500), rng.uniform(0, 1, 500)
    with pytest.warns(dr.FitWarning, match="overlap"):
        assert dr.estimate(x_p, x_q).diagnostics.uncovered == pytest.approx(outside, abs=0.04)
    with pytest.warns(dr.FitWarning, match="overlap"):
        assert "overlap" in dr.weights.mean(x_p, x_q, x_q, folds=2).note
    with pytest.warns(dr.FitWarning, match="overlap"):
        assert "overlap" in dr.divergences.estimate(x_p, x_q, phi="js", folds=2).note
