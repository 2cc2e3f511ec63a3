"""Rows that stand for several observations."""

import numpy as np
import pandas as pd
import pytest

import drrkhs as dr

pytestmark = pytest.mark.slow

CELLS = pd.DataFrame({"age": ["young", "middle", "old"] * 2, "sex": ["f"] * 3 + ["m"] * 3})
FEW, OTHER = np.array([20, 40, 90, 25, 35, 70]), np.array([70, 40, 30, 65, 45, 25])
PANEL = CELLS.loc[CELLS.index.repeat(OTHER)].reset_index(drop=True)
OUTCOME = np.arange(6.0)


def answers(x_p, x_q, y_q, **counts):
    estimate = dr.estimate(x_p, x_q, **counts)
    mean = dr.weights.mean(x_p, x_q, y_q, folds=2, **counts)
    test = dr.two_sample_test(x_p, x_q, **counts)
    return [
        *estimate(CELLS), *estimate.band(CELLS)[0], mean.value, mean.stderr, test.statistic,
        *dr.divergences.estimate(x_p, x_q, folds=2, **counts).interval,
        dr.neyman_pearson(x_p, x_q, level=0.3, **counts).power,
    ]  # fmt: skip


def test_counts_are_repeated_rows_in_every_use():
    counted = answers(CELLS, CELLS, OUTCOME, counts_p=FEW, counts_q=OTHER)
    repeated = answers(CELLS.loc[CELLS.index.repeat(FEW)], PANEL, OUTCOME.repeat(OTHER))
    np.testing.assert_allclose(counted, repeated, rtol=1e-5)


def test_a_population_of_millions_reweights_a_panel():
    estimate = dr.estimate(CELLS, PANEL, counts_p=FEW * 10**6)
    weights = dr.weights.importance(estimate, PANEL)
    assert np.mean(weights * (PANEL.age == "old")) == pytest.approx(160 / 280, abs=0.04)
    assert "head counts of 280,000,000 in P" in " ".join(estimate.summary().split())


def test_importance_weights_include_the_counts():
    estimate = dr.estimate(CELLS, CELLS, counts_p=FEW, counts_q=OTHER)
    weights = dr.weights.importance(estimate, CELLS)
    np.testing.assert_allclose(weights / 6, FEW / FEW.sum(), atol=0.04)
    np.testing.assert_allclose(dr.weights.importance(estimate, CELLS, counts_q=OTHER), weights)


def test_the_classifier_takes_counts():
    x, y = pd.concat([CELLS, CELLS]), np.repeat([1, 0], 6)
    fitted = dr.sklearn.DensityRatio().fit(x, y, counts=np.r_[FEW, OTHER])
    np.testing.assert_allclose(fitted.predict_proba(CELLS)[:, 1], FEW / (FEW + OTHER), atol=0.06)


def test_counts_passed_as_weights_are_noticed():
    with pytest.warns(dr.FitWarning, match="Pass them as counts_p"):
        dr.estimate(CELLS, PANEL, weights_p=FEW / FEW.sum())


def test_shares_are_no_counts():
    with pytest.raises(ValueError, match=r"counts_p is 0.07.* counts observations"):
        dr.estimate(CELLS, PANEL, counts_p=FEW / FEW.sum())
