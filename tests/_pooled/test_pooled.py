import numpy as np
import pytest
from scipy import sparse, stats

import drrkhs as dr
from drrkhs._data import Sample, Units
from drrkhs._pooled import Relabellings, relabelling, sizes, tamed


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


def test_a_few_events_in_the_tail_of_a_large_reference_are_found():
    rng = np.random.default_rng(0)
    data = np.r_[rng.exponential(size=1000), rng.normal(6, 0.1, 12)]
    result = dr.two_sample_test(data, rng.exponential(size=400_000))
    assert result.pvalue <= 0.005
    assert "Bayes factor; permutations, exact" in result.method


def test_the_order_of_the_columns_does_not_matter():
    rng = np.random.default_rng(0)
    x_p, x_q = rng.normal(size=(2, 200, 40))
    x_p[:, 1], x_q[:, 1] = x_p[:, 1] + x_p[:, 0] / 3, x_q[:, 1] - x_q[:, 0] / 3  # these cancel
    order = rng.permutation(40)
    given, moved = (dr.two_sample_test(x_p[:, at], x_q[:, at]) for at in (slice(None), order))
    assert given.pvalue <= 0.01
    assert moved.statistic == pytest.approx(given.statistic, abs=1e-3)


@pytest.mark.parametrize("weighted", [False, True])
def test_blocks_and_thinning_keep_the_level(weighted, monkeypatch):
    monkeypatch.setattr(relabelling, "MOST_BLOCKS", 128)
    monkeypatch.setattr(sizes, "MOST_ROWS", 700)
    rng = np.random.default_rng(0)
    pvalues = np.array([
        dr.two_sample_test(
            rng.exponential(size=63), rng.exponential(size=1000), resamples=39, seed=seed,
            weights_q=rng.uniform(1, 2, 1000) if weighted else None,
        ).pvalue
        for seed in range(150)
    ])  # fmt: skip
    assert np.mean(pvalues <= 0.05) < 0.1
    assert 0.25 < np.mean(pvalues <= 0.5) < 0.62


def test_large_even_samples_are_split_or_refused():
    x_p, x_q = np.random.default_rng(0).normal(size=(2, 130_000))
    with pytest.raises(ValueError, match="at most 250,000 rows"):
        dr.two_sample_test(x_p, x_q, method="pooled")


def test_the_true_labelling_gives_the_difference_of_means_for_dense_and_sparse_features():
    rng = np.random.default_rng(0)
    x, order = rng.normal(size=(50, 3)), rng.permutation(50)
    weights = rng.uniform(1, 3, 20)
    for own in (np.ones(20), weights):
        units = Units.of(Sample.of(x[:20], own), Sample.of(x[20:]))
        labellings = Relabellings.of(units, order, x[order], 9, rng)
        sums = labellings(x[order])
        gaps = np.average(x[:20], axis=0, weights=own) - x[20:].mean(axis=0)
        np.testing.assert_allclose(sums[:, 0] / sums[0, 0], gaps / gaps[0], rtol=1e-3)
        np.testing.assert_allclose(labellings(sparse.csr_array(x[order] + 5)), sums, atol=1e-3)


def test_a_tamed_count_has_the_poisson_deviance():
    counts, mean = np.arange(1.0, 16), np.array([3.0])
    deviance = 2 * (stats.poisson.logpmf(counts, counts) - stats.poisson.logpmf(counts, 3))
    np.testing.assert_allclose(
        tamed(counts[None] - 3, mean, mean)[0] ** 2 / 3, deviance, 0.06, 1e-9
    )


def test_adjusted_pvalues_of_independent_statistics_are_holms():
    raw = np.array([0.3, 0.002, 0.02, 0.021])
    statistics = np.c_[1 - raw, np.random.default_rng(0).random((4, 20_000))]
    adjusted = Relabellings([], np.zeros(0), 20_000).adjusted(1000 * statistics)
    expected = 1 - (1 - np.array([0.3, 0.002, 0.02, 0.02])) ** [1, 4, 3, 3]
    np.testing.assert_allclose(adjusted, expected, rtol=0.15)
