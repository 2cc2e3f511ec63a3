import io
import json
import os
import pickle
from concurrent.futures import ThreadPoolExecutor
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


@pytest.mark.slow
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


@pytest.mark.slow
@pytest.mark.parametrize(
    "name",
    ["format1_learnt", "format1_composed", "format2_table", "format3_table", "format4_table"],
)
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


@pytest.mark.slow
@pytest.mark.parametrize(
    "name",
    [
        "format2_bridged",
        "format2_unclean",
        "format3_bridged",
        "format4_bridged",
        "format2_wide",
        "format5_vectors",
        "format6_deep",
        "format7_relative",
    ],
)
@pytest.mark.filterwarnings("ignore:.*categories that the fit has not seen")
def test_bridges_unclean_labels_wide_rows_and_networks_keep_their_answers(name):
    loaded = dr.load(SAVED / f"{name}.npz")
    expected = json.loads((SAVED / f"{name}.json").read_text())
    for each in loaded, dr.load(saved(loaded)):
        np.testing.assert_allclose(each.log_ratio(expected["x"]), expected["log_ratio"], 1e-4, 1e-3)
        np.testing.assert_allclose(each.band(expected["x"]), expected["band"], 1e-4, 2e-3)


def test_a_saved_monitor_goes_on_as_it_did_when_it_was_written():
    expected = json.loads((SAVED / "format7_monitor.json").read_text())
    monitor = dr.load(SAVED / "format7_monitor.npz").update(
        expected["x"], groups=expected["groups"]
    )
    assert monitor.evidence == pytest.approx(expected["evidence"], 1e-5)
    assert [monitor.since, monitor.alarmed_at] == expected["alarm"]


@pytest.mark.slow
def test_no_rare_label_is_kept():
    x_p, x_q = (
        {"who": [f"{side}{i}@example.org" for i in range(99)] + ["guest"] * 200} for side in "pq"
    )
    x_p["who"][0] = x_p["who"][1].upper()
    with pytest.warns(dr.FitWarning, match="differ only in case"):
        original = dr.estimate(x_p, x_q)
    assert b"example.org" not in saved(original).lower()
    np.testing.assert_array_equal(dr.load(saved(original))(x_p), original(x_p))


def test_only_the_centres_of_the_rows_are_kept(estimate):
    data, rows = saved(estimate), np.concatenate([estimate.transform(P), estimate.transform(Q)])
    assert sum(row.tobytes() in data for row in rows) == len(estimate.model.centers) < len(rows)
    loaded = dr.load(io.BytesIO(data))
    with pytest.raises(ValueError, match="keeps no samples"):
        dr.select(loaded.path)
    with pytest.raises(ValueError, match="loaded estimate has none"):
        dr.weights.importance(loaded, Q, folds=2)


def test_a_damaged_file_is_called_damaged(estimate):
    data = saved(estimate)
    middle = len(data) // 2
    flipped = data[:middle] + bytes([data[middle] ^ 1]) + data[middle + 1 :]
    for bad in b"", data[:-30], flipped:
        with pytest.raises(ValueError, match="cut off or damaged"):
            dr.load(io.BytesIO(bad))


def test_a_foreign_file_is_called_foreign(estimate):
    np.savez(with_code := io.BytesIO(), manifest=np.array([print], object))
    np.savez(plain := io.BytesIO(), x=X_P)
    for foreign in b"a,b\n1,2\n", pickle.dumps(estimate), with_code, plain:
        with pytest.raises(ValueError, match=r"was not written by drrkhs\.save\. Pass"):
            dr.load(foreign)


@pytest.mark.parametrize("write", [np.savez, np.savez_compressed])
def test_a_newer_format_asks_for_an_upgrade(write):
    write(stream := io.BytesIO(), manifest=np.frombuffer(b'{"drrkhs": 8}', np.uint8))
    with pytest.raises(ValueError, match=r"format 8.*Upgrade"):
        dr.load(stream)


def test_a_file_that_was_compressed_is_named_with_its_cure(estimate):
    np.savez_compressed(packed := io.BytesIO(), **np.load(io.BytesIO(saved(estimate))))
    with pytest.raises(ValueError, match="was compressed"):
        dr.load(packed)
    packed.seek(0)
    np.savez(unpacked := io.BytesIO(), **np.load(packed))
    assert dr.load(unpacked).lam == estimate.lam


def test_a_file_comes_through_a_pipe(estimate):
    def write(end):
        with open(end, "wb") as stream:
            dr.save(estimate, stream)

    read_end, write_end = os.pipe()
    with ThreadPoolExecutor(1) as writer, open(read_end, "rb") as stream:
        writer.submit(write, write_end)
        assert dr.load(stream).lam == estimate.lam


@pytest.mark.slow
def test_float64_is_never_cut_silently():
    with jax.enable_x64(True):
        original = dr.estimate(X_P, X_Q)
        data = saved(original)
        np.testing.assert_array_equal(dr.load(io.BytesIO(data))(X_Q), original(X_Q))
        pickled = pickle.dumps(original.model)
        assert pickle.loads(pickled).centers.dtype == np.float64
    with pytest.raises(ValueError, match="jax_enable_x64"):
        dr.load(io.BytesIO(data))
    with pytest.raises(ValueError, match="jax_enable_x64"):
        pickle.loads(pickled)


@pytest.mark.slow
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


@pytest.mark.slow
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
