import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

import drrkhs as dr
from tests.reference import CENTERS, GRID, KERNEL, assert_close, samples


def tuned(x_p, x_q, scale):
    kernel = 1.0 + dr.kernels.Gaussian(scale)
    path = dr.fit_path(x_p, x_q, lams=GRID, kernel=kernel, centers=CENTERS)
    return dr.select(path).model.log_ratio(CENTERS)


def test_new_values_of_the_same_shape_do_not_trace_again():
    @jax.jit
    @chex.assert_max_traces(n=1)
    def solver(x_p, x_q, lam, kernel):
        return dr.fit(x_p, x_q, lam=lam, kernel=kernel, centers=10).model.log_ratio(CENTERS)

    def kernel(stretch):
        warp = jax.tree_util.Partial(jnp.multiply, jnp.full(2, stretch))
        return stretch * dr.kernels.Warped(dr.kernels.Matern(stretch), warp)

    results = [solver(*samples(seed=i), 0.1 * i, kernel(1.0 * i)) for i in (1, 2)]
    assert not np.allclose(*results)


def test_vmap_over_data_sets_and_scales_matches_a_loop():
    x_p, x_q = (np.stack(side) for side in zip(samples(seed=0), samples(seed=1), strict=True))
    scales = np.array([0.7, 1.0, 2.0], np.float32)
    batched = jax.jit(jax.vmap(jax.vmap(tuned, (None, None, 0)), (0, 0, None)))(x_p, x_q, scales)
    looped = [[tuned(p, q, scale) for scale in scales] for p, q in zip(x_p, x_q, strict=True)]
    assert_close(batched, looped, 1e-3)


@pytest.mark.slow
def test_vmap_of_a_gradient_over_lambda_marks_the_failed_entry_alone():
    def function(lam):
        fit = dr.fit(*samples(), lam=lam, kernel=KERNEL, centers=CENTERS)
        return fit.model.score(CENTERS).sum(), fit.info.converged

    run = jax.jit(jax.vmap(jax.value_and_grad(function, has_aux=True)))
    (values, converged), slopes = run(jnp.array([0.099, 0.1, 0.101, -1.0]))
    assert converged.tolist() == [True, True, True, False]
    assert np.isnan(values[3])
    assert_close(slopes[1], (values[2] - values[0]) / 0.002, 0.02)


@pytest.mark.slow
def test_warm_starts_in_a_scan_save_steps_and_keep_values_and_gradients():
    x_p, x_q = samples()
    options = {"lam": 1e-4, "kernel": KERNEL, "centers": CENTERS}

    def total(speed, warm):
        def step(previous, time):
            fit = dr.fit(x_p + speed * time, x_q, init=previous if warm else None, **options)
            return fit, (fit.model.score(CENTERS).sum(), fit.info.steps)

        values, steps = lax.scan(step, dr.fit(x_p, x_q, **options), jnp.arange(5.0))[1]
        return values.sum(), steps.sum()

    run = jax.jit(jax.value_and_grad(total, has_aux=True), static_argnums=1)
    ((cold, cold_steps), cold_slope), ((warm, warm_steps), warm_slope) = run(1e-3, 0), run(1e-3, 1)
    assert_close(warm, cold, 1e-3)
    assert_close(warm_slope, cold_slope, 1e-2)
    assert warm_steps < cold_steps / 2


@pytest.mark.slow
def test_a_failed_fit_is_a_harmless_warm_start():
    x_p, x_q = samples()
    solver = jax.jit(lambda x, init: dr.fit(x, x_q, lam=0.01, centers=CENTERS, init=init))
    failed = solver(np.full_like(x_p, np.nan), None)
    assert not failed.info.converged
    assert_close(solver(x_p, failed).model(x_q), solver(x_p, None).model(x_q), 1e-3)
