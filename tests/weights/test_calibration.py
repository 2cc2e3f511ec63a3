import io

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import optimize, special

import drrkhs as dr
from tests.example import ODD_NAME, P, Q

RNG = np.random.default_rng(0)
PEOPLE = pd.DataFrame({
    "sex": RNG.choice(["f", "m"], 400, p=[0.65, 0.35]),
    "region": RNG.choice([1, 2, 3], 400),
    "age": RNG.uniform(18, 80, 400),
})  # fmt: skip
DESIGN = RNG.uniform(0.5, 2, 400)
SHARES = {"sex": {"f": 0.5, "m": 0.5}, "region": {1: 0.2, 2: 0.3, 3: 0.5}}


def test_shares_are_met_as_raking_meets_them():
    raked = DESIGN.copy()
    for _ in range(100):
        for name, shares in SHARES.items():
            raked *= PEOPLE[name].map(shares) / raked_totals(raked, name)
    weights = dr.weights.calibrate(PEOPLE, SHARES, weights=DESIGN)
    np.testing.assert_allclose(weights, raked / raked.mean(), 1e-8)


def raked_totals(weights, name):
    return pd.Series(weights).groupby(PEOPLE[name]).transform("sum")


def test_bounded_weights_are_scipys_nearest_in_kl():
    people, base = PEOPLE[:40], DESIGN[:40] / DESIGN[:40].mean()
    margins = {"sex": SHARES["sex"], "age": 45}
    weights = dr.weights.calibrate(people, margins, weights=base, bounds=(0.6, 1.7))
    columns = np.c_[np.ones(40), people.sex == "f", people.age].T / 40
    expected = optimize.minimize(
        lambda w: special.rel_entr(w, base).sum(), np.ones(40), bounds=[(0.6, 1.7)] * 40, tol=1e-12,
        constraints=optimize.LinearConstraint(columns, [1, 0.5, 45], [1, 0.5, 45]), method="SLSQP",
    )  # fmt: skip
    np.testing.assert_allclose(weights, expected.x, atol=1e-4)
    assert (weights.min(), weights.max()) == pytest.approx((0.6, 1.7))


@pytest.mark.parametrize(
    ("x", "margins"),
    [
        (pl.from_pandas(PEOPLE), SHARES),
        (PEOPLE.astype({"region": str}), SHARES),
        (PEOPLE.astype({"region": "category", "sex": "category"}), SHARES),
        (PEOPLE, SHARES | {"region": {"1": 0.2, "2": 0.3, "3": 0.5}}),
        (PEOPLE, {name: pd.Series(shares) for name, shares in SHARES.items()}),
        (PEOPLE, SHARES | {"sex": {"f": 0.5}}),
        (PEOPLE, SHARES | {"sex": {"f": 0.499, "m": 0.499, "x": 0}}),
        (PEOPLE.assign(sex=PEOPLE.sex == "f"), SHARES | {"sex": {True: 0.5, False: 0.5}}),
        (np.c_[PEOPLE.sex == "f", PEOPLE.region], {0: 0.5, 1: SHARES["region"]}),
    ],
)
def test_other_spellings_of_the_same_margins_give_the_same_weights(x, margins):
    expected = dr.weights.calibrate(PEOPLE, SHARES)
    np.testing.assert_allclose(dr.weights.calibrate(x, margins), expected, 1e-8)


def test_a_margin_is_of_the_filled_cells_unless_blanks_have_a_share():
    people = PEOPLE.mask(np.random.default_rng(1).random(PEOPLE.shape) < 0.1)
    margins = {"age": 55, "sex": SHARES["sex"], "region": {1: 0.2, 2: 0.3, 3: 0.45, None: 0.05}}
    weights = pd.Series(dr.weights.calibrate(people, margins))
    assert (weights * people.age).sum() / weights[people.age.notna()].sum() == pytest.approx(55)
    assert weights[people.sex == "f"].sum() == pytest.approx(weights[people.sex == "m"].sum())
    assert weights[people.region.isna()].sum() == pytest.approx(0.05 * 400)


def test_a_share_of_zero_and_a_weight_of_zero_drop_rows():
    margins, start = {"region": {1: 0.5, 2: 0.5, 3: 0}}, np.r_[0, DESIGN[1:]]
    weights = dr.weights.calibrate(PEOPLE, margins, weights=start)
    assert weights[0] == 0
    assert weights[PEOPLE.region == 3].max() < 1e-8


@pytest.mark.parametrize(
    ("margins", "options", "message"),
    [
        ({"income": 3}, {}, "'income', but x_q has no such column"),
        ({"sex": {"F": 0.5, "m": 0.5}}, {}, "names 'F', which no row"),
        ({"region": {1: 0.5, "north": 0.5}}, {}, "names 'north', which no row"),
        ({"sex": {"f": 51, "m": 49}}, {}, "sum to 100"),
        ({"sex": {"f": 0.4, "m": 0.4}}, {}, "sum to 0.8"),
        ({"region": {1: 0.5, 2: 0.5}}, {}, "no share for 3"),
        ({"age": 95}, {}, r"margins\['age'\] cannot be met"),
        (SHARES | {"age": 75}, {"bounds": (0.2, 3)}, "match 'age'\\. .*widen the bounds"),
        (SHARES | {"twin": 0.3}, {}, "match 'sex', 'twin' at once"),
        (SHARES, {"bounds": (2, 5)}, "bounds is"),
    ],
)
def test_margins_that_cannot_be_met_are_named(margins, options, message):
    with pytest.raises(ValueError, match=message):
        dr.weights.calibrate(PEOPLE.assign(twin=PEOPLE.sex == "f"), margins, **options)


