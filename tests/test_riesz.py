import jax
import jax.numpy as jnp
import numpy as np
import pytest

import drrkhs as dr
from tests.reference import CENTERS, GRID, KERNEL, assert_close, gram, samples

X_P, X_Q = samples(np.float64)
GIVEN = {"kernel": KERNEL, "centers": CENTERS}


def slope(f, x):
    return jax.vmap(jax.grad(lambda row: f(row[None])[0]))(x)[:, 0]


def test_a_mean_under_p_gives_kulsif(float64):
    alpha = dr.riesz(X_Q, lambda f, x: f(X_P), lams=GRID, **GIVEN)
    path = dr.fit_path(X_P, X_Q, loss=dr.losses.KuLSIF(), lams=GRID, **GIVEN)
    assert_close(alpha.path(X_P), [fit.model.score(X_P) for fit in path], 1e-6)
    assert_close(alpha(X_P), path[alpha.index].model.score(X_P), 1e-6)


def test_a_functional_that_differentiates_solves_the_normal_equations(float64):
    rows = gram(X_Q, CENTERS)
    slopes = np.mean((CENTERS[:, 0] - X_Q[:, :1]) * (rows - 1), axis=0)
    solved = np.linalg.solve(rows.T @ rows / len(rows) + 0.02 * gram(CENTERS, CENTERS), slopes)
    assert_close(dr.riesz(X_Q, slope, lams=0.01, **GIVEN)(X_Q), rows @ solved, 1e-8)


@pytest.mark.slow
def test_gradients_match_finite_differences(float64):
    @jax.jit
    def size(parameters):
        step, scale, lam, stretch = parameters
        kernel = 1.0 + dr.kernels.Gaussian(scale)
        shift = lambda f, x: f(x + step) - f(x)  # noqa: E731
        return jnp.mean(
            dr.riesz(stretch * X_Q, shift, kernel=kernel, lams=lam, centers=12)(X_P) ** 2
        )

    at = np.array([0.3, 1.2, 0.02, 1.0])
    expected = [(size(at + step) - size(at - step)) / 2e-6 for step in 1e-6 * np.eye(4)]
    np.testing.assert_allclose(jax.grad(size)(at), expected, 1e-5)
    assert_close(jax.vmap(size)(np.array([at, 2 * at])), [size(at), size(2 * at)], 1e-9)


@pytest.mark.slow
def test_the_error_falls_with_the_rows_and_is_near_that_of_the_best_lambda():
    rng = np.random.default_rng(0)

    def draw(rows):  # the columns' units differ
        z, noise = rng.normal(size=(2, rows))
        return np.c_[np.tanh(z) + noise, 5e3 + 1e3 * z], noise

    new, true = draw(3000)

    @jax.jit
    def errors(x):
        alpha = dr.riesz(x, slope, centers=60)
        path = jnp.mean((alpha.path(new) - true) ** 2, axis=1)
        return path[alpha.index], path.min()

    few, many = (np.mean([errors(draw(n)[0]) for _ in range(8)], axis=0) for n in (200, 3000))
    assert many[0] < few[0] / 3
    assert np.sqrt(few[0] / few[1]) < 1.3
    assert np.sqrt(many[0] / many[1]) < 1.3


def test_a_functional_reads_its_globals_anew():
    steps = [0.3]

    def shift(f, x):
        return f(x + steps[-1]) - f(x)

    first = dr.riesz(X_Q, shift, lams=0.01, **GIVEN)(X_Q)
    steps.append(-0.3)
    assert np.corrcoef(first, dr.riesz(X_Q, shift, lams=0.01, **GIVEN)(X_Q))[0, 1] < -0.5


@pytest.mark.parametrize(
    ("functional", "message"),
    [
        (lambda f, x: f(x) ** 2, "not linear"),
        (lambda f, x: f(x) - 1, "not linear"),
        (lambda f, x: f(x) * jnp.log(x[:, 0]), "not finite"),
        (lambda f, x: f(x).mean(), "one value for each row"),
        (lambda f, x: f(x[:, 0]), "f's argument has shape"),
    ],
)
def test_a_bad_functional_is_named(functional, message):
    with pytest.raises(ValueError, match=message):
        dr.riesz(X_Q, functional, lams=0.01, **GIVEN)


def test_under_jit_it_gives_nan_and_too_much_is_refused():
    alpha = jax.jit(lambda x: dr.riesz(x, lambda f, x: f(x) ** 2, lams=0.01, **GIVEN))(X_Q)
    assert alpha.index == -1
    assert np.isnan(alpha(X_Q)).all()
    with pytest.raises(ValueError, match="rows × centres"):
        dr.riesz(np.zeros(10**6), slope, centers=1000)
