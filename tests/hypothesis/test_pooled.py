import numpy as np
import pytest

import drrkhs as dr
from drrkhs._stats import resampling
from drrkhs.hypothesis import _two_sample
from tests.reference import LEVEL_DRAWS, assert_level


def pvalue(x_p, x_q, **options):
    return dr.two_sample_test(x_p, x_q, resamples=199, **options).pvalue


def test_one_wider_cluster_among_far_ones_is_found():
    rng = np.random.default_rng(0)
    corners = 30 * rng.choice([-1, 1], (2, 1200, 2))
    spreads = np.ones((2, 1200, 1))
    spreads[0, (corners[0] > 0).all(axis=1)] = 1.4
    assert pvalue(*(corners + spreads * rng.normal(size=corners.shape))) <= 0.01


def test_a_checkerboard_with_uniform_margins_is_found():
    rng = np.random.default_rng(0)
    x = rng.random((1600, 2))
    is_p = rng.random(1600) < 0.5 + 0.25 * np.sin(4 * np.pi * x).prod(axis=1)
    assert pvalue(x[is_p], x[~is_p]) <= 0.01


def test_a_tight_clump_is_found():
    x_p, x_q = np.random.default_rng(0).normal(size=(2, 600, 4))
    x_p[:30] = 0.5 + x_p[:30] / 30
    assert pvalue(x_p, x_q) <= 0.01


@pytest.mark.slow
def test_a_few_events_in_the_tail_of_a_large_reference_are_found():
    rng = np.random.default_rng(0)
    data = np.r_[rng.exponential(size=1000), rng.normal(6, 0.1, 12)]
    result = dr.two_sample_test(data, rng.exponential(size=400_000))
    assert result.pvalue <= 0.005
    assert "Bayes factor; permutations, exact" in result.method


@pytest.mark.slow
def test_the_order_of_the_columns_does_not_matter():
    rng = np.random.default_rng(0)
    x_p, x_q = rng.normal(size=(2, 200, 40))
    x_p[:, 1], x_q[:, 1] = x_p[:, 1] + x_p[:, 0] / 3, x_q[:, 1] - x_q[:, 0] / 3  # these cancel
    order = rng.permutation(40)
    given, moved = (dr.two_sample_test(x_p[:, at], x_q[:, at]) for at in (slice(None), order))
    assert given.pvalue <= 0.01
    assert moved.statistic == pytest.approx(given.statistic, abs=1e-3)


@pytest.mark.slow
@pytest.mark.parametrize("weighted", [False, True])
def test_blocks_and_thinning_keep_the_level(weighted, monkeypatch):
    monkeypatch.setattr(resampling, "MOST_BLOCKS", 128)
    monkeypatch.setattr(_two_sample, "MOST_ROWS", 700)
    rng = np.random.default_rng(0)
    pvalues = np.array([
        dr.two_sample_test(
            rng.exponential(size=63), rng.exponential(size=1000), resamples=39, seed=seed,
            weights_q=rng.uniform(1, 2, 1000) if weighted else None,
        ).pvalue
        for seed in range(LEVEL_DRAWS)
    ])  # fmt: skip
    assert_level(pvalues)
    assert 0.25 < np.mean(pvalues <= 0.5) < 0.62


def test_large_even_samples_are_split_or_refused():
    x_p, x_q = np.random.default_rng(0).normal(size=(2, 130_000))
    with pytest.raises(ValueError, match="at most 250,000 rows"):
        dr.two_sample_test(x_p, x_q, method="pooled")
