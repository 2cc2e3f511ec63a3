import numpy as np
import pytest
from scipy import stats

import drrkhs as dr

pytestmark = pytest.mark.slow

TABLE = np.random.default_rng(0).normal(size=(30_000, 4))
PAIRS = {
    "variance among noise": dr.datasets.gaussians(0.0, cov_p=[0.3, 1, 1, 1]),
    "skew": dr.datasets.from_distributions(
        [stats.lognorm(1.2, scale=2)] * 4, [stats.lognorm(1.5)] * 4
    ),
    "fine waves": dr.datasets.split(TABLE, lambda x: 1.5 * np.sin(7 * x[:, 2])),
    "interaction": dr.datasets.split(TABLE, lambda x: 2 * np.tanh(x[:, 0] * x[:, 3])),
}


@pytest.mark.parametrize("pair", PAIRS.values(), ids=PAIRS)
def test_the_learnt_kernel_halves_the_error_of_a_fixed_one(pair):
    x_p, x_q = pair.sample(1000)
    learnt, fixed = (dr.estimate(x_p, x_q, learn_kernel=flag) for flag in (True, False))
    assert pair.error(learnt.log_ratio) < 0.5 * pair.error(fixed.log_ratio)


def test_the_centres_grow_with_the_detail_of_the_ratio():
    rough = dr.datasets.split(
        TABLE, lambda x: 3 * np.sin(2.5 * x[:, 0] + x[:, 2]) * np.cos(2 * x[:, 1])
    )
    plain = PAIRS["variance among noise"]
    many, few = (len(dr.estimate(*pair.sample(1000)).model.centers) for pair in (rough, plain))
    assert many > few


def test_thresholds_that_interact_are_found_in_any_column():
    pair = dr.datasets.split(TABLE, lambda x: 4.0 * (x[:, 1] > 0.3) * (x[:, 3] < -0.2) - 1)
    (x_p, x_q), order = pair.sample(1000), [2, 0, 3, 1]
    estimate, moved = dr.estimate(x_p, x_q), dr.estimate(x_p[:, order], x_q[:, order])
    assert pair.error(estimate.log_ratio) < 0.12 * pair.error(lambda x: np.zeros(len(x)))
    assert np.std(moved.log_ratio(x_q[:, order]) - estimate.log_ratio(x_q)) < 0.1
    assert set(estimate.relevance()["column"][:2]) == {1, 3}


def test_a_curve_along_an_oblique_direction_is_found():
    pair = dr.datasets.split(TABLE, lambda x: 1.5 * np.sin(x @ [1.0, -1.2, 0.8, 1.1]))
    estimate = dr.estimate(*pair.sample(1000))
    assert pair.error(estimate.log_ratio) < 0.08 * pair.error(lambda x: np.zeros(len(x)))


def test_a_shift_between_collinear_columns_is_found():
    covariance = np.eye(4)
    covariance[0, 1] = covariance[1, 0] = 0.9995
    pair = dr.datasets.gaussians([0.02, -0.02, 0, 0], cov_p=covariance, cov_q=covariance)
    assert pair.error(dr.estimate(*pair.sample(1000)).log_ratio) < 0.005


def test_many_weak_correlations_add_up():
    rng = np.random.default_rng(1)
    loadings = 0.13 * rng.normal(size=(30, 30))
    covariance = np.eye(30) + loadings @ loadings.T
    covariance /= np.sqrt(np.outer(*[np.diag(covariance)] * 2))
    pair = dr.datasets.gaussians(np.zeros(30), cov_p=covariance)
    estimate = dr.estimate(*pair.sample(1100))
    assert pair.error(estimate.log_ratio) < 0.7 * pair.error(lambda x: np.zeros(len(x)))


def test_a_point_mass_has_its_own_ratio():
    rng = np.random.default_rng(1)
    x_p, x_q = (np.where(rng.random(1000) < s, 0.7, rng.normal(size=1000)) for s in (0.3, 0.05))
    np.testing.assert_allclose(dr.estimate(x_p, x_q)([0.7, 0.65, 0.75]), [6, 0.74, 0.74], rtol=0.25)


def test_huge_values_leave_the_ordinary_ones_their_ratio():
    rng = np.random.default_rng(1)
    huge = rng.random((2, 1000)) < 0.05
    x_p, x_q = np.where(huge, rng.uniform(1e6, 1e9, (2, 1000)), rng.poisson([[4], [3]], (2, 1000)))
    truth = stats.poisson.pmf([1, 3, 6], 4) / stats.poisson.pmf([1, 3, 6], 3)
    np.testing.assert_allclose(dr.estimate(x_p, x_q)([1, 3, 6]), truth, rtol=0.25)


def test_a_rare_far_cluster_has_its_own_ratio():
    rng = np.random.default_rng(1)
    x_p, x_q = (rng.normal(size=15_000) - 500 * (np.arange(15_000) < k) for k in (72, 9))
    far, ordinary = dr.estimate(x_p, x_q)([-500.0, 0.0])
    assert 4 < far < 14
    assert ordinary == pytest.approx(1, abs=0.05)


def test_the_rule_chooses_inside_a_grid_that_reaches_far_below_the_natural_penalty():
    estimate = dr.estimate(*PAIRS["interaction"].sample(1000))
    assert estimate.path.lams[0] < 10**-1.5 * (2 / 1000) / 4
    assert not estimate.selection.at_boundary


def test_a_clear_shift_in_a_hundred_rows_is_not_held_back():
    pair = PAIRS["variance among noise"]
    errors = [pair.error(dr.estimate(*pair.sample(100, seed=seed)).log_ratio) for seed in range(8)]
    assert np.mean(errors) < 0.5 * pair.error(lambda x: np.zeros(len(x)))


def test_an_intricate_ratio_is_learnt():
    pair = dr.datasets.split(
        TABLE, lambda x: 1.5 * np.sign(x[:, 0] * x[:, 1]) + 3 * np.prod(np.tanh(2 * x[:, 1:]), 1)
    )
    estimate = dr.estimate(*pair.sample(1000))
    assert pair.error(estimate.log_ratio) < 0.3 * pair.error(lambda x: np.zeros(len(x)))


def test_a_narrow_spike_is_not_flat():
    """A twentieth of P lies in it, where the ratio is 9.2."""
    rng = np.random.default_rng(1)
    peaks = []
    for _ in range(9):
        x_p, x_q = rng.normal(size=(2, 1000))
        x_p[:50] = rng.normal(1, 0.01, 50)
        peaks.append(dr.estimate(x_p, x_q)([1.0])[0])
    assert 4.6 < np.median(peaks) < 18


def test_a_faint_pattern_in_two_of_eight_columns_is_found():
    table = np.random.default_rng(1).normal(size=(30_000, 8))
    pair = dr.datasets.split(table, lambda x: np.sin(2.5 * x[:, 1]) * np.cos(2 * x[:, 6]))
    estimate = dr.estimate(*pair.sample(1000))
    assert pair.error(estimate.log_ratio) < 0.6 * pair.error(lambda x: 0 * x[:, 0])
