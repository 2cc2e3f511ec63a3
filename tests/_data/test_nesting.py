import io

import numpy as np
import pytest
from scipy.special import expit

import drrkhs as dr
from tests.reference import LEVEL_DRAWS, assert_level

pytestmark = pytest.mark.slow

RNG = np.random.default_rng(0)
EVERYONE = RNG.normal(size=1000)
CHANCES = expit(0.8 * EVERYONE)
RESPONDED = RNG.random(1000) < CHANCES
PART = EVERYONE[RESPONDED]


@pytest.mark.parametrize("sign", [1, -1], ids=["whole over part", "part over whole"])
def test_the_ratio_of_a_whole_and_its_part_is_that_of_the_chances(sign):
    estimate = dr.estimate(*[EVERYONE, PART[::-1]][::sign])
    true = sign * np.log(0.5 / CHANCES)
    assert np.std(estimate.log_ratio(EVERYONE) - true) < 0.3 * np.std(true)
    low, high = estimate.band(EVERYONE)
    assert np.mean((low < true) & (true < high)) > 0.95
    assert "a part of the other" in " ".join(estimate.summary().split())
    dr.save(estimate, stream := io.BytesIO())
    np.testing.assert_array_equal(dr.load(stream)(EVERYONE), estimate(EVERYONE))


def test_a_mean_over_the_whole_counts_the_common_rows_once():
    y = EVERYONE + np.random.default_rng(1).normal(size=1000)
    mean = dr.weights.mean(EVERYONE, PART, y[RESPONDED])
    assert mean.stderr == pytest.approx(np.sqrt((1 + np.mean(1 / CHANCES)) / 1000), rel=0.15)
    assert mean.interval[0] < y.mean() < mean.interval[1]


def test_a_part_is_tested_at_the_full_level():
    parts = (
        np.random.default_rng(seed).choice(EVERYONE[:250], 180, False)
        for seed in range(LEVEL_DRAWS)
    )
    pvalues = np.array([dr.two_sample_test(EVERYONE[:250], x, resamples=39).pvalue for x in parts])
    assert_level(pvalues)
    assert 0.35 < np.mean(pvalues <= 0.5) < 0.65


def test_ties_that_any_larger_sample_would_hold_make_no_part():
    x_p, x_q = (np.random.default_rng(rows).integers(5, size=rows) for rows in (1000, 500))
    assert not dr.estimate(x_p, x_q).diagnostics.is_nested
