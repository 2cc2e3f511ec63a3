"""Columns in every form are read as their plain form. Nothing is fitted here."""

import datetime
import io
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy import sparse

import drrkhs as dr
from drrkhs._estimate import Options

RNG = np.random.default_rng(0)
NUMBERS = np.where(np.arange(60) % 7 == 0, np.nan, RNG.normal(37, 2, 60).round(1))
DAYS = pd.Series(pd.Timestamp("2024-01-01") + pd.to_timedelta(RNG.permutation(60), "D")).mask(
    np.isnan(NUMBERS)
)
WORDS = np.where(np.isnan(NUMBERS), None, RNG.choice(["a", "b", "c"], 60))
SPANS = pd.Series(pd.to_timedelta(RNG.integers(0, 86_400, 60), "s"))
FRAME = pd.DataFrame({"number": NUMBERS, "word": WORDS})
MATRIX = RNG.normal(size=(60, 2)) * (RNG.random((60, 2)) < 0.8)


def encoded(x_p, x_q, weights_q=None):
    samples = Options({}).prepare(x_p, x_q, (None, weights_q), (None, None), (None, None), 2)
    return np.stack([samples.p.x, samples.q.x])


def texts(values, blank):
    return [blank if value != value else f" {value}" for value in values]


FORMS = {
    "float32": (NUMBERS, NUMBERS.astype("f4")),
    "None": (NUMBERS, [None if v != v else v for v in NUMBERS]),
    "pandas NA": (NUMBERS, np.array([pd.NA if v != v else v for v in NUMBERS])),
    "masked": (NUMBERS, np.ma.array(np.nan_to_num(NUMBERS, nan=np.inf), mask=np.isnan(NUMBERS))),
    "nullable array": (NUMBERS, pd.array(NUMBERS, "Float64")),
    "sparse series": (NUMBERS, pd.Series(pd.arrays.SparseArray(NUMBERS))),
    "decimals": (NUMBERS, pd.Series([Decimal(str(v)) for v in NUMBERS])),
    "polars NaN": (NUMBERS, pl.Series(NUMBERS)),
    "arrow array": (NUMBERS, pa.array(NUMBERS, from_pandas=True)),
    "number text": (NUMBERS, pd.Series(texts(NUMBERS, "N/A"))),
    "number text, empty": (NUMBERS, np.array(texts(NUMBERS, ""))),
    "numbers among text": (NUMBERS, pd.Series(["?" if v != v else v for v in NUMBERS])),
    "date text": (DAYS, DAYS.dt.strftime("%Y-%m-%d")),
    "time text": (DAYS, DAYS.dt.strftime("%Y-%m-%dT%H:%M:%S")),
    "zoned text": (DAYS.dt.tz_localize("UTC"), DAYS.dt.strftime("%Y-%m-%d 02:00+02:00")),
    "zoned objects": (
        DAYS.dt.tz_localize("UTC"),
        list(DAYS.dt.tz_localize("UTC").dt.tz_convert("Asia/Tokyo")),
    ),
    "date objects": (DAYS, list(DAYS.dt.date)),
    "DatetimeIndex": (DAYS, pd.DatetimeIndex(DAYS)),
    "periods": (DAYS, DAYS.dt.to_period("D")),
    "timedeltas": (SPANS, [datetime.timedelta(seconds=s) for s in SPANS.dt.seconds]),
    "times of day": (SPANS, pl.Series((pd.Timestamp(0) + SPANS).dt.time.tolist())),
    "string array": (WORDS, pd.array(WORDS, "string")),
    "categorical": (WORDS, pd.Categorical(WORDS)),
    "empty strings": (WORDS, [word or " " for word in WORDS]),
    "bytes": (WORDS, np.array([word or "" for word in WORDS], "S")),
    "arrow dictionary": (WORDS, pa.array(WORDS).dictionary_encode()),
    "sparse matrix": (MATRIX, sparse.coo_matrix(MATRIX)),
    "record array": (FRAME, FRAME[["word", "number"]].to_records(index=False)),
    "arrow table": (FRAME, pa.table(FRAME[["word", "number"]])),
    "arrow batch": (FRAME, pa.record_batch(FRAME[["word", "number"]])),
    "arrow dtypes": (FRAME, FRAME.convert_dtypes(dtype_backend="pyarrow")),
    "list of dicts": (FRAME, FRAME.to_dict("records")),
    "object matrix": (FRAME, FRAME.to_numpy()),
    "list of rows": (FRAME, FRAME.to_numpy().tolist()),
    "csv as text": (
        FRAME,
        pd.read_csv(io.StringIO(FRAME.to_csv(index=False)), dtype=str, keep_default_na=False),
    ),
}


