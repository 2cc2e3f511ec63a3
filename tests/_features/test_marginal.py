import numpy as np
from scipy import stats
from scipy.interpolate import make_interp_spline

from drrkhs._features import Marginal, interpolate, normal_scores, winsorized

RNG = np.random.default_rng(0)
X = np.c_[RNG.lognormal(size=2000), RNG.integers(4, size=2000), np.ones(2000)]


def test_normal_scores_are_those_of_scipys_ranks(run):
    expected = stats.norm.ppf((stats.rankdata(X, axis=0) - 0.5) / len(X))
    np.testing.assert_allclose(run(normal_scores, X), expected, atol=1e-6)


def test_a_weight_acts_as_copies(run):
    counts = RNG.integers(1, 4, len(X))
    expected = normal_scores(np.repeat(X, counts, axis=0))[np.cumsum(counts) - 1]
    np.testing.assert_allclose(run(normal_scores, X, 1.0 * counts), expected, atol=1e-9)


def test_interpolation_is_scipys_also_beyond_the_knots(run):
    knots, values = np.sort(RNG.normal(size=(2, 3, 5)))
    x = 3 * RNG.normal(size=(50, 3))
    expected = [make_interp_spline(knots[j], values[j], k=1)(x[:, j]) for j in range(3)]
    np.testing.assert_allclose(run(interpolate, x, knots, values).T, expected)


def test_a_marginal_carries_the_scores_to_new_rows(run):
    z = np.linspace(-2, 2, 9)
    new = np.c_[np.exp(z), np.arange(9) % 4, np.ones(9)]
    expected = np.c_[z, stats.norm.ppf((new[:, 1] + 0.5) / 4), np.zeros(9)]
    np.testing.assert_allclose(run(Marginal.__call__, Marginal.of(X, 40), new), expected, atol=0.12)


def test_two_close_extremes_do_not_throw_the_next_row_far_out():
    x = np.r_[RNG.normal(size=98).clip(-2, 2), 2.5, 2.5001][:, None]
    assert 2.5 < Marginal.of(x, 65)(np.array([[2.6]]))[0, 0] < 2.8


def test_winsorized_columns_are_scipys(run):
    expected = stats.zscore(stats.mstats.winsorize(X[:, 0], (0.05, 0.05)))
    np.testing.assert_allclose(run(lambda x: winsorized(x, 0.05), X)[:, 0], expected, atol=0.01)
