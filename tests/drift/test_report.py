from xml.etree import ElementTree

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import stats

import drrkhs as dr
from drrkhs._data import FieldView, Sample
from drrkhs._estimate import Options
from drrkhs.drift._subgroups import Condition, _measured, conditions_on

QUICK = {"resamples": 199, "learn_kernel": False, "centers": 60}


def people(seed, rows=1500):
    rng = np.random.default_rng(seed)
    return pd.DataFrame({
        "age": rng.integers(18, 80, rows),
        "income": rng.lognormal(10, 0.5, rows),
        "height": rng.normal(1.7, 0.1, rows),
        "town": rng.choice(["Ely", "Rye", "Wem"], rows),
    })  # fmt: skip


def drifted(report):
    return set(report.columns["column"][report.columns["drifted"]])


@pytest.fixture(scope="module")
def grown():
    """The old people of one town are four times as likely to be drawn."""
    pool = people(1, 30_000)
    weights = 1 + 3 * ((pool["age"] > 60) & (pool["town"] == "Ely"))
    x_p = pool.sample(1500, weights=weights, random_state=0)
    return x_p, dr.drift.report(x_p, people(2), level=0.01)


@pytest.mark.slow
def test_the_verdict_is_that_of_the_test(grown):
    x_p, report = grown
    assert report.drifted
    assert report.pvalue == dr.two_sample_test(x_p, people(2)).pvalue


def test_the_columns_and_the_size_are_those_planted(grown):
    report, share = grown[1], 19 / 62 / 3
    assert drifted(report) == {"age", "town"}
    assert report.columns["share"][:2].sum() > 0.85
    assert report.size.interval[0] < 4 * share / (1 + 3 * share) - share < report.size.interval[1]


def test_the_planted_subgroup_is_named_with_its_ratio(grown):
    first = grown[1].subgroups[0]
    age, town = sorted(first.condition.split(" and "))
    assert town == "town = Ely"
    assert 56 <= float(age.removeprefix("age > ")) <= 64
    assert 2 < first.interval[0] < 4 / (1 + 19 / 62) < first.interval[1] < 5
    assert first.condition in repr(grown[1])


@pytest.mark.slow
def test_without_a_shift_nothing_is_named():
    report = dr.drift.report(people(3), people(4), **QUICK)
    assert not any([report.drifted, drifted(report), report.pairs, report.subgroups])
    assert repr(report).startswith("No drift was found")


def test_a_dependence_that_no_column_shows_is_named():
    x_p, x_q = people(5), people(6)
    mixed = stats.zscore(x_p["age"]) + 1.5 * np.random.default_rng(0).normal(size=1500)
    x_p["income"] = np.sort(x_p["income"])[np.argsort(np.argsort(mixed))]
    report = dr.drift.report(x_p, x_q, **QUICK)
    (pair,) = report.pairs
    assert not drifted(report)
    assert pair.columns == ("age", "income")
    assert (pair.correlation_p, pair.correlation_q) == pytest.approx((0.55, 0), abs=0.07)


@pytest.mark.slow
def test_shifted_margins_are_no_change_of_dependence():
    x_p, x_q = np.random.default_rng(0).multivariate_normal([0, 0], [[1, 0.7], [0.7, 1]], (2, 1500))
    report = dr.drift.report(np.exp(x_p), x_q, **QUICK)
    assert report.columns["drifted"].all()
    assert not report.pairs


@pytest.mark.slow
def test_blanks_and_new_categories_are_drift_and_stay_text():
    x_p, x_q = (people(seed).rename(columns={"town": "<b>&"}) for seed in (7, 8))
    x_p.loc[:90, "height"], x_p.loc[1400:, "<b>&"] = np.nan, "<i>"
    report = dr.drift.report(x_p, x_q, **QUICK)
    assert drifted(report) == {"height", "<b>&"}
    assert {"height is blank", "<b>& = <i>"} <= {each.condition for each in report.subgroups}
    assert report.notes == ["Column '<b>&' has categories in x_p only: '<i>'."]
    assert "6.1% blank" in repr(report)
    page = ElementTree.fromstring(report._repr_html_())
    assert len(page.findall(".//svg")) == 2
    assert not page.findall(".//b") + page.findall(".//i")
    assert "<b>& = <i>" in "".join(page.itertext())


