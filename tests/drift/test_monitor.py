import io
import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import integrate

import drrkhs as dr
from drrkhs.drift._windows import Clock, Scan, schedule


def normal(seed, rows, columns=4):
    return np.random.default_rng(seed).normal(size=(rows, columns))


def people(seed, rows):
    rng = np.random.default_rng(seed)
    return pd.DataFrame({
        "age": rng.integers(18, 80, rows),
        "income": rng.lognormal(10, 0.5, rows),
        "town": rng.choice(["Ely", "Rye", "Wem"], rows),
        "version": 3,
    })  # fmt: skip


def fed(monitor, rows, size):
    for start in range(0, len(rows), size):
        monitor = monitor.update(rows[start : start + size])
    return monitor


def saved(monitor):
    dr.save(monitor, stream := io.BytesIO())
    return stream.getvalue()


def first_look(values, before):
    """The Bayes factor of one feature after one stride, without its window's prior."""
    features = values[:, None, None]
    stride = len(values) - before
    scan = Scan.of(np.zeros(1), 1, False, stride).with_reference(features[:before])
    added = scan.update(features[before:], Clock(np.arange(stride), np.ones(stride)), 1.0)[1]
    return np.exp(added[-1]) / schedule(np.array([1]), 1 / stride)[2].sum()


def test_the_bayes_factor_is_the_integral_that_it_stands_for():
    values = np.r_[normal(0, 30, 1)[:, 0], 2 + normal(1, 4, 1)[:, 0]]
    k = np.arange(31, 35)
    steps = np.diff([values[:count].mean() for count in range(30, 35)])
    v = np.sum(steps**2 + 2 * 34 * values.var() / (k * (k - 1) ** 2)) / 3
    variance = (26 + 2 * 13**0.5) / (values.var() * (1 / 30 - 1 / 34))

    def term(theta):
        exponent = theta * steps.sum() - theta**2 * v / 2 - theta**2 / (2 * variance)
        return np.exp(exponent) / np.sqrt(2 * np.pi * variance)

    assert first_look(values, 30) == pytest.approx(integrate.quad(term, -500, 500)[0], 1e-6)


@pytest.mark.parametrize("pool", [[0] * 11 + [1], [0] * 9 + [1, 1, 50], np.arange(12) ** 3])
def test_over_all_orders_of_any_rows_its_mean_is_at_most_1(pool):
    orders = [(a, b) for a in range(12) for b in range(12) if a != b]
    factors = [first_look(np.r_[np.delete(pool, o), np.take(pool, o)] * 1.0, 10) for o in orders]
    assert 0.1 < np.mean(factors) <= 1


def test_the_priors_of_all_windows_sum_to_nearly_1_and_no_more():
    priors = schedule(np.arange(1, 2**16 + 1), 10.0)[2]
    assert 0.9 < priors.sum() <= 1


def correlated(x):
    return np.c_[x[:, :3], 0.7 * x[:, 2] + 0.51**0.5 * x[:, 3]]


def with_a_cluster(x):
    return np.where(np.arange(len(x))[:, None] % 10 == 0, [3, -3, 3, 0] + x / 5, x)


@pytest.mark.parametrize(
    "change", [lambda x: np.add(x, [0.8, 0, 0, 0]), lambda x: 1.5 * x, correlated, with_a_cluster]
)
def test_a_change_is_found_soon_and_placed(change):
    quiet = dr.drift.monitor(normal(0, 600)).update(normal(1, 1500))
    after = quiet.update(change(normal(2, 400)))
    assert (quiet.alarmed, quiet.since, quiet.rows) == (False, None, 1500)
    assert after.evidence >= 20 > quiet.evidence
    assert 1500 < after.alarmed_at < 1800
    assert abs(after.since - 1500) < 60


def test_the_batches_sizes_do_not_matter():
    start = dr.drift.monitor(normal(0, 200))
    stream = np.r_[normal(1, 130), normal(2, 120) + 0.6]
    whole = start.update(stream)
    assert whole.alarmed
    for size in 1, 37:
        pieces = fed(start, stream, size).update(stream[:0])
        assert pieces.alarmed_at == whole.alarmed_at
        assert pieces.evidence == pytest.approx(whole.evidence, 1e-6)


