import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression

import drrkhs as dr
from drrkhs._util import replace

PAIR = dr.datasets.gaussians([0.8, 0.5])
FITTED, HELD_OUT = PAIR.sample(250), PAIR.sample(2000, seed=1)
PARTS = [lambda x: x[:, 0] - 0.4, lambda x: x[:, 1] - 0.25]


def test_the_weights_are_those_of_a_logistic_regression_on_the_candidates():
    weights = np.exp(0.2 * HELD_OUT[1][:, 0])
    result = dr.aggregate(PARTS, *HELD_OUT, weights_q=weights)
    peer = LogisticRegression(C=np.inf, fit_intercept=False, tol=1e-10).fit(
        np.concatenate(HELD_OUT) - [0.4, 0.25],
        np.repeat([1, 0], 2000),
        np.r_[np.ones(2000), weights / weights.mean()],
    )
    np.testing.assert_allclose(result.weights, peer.coef_[0], atol=5e-4)  # the total passes 1
    np.testing.assert_allclose(
        result(FITTED[0]), np.exp(peer.decision_function(FITTED[0] - [0.4, 0.25])), 3e-3
    )


@pytest.mark.slow
def test_a_path_is_combined_as_well_as_its_best_fit_and_failed_fits_are_left_out():
    path = dr.fit_path(*FITTED, lams=np.logspace(-6, 0, 9), centers=60)
    path = replace(path, info=replace(path.info, converged=np.arange(9) > 0))
    result = dr.aggregate(path, *HELD_OUT)
    assert result.weights[0] == 0
    assert np.isnan(result.candidate_risks[0])
    assert result.risk <= np.nanmin(result.candidate_risks)
    errors = [PAIR.error(fit.model.log_ratio) for fit in path if fit.info.converged]
    assert PAIR.error(result.log_ratio) < 1.1 * min(errors)


@pytest.mark.slow
def test_an_estimate_and_a_boosted_model_are_combined_on_tables():
    x_p, x_q, held_p, held_q = (pd.DataFrame(x, columns=["a", "b"]) for x in (*FITTED, *HELD_OUT))
    trees = HistGradientBoostingClassifier().fit(pd.concat([x_p, x_q]), np.repeat([1, 0], 250))
    estimate = dr.estimate(x_p, x_q)
    result = dr.aggregate([estimate, trees.decision_function], held_p, held_q)
    assert result.weights[0] > 0.7 > 0.2 > result.weights[1]  # the trees overfit
    assert dr.aggregate(estimate, held_p, held_q).risk <= result.candidate_risks[0]


@pytest.mark.parametrize(
    ("candidates", "message"),
    [
        ([], "candidates is empty"),
        (PARTS[0], "Pass a path"),
        ([LogisticRegression()], "gives no log-ratio"),
        ([lambda x: x], r"candidates\[0\] gave shape \(2000, 2\)"),
        ([PARTS[0], lambda x: np.full(len(x), np.nan)], r"candidates\[1\] gave NaN at row 0"),
    ],
)
def test_bad_candidates_are_named(candidates, message):
    with pytest.raises((TypeError, ValueError), match=message):
        dr.aggregate(candidates, *HELD_OUT)


@pytest.mark.slow
def test_without_held_out_rows_a_path_is_combined_without_overfitting():
    path = dr.fit_path(*FITTED, lams=np.logspace(-6, 0, 9), centers=60)
    result = dr.aggregate(path)
    errors = [PAIR.error(fit.model.log_ratio) for fit in path]
    assert PAIR.error(result.log_ratio) < 1.3 * min(errors) < errors[0] / 2
    scores = np.array([fit.model.score(HELD_OUT[0]) for fit in path])
    np.testing.assert_allclose(result.log_ratio(HELD_OUT[0]), result.weights @ scores, atol=1e-3)


@pytest.mark.slow
def test_a_row_does_not_vouch_for_its_group():
    groups = np.arange(250) // 5
    x_p, x_q = (x[groups] + 0.01 * x for x in dr.datasets.gaussians([0.0, 0.0]).sample(250))
    options = {"kernel": dr.kernels.Gaussian(0.1), "groups_p": groups, "groups_q": 50 + groups}
    result = dr.aggregate(dr.estimate(x_p, x_q, **options))
    assert np.nanmin(result.candidate_risks) > 0.6  # a flat ratio has log 2, and a memory 0


def test_other_candidates_need_rows():
    with pytest.raises(TypeError, match="x_p or x_q is missing"):
        dr.aggregate(PARTS)
