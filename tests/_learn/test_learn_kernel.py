import jax
import jax.numpy as jnp
import numpy as np
import pytest

import drrkhs as dr

pytestmark = pytest.mark.slow

PAIR = dr.datasets.gaussians(0.0, cov_p=[0.2, 1])
P, Q = PAIR.sample(150)
FLAT_ERROR = PAIR.error(lambda x: np.zeros(len(x)))


def error(kernel):
    return PAIR.error(dr.fit(P, Q, kernel=kernel, lam=1 / 300, centers=100).model.log_ratio)


def test_the_kernel_is_scaled_for_the_natural_penalty_and_prints_its_terms():
    kernel = dr.learn_kernel(P, Q)
    assert error(kernel) < 0.15 * FLAT_ERROR
    assert "(column 0)" in repr(kernel).split(" + ")[0]
    with pytest.raises(ValueError, match="learnt on 2 columns, but the points have 3"):
        kernel(np.ones((4, 3)), np.ones((4, 3)))


def test_it_runs_under_jit_and_vmap():
    kernels = jax.jit(jax.vmap(dr.learn_kernel))(np.stack([P, Q]), np.stack([Q, Q]))
    shifted, same = (jax.tree.map(lambda leaf: leaf[i], kernels) for i in (0, 1))  # noqa: B023
    assert error(shifted) == pytest.approx(error(dr.learn_kernel(P, Q)), rel=0.05)
    assert repr(same) == "TableKernel(nearly flat)"


def test_a_fit_with_a_learnt_kernel_can_be_differentiated():
    def distance(shift, kernel=None):
        kernel = kernel or dr.learn_kernel(P + shift, Q)
        fit = dr.fit(P + shift, Q, kernel=kernel, lam=0.01, centers=Q[:20])
        return -dr.risk(fit.model, P + shift, Q)

    fixed = jax.jit(lambda shift: distance(shift, dr.learn_kernel(P + 1, Q)))
    slope = float(fixed(1.02) - fixed(0.98)) / 0.04
    assert float(jax.jit(jax.grad(distance))(1.0)) == pytest.approx(slope, rel=0.1)


def test_rows_of_zero_weight_may_hold_anything():
    x_p, weights = np.r_[P, np.full((20, 2), np.nan)], np.r_[np.ones(150), np.zeros(20)]
    assert error(dr.learn_kernel(x_p, Q, weights_p=weights)) < 0.15 * FLAT_ERROR
    with pytest.raises(ValueError, match="x_p has 20 missing"):
        dr.learn_kernel(x_p, Q)


def test_a_users_kernel_is_learnt_under_jit():
    given = 1.0 + dr.kernels.Gaussian(np.full(2, 50.0))
    relevant, idle = jax.jit(dr.learn_kernel)(P, Q, kernel=given).right.scale
    assert 0.3 < relevant < 3 < idle / relevant


def test_a_kernel_with_no_finite_evidence_is_refused():
    with pytest.raises(ValueError, match="evidence was not finite"):
        dr.learn_kernel(P, Q, kernel=lambda xs, ys: jnp.log(xs @ ys.T))
