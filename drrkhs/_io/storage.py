"""`save` and `load`. A file is an uncompressed NumPy archive with a JSON manifest."""

import errno
import json
import os
import pathlib
import shutil
import tempfile
import zipfile
from typing import IO, Any

import jax
import numpy as np

from drrkhs._core import Info, Model, Path, models_of
from drrkhs._data import Encoding, Field, Fingerprint
from drrkhs._estimate import Band, Bridged, BridgedBand, Diagnostics, Estimate, bridge, encoded
from drrkhs._io.damage import refuse_damage
from drrkhs._io.schema import from_format_1, from_json, record, to_json
from drrkhs.rules._select import Selection

FORMAT = 2
File = str | os.PathLike[str] | IO[bytes]


def save(estimate: Estimate, file: File) -> None:
    """Write `estimate` to a path or an open binary file.

    The file keeps the encoding, the centres, the path's models, the summary's figures and the
    survey weights of Q. It keeps no other training rows. An existing file is replaced atomically
    and keeps its permissions; a read-only one raises `PermissionError`.

    Examples:
        >>> dr.save(dr.estimate(*dr.datasets.gaussians(1.0).sample(200)), "ratio.npz")
    """
    dtype = encoded(estimate).encoding.dtype
    arrays: dict[str, Any] = {}
    contents = to_json(_contents(estimate), arrays)
    manifest = {"drrkhs": FORMAT, "dtype": dtype, "contents": contents}
    arrays["manifest"] = np.frombuffer(json.dumps(manifest, allow_nan=False).encode(), np.uint8)
    if isinstance(file, str | os.PathLike):
        _write(pathlib.Path(file).resolve(), arrays)
    else:
        np.savez(file, **arrays)


def _write(target: pathlib.Path, arrays: dict[str, Any]) -> None:
    # Renaming asks only for the folder's permission, so the file's own is checked here.
    if target.exists() and not (
        target.is_file() and target.stat().st_mode & 0o222 and os.access(target, os.W_OK)
    ):
        message = "It is read-only, or no plain file. Make it writable, or pass another path"
        raise PermissionError(errno.EACCES, message, str(target))
    with tempfile.TemporaryDirectory(dir=target.parent) as folder:
        draft = pathlib.Path(folder, "draft")
        with draft.open("wb") as stream:
            np.savez(stream, **arrays)
            stream.flush()
            os.fsync(stream.fileno())
        if target.exists():
            shutil.copymode(target, draft)
        draft.replace(target)


def load(file: File) -> Estimate:
    """Read an estimate that `save` wrote, in this release or any earlier one. No code is run.

    It predicts, summarises and gives weights and bands. What needs the training rows, such as
    `select` on its path, raises an error.

    Examples:
        >>> dr.save(dr.estimate(*dr.datasets.gaussians(1.0).sample(200)), "ratio.npz")
        >>> ratios = dr.load("ratio.npz")([0.0, 1.0])
    """
    if isinstance(file, str | os.PathLike):
        with open(file, "rb") as stream:
            return load(stream)
    name = repr(getattr(file, "name", "The file"))
    try:
        arrays = _arrays(file)
        manifest = json.loads(arrays["manifest"].tobytes())
        version, dtype = int(manifest["drrkhs"]), np.dtype(manifest.get("dtype", "float32"))
        fits_jax = jax.dtypes.canonicalize_dtype(dtype) == dtype
        if version <= FORMAT and fits_jax:
            contents = from_json(manifest["contents"], arrays)
            contents = from_format_1(contents) if version == 1 else contents
            refuse_damage(contents, version)
            return _estimate(contents, dtype.name)
    except Exception as error:  # damage can surface as nearly any kind
        raise ValueError(
            f"{name} is cut off or damaged, or was not written by drrkhs.save "
            f"({type(error).__name__}: {error}). Copy or save it again."
        ) from error
    if version > FORMAT:
        raise ValueError(
            f"{name} has format {version}, from a newer drrkhs; this one reads up to format "
            f"{FORMAT}. Upgrade drrkhs."
        )
    raise ValueError(
        f"{name} was fitted in float64, and float32 would change its ratios. "
        'Call jax.config.update("jax_enable_x64", True) first.'
    )


def _arrays(file: IO[bytes]) -> dict[str, np.ndarray]:
    with zipfile.ZipFile(file) as archive:
        if any(member.compress_type != zipfile.ZIP_STORED for member in archive.infolist()):
            raise ValueError("it is compressed")  # and so could unpack to any size
        return {
            name.removesuffix(".npy"): np.lib.format.read_array(archive.open(name))
            for name in archive.namelist()
        }


def _contents(estimate: Estimate) -> dict[str, Any]:
    model, path, inside = estimate.model, estimate.path, encoded(estimate)
    band, bridges = inside.band, {}
    if isinstance(model, Bridged):
        band, *bands = band.steps
        records = [record("band", each) for each in bands]
        bridges["bridges"] = {"models": model.later, "bands": records, "gaussians": model.gaussians}
    return bridges | {
        "fields": [record("field", field) for field in inside.encoding.fields],
        "named": inside.encoding.named,
        "library": inside.encoding.library,
        "kernel": model.kernel,
        "loss": model.loss,
        "centers": model.centers,
        "offset": model.offset,
        "iterations": path.iterations,
        "lams": path.lams,
        "coefficients": models_of(path).coefficients,
        "info": record("info", path.info),
        "rule": inside.rule,
        "selection": record("selection", estimate.selection),
        "band": record("band", band),
        "diagnostics": record("diagnostics", estimate.diagnostics),
        "fingerprint_q": record("fingerprint", inside.fingerprint_q),
    }


def _estimate(saved: dict[str, Any], dtype: str) -> Estimate:
    models = Model(
        *(saved[name] for name in ("kernel", "centers", "coefficients", "offset", "loss"))
    )
    path = Path.without_samples(models, saved["lams"], Info(**saved["info"]), saved["iterations"])
    chosen = Selection(path[saved["selection"]["index"]], **saved["selection"])
    fields = tuple(Field(**field) for field in saved["fields"])
    encoding = Encoding(fields, saved["named"], dtype, saved["library"])
    if not np.isfinite(chosen.model.score(np.asarray(models.centers[:1]))).all():
        raise ValueError("its model gives no finite score")
    if models.centers.shape[1] != len(encoding.labels):
        raise ValueError("its centres do not have its columns")
    estimate = Estimate(path, chosen, saved["rule"], encoding, None)
    band: Band | BridgedBand = Band(**saved["band"])
    if later := saved.get("bridges"):
        bridge(estimate, Bridged.of(chosen.model, later["models"], later["gaussians"]), [], None)
        band = BridgedBand(tuple(Band(**each) for each in (saved["band"], *later["bands"])))
    inside = encoded(estimate)
    inside.diagnostics, inside.band = Diagnostics(**saved["diagnostics"]), band
    inside.fingerprint_q = Fingerprint(**saved["fingerprint_q"])
    return estimate
