"""Folds share the first steps of learning, and none of their labels."""

import numpy as np
import pytest

import drrkhs as dr
from drrkhs._data import Sample, Samples
from drrkhs._estimate import Options, by_folds
from drrkhs._learn import Ascent, learner

ROWS = 1200
FOLDS = np.arange(ROWS) % 5
X = np.random.default_rng(0).normal(size=(ROWS, 3)).astype("f4")
NOISE = np.random.default_rng(1).logistic(size=ROWS)


def out_of_fold(is_p, x=X):
    options = Options({})
    encoding = options.prepare(x, x[::-1] + 1, *[(None, None)] * 3).encoding

    def without(is_held):
        return Samples(Sample.of(x[is_p & ~is_held]), Sample.of(x[~is_p & ~is_held]), encoding, ())

    return by_folds(FOLDS, without, options, lambda fit, is_held: fit.log_ratio(x[is_held]))


@pytest.fixture
def schedules(monkeypatch):
    """The first step and the end of each ascent."""
    seen = []
    climb = Ascent.__call__

    def recorded(self, family, likelihood, start, key, judge=None, first=0, stop=None):
        seen.append((int(first), stop))
        return climb(self, family, likelihood, start, key, judge, first, stop)

    monkeypatch.setattr(Ascent, "__call__", recorded)
    return seen


@pytest.mark.parametrize("fold", [1, 2])
def test_the_labels_of_a_fold_reach_all_predictions_but_its_own(fold, schedules):
    is_p = X[:, 0] > NOISE
    before, after = out_of_fold(is_p), out_of_fold(is_p ^ (fold == FOLDS))
    np.testing.assert_array_equal(after[fold == FOLDS], before[fold == FOLDS])
    assert np.all(after[fold != FOLDS] != before[fold != FOLDS])
    assert np.std(before - X[:, 0]) < 0.25
    assert schedules.count((0, learner.SHARED_STEPS)) == 2 * 2
    assert schedules.count((learner.SHARED_STEPS, None)) == 2 * 4


def test_a_fold_that_finds_a_cycle_which_the_head_start_missed_starts_afresh(schedules):
    truth = 1.3 * np.sin(9 * X[:, 1])
    found = out_of_fold(np.where(FOLDS < 2, 3 * truth, 0) > NOISE)
    assert schedules[:3] == [(0, learner.SHARED_STEPS), *[(0, None)] * 2]
    assert np.corrcoef(found, truth)[0, 1] > 0.7


def test_few_rows_share_nothing(schedules):
    dr.divergences.estimate(*dr.datasets.gaussians(0.3).sample(100))
    assert schedules == [(0, None)] * 5
