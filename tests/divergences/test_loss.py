import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

import drrkhs as dr

pytestmark = pytest.mark.slow

X_P, X_Q = np.random.default_rng(0).normal(size=(2, 100, 2))
slope_of_shift = jax.jit(jax.grad(lambda shift, x: dr.divergences.loss(x + shift, X_Q)))


@pytest.mark.parametrize("gap", [1.0, 5.0, 100.0, 1e5])
@pytest.mark.parametrize("spread", [1e-3, 1.0])
def test_the_gradient_closes_a_gap_of_any_size(gap, spread):
    shift = gap * np.array([0.6, -0.8])
    slope = slope_of_shift(shift, spread * X_P)
    assert slope @ shift > 0.7 * gap * np.linalg.norm(slope) > 0.01 * gap


def test_descent_finds_the_mean_and_the_spread():
    def loss(w):
        return dr.divergences.loss(w[0] + jnp.exp(w[1]) * X_P, X_Q)

    adam, start = optax.adam(optax.linear_schedule(0.5, 0, 150)), jnp.array([[15, -9.0], [1, -2]])

    def step(_, state):
        updates, moments = adam.update(jax.grad(loss)(state[0]), state[1])
        return state[0] + updates, moments

    end = jax.lax.fori_loop(0, 150, step, (start, adam.init(start)))[0]
    np.testing.assert_allclose(end, 0, atol=0.35)


def test_units_and_rows_without_weight_do_not_matter():
    weights, loss = 1.0 * (np.arange(100) > 0), jax.jit(dr.divergences.loss)
    plain = float(loss(X_P + 1, X_Q, weights_p=weights))
    unit, broken = np.array([1e3, 30]), np.where(weights[:, None] > 0, X_P + 1, np.nan)
    np.testing.assert_allclose(
        loss(unit * broken + 7, unit * X_Q + 7, weights_p=weights), plain, 0.01
    )
    assert plain > 3 * abs(loss(X_P, X_Q, weights_p=weights))
    assert np.isfinite(jax.grad(loss)(broken, X_Q, weights_p=weights)).all()
    assert np.isnan(loss(broken, X_Q, weights_p=weights + 1))
