import jax
import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression

import drrkhs as dr
from tests import reference
from tests.reference import CENTERS, KERNEL, assert_close, gram, samples, tolerance


def test_kulsif_matches_its_closed_form(dtype):
    x_p, x_q = samples(dtype)
    m, n, lam = len(x_p), len(x_q), 0.02
    # Kanamori, Suzuki and Sugiyama (2012); the ½ in the risk doubles their λ.
    on_p = np.full(m, 1 / (2 * lam * m))
    on_q = -np.linalg.solve(gram(x_q, x_q) + 2 * lam * n * np.eye(n), gram(x_q, x_p) @ on_p)
    fit = dr.fit(x_p, x_q, lam=lam, kernel=KERNEL, loss=dr.losses.KuLSIF())
    expected = gram(CENTERS, x_p) @ on_p + gram(CENTERS, x_q) @ on_q
    assert fit.model.coefficients.dtype == dtype
    assert_close(fit.model.score(CENTERS), expected, tolerance(dtype))


@pytest.mark.parametrize("t", [1, 4])
def test_iterated_kulsif_matches_the_spectral_filter(t, dtype):
    x_p, x_q = samples(dtype)
    phi_p, phi_q, lam = reference.features(x_p), reference.features(x_q), 0.03
    sigma, axes = np.linalg.eigh(phi_q.T @ phi_q / (2 * len(x_q)))
    theta = axes @ ((1 - (lam / (sigma + lam)) ** t) / sigma * (phi_p.mean(axis=0) / 2 @ axes))
    fit = dr.fit(
        x_p, x_q, lam=lam, kernel=KERNEL, centers=CENTERS, loss=dr.losses.KuLSIF(), iterations=t
    )
    assert_close(fit.model.score(x_q), phi_q @ theta, tolerance(dtype))


def test_weighted_logistic_fit_matches_scikit_learn(dtype):
    x_p, x_q = samples(dtype)
    x, labels, _ = reference.pooled(x_p, x_q)
    w_p, w_q = np.split(np.random.default_rng(1).exponential(size=len(x)), [len(x_p)])
    peer = LogisticRegression(C=1 / 1e-3, fit_intercept=False, solver="newton-cholesky", tol=1e-12)
    peer.fit(reference.features(x), labels, np.r_[w_p / w_p.sum(), w_q / w_q.sum()] / 2)
    fit = dr.fit(x_p, x_q, lam=1e-3, kernel=KERNEL, centers=CENTERS, weights_p=w_p, weights_q=w_q)
    expected = peer.decision_function(reference.features(x))
    assert_close(fit.model.log_ratio(x), expected, tolerance(dtype))
    assert_close(fit.model(x), np.exp(expected), tolerance(dtype))


@pytest.mark.parametrize("loss", reference.LOSSES, ids=reference.name)
def test_each_iterate_is_stationary_toward_the_last(loss, float64):
    x_p, x_q = samples(np.float64)
    x, labels, weights = reference.pooled(x_p, x_q)
    options = {"lam": 0.05, "kernel": KERNEL, "centers": CENTERS, "loss": loss, "offset": 0.2}
    first, second = (
        reference.coordinates(dr.fit(x_p, x_q, iterations=t, **options).model) for t in (1, 2)
    )
    gradient = jax.grad(lambda theta: weights @ loss(labels, 0.2 + reference.features(x) @ theta))
    assert_close(gradient(first), -0.05 * first, 1e-6)
    assert_close(gradient(second), -0.05 * (second - first), 1e-6)


def test_drawn_centres_are_distinct_rows_of_positive_weight_from_both_samples():
    x_p, x_q = np.arange(100.0), np.arange(100.0, 400.0)
    fit = dr.fit(x_p, x_q, lam=0.1, centers=40, weights_q=x_q % 2)
    centers = np.asarray(fit.model.centers[:, 0])
    from_q = centers[centers >= 100]
    assert len(set(centers)) == 40
    assert len(from_q) == 20
    assert np.all(from_q % 2 == 1)
    assert np.ptp(from_q) > 200  # sorted rows are covered too


def test_a_ratio_is_positive_where_the_score_is_not():
    x_p, x_q = samples()
    fit = dr.fit(0.1 * x_p, x_q, lam=1e-3, kernel=KERNEL, loss=dr.losses.KuLSIF())
    assert fit.model.score(x_q).min() < 0
    assert fit.model(x_q).min() == pytest.approx(dr.links.FLOOR)


def test_a_kernel_that_is_not_positive_definite_fails_visibly():
    with pytest.warns(dr.FitWarning, match="positive definite"):
        fit = dr.fit(*samples(), lam=0.1, kernel=lambda xs, ys: -xs @ ys.T, centers=CENTERS)
    assert not fit.info.converged
    assert np.isnan(fit.model(CENTERS)).all()


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        ({"lam": 0.0}, ValueError, "lam is 0.0"),
        ({"lam": [0.1, 1.0]}, ValueError, "lam has shape"),
        ({"x_p": np.ones((5, 3))}, ValueError, "x_p has 3 columns and x_q has 2"),
        ({"x_q": [[0, 1], [2, np.inf]]}, ValueError, r"x_q has 1 .* column 1 \(first at row 1\)"),
        ({"x_p": np.ones((0, 2))}, ValueError, "x_p is empty"),
        ({"weights_p": np.ones(3)}, ValueError, "weights_p has shape"),
        ({"iterations": 0}, ValueError, "iterations is 0"),
        ({"iterations": 1.5}, TypeError, "whole number"),
        ({"centers": np.ones((4, 3))}, ValueError, "centers has shape"),
        ({"kernel": "rbf"}, TypeError, "kernel is 'rbf'"),
        ({"solver": dr.solvers.Newton}, TypeError, "solver is"),
        ({"offset": np.nan}, ValueError, "offset is nan"),
        ({"init": 3}, TypeError, "init is 3"),
    ],
)
def test_bad_arguments_are_named(change, error, message):
    x_p, x_q = samples()
    with pytest.raises(error, match=message):
        dr.fit(**{"x_p": x_p, "x_q": x_q, "lam": 0.1} | change)


def test_centres_that_a_float32_program_closed_over_still_serve_in_float64():
    centers = CENTERS / 3
    options = {"lam": 0.01, "kernel": KERNEL, "centers": centers}
    program = jax.jit(lambda *x: dr.fit(*x, **options).model.centers)
    program(*samples())
    with jax.enable_x64(True):
        fit = dr.fit(*samples(np.float64), **options)
        np.testing.assert_array_equal(fit.model.centers, centers)
