import numpy as np
import pandas as pd
import pytest

import drrkhs as dr


@pytest.mark.parametrize(("records", "times"), [(1, 40), (1, 8), (5, 6), (20, 3)])
def test_a_few_copied_rows_are_named_and_raise_no_alarm(records, times):
    pvalues = []
    for seed in range(10):
        x_p, x_q = np.random.default_rng(seed).normal(size=(2, 500, 3))
        x_p[: records * times] = np.repeat(x_p[:records], times, axis=0)
        with pytest.warns(dr.FitWarning, match="x_p has repeated rows"):
            pvalues.append(dr.two_sample_test(x_p, x_q, resamples=99).pvalue)
    assert np.mean(pvalues) > 0.25


TIES = {
    "counts": lambda rng: rng.poisson(3, (500, 3)),
    "rounded": lambda rng: rng.normal(size=(500, 2)).round(1),
    "mostly zeros": lambda rng: rng.exponential(size=(500, 3)) * (rng.random((500, 3)) < 0.3),
    "rare codes": lambda rng: rng.zipf(1.5, (500, 2)).clip(max=1000),
    "a survey": lambda rng: (
        pd.DataFrame(dr.datasets.yrbss()).iloc[:, :5].sample(500, random_state=rng)
    ),
}


@pytest.mark.parametrize("draw", TIES.values(), ids=TIES)
def test_ordinary_ties_are_no_copies(draw, recwarn):
    for rng in map(np.random.default_rng, range(10)):
        dr.two_sample_test(draw(rng), draw(rng), resamples=9)
    assert not [each for each in recwarn if "repeated rows" in str(each.message)]
