import re

import jax
import numpy as np
import pytest
from scipy import stats

import drrkhs as dr
from drrkhs.hypothesis import bootstrap_pvalue, permutation_pvalue, rank_pvalue
from tests.reference import LEVEL_DRAWS, assert_level

PAIR = dr.datasets.gaussians(1.5)
NULL = dr.datasets.gaussians(0.0)


def test_rank_pvalues_count_ties_against_rejection():
    pvalues = jax.jit(rank_pvalue)(np.array([0.0, 1, 2, 5, np.nan]), np.array([1.0, 1, 2, 3]))
    np.testing.assert_allclose(pvalues, [1, 1, 0.6, 0.2, np.nan], 1e-6)


def test_randomised_rank_pvalues_are_uniform_under_ties():
    draws = np.random.default_rng(0).integers(3, size=(4000, 6)).astype(float)
    keys = jax.random.split(jax.random.key(0), 4000)
    pvalues = jax.vmap(lambda row, key: rank_pvalue(row[0], row[1:], key=key))(draws, keys)
    assert stats.kstest(pvalues, "uniform").pvalue > 0.01


def test_permutation_pvalue_matches_scipys_enumeration():
    p, q = np.array([2.0, 3, 1, 3, 5]), np.array([1.0, 0, 3, 1, 2, 2, 4])
    exact = stats.permutation_test((p, q), lambda a, b: a.sum(), alternative="greater").pvalue
    assert permutation_pvalue(p, q, resamples=20_000) == pytest.approx(exact, abs=0.01)
    assert permutation_pvalue(p + 100, q, resamples=9) == pytest.approx(0.1)


def test_the_bootstrap_holds_its_level_when_weights_depend_on_the_score():
    rng = np.random.default_rng(0)
    p, q = rng.normal(0.4, 1, (1000, 150)), rng.normal(size=(1000, 300))
    test = jax.vmap(lambda p, q, w: bootstrap_pvalue(p, q, weights_q=w, resamples=99))
    assert 0.025 < np.mean(test(p, q, np.exp(0.4 * q)) <= 0.051) < 0.08
    assert np.mean(test(p, q, np.ones_like(q)) <= 0.051) > 0.9


@pytest.mark.slow
@pytest.mark.parametrize("shape", [lambda x: x, lambda x: x > 0.5], ids=["smooth", "ties"])
def test_the_two_sample_test_holds_its_level(shape):
    draws = (map(shape, NULL.sample(15, 60, seed=seed)) for seed in range(LEVEL_DRAWS))
    pvalues = np.array([dr.two_sample_test(*x, resamples=39).pvalue for x in draws])
    assert_level(pvalues)
    assert 0.3 < np.mean(pvalues <= 0.5) < 0.6


@pytest.mark.slow
@pytest.mark.parametrize(
    ("options", "method"),
    [
        ({}, "Bayes factor"),
        ({"iterations": 1, "learn_kernel": True, "loss": dr.losses.Logistic()}, "Bayes factor"),
        ({"method": "held_out"}, "held-out.*exact"),
        ({"method": "held_out", "weights_p": np.arange(500)}, "held-out.*asymptotic"),
        ({"weights_p": np.arange(500)}, "asymptotic"),
    ],
)
def test_the_two_sample_test_finds_a_shift_and_never_gives_zero(options, method):
    result = dr.two_sample_test(*PAIR.sample(500), **options)
    assert result.pvalue == 0.001
    assert re.search(method, result.method)


@pytest.mark.slow
def test_the_two_sample_test_finds_ripples_in_the_last_of_many_columns():
    table = np.random.default_rng(0).normal(size=(5000, 30))
    pair = dr.datasets.split(table, lambda x: np.sin(6 * x[:, -1]))
    assert dr.two_sample_test(*pair.sample(400)).pvalue < 0.01


def test_identical_and_constant_samples_are_not_rejected():
    x = PAIR.sample(50)[0]
    assert dr.two_sample_test(x, x).pvalue > 0.9
    assert dr.two_sample_test(np.ones(20), np.ones(30)).pvalue == 1


@pytest.mark.slow
def test_neyman_pearson_has_its_level_and_the_best_tests_power():
    new_p, new_q = PAIR.sample(5000, seed=99)
    tests = [dr.neyman_pearson(*PAIR.sample(500, seed=seed)) for seed in range(15)]
    best = stats.norm.sf(stats.norm.isf(0.05) - 1.5)
    assert np.mean([test.reject(new_q) for test in tests]) == pytest.approx(0.05, abs=0.01)
    assert np.mean([test.reject(new_p) for test in tests]) == pytest.approx(best, abs=0.04)
    assert np.mean([test.power for test in tests]) == pytest.approx(best, abs=0.06)


def test_a_batch_is_judged_by_all_of_its_rows():
    test, (new_p, new_q) = dr.neyman_pearson(*PAIR.sample(500)), PAIR.sample(400, seed=99)
    assert test.batch_pvalue(new_p[:10]) < 0.01
    assert test.batch_pvalue(new_p[:1]) == test.pvalue(new_p[:1])
    assert 0.3 < np.mean([test.batch_pvalue(batch) for batch in np.split(new_q, 40)]) < 0.7


@pytest.mark.slow
def test_ties_keep_the_level_and_a_seed_uses_all_of_it():
    x_p, x_q, new = (
        np.random.default_rng(i).random(500) < c for i, c in enumerate([0.7, 0.3, 0.3])
    )
    test = dr.neyman_pearson(x_p, x_q)
    assert not test.reject(new).any()
    assert 0.02 < test.reject(new, seed=0).mean() < 0.09


def test_a_level_that_no_point_could_reach_is_refused():
    with pytest.raises(ValueError, match="larger level"):
        dr.neyman_pearson(*PAIR.sample(50), level=0.01)


@pytest.mark.slow
def test_an_option_that_shapes_a_fit_changes_the_method_only_aloud():
    x_p, x_q = PAIR.sample(500)
    with pytest.warns(UserWarning, match='method="held_out"'):
        assert "held-out" in dr.two_sample_test(x_p, x_q, iterations=2).method
    with pytest.raises(ValueError, match="iterations would shape"):
        dr.two_sample_test(x_p, x_q, iterations=2, method="pooled")
    with pytest.raises(ValueError, match="method is 'mmd'"):
        dr.two_sample_test(x_p, x_q, method="mmd")


@pytest.mark.slow
def test_the_weighted_test_holds_its_level_on_a_biased_survey():
    pvalues = []
    for seed in range(LEVEL_DRAWS):
        x_p, x_q = dr.datasets.gaussians(1.0).sample(250, seed=seed)
        pvalues.append(
            dr.two_sample_test(x_p, x_q, weights_q=np.exp(x_q[:, 0]), resamples=39).pvalue
        )
    assert_level(pvalues)


@pytest.mark.parametrize("origin", [-1e9, 1e3, 1e12])
def test_rank_pvalues_do_not_depend_on_the_origin(origin):
    scores, reference = np.random.default_rng(0).permutation(200).reshape(2, 100) / 64
    expected = (1 + np.sum(reference >= scores[:, None], axis=1)) / 101
    np.testing.assert_allclose(rank_pvalue(origin + scores, origin + reference), expected, 1e-6)
