import numpy as np
import pytest
from scipy import stats
from sklearn import linear_model

from drrkhs._stats.ridge import Ridge, RidgePath, evidence_step

RNG = np.random.default_rng(0)
X = RNG.normal(size=(40, 4))
Y = 3 + X @ [1, -2, 0, 0] + RNG.normal(size=40)
WEIGHTS = RNG.uniform(0.5, 2, 40)
PENALTIES = np.array([0.1, 30.0])


def test_the_path_and_its_leave_one_out_residuals_are_scikit_learns(run):
    path = run(RidgePath.of, X, Y, WEIGHTS, PENALTIES)
    for j, penalty in enumerate(PENALTIES):
        peer = linear_model.Ridge(penalty)
        np.testing.assert_allclose(path(X)[:, j], peer.fit(X, Y, WEIGHTS).predict(X), atol=1e-8)
        for i, others in enumerate(~np.eye(5, 40, dtype=bool)):
            refit = peer.fit(X[others], Y[others], WEIGHTS[others])
            assert path.left_out[i, j] == pytest.approx(Y[i] - refit.predict(X[[i]])[0])


def test_the_bayes_factor_is_a_ratio_of_normal_densities(run):
    def factors(x, y, penalties):
        ridge = Ridge.of(x.T @ x)
        return ridge.log_bayes_factors((y @ x @ ridge.axes)[:, None] ** 2, penalties)[:, 0]

    expected = [
        stats.multivariate_normal(cov=np.eye(40) + X @ X.T / penalty).logpdf(Y)
        - stats.norm.logpdf(Y).sum()
        for penalty in PENALTIES
    ]
    np.testing.assert_allclose(run(factors, X, Y, PENALTIES), expected)


def test_evidence_steps_reach_scikit_learns_bayesian_ridge(run):
    y, penalties = Y / np.sqrt(np.mean(Y**2)), np.ones(1)
    for _ in range(60):
        slopes, penalties = run(evidence_step, X.T @ X, y @ X, 40, np.zeros(4, int), penalties)
    flat = dict.fromkeys(["alpha_1", "alpha_2", "lambda_1", "lambda_2"], 0)
    peer = linear_model.BayesianRidge(fit_intercept=False, tol=1e-12, **flat).fit(X, y)
    np.testing.assert_allclose(slopes, peer.coef_, rtol=1e-5)
