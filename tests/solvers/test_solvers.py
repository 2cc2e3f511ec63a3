from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.optimize import minimize

import drrkhs as dr
from drrkhs._core import training_of
from drrkhs._core.features import features_of, whiten
from drrkhs.solvers._objective import Objective
from drrkhs.solvers._sweep import sweep
from tests import reference
from tests.reference import CENTERS, GRID, KERNEL, LOSSES, assert_close, name, samples, tolerance


@pytest.mark.parametrize("loss", LOSSES[1:3], ids=name)
def test_newton_lbfgs_and_conjugate_gradients_agree(loss, dtype):
    x_p, x_q = samples(dtype)
    options = {"lams": GRID, "kernel": KERNEL, "centers": CENTERS, "loss": loss}
    solvers = dr.solvers.Newton(), dr.solvers.ConjugateGradient(), None
    newton, *others = (dr.fit_path(x_p, x_q, solver=solver, **options) for solver in solvers)
    assert newton.info.steps.max() < 12
    for path in others:
        for ours, theirs in zip(path, newton, strict=True):
            assert_close(ours.model.score(x_q), theirs.model.score(x_q), tolerance(dtype))


@pytest.mark.parametrize("solver", [None, dr.solvers.Newton()], ids=name)
def test_a_loss_that_is_not_convex_reaches_scipys_minimum(solver, float64):
    x_p, x_q = samples(np.float64)
    phi_p, phi_q = reference.features(x_p), reference.features(x_q)

    def objective(theta):  # KuLSIF's generator, with the exp link
        risk = np.mean(np.exp(2 * phi_q @ theta)) / 2 - np.mean(np.exp(phi_p @ theta))
        return risk / 2 + 0.05 / 2 * theta @ theta

    fit = dr.fit(
        x_p, x_q, lam=0.05, kernel=KERNEL, centers=CENTERS, loss=dr.losses.KuLSIF(),
        link=dr.links.Exp(), solver=solver,
    )  # fmt: skip
    best = minimize(objective, np.zeros(len(CENTERS)), tol=1e-10)
    assert_close(fit.model.score(x_q), phi_q @ best.x, 1e-5)


def test_kliep_with_a_free_constant_is_normalised():
    x_p, x_q = samples()
    kliep = dr.losses.Bregman(lambda h: h * jnp.log(h) - h, dr.links.Exp())
    fit = dr.fit(
        x_p, x_q, lam=0.01, loss=kliep, kernel=100.0 + dr.kernels.Gaussian(), centers=CENTERS
    )
    assert np.mean(fit.model(x_q)) == pytest.approx(1, abs=1e-3)


def test_running_out_of_steps_warns_and_predicts_nan():
    x_p, x_q = samples()
    solver = dr.solvers.ConjugateGradient(max_steps=4)
    with pytest.warns(dr.FitWarning, match="λ = 0.0001.* ran out of steps"):
        path = dr.fit_path(x_p, x_q, lams=GRID, kernel=KERNEL, centers=CENTERS, solver=solver)
    assert not path.valid[0]
    assert np.isnan(path[0].model(x_q)).all()
    assert path.valid[dr.select(path).index]


def test_a_start_that_overflows_is_given_up():
    x_p, x_q = samples()
    options = {"lam": 0.01, "kernel": KERNEL, "centers": CENTERS, "loss": dr.losses.Exponential()}
    fit = dr.fit(x_p, x_q, **options)
    problem = training_of(fit).problem
    features, zeros = features_of(problem, whiten(problem).matrix), jnp.zeros((1, len(CENTERS)))
    objective = Objective(problem.risk, features, problem.offset, jnp.array([0.01]), zeros)
    run = jax.jit(partial(sweep, problem.solver, batch_size=None))
    training = training_of(fit)
    state, _ = run(objective, zeros + 500, training.preconditioner, training.history)
    assert_close(state.theta, training.iterates, 1e-3)


def test_a_tolerance_that_float32_cannot_reach_is_a_failure():
    with pytest.warns(dr.FitWarning, match="did not converge"):
        dr.fit(*samples(), lam=0.01, centers=CENTERS, solver=dr.solvers.LBFGS(tolerance=1e-10))


@pytest.mark.slow
def test_blocks_of_one_sample_agree_on_whether_a_loss_is_convex(float64):
    x_p, x_q = samples(np.float64)
    options = {"lams": GRID[4:], "kernel": KERNEL, "centers": CENTERS, "link": dr.links.Softplus()}
    blocked, whole = (
        dr.select(dr.fit_path(x_p, x_q, loss=dr.losses.KuLSIF(), memory=memory, **options))
        for memory in (1500, None)
    )
    assert_close(blocked.distances, whole.distances, 1e-6)
