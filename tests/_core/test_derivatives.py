import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.flatten_util import ravel_pytree

import drrkhs as dr
from tests.reference import CENTERS, GRID, LOSSES, assert_close, name, samples

AT = CENTERS[::3] + 0.1


def network(weights, x):
    return x + jnp.tanh(x @ weights)


def arguments(dtype):
    rng = np.random.default_rng(2)
    x_p, x_q = samples(dtype, m=20, n=30)
    values = {
        "x_p": x_p,
        "x_q": x_q,
        "weights_p": rng.uniform(0.5, 2, 20),
        "weights_q": rng.uniform(0.5, 2, 30),
        "lam": 0.03,
        "centers": CENTERS,
        "offset": 0.1,
        "scale": np.array([1.0, 1.4]),
        "network": rng.normal(0, 0.3, (2, 2)),
    }
    return {key: jnp.asarray(value, dtype) for key, value in values.items()}


def prediction(values, through_select=False, **options):
    values = values | options
    warp = jax.tree_util.Partial(network, values.pop("network"))
    kernel = 1.0 + dr.kernels.Warped(dr.kernels.Gaussian(values.pop("scale")), warp)
    if through_select:
        fit = dr.select(dr.fit_path(lams=values.pop("lam") * 30 * GRID, kernel=kernel, **values))
    else:
        fit = dr.fit(kernel=kernel, **values)
    return jnp.sum(jnp.sin(fit.model.score(AT)))


def directions(values):
    """A random direction for each argument alone."""
    rng = np.random.default_rng(3)
    for key in values:
        yield {
            k: (k == key) * rng.normal(size=v.shape) * np.abs(v).mean() for k, v in values.items()
        }


def central_difference(function, values, direction, step=1e-4):
    ahead, behind = (
        ravel_pytree(function(jax.tree.map(lambda v, d: v + s * d, values, direction)))[0]  # noqa: B023
        for s in (step, -step)
    )
    return (ahead - behind) / (2 * step)


CASES = {
    **{name(loss): {"loss": loss} for loss in LOSSES},
    "not convex": {"loss": dr.losses.Square(), "link": dr.links.Exp()},
    "Newton, iterated": {"solver": dr.solvers.Newton(), "iterations": 3},
    "LBFGS, drawn centres": {"solver": dr.solvers.LBFGS(), "centers": 8},
    "streamed": {"memory": 1500},
    "select": {"through_select": True},
}


@pytest.mark.parametrize("options", CASES.values(), ids=CASES)
def test_gradient_in_every_argument_matches_finite_differences(options, float64):
    values = arguments(np.float64)
    both = jax.jit(jax.value_and_grad(lambda v: prediction(v, **options)))
    gradient = ravel_pytree(both(values)[1])[0]
    for direction in directions(values):
        expected = central_difference(lambda v: both(v)[0], values, direction)[0]
        actual = gradient @ ravel_pytree(direction)[0]
        np.testing.assert_allclose(actual, expected, rtol=1e-4, atol=1e-6, equal_nan=False)


@pytest.mark.slow
@pytest.mark.parametrize("case", ["Logistic", "Newton, iterated", "select"])
def test_forward_and_second_derivatives_match_finite_differences(case, float64):
    values = arguments(np.float64)
    both = jax.value_and_grad(lambda v: prediction(v, **CASES[case]))
    pushed = jax.jit(lambda v, d: jax.jvp(both, (v,), (d,)))
    for direction in directions(values):
        expected = central_difference(lambda v: pushed(v, v)[0], values, direction)
        assert_close(ravel_pytree(pushed(values, direction)[1])[0], expected, 1e-4)


@pytest.mark.slow
@pytest.mark.parametrize("in_scan", [False, True])
def test_reverse_over_reverse_matches_finite_differences(in_scan, float64):
    values = arguments(np.float64)

    def function(scale):
        if not in_scan:
            return prediction(values, scale=scale)
        return jax.lax.map(lambda lam: prediction(values, scale=scale, lam=lam), GRID[3:5]).sum()

    both = jax.jit(jax.value_and_grad(jax.grad(function)))
    assert_close(both(1.2)[1], (both(1.2001)[0] - both(1.1999)[0]) / 2e-4, 1e-4)


@pytest.mark.slow
def test_float32_gradients_match_float64_ones():
    single = jax.jit(jax.grad(prediction))(arguments(np.float32))
    with jax.enable_x64(True):
        double = jax.jit(jax.grad(prediction))(arguments(np.float64))
    for key in single:
        assert single[key].dtype == np.float32
        assert_close(single[key], double[key], 2e-3)


@pytest.mark.slow
@pytest.mark.parametrize("centers", [None, 10])
def test_rows_of_zero_weight_change_neither_values_nor_gradients(centers, float64):
    x_p, x_q = samples(np.float64, m=20, n=30)

    @jax.jit
    @jax.value_and_grad
    def function(x_q, weights_q):
        path = dr.fit_path(x_p, x_q, weights_q=weights_q, centers=centers)
        return dr.select(path).model.score(AT).sum()

    real = np.arange(40) % 4 > 0
    ragged = np.full((40, 2), np.nan)
    ragged[real] = x_q
    value, gradient = function(x_q, np.ones(30))
    padded_value, padded_gradient = function(ragged, real * 1.0)
    assert_close(padded_value, value, 1e-6)
    assert_close(padded_gradient[real], gradient, 1e-5)
    assert np.all(padded_gradient[~real] == 0)


@pytest.mark.slow
@pytest.mark.parametrize("kernel", [None, dr.kernels.Matern(1.0, 0.5)], ids=name)
def test_gradients_are_finite_at_duplicate_points_and_centres(kernel):
    x = np.repeat(samples()[0][:6], 4, axis=0)

    def function(x_p, x_q):
        fit = dr.fit(x_p, x_q, lam=0.01, kernel=kernel)
        return fit.model(x_q).sum() + dr.hessian_norm(fit, fit) + dr.effective_dimension(fit)

    gradients = ravel_pytree(jax.jit(jax.grad(function, (0, 1)))(x[:16], x[8:]))[0]
    assert np.isfinite(gradients).all()
    assert np.any(gradients != 0)


def test_invalid_traced_input_gives_nan_values_and_gradients():
    @jax.jit
    def run(values):
        return jax.value_and_grad(prediction)(values)

    good = arguments(np.float32)
    for key, bad in [("lam", -1.0), ("x_p", np.nan), ("weights_q", -1.0), ("scale", 0.0)]:
        spoilt = good[key].ravel().at[0].set(bad).reshape(good[key].shape)
        value, gradient = run(good | {key: spoilt})
        assert np.isnan(value), key
        assert np.isnan(gradient["x_q"]).any(), key
