import jax
import numpy as np
import pytest
from sklearn.metrics import log_loss

import drrkhs as dr
from tests import reference
from tests.reference import CENTERS, GRID, KERNEL, LOSSES, assert_close, name, samples, tolerance


@pytest.mark.parametrize("loss", LOSSES, ids=name)
def test_norm_and_dimension_match_a_dense_hessian(loss, dtype):
    x_p, x_q = samples(dtype)
    path = dr.fit_path(x_p, x_q, lams=GRID, kernel=KERNEL, centers=CENTERS, loss=loss)
    x, labels, weights = reference.pooled(x_p, x_q)
    theta, other = reference.coordinates(path[2].model), reference.coordinates(path[4].model)

    def losses(theta):
        return loss(labels, reference.features(x) @ theta)

    hessian = jax.jit(jax.hessian(lambda t: weights @ losses(t) + GRID[2] / 2 * t @ t))(theta)
    gradients = np.asarray(jax.jit(jax.jacobian(losses))(theta))
    norm = np.sqrt((other - theta) @ hessian @ (other - theta))
    dimension = np.trace(np.linalg.solve(hessian, gradients.T * weights @ gradients))
    assert_close(dr.hessian_norm(path[2], path[4]), norm, tolerance(dtype))
    assert_close(dr.effective_dimension(path[2]), dimension, tolerance(dtype))


def test_norm_compares_fits_on_different_centres(float64):
    x_p, x_q = samples(np.float64)
    options = {"lam": 0.01, "kernel": KERNEL, "loss": dr.losses.Square()}
    fit, other = (dr.fit(x_p, x_q, centers=c, **options) for c in (CENTERS, CENTERS + 0.3))
    x, _, weights = reference.pooled(x_p, x_q)
    centers = np.r_[CENTERS, CENTERS + 0.3]
    gap = np.r_[-fit.model.coefficients, other.model.coefficients]
    square = 2 * weights @ (reference.gram(x, centers) @ gap) ** 2
    square += 0.01 * gap @ reference.gram(centers, centers) @ gap
    assert_close(dr.hessian_norm(fit, other), np.sqrt(square), 1e-8)


def test_norm_refuses_fits_with_different_kernels():
    fits = [
        dr.fit(*samples(), lam=0.1, kernel=1.0 + dr.kernels.Gaussian(scale), centers=CENTERS)
        for scale in (1.0, 2.0)
    ]
    with pytest.raises(ValueError, match="different kernels"):
        dr.hessian_norm(*fits)


@pytest.mark.parametrize("loss", LOSSES[1:3], ids=name)
def test_logistic_risk_of_any_model_is_the_balanced_log_loss(loss):
    x_p, x_q = samples()
    model = dr.fit(x_p, x_q, lam=0.01, kernel=KERNEL, centers=CENTERS, loss=loss).model
    x, labels, weights = reference.pooled(x_p, x_q)
    expected = log_loss(labels, model(x) / (1 + model(x)), sample_weight=weights)
    assert_close(dr.risk(model, x_p, x_q, loss=dr.losses.Logistic()), expected, 1e-5)
