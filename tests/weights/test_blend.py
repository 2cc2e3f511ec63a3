import jax
import numpy as np
import pandas as pd
import pytest

import drrkhs as dr

X_P, X_Q = (x[:, 0] for x in dr.datasets.gaussians(0.5).sample(100_000))
RATIOS = np.exp(0.5 * X_Q - 0.125)
ON_P, ON_Q = (np.c_[1 + 0 * x, x] for x in (X_P, X_Q))


def test_it_gives_the_best_line_under_p(run):
    """Under N(m, 1), the line nearest to x² is 1 − m² + 2m x."""
    coefficients = run(dr.weights.blend, ON_P, ON_Q, X_Q**2, RATIOS)
    np.testing.assert_allclose(coefficients, [0.75, 1.0], atol=0.06)


def test_twins_share_a_coefficient_and_a_weight_of_0_removes_a_row(run):
    y = np.r_[np.nan, 1e6 + X_Q[1:]]
    on_p, on_q = (1e6 + np.c_[2 * x, 2 * x, 0 * x] for x in (X_P, X_Q))
    coefficients = run(dr.weights.blend, on_p, on_q, y, np.r_[0, RATIOS[1:]])
    np.testing.assert_allclose(coefficients, [0.25, 0.25, 0.5], atol=0.01)


def test_it_has_a_gradient(float64):
    def first(power):
        return dr.weights.blend(ON_P[:50], ON_Q[:50], X_Q[:50] ** 2, RATIOS[:50] ** power)[0]

    assert jax.grad(first)(1.0) == pytest.approx((first(1 + 1e-6) - first(1 - 1e-6)) / 2e-6, 1e-5)


def test_models_that_do_not_match_are_refused():
    with pytest.raises(ValueError, match="one column for each model"):
        dr.weights.blend(ON_P[:, :1], ON_Q, X_Q, RATIOS)
    on_p, on_q = (pd.DataFrame(each, columns=["a", "b"]) for each in (ON_P, ON_Q))
    with pytest.raises(ValueError, match="another order"):
        dr.weights.blend(on_p[["b", "a"]], on_q, X_Q, RATIOS)
