import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter
from sklearn.datasets import load_wine

import drrkhs as dr
from tests.reference import LEVEL_DRAWS, assert_level

change_points = dr.drift.change_points
CHANGES = {
    "mean": lambda x, _: x + np.array([0, 1.5, 0]),
    "spread": lambda x, _: x * 2,
    "shape": lambda x, signs: 0.2 * x + 0.98 * signs,
    "dependence": lambda x, _: 0.3 * x + 0.95 * x[:, :1] * [0.74, 1, -1],
}


@pytest.mark.slow
@pytest.mark.parametrize("change", CHANGES.values(), ids=CHANGES)
def test_each_kind_of_change_is_placed(change):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(700, 3))
    x[250:400] = change(x[250:400], rng.choice([-1, 1], (150, 3)))
    found = change_points(x)
    np.testing.assert_allclose(found.locations, [250, 400], atol=8)
    assert (found.pvalues <= 0.05).all()
    np.testing.assert_array_equal(np.flatnonzero(np.diff(found.segments)) + 1, found.locations)


def test_a_table_sorted_by_class_is_split_into_its_classes():
    x, classes = load_wine(return_X_y=True, as_frame=True)
    order = np.lexsort([np.random.default_rng(0).random(len(x)), classes])
    np.testing.assert_allclose(
        change_points(x.iloc[order], level=0.01).locations, [59, 130], atol=1
    )


def test_a_short_episode_in_a_long_series_is_found():
    x = np.random.default_rng(0).normal(size=20_000)
    x[12_345:12_420] += 3
    np.testing.assert_allclose(change_points(x).locations, [12_345, 12_420], atol=2)


@pytest.mark.slow
def test_false_alarms_are_held_at_the_level():
    rng = np.random.default_rng(0)
    alarms = [
        len(change_points(rng.standard_t(2, (60, 2)), level=0.1, block=1, seed=seed).locations) > 0
        for seed in range(400)
    ]
    assert 0.055 < np.mean(alarms) < 0.145


@pytest.mark.slow
def test_serial_dependence_is_allowed_for():
    x = lfilter([1], [1, -0.7], np.random.default_rng(0).normal(size=(3000, 2)), axis=0)
    x[1800:, 1] += 2
    found = change_points(x)
    np.testing.assert_allclose(found.locations, [1800], atol=20)
    assert 30 < found.block < 100
    assert len(change_points(x[:1000], block=1).locations) > 3


def test_a_random_walk_gets_a_warning():
    with pytest.warns(dr.FitWarning, match="depend on their neighbours"):
        change_points(np.random.default_rng(0).normal(size=400).cumsum())


def test_a_table_with_a_clock_a_counter_text_and_blanks():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({
        "day": pd.date_range("2024-01-01", periods=600),
        "id": np.arange(600),
        "$x$": np.where(np.arange(600) < 400, rng.normal(size=600), np.nan),
        "kind": np.r_[rng.choice(["a", "b"], 150), rng.choice(["c", "d"], 450)],
    })  # fmt: skip
    with pytest.warns(dr.FitWarning, match="'id' of x is sorted"):
        found = change_points(frame, level=0.01)
    assert (found.locations.tolist(), found.columns) == ([150, 400], ["kind", "$x$"])
    assert "at row 150 (2024-05-30)" in repr(found)
    ax = dr.plot.change_points(found)
    ax.figure.canvas.draw()
    assert [tick.get_text() for tick in ax.get_yticklabels()][1] == "$x$"
    assert [line.get_xdata()[0] for line in ax.lines[-2:]] == list(frame["day"][[150, 400]])
    with pytest.raises(ValueError, match="Pass some of"):
        dr.plot.change_points(found, "id")
    plt.close("all")


def test_constant_stretches_are_segments():
    assert change_points(np.ones(50)).locations.size == 0
    assert change_points(np.repeat([1.0, 4.0, 2.0], 60)).locations.tolist() == [60, 120]


@pytest.mark.parametrize(
    ("x", "options", "message"),
    [
        (np.ones((3, 50)), {}, "x has 3 rows"),
        (np.ones(10**6 + 1), {}, "1,000,001 rows"),
        (np.r_[np.ones(20), np.inf], {}, "x has 1 infinite"),
        (np.ones(50), {"block": 10}, "at most 6"),
        (np.ones(50), {"level": 5}, "level"),
    ],
)
def test_bad_input_is_named(x, options, message):
    with pytest.raises(ValueError, match=message):
        change_points(x, **options)


def remembering(rng, rho, rows):
    return lfilter([np.sqrt(1 - rho**2)], [1, -rho], rng.normal(size=rows + 200))[200:]


