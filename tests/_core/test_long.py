"""Problems with so many rows that they start from a subsample."""

import jax.numpy as jnp
import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression

import drrkhs as dr
from drrkhs._core import training_of
from drrkhs._util import replace
from tests import reference
from tests.reference import CENTERS, KERNEL, assert_close, samples

pytestmark = pytest.mark.slow

X_P, X_Q = samples(m=20_000, n=180_000)
WEIGHTS = np.random.default_rng(0).lognormal(size=len(X_Q)).astype(np.float32)
OPTIONS = {"lams": np.geomspace(1e-6, 1e-2, 4), "kernel": KERNEL, "centers": CENTERS}


@pytest.fixture(scope="module")
def path():
    return dr.fit_path(X_P, X_Q, weights_q=WEIGHTS, **OPTIONS)


def test_a_few_passes_reach_scikit_learns_minimum(path):
    x, labels, weights = reference.pooled(X_P, X_Q)
    weights[len(X_P) :] = WEIGHTS / WEIGHTS.sum() / 2
    phi = reference.features(x)
    for fit in path:
        peer = LogisticRegression(
            C=1 / float(fit.lam), fit_intercept=False, solver="newton-cholesky", tol=1e-12
        )
        expected = peer.fit(phi, labels, weights).decision_function(phi[:500])
        assert_close(fit.model.score(x[:500]), expected, 1e-3)
    assert path.info.steps.max() <= 5


def test_streaming_changes_neither_the_choice_nor_its_reasons(path):
    streamed = dr.fit_path(X_P, X_Q, weights_q=WEIGHTS, memory=2**16, **OPTIONS)
    ours, theirs = dr.select(streamed), dr.select(path)
    assert ours.index == theirs.index
    assert_close(ours.model.score(CENTERS), theirs.model.score(CENTERS), 1e-3)
    np.testing.assert_allclose(ours.thresholds, theirs.thresholds, rtol=5e-3)


def test_the_subsample_gives_the_rule_what_all_rows_would():
    weights = WEIGHTS * np.exp(X_Q[:, 0])  # so that the noise is not where the mass is
    path = dr.fit_path(X_P, X_Q, weights_q=weights, **OPTIONS)
    training = training_of(path)
    whole = replace(training, problem=replace(training.problem, subsample_rows=0))
    ours, exact = dr.select(path), dr.select(replace(path, _training=whole))
    np.testing.assert_allclose(ours.thresholds, exact.thresholds, rtol=0.1)
    np.testing.assert_allclose(ours.distances, exact.distances, rtol=0.1)
    assert ours.index == exact.index
    assert exact.distances[3, 1] == pytest.approx(
        float(dr.hessian_norm(path[1], path[3])) ** 2, rel=1e-2
    )


def test_a_path_shares_its_rows_with_its_fits(path):
    rows = training_of(path).problem.x
    assert training_of(path[1]).problem.x is training_of(dr.select(path).fit).problem.x is rows


def test_a_subsample_that_diverges_at_a_small_lam_spoils_no_other():
    options = {"lams": [1e-12, 1e-11, 1e-2, 1e-1], "centers": [[0, 0], [9, 9]]}
    x_p = np.r_[X_P, np.full((200, 2), 9, np.float32)]  # where Q has no rows
    kliep = dr.losses.Bregman(lambda h: h * jnp.log(h) - h, dr.links.Exp())
    with pytest.warns(dr.FitWarning, match="did not converge"):
        path = dr.fit_path(x_p, X_Q, loss=kliep, kernel=dr.kernels.Gaussian(), **options)
    assert path.valid.tolist() == [False, False, True, True]
