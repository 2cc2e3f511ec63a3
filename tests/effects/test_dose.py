import numpy as np
import pandas as pd
import pytest
from scipy import stats

import drrkhs as dr

RNG = np.random.default_rng(0)
AGE, NOISE, LUCK = RNG.normal(size=(3, 1000))
CITY = RNG.choice(["A", "B"], 1000)
X = pd.DataFrame({"age": 50 + 10 * AGE, "city": CITY})
DOSE = np.tanh(AGE) + (CITY == "A") + NOISE


def mean(dose):
    return np.sin(dose) + dose * (1 + 0.5 * AGE) + 2 * AGE + (CITY == "A")


Y = mean(DOSE) + 0.5 * LUCK


@pytest.mark.slow
@pytest.mark.parametrize("shift", [None, 0.5, -0.3])
def test_the_planted_effect_is_found(shift):
    step = shift or 1e-5
    true = np.mean(mean(DOSE + step) - mean(DOSE)) / (1 if shift else step)
    effect = dr.effects.dose(X, DOSE, Y, shift=shift)
    assert abs(effect.value - true) < 2 * effect.stderr < 0.1


@pytest.mark.slow
def test_weights_set_the_population_and_units_do_not_matter():
    weights = np.r_[0, np.exp(AGE[1:] / 2)]
    true = np.average(np.cos(DOSE) + 1 + 0.5 * AGE, weights=weights)
    effect = dr.effects.dose(X, 1e9 + 1e3 * DOSE, np.r_[np.nan, 1e6 + Y[1:]], weights=weights)
    assert 1e3 * effect.value == pytest.approx(true, abs=0.07)


@pytest.mark.slow
def test_a_dose_at_random_has_the_slope_and_the_error_of_least_squares():
    y = 0.3 * NOISE + LUCK
    line = stats.linregress(NOISE, y)
    for x in None, X:
        effect = dr.effects.dose(x, NOISE, y)
        assert effect.value == pytest.approx(line.slope, abs=0.5 * line.stderr)
        assert effect.stderr == pytest.approx(line.stderr, rel=0.2)


@pytest.mark.slow
@pytest.mark.parametrize("seed", [0, 4])  # the second drives the kernel to its sharpest
def test_clinics_that_share_a_dose_count_as_one_row_each(seed):
    own, doses, luck = np.random.default_rng(seed).normal(size=(3, 1000))
    clinic = np.arange(1000) // 10
    y = doses[clinic] + luck[clinic] + 0.1 * own
    effect = dr.effects.dose(None, doses[clinic], y, groups=clinic)
    expected = stats.linregress(doses[:100], doses[:100] + luck[:100]).stderr
    assert 0.9 * expected < effect.stderr < 4.5 * expected  # 1000 rows would give 0.32 of it


@pytest.mark.slow
def test_a_shift_that_leaves_the_doses_is_named_and_opens_the_interval():
    narrow = 3 * AGE + np.tanh(NOISE)
    for dose, shift, message in (DOSE, -4, "below any dose,"), (narrow, 1, "of rows like them"):
        with pytest.warns(dr.FitWarning, match=f"leaves the doses.*{message}"):
            assert dr.effects.dose(X, dose, Y, shift=shift).interval == (-np.inf, np.inf)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"dose": DOSE > 0}, "use effects.estimate"),
        ({"dose": CITY}, "dose holds values of the kind 'category'"),
        ({"dose": np.r_[np.nan, DOSE[1:]]}, "dose has 1 missing"),
        ({"y": np.r_[np.nan, Y[1:]]}, "y has 1 missing"),
        ({"dose": pd.Series(DOSE)[::-1]}, "not in the order"),
        ({"x": X.assign(mg=DOSE.round(3))}, "'mg' of x is the dose itself"),
        ({"shift": [1, 2]}, "one finite number"),
        ({"groups": CITY}, "only 2 groups"),
    ],
)
def test_bad_input_is_named(changes, message):
    with pytest.raises((TypeError, ValueError), match=message):
        dr.effects.dose(**{"x": X, "dose": DOSE, "y": Y} | changes)
