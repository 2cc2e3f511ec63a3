import jax
import numpy as np
import pandas as pd
import pytest
from scipy import stats

import drrkhs as dr
from drrkhs._data import Sample, Samples, encoding_of, read
from drrkhs._stats import sum_of_means
from drrkhs._util import Weighted
from tests.reference import LEVEL_DRAWS, assert_level

CLINIC = np.repeat(np.arange(25), 20)
APART = {"groups_p": CLINIC, "groups_q": CLINIC + 25}


def clinics(seed, shift=0.0):
    """Half of the variance lies between the clinics, so a mean is 10.5 times as noisy."""
    rng = np.random.default_rng(seed)
    x_p, x_q = rng.normal(size=(2, 25, 1))[:, CLINIC] + rng.normal(size=(2, 500, 1))
    return x_p + shift, x_q


def grouped_samples(x_p, x_q, groups_p, groups_q):
    encoding = encoding_of(read("x_p", x_p), np.dtype(float))[0]
    return Samples(Sample.of(x_p, groups=groups_p), Sample.of(x_q, groups=groups_q), encoding, ())


@pytest.mark.slow
@pytest.mark.parametrize("uneven", [False, True])
def test_the_two_sample_test_holds_its_level_over_clinics(uneven):
    kept = np.arange(500) % 20 <= (CLINIC if uneven else 20)
    groups = {name: labels[kept] for name, labels in APART.items()}
    draws = [[x[kept] for x in clinics(seed)] for seed in range(LEVEL_DRAWS)]
    naive = [dr.two_sample_test(*x, resamples=39).pvalue for x in draws[:30]]
    assert np.mean(np.less_equal(naive, 0.05)) > 0.3
    assert_level([dr.two_sample_test(*x, resamples=39, **groups).pvalue for x in draws])
    assert dr.two_sample_test(*clinics(0, 2.0), **APART).pvalue < 0.01


@pytest.mark.slow
def test_chance_differences_of_clinics_are_not_fitted():
    def size(seed, groups):
        x_p, x_q = clinics(seed)
        return np.std(dr.estimate(x_p, x_q, **groups).log_ratio(x_q))

    naive, grouped = (np.array([size(seed, given) for seed in range(8)]) for given in ({}, APART))
    assert np.sum(naive < 0.05) <= 3
    assert np.sum(grouped < 0.05) >= 6


def test_the_design_effect_is_kishs():
    effects = [grouped_samples(*clinics(seed), *APART.values()).design_effect for seed in range(30)]
    assert np.mean(effects) == pytest.approx(1 + 19 * 0.5, rel=0.2)


def test_no_split_parts_a_group_even_if_both_samples_have_it():
    labels = CLINIC, CLINIC + 15
    given = grouped_samples(*clinics(0), *labels).clusters
    for parts in given.folds(5, 0), given.held_out((0.2, 0.4), 0):
        assert pd.Series(parts).groupby(np.r_[*labels]).nunique().max() == 1
        assert all(len(np.unique(part)) > 1 for part in np.split(parts, 2))


def test_an_interval_over_equal_groups_is_students_over_their_means():
    losses = clinics(0)[0][:, 0]
    expected = stats.ttest_1samp(losses.reshape(25, 20).mean(axis=1), 0).confidence_interval()
    named = dr.weights.risk(losses, np.ones(500), groups=[f"clinic {c}" for c in CLINIC])
    traced = jax.jit(lambda groups: dr.weights.risk(losses, np.ones(500), groups=groups))(CLINIC)
    np.testing.assert_allclose([named.interval, traced.interval], [expected] * 2, atol=1e-4)


def test_a_label_in_both_samples_pairs_their_errors():
    on_p, noise = clinics(0)[0][:, 0], np.random.default_rng(1).normal(size=500)
    paired = sum_of_means(Weighted(on_p, None, CLINIC), Weighted(noise - on_p, None, CLINIC))
    assert paired.variance**0.5 == pytest.approx(
        stats.sem(noise.reshape(25, 20).mean(axis=1)), rel=0.02
    )


@pytest.mark.slow
def test_groups_reach_means_divergences_and_bands():
    x_p, x_q = clinics(0, 1.0)

    def widths(groups):
        mean = dr.weights.mean(x_p, x_q, x_q[:, 0], folds=2, **groups)
        js = dr.divergences.estimate(x_p, x_q, phi="js", folds=2, **groups)
        low, high = dr.estimate(x_p, x_q, **groups).band(x_q)
        return np.array([mean.stderr, np.ptp(js.interval), np.median(high - low)])

    grouped = widths(APART)
    assert grouped[0] == pytest.approx(stats.sem(x_p.reshape(25, 20).mean(axis=1)), rel=0.05)
    assert np.all(grouped > 2 * widths({}))


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        (CLINIC[1:], "groups_p has shape"),
        ("clinic", "not a column's name"),
        (np.where(CLINIC == 3, np.nan, CLINIC), "groups_p is blank in 20.*row 60"),
        (CLINIC.astype(str), "also used as text"),
        (CLINIC % 2, "only 2 groups"),
        (pd.Series(CLINIC)[::-1], "not in the order"),
    ],
)
def test_bad_labels_are_refused(labels, message):
    x_p, x_q = map(pd.DataFrame, clinics(0))
    with pytest.raises(ValueError, match=message):
        dr.two_sample_test(x_p, x_q, groups_p=labels, groups_q=CLINIC)
