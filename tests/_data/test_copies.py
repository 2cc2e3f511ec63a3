"""Rows count as given, unless dozens of records repeat beyond what their own sample explains."""

import numpy as np
import pandas as pd
import pytest

import drrkhs as dr
from drrkhs._estimate import Options
from drrkhs.hypothesis._two_sample import PooledTest

PRICES = np.array([4.99, 9.99, 19.99, 49.99, 99.99])


def prepared(x_p, x_q, groups=(None, None)):
    return Options({}).prepare(x_p, x_q, (None, None), (None, None), groups)


def with_mass(x, rows, value):
    return np.r_[np.full((rows, *x.shape[1:]), value), x[rows:]]


SHIFTS = {
    "new prices": lambda rng: (rng.choice(PRICES + 1, 500), rng.choice(PRICES, 500)),
    "renamed categories": lambda rng: (
        rng.choice(list("abcdefg"), 500),
        rng.choice(list("tuvwxyz"), 500),
    ),
    "an imputed value": lambda rng: (
        with_mass(rng.normal(size=1000), 90, 0.2),
        rng.normal(size=1000),
    ),
    "a stuck record": lambda rng: (
        with_mass(rng.normal(size=(500, 3)), 60, 0.3),
        rng.normal(size=(500, 3)),
    ),
    "rounding": lambda rng: (rng.normal(size=500).round(), rng.normal(size=500)),
}


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:Column 0 has categories in")
@pytest.mark.parametrize("draw", SHIFTS.values(), ids=SHIFTS)
def test_what_is_frequent_in_one_sample_is_a_shift_with_all_its_rows(draw):
    x_p, x_q = draw(np.random.default_rng(0))
    samples = prepared(x_p, x_q)
    assert (len(samples.p), samples.p.groups) == (len(x_p), None)
    assert dr.two_sample_test(x_p, x_q, resamples=199).pvalue < 0.02


@pytest.mark.parametrize("decimals", [2, 12])
def test_the_copies_of_a_join_become_groups(decimals):
    rng = np.random.default_rng(0)
    record = np.repeat(np.arange(150), rng.geometric(1 / 4, 150))
    x_p, x_q = rng.normal(size=(150, 3)).round(decimals), rng.normal(size=(500, 3)).round(decimals)
    with pytest.warns(dr.FitWarning, match="x_p has repeated rows.*count as one group"):
        samples = prepared(x_p[record], x_q)
    assert len(samples.p) == len(record)
    np.testing.assert_array_equal(pd.factorize(samples.p.groups)[0], record)
    assert len(set(samples.q.groups) - set(samples.p.groups)) == 500
    as_given = prepared(x_p[record], x_q, (range(len(record)), None))
    assert len(set(as_given.p.groups)) == len(record)


def test_copies_that_ties_could_explain_count_as_given_and_are_named():
    rng = np.random.default_rng(0)
    x_p, x_q = np.repeat(rng.normal(50, 10, 200).round(1), 5), rng.normal(50, 10, 1000).round(1)
    with pytest.warns(dr.FitWarning, match="count as given.*groups_p"):
        assert prepared(x_p, x_q).p.groups is None


@pytest.mark.slow
def test_copied_pairs_hold_no_information():
    x, y = np.repeat(np.random.default_rng(0).normal(size=(2, 150)), 4, axis=1)
    with pytest.warns(dr.FitWarning, match="repeated rows"):
        assert dr.divergences.mutual_information(x, y).interval[0] < 0.02


@pytest.mark.slow
def test_copied_people_leave_an_effect_as_uncertain_as_it_was():
    rng = np.random.default_rng(0)
    x, treated, y = rng.normal(size=(150, 2)), rng.random(150) < 0.5, rng.normal(size=150)
    with pytest.warns(dr.FitWarning, match="repeated rows"):
        effect = dr.effects.estimate(*(np.repeat(each, 4, axis=0) for each in (x, treated, y)))
    assert effect.stderr == pytest.approx(2 / np.sqrt(150), rel=0.3)  # as given, half of that


TIES = {
    "counts": lambda rng: rng.poisson(3, (500, 3)),
    "rounded": lambda rng: rng.normal(size=(500, 2)).round(1),
    "one rounded column": lambda rng: rng.normal(50, 10, 1000).round(1),
    "mostly zeros": lambda rng: rng.exponential(size=(500, 3)) * (rng.random((500, 3)) < 0.3),
    "rare codes": lambda rng: rng.zipf(1.5, (500, 2)).clip(max=1000),
    "a catalogue": lambda rng: rng.choice(np.random.default_rng(9).normal(size=(60, 3)), 500),
    "a survey": lambda rng: (
        pd.DataFrame(dr.datasets.yrbss()).iloc[:, :5].sample(500, random_state=rng)
    ),
}


@pytest.mark.parametrize("draw", TIES.values(), ids=TIES)
def test_ordinary_ties_are_no_copies(draw, recwarn):
    for rng in map(np.random.default_rng, range(10)):
        assert prepared(draw(rng), draw(rng)).p.groups is None
    assert not [each for each in recwarn if "repeated rows" in str(each.message)]


@pytest.mark.filterwarnings("ignore:x_p has repeated rows")
def test_a_records_copies_weigh_as_much_as_one_row_with_their_count():
    rng = np.random.default_rng(0)
    x_p, x_q, times = *rng.normal(size=(2, 120, 2)), rng.geometric(1 / 3, 120)
    copied = PooledTest.of(prepared(np.repeat(x_p, times, axis=0), x_q), 99, 0)
    feature = np.r_[np.repeat(x_p[:, 0], times), x_q[:, 0]][copied.order]
    products = copied.labellings(feature[:, None])[0]
    difference = np.average(x_p[:, 0], weights=times) - x_q[:, 0].mean()
    stderr = np.sqrt(np.sum(times**2) / times.sum() ** 2 + 1 / 120)
    assert len(products) == 1 + 2 * 99  # both bootstraps, as for weights
    assert products[0] / products[1:].std() == pytest.approx(difference / stderr, rel=0.3)
