import io

import numpy as np
import pytest
from scipy import stats

import drrkhs as dr
from tests.reference import LEVEL_DRAWS, assert_level

GRID = np.linspace(-1, 1.5, 11)


def subtracted(rng, mean, rows=1000, background=0.5):
    """N(mean, 1), under a background of N(1.5, 0.7²) that a sideband takes away."""
    count = int(background * rows)
    x = np.r_[rng.normal(mean, 1, rows), rng.normal(1.5, 0.7, 2 * count)]
    return x, np.repeat([1.0, -1.0], [rows + count, count])


@pytest.mark.slow
@pytest.mark.parametrize("side", "pq")
def test_a_background_is_subtracted_from_either_sample(side):
    rng = np.random.default_rng(0)
    x, weights = subtracted(rng, 0.5 * (side == "p"))
    other = rng.normal(0.5 * (side == "q"), 1, 2000)
    x_p, x_q = (x, other) if side == "p" else (other, x)
    estimate = dr.estimate(x_p, x_q, **{f"weights_{side}": weights})
    true = 0.5 * GRID - 0.125
    np.testing.assert_allclose(estimate.log_ratio(GRID), true, atol=0.25)
    low, high = estimate.band(GRID)
    assert np.all((low < true) & (true < high))
    assert estimate.diagnostics.design_effect > 1.5
    assert "signed weights" in estimate.summary()

    dr.save(estimate, stream := io.BytesIO())
    importance = dr.weights.importance(dr.load(stream.getvalue()), x_q)
    assert np.average(x_q, weights=importance) == pytest.approx(0.5, abs=0.15)
    assert np.sum(importance < 0) == (500 if side == "q" else 0)


@pytest.mark.slow
def test_a_divergence_is_that_of_the_signal():
    rng = np.random.default_rng(1)
    x_p, weights = subtracted(rng, 0.5, 2000)
    kl = dr.divergences.estimate(x_p, rng.normal(size=2000), weights_p=weights, folds=2)
    assert 0.03 < kl.interval[0] < 0.125 < kl.interval[1] < 0.3


@pytest.mark.slow
def test_a_negative_density_is_refused():
    rng = np.random.default_rng(2)
    x_p = np.r_[rng.normal(size=1600), rng.normal(2, 0.3, 400)]
    with pytest.raises(ValueError, match="weights_p give x_p a negative density"):
        dr.estimate(x_p, rng.normal(size=2000), weights_p=np.repeat([1, -1], [1600, 400]))


@pytest.mark.slow
def test_the_test_holds_its_level_and_sees_the_signal():
    rng = np.random.default_rng(3)

    def pvalue(mean):
        x_p, weights = subtracted(rng, mean, 200)
        return dr.two_sample_test(x_p, rng.normal(size=200), weights_p=weights, resamples=99).pvalue

    assert_level([pvalue(0) for _ in range(LEVEL_DRAWS)])
    assert np.median([pvalue(-0.8) for _ in range(9)]) <= 0.02


def test_a_signed_mean_has_the_spread_of_its_draws():
    rng = np.random.default_rng(4)
    results = []
    for _ in range(300):
        x, weights = subtracted(rng, 0)
        rows = rng.integers(len(x), size=len(x))
        risk = dr.weights.risk(x[rows], weights[rows])
        results.append((risk.value - np.average(x, weights=weights)) / risk.stderr)
    assert stats.kstest(results, "norm").pvalue > 0.01


def test_weights_that_cannot_serve_are_named():
    x = np.arange(6.0)
    with pytest.raises(ValueError, match="weights_q has a total that is not positive"):
        dr.estimate(x, x, weights_q=[1, 1, 1, -1, -1, -1])
    with pytest.raises(ValueError, match=r"weights_p is -1 at row 5.*Signed ones are for"):
        dr.fit(x, x, lam=1, weights_p=[1, 1, 1, 1, 1, -1])
