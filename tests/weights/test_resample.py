import numpy as np
import pytest

import drrkhs as dr

X_P, X_Q = dr.datasets.gaussians(0.7).sample(100)


@pytest.fixture(scope="module")
def estimate():
    return dr.estimate(X_P, X_Q)


def test_rows_are_drawn_as_often_as_their_weights_say(estimate):
    counts = np.bincount(dr.weights.resample(estimate, X_Q, 5000, replace=True), minlength=100)
    assert np.abs(counts - 50 * dr.weights.importance(estimate, X_Q)).max() <= 1


def test_without_replacement_chances_are_proportional_up_to_1(estimate):
    draws = [dr.weights.resample(estimate, X_Q, 60, seed=seed) for seed in range(400)]
    assert all(len(set(each)) == 60 for each in draws)
    weights = dr.weights.importance(estimate, X_Q)
    scales = np.geomspace(0.1, 10, 5000)[:, None]
    chances = min(np.minimum(scales * weights, 1), key=lambda each: abs(each.sum() - 60))
    assert chances.max() == 1
    np.testing.assert_allclose(np.bincount(np.ravel(draws), minlength=100) / 400, chances, atol=0.1)


def test_all_rows_or_none_can_be_drawn_and_no_more(estimate):
    assert sorted(dr.weights.resample(estimate, X_Q, 100)) == list(range(100))
    assert len(dr.weights.resample(estimate, X_Q, 0)) == 0
    with pytest.raises(ValueError, match=r"size is 101, but x_q has 100 rows.*replace=True"):
        dr.weights.resample(estimate, X_Q, 101)
