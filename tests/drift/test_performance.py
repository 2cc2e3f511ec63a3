import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from scipy import special
from sklearn import metrics

import drrkhs as dr

NAMES = ["accuracy", "precision", "recall", "f1", "auc", "log_loss"]


def rows(seed, shift, count=1000, flipped=0.0):
    """The model sees only the first column, which tells less as the second grows."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(count, 2)) + np.array([0, shift])
    y = rng.random(count) < special.expit(6 * special.expit(-2 * x[:, 1]) * x[:, 0])
    return x, y ^ (rng.random(count) < flipped), special.expit(2 * x[:, 0])


def true(y, scores):
    flags = scores >= 0.5
    by_flag = (
        metrics.accuracy_score,
        metrics.precision_score,
        metrics.recall_score,
        metrics.f1_score,
    )
    values = [f(y, flags) for f in by_flag]
    values += [f(y, scores) for f in (metrics.roc_auc_score, metrics.log_loss)]
    return dict(zip(NAMES, values, strict=True))


def judged(p, q, **options):
    return dr.drift.performance(p[0], q[0], q[1], p[2], q[2], **options)


def holds(measurement, value):
    return measurement.interval[0] <= value <= measurement.interval[1]


P, Q = rows(0, 0.9), rows(1, 0.0)


@pytest.mark.slow
def test_it_sees_a_fall_that_the_scores_do_not_show():
    found = judged(P, Q, metric=NAMES)
    population, realised, before = true(*rows(2, 0.9, 10**5)[1:]), true(*P[1:]), true(*Q[1:])
    for name, each in found.items():
        assert holds(each, population[name])
        assert holds(each, realised[name])
        assert not holds(each, before[name])
        assert each.reference.value == pytest.approx(before[name])
        assert each.causes is None
        assert "assumes that y given x" in repr(each)


@pytest.mark.slow
@pytest.mark.parametrize(("shift", "flipped"), [(0.9, 0.0), (0.0, 0.25), (0.9, 0.3)])
def test_labels_split_the_change(shift, flipped):
    current = rows(3, shift, flipped=flipped)
    found = judged(current, Q, y_p=current[1])
    before, moved, after = (
        true(*rows(4, *each)[1:])["accuracy"]
        for each in ((0, 10**5), (shift, 10**5), (shift, 10**5, flipped))
    )
    by_rows, by_labels = found.causes["rows"], found.causes["y_given_x"]
    assert found.value == pytest.approx(true(*current[1:])["accuracy"])
    assert by_rows.value + by_labels.value == pytest.approx(found.value - found.reference.value)
    assert holds(by_rows, moved - before)
    assert holds(by_labels, after - moved)
    assert (holds(by_rows, 0), holds(by_labels, 0)) == (shift == 0, flipped == 0)


@pytest.mark.slow
def test_a_regressions_errors_follow_its_noise():
    q = Q[0], 1e3 * np.exp(Q[0][:, 1] / 3) * np.random.default_rng(5).normal(size=1000), 0 * Q[2]
    found = judged((P[0], None, 0 * P[2]), q, metric=["absolute_error", "squared_error"])
    # For a normal z with the mean 0.9, E exp(a z) = exp(0.9 a + a²/2).
    assert holds(found["absolute_error"], 1e3 * (2 / np.pi) ** 0.5 * np.exp(0.3 + 1 / 18))
    assert holds(found["squared_error"], 1e6 * np.exp(0.6 + 2 / 9))
    assert not holds(found["absolute_error"], found["absolute_error"].reference.value)


@pytest.mark.slow
def test_the_interval_allows_any_labels_where_the_reference_has_no_rows():
    is_new = np.arange(1000) < 200
    current = P[0] + np.outer(is_new, [0, 12]), P[1], P[2]
    with pytest.warns(dr.FitWarning, match="overlap too little"):
        found = judged(current, Q, metric=["accuracy", "auc", "squared_error"])
    for labels in P[2] >= 0.5, P[2] < 0.5:
        possible = true(np.where(is_new, labels, P[1]), P[2])
        assert holds(found["accuracy"], possible["accuracy"])
        assert holds(found["auc"], possible["auc"])
    assert np.ptp(found["accuracy"].interval) < 0.45
    assert found["squared_error"].interval[1] == np.inf
    assert "allows any labels in the 2" in found["auc"].note
    ax = dr.plot.performance({"$a$": found["squared_error"]}, ax=Figure().subplots())
    assert ax.lines[-1].get_label() == "no upper limit"


@pytest.mark.slow
def test_copies_in_groups_add_no_evidence_and_rows_of_no_weight_none():
    p, q = ([np.repeat(each[:200], 5, axis=0) for each in side] for side in (P, Q))
    groups = np.arange(1000) // 5
    grouped = judged(p, q, groups_p=groups, groups_q=200 + groups)
    used = np.arange(1000) < 200
    blank = Q[0], np.where(used, Q[1], np.nan), Q[2]
    few = judged(P, blank, weights_p=used, weights_q=used)
    assert 0.7 < grouped.stderr / few.stderr < 1.4
    assert few.reference.value == pytest.approx(grouped.reference.value)


@pytest.mark.slow
def test_the_forms_of_scores_agree_and_an_undefined_metric_is_named():
    p, q = ((x, y, np.c_[1 - s, s]) for x, y, s in (P, Q))
    with pytest.warns(dr.FitWarning, match="precision is undefined"):
        found = judged(p, q, metric=["auc", "precision"], threshold=2)
    assert found["auc"].value == judged(P, Q, metric="auc").value
    assert np.isnan(found["precision"].value)
    assert found["precision"].interval == (0, 1)
    p, q = ((x, y, np.c_[1 - s, s, 0 * s]) for x, y, s in (P, Q))
    assert holds(judged(p, q), true(*P[1:])["accuracy"])


@pytest.mark.slow
def test_the_plot_shows_each_period_and_the_labels_that_have_come():
    found = [judged(P, Q, y_p=P[1]), judged(rows(3, 0.0), Q)]
    days = pd.to_datetime(["2020-01-01", "2020-02-01"])
    ax = dr.plot.performance(dict(zip(days, found, strict=True)), ax=Figure().subplots())
    ax.figure.draw_without_rendering()
    _, expected, labelled = (line.get_ydata().tolist() for line in ax.lines)
    assert expected == [each.expected.value for each in found]
    assert labelled == [found[0].value]


THREE = np.full((1000, 3), 1 / 3)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"metric": "AUROC"}, "metric is 'AUROC'. Pass one of accuracy"),
        ({"y_q": np.where(Q[1], "yes", "no")}, "y_q holds text.*y_q == 'yes'"),
        ({"y_q": 1 + Q[1]}, "y_q holds the label 2"),
        ({"y_q": Q[2]}, "For a regression, pass metric="),
        ({"y_q": None}, "y_q is None"),
        ({"y_p": np.r_[P[1][:-1], np.nan]}, "y_p has 1 missing"),
        ({"scores_p": P[2][:9]}, "scores_p has shape"),
        ({"scores_q": 100 * Q[2], "metric": "log_loss"}, "scores_q runs from.*Pass chances"),
        ({"scores_p": 100 * P[2], "scores_q": 100 * Q[2]}, "threshold is 0.5, but the scores"),
        ({"scores_p": P[0]}, "do not sum to 1"),
        ({"scores_p": THREE}, "with the same classes"),
        ({"scores_p": THREE, "scores_q": THREE, "metric": "f1"}, "one class k against the rest"),
        ({"x_q": pd.DataFrame(Q[0]), "y_q": pd.Series(Q[1])[::-1]}, "y_q has an index"),
    ],
)
def test_bad_input_is_named(change, message):
    given = {"x_p": P[0], "x_q": Q[0], "y_q": Q[1], "scores_p": P[2], "scores_q": Q[2]}
    with pytest.raises((ValueError, TypeError, dr.FitWarning), match=message):
        dr.drift.performance(**given | change)