@pytest.mark.parametrize(
    ("column", "spoil"),
    [
        ("town", lambda rows: rows.town.where(rows.index % 5 > 0, "Ayr")),
        ("income", lambda rows: rows.income.where(rows.index % 5 > 0)),
        ("income", lambda rows: None),
        ("version", lambda rows: 4),
    ],
    ids=["a new category", "some blanks", "all blank", "a constant moves"],
)
def test_what_the_reference_never_had_is_drift(column, spoil):
    quiet = dr.drift.monitor(people(0, 400)).update(people(1, 400))
    rows = people(2, 200)
    after = quiet.update(rows.assign(**{column: spoil(rows)}))
    assert not quiet.alarmed
    assert after.alarmed
    assert abs(after.since - 400) < 20


def test_other_containers_and_orders_of_columns_give_the_same():
    start, rows = dr.drift.monitor(people(0, 100)), people(1, 64)
    other = pl.DataFrame(
        {name: rows[name].tolist() for name in rows.columns[::-1]} | {"id": range(64)}
    )
    assert start.update(other).evidence == start.update(rows).evidence > 0


@pytest.mark.slow
def test_the_report_names_what_moved_even_long_after():
    rows = people(2, 300)
    monitor = dr.drift.monitor(people(0, 500)).update(people(1, 2000))
    monitor = monitor.update(rows.assign(town=rows.town.replace("Wem", "Ayr")))
    report = dr.load(saved(monitor)).report(resamples=199, learn_kernel=False, centers=60)
    assert report.columns["column"][report.columns["drifted"]].tolist() == ["town"]
    assert "Ayr" in str(report)
    later = monitor.update(people(3, 6000))
    assert later.alarmed
    assert later._recent.places[0] == later.since == monitor.since


def test_embeddings_beside_other_columns():
    def rows(seed, count, shift):
        vectors = normal(seed, count, 6) @ normal(9, 6, 96) + normal(seed + 10, count, 96) + shift
        return {"text": vectors, "length": normal(seed + 20, count, 1)[:, 0]}

    quiet = dr.drift.monitor(rows(0, 400, 0)).update(rows(1, 300, 0))
    after = quiet.update(rows(2, 200, normal(8, 1, 96) / 4))
    assert not quiet.alarmed
    assert after.alarmed
    assert abs(after.since - 300) < 30


def days(seed, first, count, size=30):
    labels = np.repeat(np.arange(count), size)
    return normal(seed, len(labels), 2) + normal(seed + 50, count, 2)[labels], first + labels


def test_groups_count_once_however_they_are_cut():
    (reference, before), (stream, labels) = days(0, 0, 50), days(1, 50, 60)
    assert dr.drift.monitor(reference).update(stream).alarmed
    start = dr.drift.monitor(reference, groups=before)
    whole = start.update(stream, groups=labels)
    pieces = start.update(stream[:998], groups=labels[:998].astype(str))
    pieces = pieces.update(stream[998:1000], groups=labels[998:1000])
    pieces = dr.load(saved(pieces)).update(stream[1000:], groups=labels[1000:] * 1.0)
    assert not whole.alarmed
    assert pieces.evidence == pytest.approx(whole.evidence)
    mixed = np.argsort(np.arange(len(labels)) % 30, kind="stable")
    assert start.update(stream[mixed], groups=labels[mixed]).evidence == pytest.approx(
        whole.evidence
    )

    changed, later = days(2, 110, 40)
    after = whole.update(np.add(changed, [3, 0]), groups=later)
    assert after.alarmed
    assert after.since in (1770, 1800, 1830)
    with pytest.warns(dr.FitWarning, match="counted before"):
        again = whole.update(changed + 9, groups=later - 60)
    assert (again.evidence, again.left_out) == (whole.evidence, len(changed))


