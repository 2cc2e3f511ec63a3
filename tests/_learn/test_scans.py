import jax
import numpy as np
import pytest
from scipy import special

from drrkhs._learn.scans import Scanned, Signs, patterned_pair, picked_columns
from drrkhs.losses import Logistic
from drrkhs.solvers._objective import Risk

ROWS = 3000
RNG = np.random.default_rng(0)
X = RNG.normal(size=(4, ROWS)).astype("f4")


def signs(log_odds, seed=0):
    labels = np.sign(log_odds - np.random.default_rng(seed).logistic(size=ROWS)).astype("f4")
    return signs_of(labels)


scan = jax.jit(Scanned.of)
paired = jax.jit(patterned_pair)
signs_of = jax.jit(lambda y: Signs.of(Risk.balanced(Logistic(), y, y**2, 1.0)))


def scanned(log_odds, seed=0, x=X):
    return scan(x, x, signs(log_odds, seed))


def test_a_window_lies_over_a_narrow_run_and_nowhere_else():
    is_inside = abs(X[2] - 0.3) < 0.03
    windows = np.array(scanned(4.0 * is_inside).windows(X))
    assert np.corrcoef(windows[2, 0], is_inside)[0, 1] > 0.8
    assert not windows[[0, 1, 3]].any()


def test_a_window_takes_a_rounded_value_whole():
    x = X.round(1)
    is_inside = np.isclose(x[1], 1.2)
    np.testing.assert_array_equal(scanned(5.0 * is_inside, x=x).windows(x)[1, 0], is_inside)


def test_a_slope_or_a_step_is_no_window():
    assert not scanned(2 * X[0] + 3 * (X[1] > 0.5)).corners.any()


def test_a_cycle_gets_its_frequency():
    found = scanned(np.sin(9.3 * X[1] + 1)).frequencies
    np.testing.assert_allclose(found, [0, 9.3, 0, 0], atol=0.2)


def test_a_pattern_names_its_pair():
    orders = paired(special.ndtr(X), signs(np.sin(3 * X[0]) * np.cos(2 * X[3])))
    assert np.flatnonzero(orders).tolist() == [0, 3]


def test_a_curve_in_one_of_two_related_columns_is_no_pattern():
    assert not paired(special.ndtr((X + 2 * X[0]) / 2.5), signs(2 * np.sin(2 * X[0]))).any()


@pytest.mark.parametrize("x", [X, np.round(X[:1] + X / 10)], ids=["independent", "tied and alike"])
def test_chance_is_seldom_kept(x):
    labellings = (signs(0, seed) for seed in range(1, 101))
    draws = [(scan(x, x, each), paired(special.ndtr(x), each)) for each in labellings]
    assert sum(any(map(np.any, jax.tree.leaves(found))) for found in draws) <= 6


def test_only_columns_that_stand_out_are_picked():
    x = RNG.normal(size=(200, ROWS)).astype("f4")
    pick = jax.jit(picked_columns)
    sparse = pick(x, signs(x[7] + x[150] ** 2 - 1))
    assert np.flatnonzero(sparse.sum(axis=0)).tolist() == [7, 150]
    assert not pick(x, signs(RNG.normal(size=200) @ x / 5)).any()
