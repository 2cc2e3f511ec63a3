import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import stats

import drrkhs as dr
from tests.example import ODD_NAME, P, Q

TIMES = np.random.default_rng(0).integers(1, 5, 300)


def test_whole_weights_act_as_repeated_rows_but_leave_the_unit_of_the_smd():
    x_p, x_q = P[ODD_NAME].round(1).to_numpy(), Q[ODD_NAME].round(1).to_numpy()
    table, repeated = dr.weights.balance(x_p, x_q, weights=1e-9 * TIMES), np.repeat(x_q, TIMES)
    assert table.pop("column") == ["column 0"]
    assert {name: values[0] for name, values in table.items()} == pytest.approx({
        "mean_p": x_p.mean(),
        "mean_q": repeated.mean(),
        "smd": (x_p.mean() - repeated.mean()) / np.sqrt((x_p.var() + x_q.var()) / 2),
        "variance_ratio": x_p.var() / repeated.var(),
        "ks": stats.ks_2samp(x_p, repeated).statistic,
    })  # fmt: skip


@pytest.mark.filterwarnings("ignore:.*in which every cell is blank")
def test_a_category_and_a_blank_get_the_row_of_their_flag():
    x_p, x_q = (x[[ODD_NAME, "kind"]].mask(x.when.dt.day < 5, axis=0) for x in (P, Q))

    def flags(x):
        return pd.DataFrame({
            f"{ODD_NAME} is blank": x[ODD_NAME].isna(), "kind = $\\b$": x.kind == "$\\b$",
            "kind = a": x.kind == "a", "kind is blank": x.kind.isna(),
        })  # fmt: skip

    table = dr.weights.balance(x_p, x_q[["kind", ODD_NAME]], weights=TIMES)
    expected = dr.weights.balance(flags(x_p), flags(x_q), weights=TIMES)
    pd.testing.assert_frame_equal(table[1:].reset_index(drop=True), expected)
    assert table.mean_p[0] == pytest.approx(x_p[ODD_NAME].mean())


@pytest.mark.slow
def test_the_table_is_of_the_users_kind_and_agrees_with_the_summary():
    estimate, x_p, x_q = dr.estimate(P, Q), pl.from_pandas(P), pl.from_pandas(Q)
    table = dr.weights.balance(x_p, x_q, weights=dr.weights.importance(estimate, Q))
    assert isinstance(table, pl.DataFrame)
    assert table["column"].to_list() == estimate.diagnostics.columns
    np.testing.assert_allclose(table["smd"], estimate.diagnostics.imbalance_after, atol=1e-5)


def test_constants_have_finite_differences():
    table = dr.weights.balance(np.full((7, 2), 0.1), np.full((9, 2), [0.1, 0.3]))
    np.testing.assert_allclose([table["smd"], table["ks"]], [[0, -2], [0, 1]], atol=1e-12)


@pytest.mark.parametrize("side", ["weights_p", "weights", "weights_q"])
def test_a_row_of_weight_0_is_absent(side):
    absent = P[:5].assign(**{ODD_NAME: np.inf, "kind": "other"})
    x_p, x_q = (pd.concat([P, absent]), Q) if side == "weights_p" else (P, pd.concat([Q, absent]))
    table = dr.weights.balance(x_p, x_q, **{side: np.arange(305) < 300})
    pd.testing.assert_frame_equal(table, dr.weights.balance(P, Q))


def test_survey_weights_set_the_unit_of_the_smd():
    surveyed = dr.weights.balance(P, Q, weights_p=TIMES, weights_q=TIMES[::-1])
    repeated = dr.weights.balance(P.loc[P.index.repeat(TIMES)], Q.loc[Q.index.repeat(TIMES[::-1])])
    pd.testing.assert_frame_equal(surveyed, repeated)