@pytest.mark.slow
def test_a_column_that_is_wholly_blank_or_constant_is_described():
    x_p, x_q = people(9, 100).assign(income=np.nan, one=1), people(10, 100).assign(one=1)
    report = dr.drift.report(pl.from_pandas(x_p), pl.from_pandas(x_q), **QUICK)
    assert report.columns.row(0, named=True)["in_p"] == "100.0% blank"
    assert report.columns["drifted"].sum() == 1


@pytest.mark.slow
def test_weights_and_groups_reach_every_finding():
    rng, clinics = np.random.default_rng(0), np.repeat(np.arange(40), 25)
    x_p, x_q = rng.normal(size=(2, 40, 3))[:, clinics] + rng.normal(size=(2, 1000, 3))
    assert dr.drift.report(x_p, x_q, **QUICK).drifted
    assert not dr.drift.report(x_p, x_q, groups_p=clinics, groups_q=clinics + 40, **QUICK).drifted
    x_p, x_q = rng.normal(size=(2, 1000, 3))
    report = dr.drift.report(x_p, x_q, weights_p=1 + 2 * (x_p[:, 2] > 0), **QUICK)
    assert report.columns["column"][0] == 2
    assert report.columns["drifted"].sum() == 1
    assert "column 2" in report.subgroups[0].condition


def test_a_condition_holds_for_the_rows_that_its_text_names():
    rng = np.random.default_rng(0)
    frame = people(0, 400).assign(
        price=rng.integers(1, 9, 400) / 10,
        day=pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(0, 900, 400), "D"),
        owner=rng.random(400) < 0.3,
    )
    frame.loc[:40, "price"] = np.nan
    samples = Options({}).prepare(frame, frame[::-1][:99], *[(None, None)] * 3, warn=False)
    for index, name in enumerate(frame):
        conditions = list(conditions_on(FieldView(samples.encoding, index), samples.p.x))
        assert len(conditions) >= 2
        for condition in conditions:
            sign, value = condition.text.removeprefix(f"{name} ").split(" ", 1)
            if sign == "is":
                expected = frame[name].isna() == (value == "blank")
            else:
                sign = {"=": "==", "≠": "!=", "≤": "<=", ">": ">"}[sign]
                expected = frame.eval(
                    f"{name} {sign} {repr(value) if name in 'day town' else value}"
                )
            np.testing.assert_array_equal(condition(samples.p.x), expected, condition.text)


@pytest.mark.parametrize(
    ("share_p", "share_q", "size"), [(0.6, 0.3, 1), (0.04, 0.01, 1), (0.4, 0.2, 5)]
)
def test_a_subgroups_interval_covers(share_p, share_q, size):
    rng, rule, covered = np.random.default_rng(0), [Condition("", 0, 0.5, True)], []
    for _ in range(400):
        groups = np.arange(300) // size
        p, q = (
            Sample.of((rng.random((300, 1)) < s)[groups], groups=groups) for s in (share_p, share_q)
        )
        low, high = _measured(rule, dr._data.Samples(p, q, None, ()), 0.05).interval
        covered.append(low <= share_p / share_q <= high)
    assert 0.93 <= np.mean(covered) < 0.999


def test_a_level_out_of_reach_is_refused():
    with pytest.raises(ValueError, match="more resamples"):
        dr.drift.report(people(0), people(1), level=1e-4)


@pytest.mark.slow
def test_a_few_rows_that_are_far_apart_do_not_prove_that_all_are():
    report = dr.drift.report(people(3, 8).assign(age=200), people(4, 8), **QUICK)
    assert report.drifted
    assert report.size.interval[0] < 0.3