@pytest.fixture(scope="module")
def estimate():
    return dr.estimate(P, Q)


@pytest.mark.slow
def test_exact_weights_match_the_means_and_are_a_tilt_of_the_ratios(estimate):
    plain, exact = (dr.weights.importance(estimate, Q, exact=flag) for flag in (False, True))
    assert dr.weights.balance(P, Q, weights=exact).smd.abs().max() < 1e-8
    columns = np.c_[
        np.ones(300), Q[ODD_NAME], Q.kind == "a", (Q.when - Q.when[0]).dt.total_seconds() / 1e6
    ]
    assert np.linalg.lstsq(columns, np.log(exact / plain))[1] < 1e-8
    dr.save(estimate, stream := io.BytesIO())
    np.testing.assert_allclose(dr.weights.importance(dr.load(stream), Q, exact=True), exact, 1e-7)


def test_exact_takes_some_columns_and_keeps_the_clip(estimate):
    weights = dr.weights.importance(estimate, Q, exact=[ODD_NAME], clip=5)
    smds = dr.weights.balance(P, Q, weights=weights).smd.abs()
    assert smds[0] < 1e-6 < 1e-3 < smds[1]
    assert weights.max() == pytest.approx(5)
    with pytest.raises(ValueError, match=r"exact cannot be met.*x_1.*raise clip"):
        dr.weights.importance(estimate, Q, exact=True, clip=1.5)
    with pytest.raises(ValueError, match="exact names 'age'"):
        dr.weights.importance(estimate, Q, exact=["age"])


@pytest.mark.slow
def test_exact_weights_count_blanks_and_survey_weights():
    x_p, x_q = (x[[ODD_NAME]].mask(x.when.dt.day < cut, axis=0) for x, cut in ((P, 8), (Q, 4)))
    estimate = dr.estimate(x_p, x_q, weights_p=DESIGN[:300], weights_q=DESIGN[100:])
    weights = dr.weights.importance(estimate, x_q, exact=True)
    table = dr.weights.balance(x_p, x_q, weights=weights, weights_p=DESIGN[:300])
    np.testing.assert_allclose(table.smd, [0, 0], atol=1e-6)


def test_crossed_margins_that_disagree_by_their_rounding_are_met():
    rng = np.random.default_rng(0)
    age, sex, area = (rng.choice(list(levels), 1500) for levels in ("123", "fm", "nes"))
    rows = pd.DataFrame({"sex_age": np.char.add(sex, age), "area_age": np.char.add(area, age)})

    def shares(weights, name):
        return pd.Series(weights / weights.sum()).groupby(rows[name]).sum()

    population = rng.gamma(2, size=1500) * (1 + (age == "3"))
    margins = {name: shares(population, name).round(3) for name in rows}
    weights = dr.weights.calibrate(rows, margins)
    for name in rows:
        np.testing.assert_allclose(shares(weights, name), margins[name], atol=1e-3)
    margins["sex_age"][["f1", "f2"]] += [0.05, -0.05]
    with pytest.raises(ValueError, match=r"sex_age.*area_age|area_age.*sex_age"):
        dr.weights.calibrate(rows, margins)


def test_the_mean_after_poststratification_has_the_stratified_error():
    rng = np.random.default_rng(0)
    band = rng.choice(3, 600, p=[0.5, 0.3, 0.2])
    y = 10 * band + rng.normal(size=600) * (1 + band)
    shares, strata = np.array([0.3, 0.3, 0.4]), [y[band == each] for each in range(3)]
    mean = dr.weights.calibrated_mean({"band": band}, y, {"band": dict(enumerate(shares))})
    assert mean.value == pytest.approx(shares @ [own.mean() for own in strata])
    variance = shares**2 @ [own.var(ddof=1) / len(own) for own in strata]
    assert mean.stderr == pytest.approx(variance**0.5, 0.005)


@pytest.mark.parametrize("bounds", [None, (0.5, 2.0), np.array([0.5, 2.0])])
def test_the_error_of_a_calibrated_mean_is_its_spread(bounds):
    rng, households = np.random.default_rng(1), np.arange(300) // 3
    margins, results = {"age": 0.2, "sex": {0: 0.45, 1: 0.55}}, []
    for _ in range(200):
        x = {"age": rng.normal(size=300), "sex": rng.integers(2, size=300)}
        y = 5 * x["age"] + x["age"] ** 2 + 3 * x["sex"] + rng.normal(size=100)[households]
        mean = dr.weights.calibrated_mean(x, y, margins, bounds=bounds, groups=households)
        results.append((mean.value, mean.stderr))
    values, errors = np.transpose(results)
    assert errors.mean() == pytest.approx(values.std(), 0.15)
