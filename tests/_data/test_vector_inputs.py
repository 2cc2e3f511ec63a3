import io

import jax.numpy as jnp
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import drrkhs as dr
from drrkhs._estimate import Options

RNG = np.random.default_rng(0)
AGE = RNG.normal(40, 9, 60)
TEXT = RNG.normal(size=(60, 6)).astype("f4")
IMAGES = TEXT.reshape(60, 2, 3)


def prepared(x_p, x_q=None):
    return Options({}).prepare(x_p, x_p if x_q is None else x_q, *[(None, None)] * 3, warn=False)


def through_parquet(table):
    table.write_parquet(stream := io.BytesIO())
    return pd.read_parquet(stream)


CONTAINERS = {
    "pandas": lambda v: pd.DataFrame({"age": AGE, "text": list(v)}),
    "pandas lists": lambda v: pd.DataFrame({"age": AGE, "text": v.tolist()}),
    "pandas of JAX": lambda v: {"age": AGE, "text": list(map(jnp.asarray, v))},
    "pandas on Arrow": lambda v: pa.table({"age": AGE, "text": v.tolist()}).to_pandas(
        types_mapper=pd.ArrowDtype
    ),
    "Parquet": lambda v: through_parquet(pl.DataFrame({"age": AGE, "text": v.tolist()})),
    "Polars arrays": lambda v: pl.DataFrame({"age": AGE, "text": v}),
    "Polars lists": lambda v: pl.DataFrame({"age": AGE, "text": v.tolist()}),
    "Arrow": lambda v: pa.table({"age": AGE, "text": v.tolist()}),
    "dict": lambda v: {"age": AGE, "text": v},
    "records": lambda v: [{"age": a, "text": t} for a, t in zip(AGE, v, strict=True)],
}


@pytest.mark.parametrize("vectors", [TEXT, IMAGES], ids=["vectors", "images"])
@pytest.mark.parametrize("container", CONTAINERS.values(), ids=CONTAINERS)
def test_a_column_of_vectors_is_one_variable_in_one_unit(container, vectors):
    samples = prepared(container(vectors))
    encoding = samples.encoding
    assert encoding.names == ["age", "text"]
    assert encoding.labels[-1] == ("text[5]" if vectors is TEXT else "text[1, 2]")
    assert len(set(encoding.units[1:])) == 1
    np.testing.assert_allclose(encoding.restore(samples.p.x), np.c_[AGE, TEXT], atol=1e-4)
    np.testing.assert_allclose(encoding.restore(samples.mean_p)[1:], TEXT.mean(0), atol=1e-6)


@pytest.mark.parametrize("table", [pd.DataFrame, pl.DataFrame, pa.table, dict])
def test_a_blank_vector_has_one_flag(table):
    samples = prepared(table({"age": AGE, "text": [None, [np.nan] * 6, *TEXT[2:].tolist()]}))
    assert samples.encoding.labels[-1] == "text is blank"
    assert samples.blanks == {"text": (2, 2)}


@pytest.mark.parametrize(
    "x", [IMAGES, IMAGES[..., None], list(IMAGES), IMAGES.tolist(), pd.Series(list(TEXT))]
)
def test_rows_of_any_rank_are_flattened(x):
    np.testing.assert_allclose(prepared(x).p.x, prepared(TEXT).p.x, atol=1e-6)


def test_images_of_another_shape_are_refused():
    with pytest.raises(ValueError, match=r"x_q has rows of shape \(3, 2\).*\(2, 3\)"):
        prepared(IMAGES, IMAGES.swapaxes(1, 2))
    with pytest.raises(ValueError, match=r"shape \(3, 2\), but the fit"):
        prepared(IMAGES).encoding("x", IMAGES.swapaxes(1, 2))


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        ([*TEXT[1:], TEXT[0, :5]], r"shapes include \[\(5,\), \(6,\)\]"),
        ([*TEXT[1:], np.r_[np.nan, TEXT[0, 1:]]], "1 vector with some values missing"),
        ([*TEXT[1:], np.r_[np.inf, TEXT[0, 1:]]], r"infinite value .*'text' \(first at row 59"),
        (list(TEXT[:, :5]), r"shape \(6,\) in x_q but \(5,\) in x_p"),
        (pd.Series([["a", "b"]] * 60), "not numbers"),
        (AGE, "is a vector in x_q but a number"),
    ],
)
def test_bad_vectors_are_named(cells, message):
    with pytest.raises((TypeError, ValueError), match=message):
        prepared({"text": cells}, {"text": TEXT})


@pytest.mark.parametrize(
    "texts", [[f"the parcel came {i} days late" for i in range(60)], map(str, TEXT)]
)
def test_free_text_is_to_be_embedded(texts):
    with pytest.raises(ValueError, match=r"free text.*Embed it"):
        dr.estimate(*[{"text": list(texts)}] * 2)


def test_balance_has_a_row_for_each_coordinate():
    table = dr.weights.balance({"text": TEXT[:30]}, {"text": TEXT[30:]})
    assert table["column"] == [f"text[{j}]" for j in range(6)]
    np.testing.assert_allclose(table["mean_p"], TEXT[:30].mean(axis=0), atol=1e-6)
