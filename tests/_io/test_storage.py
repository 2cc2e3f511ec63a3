import io
import json
import pickle
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest

import drrkhs as dr
from tests.example import P, Q

SAVED = Path(__file__).parent / "saved"
SURVEY = np.linspace(1, 3, len(Q))
X_P, X_Q = dr.datasets.gaussians(0.7).sample(100)


@pytest.fixture(scope="module")
def estimate():
    return dr.estimate(P, Q, weights_q=SURVEY)


def saved(estimate):
    dr.save(estimate, stream := io.BytesIO())
    return stream.getvalue()


@pytest.mark.parametrize(
    "copy",
    [lambda e: dr.load(io.BytesIO(saved(e))), lambda e: pickle.loads(pickle.dumps(e))],
    ids=["save", "pickle"],
)
def test_a_copy_answers_like_the_original(estimate, copy):
    def answers(e):
        return e(Q[::-1]), *e.band(P), e.path[0].model(e.transform(P)), dr.weights.importance(e, Q)

    loaded = copy(estimate)
    np.testing.assert_array_equal(answers(loaded), answers(estimate))
    assert loaded.summary() == estimate.summary()
    assert dr.load(io.BytesIO(saved(loaded))).summary().html == estimate.summary().html


@pytest.mark.parametrize("name", ["format1_learnt", "format1_composed", "format2_table"])
def test_files_of_every_format_keep_their_answers(name):
    """Each file was written by the release that brought its format. Never write it again."""
    loaded = dr.load(SAVED / f"{name}.npz")
    expected = json.loads((SAVED / f"{name}.json").read_text())
    x = pd.DataFrame(expected["x"]).astype({"when": "datetime64[us]"})
    np.testing.assert_allclose(loaded.log_ratio(x), expected["log_ratio"], atol=1e-3)
    np.testing.assert_allclose(loaded.band(x), expected["band"], atol=2e-3)
    assert loaded.lam == expected["lam"]
    assert "<b>$x_1$" in loaded.summary()
    assert loaded.relevance()["column"][0] == "<b>$x_1$"
    np.testing.assert_array_equal(dr.load(io.BytesIO(saved(loaded)))(x), loaded(x))


def test_only_the_centres_of_the_rows_are_kept(estimate):
    data, rows = saved(estimate), np.concatenate([estimate.transform(P), estimate.transform(Q)])
    assert sum(row.tobytes() in data for row in rows) == len(estimate.model.centers) < len(rows)
    loaded = dr.load(io.BytesIO(data))
    with pytest.raises(ValueError, match="keeps no samples"):
        dr.select(loaded.path)
    with pytest.raises(ValueError, match="loaded estimate has none"):
        dr.weights.importance(loaded, Q, folds=2)


def test_damaged_and_foreign_files_are_refused(estimate):
    data = saved(estimate)
    np.savez(foreign := io.BytesIO(), manifest=np.array([print], object))
    flipped = (
        data[: len(data) // 2] + bytes([data[len(data) // 2] ^ 1]) + data[len(data) // 2 + 1 :]
    )
    for bad in b"", data[:-30], flipped, pickle.dumps(estimate), foreign.getvalue():
        with pytest.raises(ValueError, match="cut off or damaged, or was not written"):
            dr.load(io.BytesIO(bad))


def test_a_newer_format_asks_for_an_upgrade():
    np.savez(stream := io.BytesIO(), manifest=np.frombuffer(b'{"drrkhs": 3}', np.uint8))
    with pytest.raises(ValueError, match=r"format 3.*Upgrade"):
        dr.load(stream)


def test_float64_is_never_cut_silently():
    with jax.enable_x64(True):
        original = dr.estimate(X_P, X_Q)
        data = saved(original)
        np.testing.assert_array_equal(dr.load(io.BytesIO(data))(X_Q), original(X_Q))
    with pytest.raises(ValueError, match="jax_enable_x64"):
        dr.load(io.BytesIO(data))


def test_a_failed_save_leaves_the_old_file(estimate, tmp_path, monkeypatch):
    dr.save(estimate, file := tmp_path / "ratio")
    warped = dr.estimate(X_P, X_Q, kernel=dr.kernels.Warped(dr.kernels.Gaussian(), jnp.tanh))
    with pytest.raises(TypeError, match=r"Warped.*pickle"):
        dr.save(warped, file)

    def full_disk(stream, **arrays):
        stream.write(b"half")
        raise OSError("no space")

    monkeypatch.setattr(np, "savez", full_disk)
    with pytest.raises(OSError, match="no space"):
        dr.save(estimate, file)
    assert list(tmp_path.iterdir()) == [file]
    assert dr.load(file).lam == estimate.lam


def test_a_file_keeps_its_permissions_and_a_read_only_one_its_contents(estimate, tmp_path):
    (file := tmp_path / "ratio").write_bytes(b"old")
    file.chmod(0o400)
    with pytest.raises(PermissionError, match="read-only"):
        dr.save(estimate, file)
    assert file.read_bytes() == b"old"
    for mode in 0o600, 0o664:
        file.chmod(mode)
        dr.save(estimate, file)
        assert file.stat().st_mode & 0o777 == mode
    assert dr.load(file).lam == estimate.lam


def test_the_manifest_is_strict_json_even_where_a_figure_is_nan():
    flags = dr.estimate(X_P > 0, X_Q > 0)
    data = saved(flags)
    json.loads(np.load(io.BytesIO(data))["manifest"].tobytes(), parse_constant=pytest.fail)
    assert np.isnan(dr.load(io.BytesIO(data)).diagnostics.tail_index)


def test_nan_in_any_array_that_answers_depend_on_is_refused(estimate):
    def answers(e):
        return np.r_[e(Q), *e.band(Q), dr.weights.importance(e, Q), e.diagnostics.imbalance_after]

    arrays, refused = dict(np.load(io.BytesIO(saved(estimate)))), 0
    for name, array in arrays.items():
        if array.dtype.kind == "f" and array.size:
            spoiled = array.copy()
            spoiled.flat[-1] = np.nan
            np.savez(stream := io.BytesIO(), **arrays | {name: spoiled})
            try:
                np.testing.assert_array_equal(answers(dr.load(stream)), answers(estimate))
            except ValueError as error:
                refused += 1
                assert "damaged" in str(error)  # noqa: PT017
    assert refused > 20
