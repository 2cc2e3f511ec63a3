"""Each call rests on the pure function that the manual lists, and those on nothing eager."""

import importlib

import numpy as np
import pytest

import drrkhs as dr
from drrkhs._util import eager
from tests.reference import CENTERS, GRID, KERNEL, samples

X_P, X_Q = dr.datasets.gaussians(0.7).sample(500)
CALLS = {
    "weights._means.augmented_mean": lambda: dr.weights.mean(X_P, X_Q, X_Q, folds=2),
    "weights._importance.from_ratios": lambda: dr.weights.importance(dr.estimate(X_P, X_Q), X_Q),
    "divergences._estimate.from_ratios": lambda: dr.divergences.estimate(X_P, X_Q, folds=2),
    "hypothesis._neyman_pearson.rank_pvalue": lambda: dr.neyman_pearson(X_P, X_Q),
    "hypothesis._two_sample.permutation_pvalue": lambda: held_out(),
    "hypothesis._two_sample.bootstrap_pvalue": lambda: held_out(weights_q=np.arange(1, 501)),
}


class Reached(Exception):
    pass


def reached(*_, **__):
    raise Reached


def held_out(**options):
    return dr.two_sample_test(X_P, X_Q, method="held_out", **options)


@pytest.mark.parametrize("name", CALLS)
def test_a_call_uses_its_pure_function(name, monkeypatch):
    package, module, function = name.split(".")
    home = importlib.import_module(f"drrkhs.{package}.{module}")
    assert getattr(home, function) is getattr(getattr(dr, package), function)
    monkeypatch.setattr(home, function, reached)
    with pytest.raises(Reached):
        CALLS[name]()


def test_the_pure_core_sets_no_thread_limit_and_keeps_no_programs_of_its_own(monkeypatch):
    monkeypatch.setattr(eager, "_programs_of", reached)
    monkeypatch.setattr(eager._POOLS, "limit", reached)
    x_p, x_q = samples()
    chosen = dr.select(dr.fit_path(x_p, x_q, lams=GRID, kernel=KERNEL, centers=CENTERS))
    assert np.mean(chosen.model(x_p)) > np.mean(chosen.model(x_q))
    with pytest.raises(Reached):
        dr.estimate(X_P, X_Q)
