"""The settings, meshes and libraries among which a researcher's program uses this one."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import equinox as eqx
import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from flax import serialization
from sklearn.gaussian_process.kernels import RBF

import drrkhs as dr
from tests.reference import CENTERS, GRID, KERNEL, assert_close, samples

pytestmark = pytest.mark.slow

X_P, X_Q = samples()


def tuned(x_p, x_q):
    chosen = dr.select(dr.fit_path(x_p, x_q, centers=20, key=jax.random.key(1)))
    return dr.risk(chosen.model, x_p, x_q)


def uses(model):
    on_p, on_q = model(X_P), model(X_Q)
    weights = dr.weights.from_ratios(on_q, clip=3)
    return [
        dr.divergences.from_ratios(on_p, on_q).interval[1],
        dr.weights.risk(X_Q, weights).stderr[0],
        dr.weights.conformal_quantile(X_Q[:, 0], on_q, on_p[:1])[0],
        dr.hypothesis.rank_pvalue(on_p, on_q)[0],
        dr.hypothesis.permutation_pvalue(on_p, on_q),
        dr.hypothesis.bootstrap_pvalue(on_p, on_q),
    ]


def everything():
    value, gradient = jax.value_and_grad(tuned)(X_P, X_Q)
    estimate = dr.estimate(X_P, X_Q)
    estimate.summary()
    model = dr.fit(X_P, X_Q, lam=0.01, kernel=KERNEL, centers=CENTERS).model
    figures = value, gradient[0, 0], tuned(X_P, X_Q), estimate.band(X_Q)[0][0], *uses(model)
    return list(map(float, figures))


def test_strict_settings_and_another_generator_change_nothing():
    expected = everything()
    with ExitStack() as settings:
        settings.enter_context(jax.numpy_rank_promotion("raise"))
        settings.enter_context(jax.numpy_dtype_promotion("strict"))
        settings.enter_context(jax.default_prng_impl("rbg"))
        settings.enter_context(jax.debug_infs(True))
        jax.clear_caches()
        np.testing.assert_allclose(everything(), expected, rtol=1e-3)


@pytest.mark.parametrize("axes", ["explicit", "manual"])
def test_a_mesh_changes_nothing(axes):
    flags = os.environ.get("XLA_FLAGS", "") + " --xla_force_host_platform_device_count=4"
    environment = os.environ | {"XLA_FLAGS": flags, "JAX_PLATFORMS": "cpu"}
    subprocess.run(
        [sys.executable, "-m", "tests._core.under_meshes", axes], env=environment, check=True
    )


def test_a_fit_and_a_prediction_are_exported_for_any_number_of_rows():
    def predicted(x_p, x_q, x):
        return dr.select(dr.fit_path(x_p, x_q, lams=GRID, centers=20)).model(x)

    shapes = jax.export.symbolic_args_specs((X_P, X_Q, X_Q), ("m, 2", "n, 2", "k, 2"))
    exported = jax.export.deserialize(jax.export.export(jax.jit(predicted))(*shapes).serialize())
    for arguments in (X_P, X_Q, X_Q), (X_P[:7], X_Q[:9], X_P[:3]):
        assert_close(exported.call(*arguments), predicted(*arguments), 2e-3)


def test_a_tuned_model_is_exported_for_any_number_of_rows():
    model = dr.estimate(X_P, X_Q).model
    (shape,) = jax.export.symbolic_args_specs((X_Q,), "rows, 2")
    exported = jax.export.export(jax.jit(lambda x: model(x)))(shape)
    assert_close(exported.call(X_P), model(X_P), 1e-4)


def held_out_risk(kernel):
    fit = dr.fit(X_P[::2], X_Q[::2], lam=0.01, kernel=kernel, centers=CENTERS)
    return dr.risk(fit.model, X_P[1::2], X_Q[1::2])


def test_equinox_trains_a_network_and_a_length_scale():
    network = eqx.nn.MLP(2, 3, 8, 1, key=jax.random.key(0))
    kernel = dr.kernels.Warped(dr.kernels.Gaussian(jnp.array(1.0)), eqx.filter_vmap(network))
    before, slopes = eqx.filter_jit(eqx.filter_value_and_grad(held_out_risk))(kernel)
    leaves = jax.tree.leaves(slopes)
    assert len(leaves) == 5
    moved = eqx.apply_updates(kernel, jax.tree.map(lambda slope: -0.1 * slope, slopes))
    expected = 0.1 * sum(jnp.sum(leaf**2) for leaf in leaves)
    assert float(before - held_out_risk(moved)) == pytest.approx(float(expected), rel=0.2)
    with pytest.raises(TypeError, match=r"fn failed.*filter_vmap"):
        held_out_risk(dr.kernels.Warped(KERNEL, network))


def test_flax_trains_a_network_and_stores_a_fit():
    network = nn.Dense(3)

    def kernel_of(key):
        apply = jax.tree_util.Partial(network.apply, network.init(jax.random.key(key), X_P))
        return 1.0 + dr.kernels.Warped(dr.kernels.Gaussian(1.0), apply)

    assert optax.tree.norm(jax.grad(held_out_risk)(kernel_of(0))) > 1e-3
    fit, other = (dr.fit(X_P, X_Q, lam=0.01, kernel=kernel_of(k), centers=CENTERS) for k in (0, 1))
    restored = serialization.from_bytes(other, serialization.to_bytes(fit))
    np.testing.assert_array_equal(restored.model(X_Q), fit.model(X_Q))
    assert not np.allclose(other.model(X_Q), fit.model(X_Q))


def test_optax_freezes_the_parameters_that_a_tree_of_labels_names():
    labels = jax.tree.unflatten(jax.tree.structure(KERNEL), ["frozen", "trained"])
    optimizer = optax.multi_transform(
        {"frozen": optax.set_to_zero(), "trained": optax.sgd(1)}, {"kernel": labels}
    )
    ones = {"kernel": jax.tree.map(jnp.ones_like, KERNEL)}
    assert jax.tree.leaves(optimizer.update(ones, optimizer.init(ones))[0]) == [0, -1]


def test_threads_get_the_same_estimate():
    with ThreadPoolExecutor(4) as threads:
        estimates = list(threads.map(dr.estimate, [X_P] * 12, [X_Q] * 12))
    assert len({float(estimate(X_Q)[0]) for estimate in estimates}) == 1


def test_an_equinox_network_goes_through_estimate():
    network = eqx.filter_vmap(eqx.nn.MLP(2, 2, 8, 1, key=jax.random.key(0)))
    kernel = 1.0 + dr.kernels.Warped(dr.kernels.Gaussian(2.0), network)
    assert "Warped" in dr.estimate(X_P, X_Q, kernel=kernel).summary()


@pytest.mark.parametrize("key", [np.int64(1), np.uint8(1), jnp.array(1)])
def test_any_whole_number_is_a_key(key):
    given, plain = (dr.fit(X_P, X_Q, lam=0.01, centers=9, key=k).model.centers for k in (key, 1))
    np.testing.assert_array_equal(given, plain)


def test_an_equal_solver_compiles_nothing(caplog):
    def compiles(solver):
        caplog.clear()
        with jax.log_compiles():
            dr.fit(X_P, X_Q, lam=0.01, centers=9, solver=solver)
        return "Compiling" in caplog.text

    assert [compiles(dr.solvers.LBFGS(max_steps=777)) for _ in range(2)] == [True, False]


def test_a_kernel_written_in_numpy_is_named():
    with pytest.raises(TypeError, match=r"^kernel failed.*jax\.numpy"):
        dr.estimate(X_P, X_Q, kernel=RBF())


def test_an_experiment_is_repeated_over_keys():
    pair, keys = dr.datasets.gaussians([3.0, 0.0]), jax.random.split(jax.random.key(0), 3)
    x_p, x_q = jax.jit(jax.vmap(lambda key: pair.sample(400, 10, seed=key)))(keys)
    assert (x_p.shape, x_q.shape) == ((3, 400, 2), (3, 10, 2))
    np.testing.assert_allclose(x_p.mean(axis=1), [[3, 0]] * 3, atol=0.2)
    np.testing.assert_array_equal(x_p[1], pair.sample(400, 10, seed=keys[1])[0])
    assert not np.allclose(x_p[0], x_p[1])


def test_the_default_kernel_pays_for_closing_a_gap():
    def divergence(shift):
        return -dr.risk(dr.fit(X_P + shift, X_Q, lam=0.01, centers=50).model, X_P + shift, X_Q)

    assert all(jax.grad(divergence)(shift) > 0 for shift in (1.0, 3.0, 6.0, 12.0, 50.0))
