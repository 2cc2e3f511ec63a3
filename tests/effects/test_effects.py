import numpy as np
import pandas as pd
import pytest
from causaldata import cps_mixtape, nsw_mixtape
from scipy import stats
from scipy.special import expit

import drrkhs as dr
from drrkhs._estimate import Options
from drrkhs.effects._analysis import Analysis
from drrkhs.effects._estimate import SCALES, effect_of
from drrkhs.effects._study import Study

pytestmark = pytest.mark.slow

ROWS = 1000
FOLDS = dr.effects.estimate.__kwdefaults__["folds"]


def study(seed, noise=0.3):
    """The effect is 1 + 2x, and a curve in x confounds it."""
    rng = np.random.default_rng(seed)
    x = rng.uniform(-2, 2, ROWS)
    treated = rng.random(ROWS) < expit(x - 0.3)
    return x, treated, 2 * np.sin(2 * x) + x + treated * (1 + 2 * x) + noise * rng.normal(size=ROWS)


X, TREATED, Y = study(0)
GRID = np.linspace(-2, 2, 2001)
TILTS = {
    "all": lambda e: e**0,
    "treated": lambda e: e,
    "controls": lambda e: 1 - e,
    "overlap": lambda e: e * (1 - e),
}


@pytest.fixture(scope="module")
def analyses():
    """The fits, which do not depend on the target."""
    options = Options({})
    studies = (Study.of(*study(seed), None, None, None, options) for seed in range(1, 8))
    return [Analysis(each, options, FOLDS) for each in studies]


@pytest.mark.parametrize("target", TILTS)
def test_each_target_has_its_own_effect_and_an_error_that_matches_its_spread(target, analyses):
    true = np.average(1 + 2 * GRID, weights=TILTS[target](expit(GRID - 0.3)))
    effects = [effect_of(analysis, 1, target, SCALES["difference"], 0.95) for analysis in analyses]
    effects.append(dr.effects.estimate(X, TREATED, Y, target=target))
    scores = [(effect.value - true) / effect.stderr for effect in effects]
    assert 0.4 < np.sqrt(np.mean(np.square(scores))) < 1.6
    assert max(effect.stderr for effect in effects) < 0.13


def test_the_result_carries_its_weights_balance_means_and_assumptions():
    table = pd.DataFrame({"dose": X})
    effect = dr.effects.estimate(table, TREATED, Y, target="treated")
    assert isinstance(effect, dr.Measurement)
    assert effect.means[0] == pytest.approx(Y[TREATED].mean())
    assert effect.means[0] - effect.means[1] == pytest.approx(effect.value, 1e-5)
    np.testing.assert_array_equal(effect.weights[TREATED], 1)
    assert np.corrcoef(np.log(effect.weights[~TREATED]), X[~TREATED])[0, 1] > 0.95
    expected = dr.weights.balance(table[TREATED], table[~TREATED], weights=effect.weights[~TREATED])
    pd.testing.assert_frame_equal(effect.balance, expected)
    assert effect.balance.smd.abs()[0] < 0.15 < 0.8 < effect.balance_before.smd[0]
    assert "assumes" in repr(effect)


def test_a_trial_without_confounding_gets_the_difference_of_means():
    rng = np.random.default_rng(1)
    treated, recovered = rng.random((2, ROWS)) < 0.5
    effect = dr.effects.estimate(X, treated, recovered)
    expected = stats.ttest_ind(1.0 * recovered[treated], 1.0 * recovered[~treated], equal_var=False)
    np.testing.assert_allclose(effect.interval, expected.confidence_interval(), atol=0.005)


def test_a_few_treated_rows_are_matched_by_the_few_controls_that_are_like_them():
    is_rare = np.arange(ROWS) < 70
    treated = is_rare & (np.arange(ROWS) % 7 < 3)  # their like are 4 % of the controls
    treated[-2:] = True
    effect = dr.effects.estimate(X + 9 * is_rare, treated, X + treated, target="treated")
    assert abs(effect.balance["smd"][0]) < 0.25 < 3 < effect.balance_before["smd"][0]


def test_labels_units_and_the_order_of_the_arms_do_not_matter():
    plain = dr.effects.estimate(X, TREATED, Y)
    named = dr.effects.estimate(
        X, np.where(TREATED, "drug", "placebo"), 1e9 + 10 * Y, control="placebo"
    )
    assert (named.value, named.stderr) == pytest.approx((10 * plain.value, 10 * plain.stderr), 5e-3)
    turned = dr.effects.estimate(X, TREATED, Y, control=True)
    assert turned.value == pytest.approx(-plain.value, abs=0.3 * plain.stderr)