@pytest.mark.parametrize(("plain", "held"), FORMS.values(), ids=FORMS)
@pytest.mark.filterwarnings("ignore:.*in which every cell is blank")
def test_a_form_is_read_as_the_plain_one(plain, held):
    expected = encoded(plain, plain)
    for pair in (plain, held), (held, plain):
        found = encoded(*pair)
        np.testing.assert_allclose(np.sort(found), np.sort(expected), atol=1e-5)
        np.testing.assert_array_equal(found[0], found[1])  # ties stay ties
    np.testing.assert_allclose(np.sort(encoded(held, held)), np.sort(expected), atol=1e-5)


def test_a_blank_is_a_flag_beside_the_median():
    x = encoded(NUMBERS, NUMBERS)[0]
    np.testing.assert_array_equal(x[:, 1], np.isnan(NUMBERS))
    np.testing.assert_allclose(x[np.isnan(NUMBERS), 0], 0, atol=1e-5)


@pytest.mark.parametrize("codes", [["01", "02", "10"], pd.Categorical([1, 2, 10])])
def test_codes_stay_categories(codes):
    column = pd.Series(codes).repeat(5)
    np.testing.assert_array_equal(
        encoded(column, column)[0],
        np.eye(3).repeat(5, axis=0)[:, np.argsort(list(map(str, codes)))],
    )


@pytest.mark.parametrize(
    ("spelt", "kind"),
    [
        (DAYS.dt.strftime("%d/%m/%Y"), "dates"),
        (DAYS.dt.strftime("%b %d, %Y"), "dates"),
        *((pd.Series(NUMBERS).dropna().map(form), "numbers") for form in (
            lambda v: str(v).replace(".", ","), "${:,.2f}".format, "{}%".format, "{}-".format,
        )),
    ],
)  # fmt: skip
@pytest.mark.filterwarnings("ignore:.*has repeated rows")
def test_an_ambiguous_spelling_is_named(spelt, kind):
    x = pd.DataFrame({"v": spelt}).dropna()
    with pytest.warns(dr.FitWarning, match=f"'v' looks like {kind}.*Convert"):
        encoded(pd.concat([x, x]), pd.concat([x, x]))


@pytest.mark.parametrize(
    ("x_p", "x_q", "message"),
    [
        (DAYS.dt.tz_localize("UTC"), DAYS, "time zone in x_p but none in x_q"),
        (DAYS, DAYS.dt.strftime("%Y-%m-%dT%H:%MZ"), "time zone in x_q but none in x_p"),
        (
            NUMBERS,
            [*texts(NUMBERS, ""), "<5"],
            "category in x_q but a number in x_p, and holds '<5'",
        ),
        (NUMBERS, ["1", "inf"], r"x_q has 1 infinite value in column 0 \(first at row 1\)"),
        (NUMBERS, ["a", 1.5], "mixes text and numbers"),
        (MATRIX, [[1, 2], [3]], "rows of unequal length"),
        (FRAME, FRAME.set_axis(["a", "a"], axis=1), "x_q has columns of the same name"),
        (FRAME, {"number": FRAME.number, "word": FRAME.word[::-1]}, "has an index"),
        (FRAME, "q.csv", "Pass the rows themselves"),
        (MATRIX, sparse.csr_array((10**6, 10**5)), "sparse matrix of shape"),
    ],
)
def test_what_is_ambiguous_or_wrong_is_named(x_p, x_q, message):
    with pytest.raises((TypeError, ValueError), match=message):
        encoded(x_p, x_q)


@pytest.mark.filterwarnings("ignore:.*in which every cell is blank")
def test_a_series_in_another_order_is_never_paired_by_position():
    weights = pd.Series(np.arange(1.0, 61))
    for call in (
        lambda shuffled: encoded(FRAME, FRAME, shuffled),
        lambda shuffled: dr.estimate(FRAME, FRAME, counts_q=shuffled),
        lambda shuffled: dr.weights.mean(FRAME, FRAME, shuffled),
        lambda shuffled: dr.sklearn.DensityRatio().fit(FRAME, shuffled > 30),
    ):
        with pytest.raises(ValueError, match="index whose labels are not in the order"):
            call(weights.sample(frac=1, random_state=0))
    assert encoded(FRAME[30:], FRAME[30:], weights[:30]).shape[1] == 30  # its labels were reset