STATIONARY = {
    "on and off": lambda rng: np.cumsum(rng.random(400) < 0.08) % 2,
    "a sticky category": lambda rng: rng.choice(list("abc"), 400)[np.cumsum(rng.random(400) < 0.1)],
    "held": lambda rng: np.repeat(rng.normal(size=(30, 2)), 12, axis=0),
    "rounded": lambda rng: remembering(rng, 0.9, 400).round(),
    "under noise": lambda rng: remembering(rng, 0.9, 400) + rng.normal(size=400),
    "seasonal": lambda rng: 2 * np.sin(np.arange(400) / 15) + rng.normal(size=400),
}


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:x has a trend")
def test_a_stationary_series_has_no_change():
    seeds = range(-(-LEVEL_DRAWS // len(STATIONARY)))
    found = {
        kind: [
            change_points(draw(np.random.default_rng(seed))).pvalues.min(initial=1)
            for seed in seeds
        ]
        for kind, draw in STATIONARY.items()
    }
    assert_level(np.concatenate(list(found.values())))
    assert [kind for kind, pvalues in found.items() if np.mean(np.less(pvalues, 1)) > 0.15] == []


def test_memory_is_seen_in_a_series_that_is_described_by_runs():
    x = remembering(np.random.default_rng(0), 0.6, 40_000)
    x[25_000:] += 0.5
    np.testing.assert_allclose(change_points(x, level=0.01).locations, [25_000], atol=100)


def test_a_straight_trend_is_named_and_a_step_on_it_is_found():
    rows = np.arange(500)
    x = {"sales": rows / 50 + 3 * (rows >= 300) + np.random.default_rng(0).normal(size=500)}
    with pytest.warns(dr.FitWarning, match="trend in column 'sales'. A straight line"):
        np.testing.assert_allclose(change_points(x).locations, [300], atol=2)


def test_a_turning_trend_is_named_and_the_other_columns_are_searched():
    rows, (turning, steady) = np.arange(300), np.random.default_rng(0).normal(size=(2, 300))
    x = {"turning": np.abs(rows - 180) / 3 + turning, "steady": steady + 4 * (rows >= 100)}
    with pytest.warns(dr.FitWarning, match="trend in column 'turning'.*not searched"):
        found = change_points(x)
    assert (found.locations.tolist(), found.columns) == ([100], ["steady"])


DAILY = pd.DataFrame({
    "day": pd.date_range("2024-01-01", periods=30).repeat(10),
    "y": np.random.default_rng(0).normal(size=300) + 10 * (np.arange(300) >= 180),
})  # fmt: skip
TIMED = {
    "a column": DAILY,
    "text": DAILY.astype({"day": str}),
    "the index": DAILY.set_index("day")["y"],
    "a level of the index": DAILY.assign(shop="a").set_index(["shop", "day"]),
    "a blank": DAILY.assign(day=DAILY.day.mask(DAILY.index == 55)),
    "a late row": DAILY.iloc[np.r_[:50, 51:260, 50, 260:300]],
    "the latest first": DAILY[::-1],
    "a second column": DAILY.assign(born=DAILY.day.sample(frac=1, random_state=0).to_numpy()),
}


@pytest.mark.slow
@pytest.mark.parametrize("x", TIMED.values(), ids=TIMED)
def test_times_order_and_label_the_rows_and_are_not_searched(x):
    found, y = change_points(x, level=0.01), pd.DataFrame(x)["y"].to_numpy()
    assert "(2024-01-19)" in repr(found)
    assert y[found.locations].tolist() == [DAILY.y[180]]
    np.testing.assert_array_equal(found.segments, y > 5)


@pytest.mark.parametrize(
    ("x", "cure"), [(DAILY, "sort_values"), (TIMED["the index"], "sort_index")]
)
def test_rows_in_no_order_of_time_are_refused(x, cure):
    with pytest.raises(ValueError, match=f"not in the order of the times.*{cure}"):
        change_points(x.sample(frac=1, random_state=0))


def test_dates_in_another_spelling_are_named_and_not_searched():
    with pytest.warns(dr.FitWarning, match="'day' of x looks like dates"):
        found = change_points(DAILY.assign(day=DAILY.day.dt.strftime("%d/%m/%Y")), level=0.01)
    assert found.locations.tolist() == [180]


@pytest.mark.parametrize("rise", [[10, 0], [0, 2]], ids=["in it", "beside it"])
def test_a_long_memory_hides_no_clear_step(rise):
    rng = np.random.default_rng(0)
    x = np.c_[remembering(rng, 0.95, 800), rng.normal(size=800)]
    x[500:] += rise
    np.testing.assert_allclose(change_points(x).locations, [500], atol=5)
