import numpy as np
import pytest
from scipy import stats

from drrkhs._stats import Measurement, above_bound, aipw, design_effect, sum_of_means
from drrkhs._stats.means import student_quantile
from drrkhs._stats.weights import frequency_weights, moments, standardized_difference
from drrkhs._util import Weighted

RNG = np.random.default_rng(0)


def test_a_difference_of_means_has_welchs_interval(run):
    a, b = RNG.normal(size=12), 3 * RNG.normal(size=7)
    result = run(lambda a, b: sum_of_means(Weighted(a), Weighted(-b)).measured(0.9), a, b)
    expected = stats.ttest_ind(a, b, equal_var=False).confidence_interval(0.9)
    np.testing.assert_allclose(result.interval, expected, rtol=1e-4)


def test_the_sandwich_is_unbiased_under_uneven_weights(run):
    weights = np.r_[30.0, RNG.uniform(1, 3, 19)]
    draws = RNG.normal(size=(20, 20_000))
    variances = run(sum_of_means, Weighted(draws, weights)).variance
    assert variances.mean() == pytest.approx(weights @ weights / weights.sum() ** 2, rel=0.02)


def test_copies_have_their_number_as_the_design_effect(run):
    clusters = np.repeat(np.arange(200), 6)
    sample = Weighted(RNG.normal(size=200)[clusters], None, clusters)
    assert run(design_effect, sample) == pytest.approx(6 * 1199 / 1194)


def test_students_quantile_is_scipys(run):
    tails, freedoms = np.meshgrid([0.49, 0.25, 0.025, 1e-3, 1e-6], [1, 1.3, 2.5, 9, 70, 1e9])
    np.testing.assert_allclose(
        run(student_quantile, tails, freedoms), stats.t.isf(tails, freedoms), rtol=3e-4
    )


@pytest.mark.parametrize("wrong", ["ratio", "regression"])
def test_aipw_is_right_if_either_fit_is(run, wrong):
    x_q, x_p = RNG.normal([[0], [0.5]], size=(2, 100_000))
    ratios = np.exp(x_q / 2 if wrong == "regression" else 0 * x_q)
    predict = np.square if wrong == "ratio" else np.abs
    seen = Weighted(x_q**2 + RNG.normal(size=len(x_q)), ratios)
    result = run(aipw, Weighted(predict(x_p)), (seen, predict(x_q)))
    assert result.value == pytest.approx(1.25, abs=3 * result.variance**0.5)
    assert result.variance < 0.01**2


def test_the_gap_under_a_bound_extends_its_interval_upward_only():
    low, high = above_bound(Measurement(1.0, 0.1, (0.8, 1.2)), 0.5, 0.9)
    assert (low, high) == pytest.approx((0.8, 1.2 + 0.5 * stats.chi2.ppf(0.95, 3) / 3))
    assert above_bound(Measurement(-1.0, 0.1, (-1.2, -0.8)), 0, 0.9) == pytest.approx((0, 0.2))


def test_weighted_moments_are_those_of_repeated_rows(run):
    x, counts = RNG.normal(size=(2, 9, 3)), np.arange(1.0, 10)
    p, q = (np.repeat(each, np.arange(1, 10), axis=0) for each in x)

    def smd(x, counts):
        of_p, of_q = moments(x[0], counts), moments(x[1], counts)
        return standardized_difference(of_p[0] - of_q[0], of_p, of_q)

    expected = (p.mean(axis=0) - q.mean(axis=0)) / np.sqrt((p.var(axis=0) + q.var(axis=0)) / 2)
    np.testing.assert_allclose(run(smd, x, counts), expected)
    np.testing.assert_allclose(run(frequency_weights, np.array([7.0, 7, 0])), [1, 1, 0])


def test_one_heavy_row_leaves_aipw_an_interval_that_covers_and_is_of_use():
    rng = np.random.default_rng(0)
    weights = np.r_[3000.0, np.ones(299)]
    target = Weighted(np.zeros(300), np.ones(300))
    seen = Weighted(rng.uniform(-1, 1, size=(300, 500)), weights)
    result = aipw(target, (seen, 0.0)).measured(0.95)
    low, high = result.interval
    assert np.mean((low < 0) & (high > 0)) >= 0.95
    assert np.median(high - low) < 3 * 3.92 * np.std(result.value)