@pytest.mark.slow
def test_large_groups_leave_enough_of_them_for_the_start_and_the_report():
    (reference, before), (stream, labels) = days(0, 0, 40, 1500), days(1, 40, 50, 1500)
    stream[30_000:, 0] += 4
    monitor = dr.drift.monitor(reference, groups=before).update(stream, groups=labels)
    assert monitor.since == 30_000
    report = monitor.report(resamples=199, learn_kernel=False, centers=60)
    assert report.columns["drifted"].tolist() == [True, False]


@pytest.mark.slow
def test_heavy_tails_and_rare_values_raise_no_more_alarms_than_the_level():
    def rows(rng, count):
        return {"a": rng.standard_cauchy(count), "b": [f"#{k}" for k in rng.zipf(3, count)]}

    rng = np.random.default_rng(0)
    alarms = [
        dr.drift.monitor(rows(rng, 20), level=0.2).update(rows(rng, 500)).alarmed for _ in range(40)
    ]
    assert np.mean(alarms) <= 0.2


def test_its_memory_stays_bounded():
    early = dr.drift.monitor(normal(0, 100, 1)).update(normal(1, 6000, 1))
    late = early.update(normal(2, 30_000, 1))
    assert not late.alarmed
    assert len(saved(late)) < 1.2 * len(saved(early))


@pytest.mark.slow
def test_another_process_goes_on_where_it_was(tmp_path):
    monitor = dr.drift.monitor(people(0, 200), groups=[f"a{i // 2}" for i in range(200)])
    monitor = monitor.update(people(1, 45), groups=[f"b{i // 2}" for i in range(45)])
    dr.save(monitor, tmp_path / "monitor.npz")
    rows = people(2, 99).assign(visit=[f"b{i // 2}" for i in range(45, 144)])
    rows.to_parquet(tmp_path / "rows.parquet")
    program = (
        "import drrkhs as dr, pandas as pd; rows = pd.read_parquet('rows.parquet');"
        "print(dr.load('monitor.npz').update(rows, groups=rows.visit).evidence)"
    )
    printed = subprocess.check_output([sys.executable, "-c", program], cwd=tmp_path)
    assert float(printed) == pytest.approx(monitor.update(rows, groups=rows.visit).evidence)


def test_a_change_of_float_type_is_no_drift():
    rows = np.random.default_rng(0).choice([0.1, 0.3, 0.7], (600, 2))
    start = dr.drift.monitor(rows[:300])
    assert start.update(rows[300:].astype("f4")).evidence == start.update(rows[300:]).evidence


def test_grades_that_spell_numbers_may_be_joined_by_a_word():
    start = dr.drift.monitor({"grade": np.random.default_rng(0).choice(["9", "10"], 100)})
    assert not start.update({"grade": ["9", "10", "other", "9"]}).alarmed
    assert start.update({"grade": ["other"] * 40}).alarmed
    marked = dr.drift.monitor({"grade": np.random.default_rng(0).choice(["9", "10", "?"], 100)})
    assert not marked.update({"grade": [9, 10, None] * 9}).alarmed


def test_a_counter_is_named():
    with pytest.warns(dr.FitWarning, match="order of column 'day'"):
        dr.drift.monitor(people(0, 100).assign(day=np.arange(100) // 5))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda m: dr.drift.monitor(normal(0, 9)), "x_q has 9 rows. Pass at least 10"),
        (lambda m: dr.drift.monitor(normal(0, 50), groups=[0, 1] * 25), "x_q has 2 groups"),
        (lambda m: dr.drift.monitor(normal(0, 50), level=5), "level is 5"),
        (lambda m: dr.drift.monitor(normal(0, 10, 5001)), "limit is 5,000"),
        (lambda m: m.update(normal(0, 5, 3)), r"rows has shape \(5, 3\), but the reference"),
        (lambda m: m.update(normal(0, 1)[0]), r"a single point has shape \(1, 4\)"),
        (lambda m: m.update(np.r_[normal(0, 2000), [[np.inf] * 4]]), "first at row 2000"),
        (lambda m: m.update(normal(0, 2), groups=[1, 2]), "the reference had none"),
        (lambda m: m.report(), "has had no rows"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(ValueError, match=message):
        call(dr.drift.monitor(normal(0, 50)))