def test_several_arms_are_each_compared_with_the_control():
    rng = np.random.default_rng(0)
    arms = np.argmax(np.outer(X, [0, 0.5, -0.5]) + rng.gumbel(size=(ROWS, 3)), axis=1)
    y = 3 * X + np.array([0, 1, -2])[arms] + 0.3 * rng.normal(size=ROWS)
    effects = dr.effects.estimate(X, pd.Series(list("nab"))[arms].to_numpy(), y, control="n")
    assert {arm: e.value for arm, e in effects.items()} == pytest.approx(
        {"a": 1, "b": -2}, abs=0.08
    )
    assert not effects["a"].weights[arms == 2].any()


def test_survey_weights_set_the_population_and_a_zero_removes_a_row():
    weights, y = np.r_[0, np.exp(X[1:] / 2)], np.r_[np.nan, Y[1:]]
    effect = dr.effects.estimate(X, TREATED, y, weights=weights)
    assert effect.value == pytest.approx(np.average(1 + 2 * X, weights=weights), abs=0.08)
    assert effect.weights[0] == 0


def test_clinics_that_are_treated_as_a_whole_count_as_one_row_each():
    clinic, levels = np.arange(ROWS) // 20, np.random.default_rng(1).normal(size=50)
    effect = dr.effects.estimate(X, clinic % 2, levels[clinic], groups=clinic)
    expected = np.hypot(stats.sem(levels[::2]), stats.sem(levels[1::2]))
    assert effect.stderr == pytest.approx(expected, rel=0.15)


def test_rows_that_could_not_have_been_controls_are_named_but_for_the_overlap_target():
    treated = TREATED | (X > 1)
    with pytest.warns(dr.FitWarning, match="overlap too little.*arm False"):
        assert "extrapolation" in dr.effects.estimate(X, treated, X + treated).note
    assert dr.effects.estimate(X, treated, X + treated, target="overlap").value == pytest.approx(
        1, abs=0.02
    )


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"target": "att"}, "target is 'att'"),
        ({"treatment": np.ones(ROWS)}, "1 different values"),
        ({"treatment": X}, "cut a dose"),
        ({"treatment": TREATED[1:]}, "each of the 1000 rows"),
        ({"treatment": np.r_[np.nan, TREATED[1:]]}, "treatment is blank"),
        ({"treatment": np.r_[2, TREATED[1:]]}, "treatment is 2 in only 1 rows"),
        ({"treatment": np.where(TREATED, "a", "b")}, "control is None"),
        ({"control": 3}, "control is 3"),
        ({"y": np.r_[np.inf, Y[1:]]}, "y has 1 missing or infinite"),
        ({"y": pd.Series(Y)[::-1]}, "not in the order"),
        ({"x": {"dose": X, "arm": np.where(TREATED, "a", "b")}}, "'arm' of x is the treatment"),
        ({"x": {"dose": X, "y": Y}}, "'y' of x is the outcome"),
    ],
)
def test_bad_input_is_named(changes, message):
    with pytest.raises(ValueError, match=message):
        dr.effects.estimate(**{"x": pd.DataFrame(X), "treatment": TREATED, "y": Y} | changes)


def test_the_lalonde_effect_lands_in_the_experiments_interval():
    trained, others = nsw_mixtape.load_pandas().data, cps_mixtape.load_pandas().data
    people = pd.concat([trained.query("treat == 1"), others[::8]])
    x = people.drop(columns=["data_id", "treat", "re78"])
    with pytest.warns(dr.FitWarning, match="overlap"):  # an eighth of the survey is too few
        effect = dr.effects.estimate(x, people.treat, people.re78, target="treated", folds=2)
    assert effect.value == pytest.approx(1794, abs=1.96 * 671)


@pytest.mark.parametrize("stored", [np.float32, lambda x: x.round(3)], ids=["float32", "rounded"])
def test_the_outcome_is_found_in_x_however_it_was_stored(stored):
    x = np.random.default_rng(0).normal(size=(200, 3))
    with pytest.raises(ValueError, match="Column 2 of x is the outcome itself"):
        dr.effects.estimate(stored(x), np.arange(200) % 2, x[:, 2])
