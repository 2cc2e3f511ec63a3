"""Tables as people really hold them."""

import numpy as np
import pandas as pd
import polars as pl
import pytest

import drrkhs as dr

pytestmark = pytest.mark.slow


def table(seed, shifted):
    rng = np.random.default_rng(seed)
    return pd.DataFrame({
        "age": rng.normal(45 if shifted else 40, 10, 500),
        "town": rng.choice(["a", "b", "c"], 500, p=[0.6, 0.2, 0.2] if shifted else [0.2, 0.4, 0.4]),
        "member": rng.random(500) < 0.5,
        "day": pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(0, 365, 500), "D"),
    })  # fmt: skip


P, Q = table(0, shifted=True), table(1, shifted=False)


@pytest.fixture(scope="module")
def clean():
    return dr.estimate(P, Q)


def test_numbers_and_categories_both_shape_the_ratio(clean):
    truth = 0.05 * (Q["age"] - 42.5) + np.where(Q["town"] == "a", np.log(3), np.log(0.5))
    assert np.sqrt(np.mean((clean.log_ratio(Q) - truth) ** 2)) < 0.2
    assert set(list(clean.diagnostics.drivers)[:2]) == {"age", "town"}


HOLDERS = {
    "reordered": lambda frame: frame[frame.columns[::-1]],
    "categorical": lambda frame: frame.astype({"town": pd.CategoricalDtype(["c", "z", "b", "a"])}),
    "object": lambda frame: frame.astype({"town": object, "member": object}),
    "nullable": lambda frame: frame.convert_dtypes(),
    "seconds": lambda frame: frame.astype({"day": "datetime64[s]"}),
    "dates": lambda frame: frame.assign(day=frame["day"].dt.date),
    "text": lambda frame: frame.astype({"age": str, "day": str}),
    "index": lambda frame: frame.set_axis(np.arange(500)[::-1] // 2),
    "dict": lambda frame: {name: frame[name].to_numpy() for name in frame},
    "polars": lambda frame: pl.DataFrame(frame.to_dict("list")),
    "polars types": lambda frame: pl.DataFrame(frame.to_dict("list")).cast(
        {"town": pl.Categorical, "day": pl.Date}
    ),
}


@pytest.mark.parametrize("hold", HOLDERS.values(), ids=HOLDERS)
def test_the_same_table_in_another_form_gives_the_same_ratio(clean, hold):
    np.testing.assert_allclose(clean(hold(Q)), clean(Q), rtol=1e-6)
    np.testing.assert_allclose(dr.estimate(P, hold(Q))(Q), clean(Q), rtol=1e-5)


def test_times_with_zones_are_compared_as_instants(clean):
    p, q = (
        frame.assign(day=frame["day"].dt.tz_localize("UTC").dt.tz_convert(zone))
        for frame, zone in ((P, "Etc/GMT-9"), (Q, "Etc/GMT+5"))
    )
    np.testing.assert_allclose(dr.estimate(p, q)(q), clean(Q), rtol=1e-5)


def test_prediction_ignores_other_columns_and_takes_no_rows(clean):
    np.testing.assert_array_equal(clean(Q.assign(outcome=np.nan)), clean(Q))
    assert clean(Q[:0]).shape == (0,)


def test_a_missing_column_is_named(clean):
    with pytest.raises(ValueError, match="x lacks the column 'town'"):
        clean(Q.drop(columns="town"))
    with pytest.raises(ValueError, match="x_p lacks the column 'age'"):
        dr.estimate(P.drop(columns="age"), Q)


@pytest.mark.parametrize("column", ["age", "town", "member", "day"])
def test_a_blank_cell_has_its_own_ratio(column):
    x_p, x_q = (table(seed, shifted=False).convert_dtypes() for seed in (2, 3))
    x_p.loc[:199, column], x_q.loc[:49, column] = pd.NA, pd.NA
    estimate = dr.estimate(x_p, x_q)
    assert np.median(estimate(x_q[:50])) == pytest.approx(4, rel=0.25)
    assert np.median(estimate(x_q[50:])) == pytest.approx(2 / 3, rel=0.15)
    assert estimate(x_q[:1].assign(**{column: None})) == pytest.approx(estimate(x_q[:1]))
    assert f"{column} 200 in P and 50 in Q" in estimate.summary()
    assert estimate.relevance()["column"][0] == column


def test_means_leave_out_blank_cells():
    x_p, x_q = (x.assign(age=x.age.where(x.age < 50)) for x in (P, Q))
    assert dr.estimate(x_p, x_q).diagnostics.mean_p[0] == pytest.approx(x_p.age.mean())


@pytest.mark.parametrize("column", ["age", "town"])
def test_a_blank_first_seen_at_prediction_is_reported(clean, column):
    with pytest.warns(dr.FitWarning, match=f"'{column}' of x has 500 missing cells"):
        assert np.abs(clean.log_ratio(Q.assign(**{column: np.nan}))).max() < 3


def test_rare_categories_share_their_strength():
    rng = np.random.default_rng(0)
    x_p, x_q = (
        pd.DataFrame(
            {
                "code": np.where(
                    rng.random(1000) < share,
                    rng.integers(3, 3000, 1000),
                    rng.choice(3, 1000, p=usual),
                )
            }
        ).map("z{}".format)
        for share, usual in ((0.6, [0.6, 0.2, 0.2]), (0.2, [0.2, 0.4, 0.4]))
    )
    estimate = dr.estimate(x_p, x_q)
    with pytest.warns(dr.FitWarning, match="count as rare ones"):
        ratios = estimate({"code": ["z0", "z1", "new"]})
    np.testing.assert_allclose(ratios, [1.5, 0.25, 3], rtol=0.25)


def test_relevance_is_a_table_of_the_users_kind(clean):
    shares = clean.relevance().set_index("column")["share"]
    assert shares.sum() == pytest.approx(1)
    assert shares["town"] > shares["age"] > 0.1 > shares[["member", "day"]].sum()
    assert isinstance(dr.estimate(*map(HOLDERS["polars"], (P, Q))).relevance(), pl.DataFrame)
    assert "flag(town)" in repr(clean.model.kernel)


def test_a_category_in_one_sample_only_is_reported():
    x_p = P.replace({"town": {"c": "d"}})
    with (
        pytest.warns(dr.FitWarning, match="overlap too little"),
        pytest.warns(dr.FitWarning, match="'town' has categories in x_. only"),
    ):
        estimate = dr.estimate(x_p, Q)
    assert "in x_p only: 'd'" in estimate.summary()
    assert estimate(Q[Q["town"] == "c"]).max() < 0.2


def test_a_new_category_at_prediction_is_reported(clean):
    with pytest.warns(dr.FitWarning, match="has not seen: 'new'"):
        assert np.isfinite(clean.log_ratio(Q.assign(town="new"))).all()


def test_an_identifier_is_refused():
    x_p, x_q = (x.assign(code=[f"{i}-{row}" for row in range(500)]) for i, x in enumerate((P, Q)))
    with pytest.raises(ValueError, match=r"Column 'code' .* like an identifier"):
        dr.estimate(x_p, x_q)


def test_a_column_must_have_one_kind():
    with pytest.raises(TypeError, match="'age' is a category in x_q but a number in x_p"):
        dr.estimate(P, Q.assign(age=Q.town))


def test_names_stay_text_in_the_summary():
    summary = dr.estimate(*(x.rename(columns={"age": "<b>$x_1$"}) for x in (P, Q))).summary()
    assert "<b>$x_1$" in summary
    assert "&lt;b&gt;$x_1$" in summary._repr_html_()
    assert "<b>" not in summary._repr_html_()
