from functools import partial

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import drrkhs as dr
from drrkhs.divergences._canonical import Canonical
from drrkhs.divergences._paired import Paired

pytestmark = pytest.mark.slow

information = partial(dr.divergences.mutual_information, folds=2)
X, NOISE = np.random.default_rng(0).normal(size=(2, 800))


def nats(*correlations):
    return -np.log1p(-np.square(correlations)).sum() / 2


@pytest.mark.parametrize("correlation", [0.0, 0.6, 0.99])
def test_the_interval_holds_a_normal_pairs_information(correlation):
    result = information(X, correlation * X + np.sqrt(1 - correlation**2) * NOISE)
    low, high = result.interval
    assert low <= nats(correlation) <= high < low + 0.35
    assert result.value == pytest.approx(nats(correlation), abs=0.12)


def test_a_monotone_change_changes_nothing():
    assert information(np.exp(4 * X), (X + NOISE) ** 3).value == information(X, X + NOISE).value


def test_a_dependence_without_correlation_is_found():
    y = np.sign(NOISE[::-1]) * np.exp(X + NOISE)
    with pytest.warns(dr.FitWarning, match="Gaussian copula"):
        assert information(X, y).value == pytest.approx(np.log(2) / 2, abs=0.1)


def test_a_rotation_changes_little():
    x, noise = np.random.default_rng(1).normal(size=(2, 800, 5))
    y = noise + np.array([2, 0, 0, 0, 0]) * x
    turn = stats.ortho_group.rvs(5, random_state=0)
    plain, turned = (
        np.mean([information(*pair, folds=None, seed=seed).value for seed in range(2)])
        for pair in ((x, y), (x @ turn, y @ turn.T))
    )
    assert turned == pytest.approx(plain, abs=0.06)
    assert plain == pytest.approx(np.log(5) / 2, abs=0.12)


def test_a_category_of_a_table_holds_its_entropy():
    table = pd.DataFrame({"kind": pd.Series(np.where(X > 0, "high", "low"))})
    with pytest.warns(dr.FitWarning, match="lower bound"):
        values = [information(table, X, seed=seed).value for seed in range(2)]
    assert np.mean(values) == pytest.approx(np.log(2), abs=0.07)


def test_rows_of_a_group_cannot_leak_into_each_others_folds():
    x, y, groups = (np.repeat(each[:80], 10) for each in (X, NOISE, np.arange(80)))
    assert information(x, y, groups=groups).interval[0] == 0


def test_more_information_than_the_rows_can_show_is_called_a_lower_bound():
    with pytest.warns(dr.FitWarning, match="lower bound"):
        assert information(X, X).value > 3


@pytest.mark.parametrize(
    ("x", "y", "message"),
    [
        (X, NOISE[1:], "x has 800 rows and y has 799"),
        (X[:9], X[:9], "at least 20"),
        (pd.Series(X), pd.Series(X)[::-1], "not in the order"),
        (X, np.r_[np.inf, X[1:]], "y has 1 infinite"),
    ],
)
def test_rows_that_cannot_be_paired_are_refused(x, y, message):
    with pytest.raises(ValueError, match=message):
        information(x, y)


@pytest.mark.parametrize("seed", range(4))
def test_a_product_of_two_pairs_is_not_taken_for_a_third(seed):
    x, noise = np.random.default_rng(seed).normal(size=(2, 5000, 5))
    y = noise + np.array([1.5, 1.5, 0, 0, 0]) * x
    copula = Canonical.of(Paired.of({"x": x, "y": y}, None, ranked=True), seed=0)
    assert copula.bent < 0.05
    assert copula.information == pytest.approx(np.log(1 + 1.5**2), abs=0.07)


@pytest.mark.parametrize("order", [1, -1])
def test_a_constant_tells_nothing_of_a_rare_label(order):
    sides = np.ones(600), np.random.default_rng(0).permutation(600) < 12
    assert abs(dr.divergences.mutual_information(*sides[::order]).value) < 0.01


def test_a_dependence_that_the_fit_may_miss_leaves_the_interval_open():
    rng = np.random.default_rng(0)
    x = rng.integers(0, 30, 1000)
    y = np.where(rng.random(1000) < 0.5, rng.permutation(30)[x], rng.integers(0, 30, 1000))
    with pytest.warns(dr.FitWarning, match="only a lower bound"):
        nats = dr.divergences.mutual_information(x, y)
    assert 0.3 < nats.interval[0] < 1.081 < nats.interval[1]
    assert repr(nats).startswith("at least")
