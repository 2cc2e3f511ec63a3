import jax
import numpy as np
import pytest

from drrkhs._features import Vector
from tests.embeddings import COLUMNS, embedded

ROWS = 600
X = embedded(ROWS)
vector_of = jax.jit(Vector.of)


def described(x, weights=None):
    weights = np.ones(ROWS) if weights is None else weights
    return vector_of(np.float32(x), np.float32(weights / weights.sum()), np.ones(COLUMNS, "f4"))


def test_the_axes_are_those_of_a_singular_value_decomposition():
    vector = described(X)
    z = np.asarray(vector.coordinates(X)).T
    _, sizes, axes = np.linalg.svd(z, full_matrices=False)
    np.testing.assert_allclose(vector.variances[:6], sizes[:6] ** 2 / ROWS, rtol=1e-3)
    np.testing.assert_allclose(abs(np.sum(vector.axes[:6] * axes[:6], axis=1)), 1, atol=1e-3)
    components, rest, squares = vector.rotated(z.T)
    np.testing.assert_allclose(vector.axes.T @ components + rest, z.T, atol=1e-5)
    assert float(squares.mean()) == pytest.approx(float(vector.variances[-1]), rel=1e-3)


def test_no_axis_is_fitted_to_noise():
    vector = described(np.random.default_rng(0).normal(size=X.shape))
    assert not vector.axes.any()


def test_columns_of_one_unit_keep_their_sizes_and_a_dead_one_is_left_out():
    x = X * np.r_[0.01, np.ones(COLUMNS - 1)]
    spreads = np.std(described(x).coordinates(x), axis=1)
    assert spreads[0] / spreads[1] == pytest.approx(x[:, 0].std() / x[:, 1].std(), rel=0.01)
    assert spreads[-1] == 0


def test_columns_in_any_units_count_alike():
    x = X * 10.0 ** np.random.default_rng(0).uniform(-4, 4, COLUMNS)
    spreads = np.std(described(x).coordinates(x), axis=1)
    assert spreads.max() < 2 * spreads.min()


def test_a_stray_value_and_rows_of_no_weight_do_not_move_the_axes():
    x, weights = X.copy(), np.r_[np.ones(ROWS - 20), np.zeros(20)]
    x[0, 3] = x[-20:] = 1e12
    np.testing.assert_allclose(
        described(x, weights).variances[:6], described(X, weights).variances[:6], rtol=0.01
    )
