"""Text keeps its distinctions, and every call reads it alike."""

import io
import unicodedata

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import drrkhs as dr
from drrkhs._estimate import Options

RNG = np.random.default_rng(0)
CALLS = {
    "balance": dr.weights.balance,
    "test": lambda x_p, x_q: dr.two_sample_test(x_p, x_q, resamples=9),
}


def labels(x_p, x_q):
    """The encoded columns, which are the rows of a balance table too."""
    found = Options({}).prepare(x_p, x_q, *[(None, None)] * 3).encoding.labels
    assert list(dr.weights.balance(x_p, x_q)["column"]) == found
    return found


@pytest.mark.parametrize(
    "texts",
    [
        ["3.1", "3.10", "3.9"],
        [f"123456789012345678{i}" for i in range(3)],
        ["2", "N/A", "none"],
        ["1", "1.0", "2"],
    ],
    ids=["versions", "long codes", "kinds of blank", "spellings of one"],
)
def test_text_that_would_lose_a_distinction_as_numbers_stays_text(texts):
    x = {"v": np.tile(texts, 20)}
    assert labels(x, x) == [f"v = {text}" for text in texts]


def test_spaces_and_the_storage_of_accents_make_no_category():
    x_q = {"city": np.tile(["Málaga", "Zürich"], 20)}
    x_p = {"city": [f" {unicodedata.normalize('NFD', city)} " for city in x_q["city"]]}
    assert labels(x_p, x_q) == ["city = Málaga", "city = Zürich"]
    weights = dr.weights.calibrate(x_p, {"city": {"Málaga": 0.75, "Zürich": 0.25}})
    np.testing.assert_allclose(weights, np.tile([1.5, 0.5], 20))


@pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)
def test_labels_that_differ_only_in_case_are_quoted(call):
    with pytest.warns(dr.FitWarning, match="'Male' and 'male'"):
        call(*({"sex": RNG.choice(["Male", "male", "Female"], 90)} for _ in "pq"))


def test_a_margin_that_names_one_spelling_of_two_is_refused():
    with pytest.raises(ValueError, match="differ only in case"):
        dr.weights.calibrate({"sex": ["Male", "male", "Female"] * 9}, {"sex": {"Male": 0.5}})


@pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)
def test_one_spoilt_number_is_quoted(call):
    x_p, x_q = ({"income": RNG.normal(4000, 900, 100).round(2).astype(str)} for _ in "pq")
    x_q["income"][0] = "#DIV/0!"
    with pytest.raises(ValueError, match=r"'income' looks like numbers.*#DIV/0!"):
        call(x_p, x_q)


@pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)
def test_lines_of_bare_separators_are_counted(call):
    x_p, x_q = (pd.DataFrame(RNG.normal(size=(100, 3)), columns=list("abc")) for _ in "pq")
    x_p = pd.read_csv(io.StringIO(x_p.to_csv(index=False) + ",,\n" * 20))
    with pytest.warns(dr.FitWarning, match="x_p has 20 rows in which every cell is blank"):
        call(x_p, x_q)


def test_arrow_string_views_and_128_bit_integers_are_read():
    frame = pl.DataFrame({"town": [None, *["Ely", "Rye"] * 20], "n": range(41)})
    expected = ["town = Ely", "town = Rye", "town is blank", "n"]
    wide = frame.cast({"n": pl.Int128})
    assert labels(wide, wide) == expected
    assert dr.weights.balance(pa.table(frame), pa.table(frame))["column"].to_pylist() == expected
