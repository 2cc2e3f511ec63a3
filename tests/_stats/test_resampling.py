import jax
import numpy as np
import pytest
from scipy import sparse, stats

from drrkhs._stats import (
    Contrast,
    Resamples,
    cross_fit,
    monte_carlo_pvalue,
    permuted_sums,
    shuffled_ranks,
    skew_corrected,
    tail_pvalue,
)

RNG = np.random.default_rng(0)
X = RNG.normal(size=(50, 3))
IS_P, ROWS = np.arange(50) < 20, np.arange(50)
WEIGHTS = RNG.uniform(1, 3, 50)
SHARES = np.array([WEIGHTS * side / (WEIGHTS @ side) for side in (IS_P, ~IS_P)])


def test_permutations_give_scipys_pvalue_on_the_host_and_traced():
    x = X[:, 0] + 0.3 * IS_P
    expected = stats.permutation_test(
        (x[IS_P], x[~IS_P]), lambda p, q: p.mean() - q.mean(), alternative="greater", rng=0
    ).pvalue
    labellings = Resamples.permutations(IS_P, ROWS, 9999, RNG)
    assert labellings.pvalue(labellings(x[:, None])[0]) == pytest.approx(expected, abs=0.02)
    sums = jax.jit(permuted_sums, static_argnums=(1, 3))(x, 20, jax.random.key(0), 9999)
    assert monte_carlo_pvalue(x[IS_P].sum(), sums) == pytest.approx(expected, abs=0.02)


def test_the_true_labelling_gives_the_difference_of_means_for_dense_and_sparse_features():
    wild = Resamples.wild(Contrast.of(SHARES, ROWS, X), ROWS, True, 9, RNG)
    plain = Resamples.permutations(IS_P, ROWS, 9, RNG)
    for labellings, gaps in (
        (wild, (SHARES[0] - SHARES[1]) @ X),
        (plain, X[IS_P].mean(axis=0) - X[~IS_P].mean(axis=0)),
    ):
        sums = labellings(X)
        np.testing.assert_allclose(sums[:, 0] / sums[0, 0], gaps / gaps[0], rtol=1e-3)
        np.testing.assert_allclose(labellings(sparse.csr_array(X + 5)), sums, atol=1e-3)


def test_both_wild_bootstraps_have_the_variance_of_the_difference(run):
    contrast = run(Contrast.of, SHARES, ROWS, X)
    draws = RNG.normal(size=(20_000, 50))
    centred = draws - (draws @ np.asarray(contrast.common))[:, None]
    for factors in contrast.flipped, contrast.pooled:
        variance = np.mean(centred**2 @ np.square(factors))
        assert variance == pytest.approx(np.sum(SHARES**2), rel=0.05)


def test_a_corrected_count_has_the_poisson_deviance(run):
    counts, mean = np.arange(1.0, 16), np.array([3.0])
    deviance = 2 * (stats.poisson.logpmf(counts, counts) - stats.poisson.logpmf(counts, 3))
    corrected = run(skew_corrected, counts[None] - 3, mean, mean)[0]
    np.testing.assert_allclose(corrected**2 / 3, deviance, 0.06, 1e-9)


def test_the_step_down_of_independent_statistics_is_holms():
    raw = np.array([0.3, 0.002, 0.02, 0.021])
    statistics = np.c_[1 - raw, RNG.random((4, 20_000))]
    expected = 1 - (1 - np.array([0.3, 0.002, 0.02, 0.02])) ** [1, 4, 3, 3]
    np.testing.assert_allclose(Resamples([], 20_000).step_down(1000 * statistics), expected, 0.15)


def test_an_exponential_tail_is_extrapolated():
    draws = 100 * stats.expon.ppf((np.arange(199) + 0.5) / 199)
    assert np.log(tail_pvalue(1200, draws)) == pytest.approx(-12, rel=0.05)


def test_no_fold_divides_a_cluster_and_no_fit_sees_its_own_rows():
    clusters = RNG.permutation(60) // 3
    folds = shuffled_ranks(7 * clusters, 0) % 5
    assert np.bincount(folds).tolist() == [12] * 5
    assert len({*zip(clusters, folds, strict=True)}) == 20
    y = RNG.normal(size=60)
    values = cross_fit(folds, lambda held: np.c_[y[held], np.full(held.sum(), y[~held].mean())])
    np.testing.assert_allclose(values, np.c_[y, [y[folds != fold].mean() for fold in folds]])
