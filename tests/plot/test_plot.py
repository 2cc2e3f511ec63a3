import numpy as np
import pytest
from matplotlib.figure import Figure

import drrkhs as dr
from tests.example import ODD_NAME, P, Q

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def estimate():
    return dr.estimate(P, Q)


def drawn(plot, *arguments, **options):
    ax = Figure().subplots()
    assert plot(*arguments, **options, ax=ax) is ax
    ax.figure.draw_without_rendering()  # this fails if a name is read as a formula
    return ax


def test_a_monitors_evidence_crosses_its_line_at_the_alarm():
    changed, usual = dr.datasets.gaussians(1.0).sample(400)
    start = dr.drift.monitor(usual[:200], level=0.01)
    assert len(drawn(dr.plot.monitor, start).lines) == 2
    monitor = start.update(usual[200:]).update(changed[:200])
    evidence, needed, alarm = drawn(dr.plot.monitor, monitor).lines
    rows, values = evidence.get_data()
    assert rows[values >= needed.get_ydata()[0]][0] == alarm.get_xdata()[0] == monitor.alarmed_at


def test_one_column_shows_the_estimate_in_the_columns_units():
    estimate = dr.estimate(1000 + P[ODD_NAME], 1000 + Q[ODD_NAME])
    x, y = drawn(dr.plot.ratio, estimate).lines[0].get_data()
    np.testing.assert_allclose(y, estimate(x), 1e-4)


def test_two_columns_show_the_estimate_on_the_plane():
    names = [ODD_NAME, "when"]
    estimate = dr.estimate(P[names], Q[names])
    ax = drawn(dr.plot.ratio, estimate)
    assert [ax.get_xlabel(), ax.get_ylabel()] == names
    ratios = ax.collections[0].get_array()
    assert ratios[:, -1].min() > 10 * ratios[:, 0].max()


def test_one_of_many_columns_shows_its_own_ratio(estimate):
    ax = drawn(dr.plot.ratio, estimate)
    assert ax.get_xlabel() == ODD_NAME
    x, y = ax.lines[0].get_data()
    assert np.polyfit(x, np.log(y), 1)[0] == pytest.approx(1, abs=0.3)
    frequencies = P.kind.value_counts().sort_index() / Q.kind.value_counts().sort_index()
    np.testing.assert_allclose(
        drawn(dr.plot.ratio, estimate, columns="kind").lines[0].get_xdata(), frequencies, 0.1
    )
    assert (
        drawn(dr.plot.ratio, estimate, P[:50], Q[:50], columns=["when", ODD_NAME]).get_xlabel()
        == "when"
    )
    with pytest.raises(ValueError, match="columns is 'age'"):
        dr.plot.ratio(estimate, columns="age")


def test_the_path_shows_why_the_rule_stopped(estimate):
    lams, excess = drawn(dr.plot.path, estimate).lines[0].get_data()
    assert lams[excess <= 1].max() == estimate.lam
    chosen = dr.select(estimate.path, rule=dr.rules.Evidence())
    lams, criterion = drawn(dr.plot.path, estimate.path, chosen).lines[0].get_data()
    assert lams[criterion.argmin()] == chosen.lam


def test_weights_and_balance_show_the_summarys_figures(estimate):
    size = f"{estimate.diagnostics.effective_size:.0f} of 300"
    assert size in drawn(dr.plot.weights, estimate).get_title()
    assert size in drawn(dr.plot.weights, dr.weights.importance(estimate, Q)).get_title()
    ax = drawn(dr.plot.balance, estimate)
    assert ax.get_yticklabels()[-1].get_text() == ODD_NAME
    x_p, x_q = P[ODD_NAME], Q[ODD_NAME]
    gap = (x_p.mean() - x_q.mean()) / np.sqrt((x_p.var() + x_q.var()) / 2)
    assert ax.lines[0].get_xdata()[-1] == pytest.approx(gap, rel=0.01)


def test_relevance_has_a_bar_for_each_share(estimate):
    ax, table = drawn(dr.plot.relevance, estimate), estimate.relevance()
    np.testing.assert_allclose([bar.get_width() for bar in ax.patches][::-1], 100 * table["share"])
    assert ax.get_yticklabels()[-1].get_text() == ODD_NAME


@pytest.mark.filterwarnings("ignore:.*in which every cell is blank")
def test_blank_cells_are_a_category_and_no_number():
    x_p, x_q = (x[[ODD_NAME, "kind"]].mask(x.index.to_series() % 5 == 0, axis=0) for x in (P, Q))
    estimate = dr.estimate(x_p, x_q)
    assert (
        drawn(dr.plot.ratio, estimate, columns="kind").get_yticklabels()[-1].get_text() == "blank"
    )
    assert len(drawn(dr.plot.ratio, estimate, columns=ODD_NAME).collections[2].get_offsets()) == 240
    own = drawn(dr.plot.ratio, estimate, columns=ODD_NAME).lines[-1]
    assert own.get_ydata() == pytest.approx(1, abs=0.3)


def test_a_column_of_two_values_gets_a_line_for_each():
    x_p, x_q = (1 + (x.kind == "a") for x in (P, Q))
    ax = drawn(dr.plot.ratio, dr.estimate(x_p, x_q))
    assert [tick.get_text() for tick in ax.get_yticklabels()] == ["1", "2"]
    frequencies = np.bincount(x_p)[1:] / np.bincount(x_q)[1:]
    np.testing.assert_allclose(ax.lines[0].get_xdata(), frequencies, 0.1)


def test_balance_takes_tables_and_leaves_no_column_out():
    x_p, x_q = np.random.default_rng(0).normal(size=(2, 100, 50))
    before, after = (dr.weights.balance(x_p, x_q, weights=w) for w in (None, np.arange(100)))
    ax = drawn(dr.plot.balance, after, before=before)
    assert ax.get_yticklabels()[0].get_text() == "30 others"
    shown = np.r_[ax.lines[1].get_xdata(), ax.collections[-1].get_offsets()[:, 0]]
    np.testing.assert_allclose(np.sort(shown), np.sort(after["smd"]))
