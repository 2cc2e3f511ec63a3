"""`save` and `load`."""

import io
import os
from typing import IO, Any

import jax
import numpy as np

from drrkhs._core import Info, Model, Path, models_of
from drrkhs._data import Encoding, Field, Fingerprint
from drrkhs._estimate import (
    Band,
    Bridged,
    BridgedBand,
    Diagnostics,
    Estimate,
    Reach,
    bridge,
    encoded,
)
from drrkhs._io import archive
from drrkhs._io.damage import refuse_damage
from drrkhs._io.schema import MIGRATIONS, from_json, record, to_json
from drrkhs._util import replace
from drrkhs.rules._select import Selection

File = str | os.PathLike[str] | IO[bytes]


def save(estimate: Estimate, file: File) -> None:
    """Write `estimate` to a path or an open binary file.

    The file keeps the encoding, the centres, the path's models, the summary's figures and the
    survey weights of Q. It keeps no other training rows, and no label of a rare category. An
    existing file is replaced atomically and keeps its permissions; a read-only one raises
    `PermissionError`.

    Examples:
        >>> dr.save(dr.estimate(*dr.datasets.gaussians(1.0).sample(200)), "ratio.npz")
    """
    dtype = encoded(estimate).encoding.dtype
    arrays: dict[str, Any] = {}
    contents = to_json(_contents(estimate), arrays)
    archive.write(file, {"dtype": dtype, "contents": contents}, arrays)


def load(file: File | bytes) -> Estimate:
    """Read an estimate that `save` wrote, in this release or any earlier one. No code is run.

    `file` is a path, an open binary file or pipe, or its bytes. The estimate predicts, summarises
    and gives weights and bands. What needs the training rows, such as `select` on its path, raises
    an error.

    Examples:
        >>> dr.save(dr.estimate(*dr.datasets.gaussians(1.0).sample(200)), "ratio.npz")
        >>> ratios = dr.load("ratio.npz")([0.0, 1.0])
    """
    if isinstance(file, str | os.PathLike):
        with open(file, "rb") as stream:
            return load(stream)
    if isinstance(file, io.TextIOBase):
        raise TypeError('file is open as text. Open it with "rb", or pass its path.')
    name = repr(file.name) if hasattr(file, "name") else "The file"
    manifest, arrays = archive.read(name, io.BytesIO(file) if isinstance(file, bytes) else file)
    version, dtype = manifest["drrkhs"], manifest.get("dtype", "float32")
    if dtype == "float64" and jax.dtypes.canonicalize_dtype(float) != np.float64:
        raise ValueError(
            f"{name} was fitted in float64, and float32 would change its ratios. "
            'Call jax.config.update("jax_enable_x64", True) first.'
        )
    with archive.damage_named(name):
        contents = from_json(manifest["contents"], arrays)
        for migration in MIGRATIONS[version - 1 :]:
            contents = migration(contents)
        refuse_damage(contents, version)
        return _estimate(contents, np.dtype(dtype).name)


def _contents(estimate: Estimate) -> dict[str, Any]:
    model, path, inside = estimate.model, estimate.path, encoded(estimate)
    band, bridges = inside.band, {}
    if isinstance(model, Bridged):
        band, *bands = band.steps
        records = [record("band", each) for each in bands]
        bridges["bridges"] = {
            "models": model.later,
            "bands": records,
            "gaussians": model.gaussians,
            "strays": model.strays,
        }
    warnings = [_without_rare_labels(w, inside.encoding) for w in estimate.diagnostics.warnings]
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
        "reach": record("reach", inside.reach),
        "diagnostics": record("diagnostics", estimate.diagnostics) | {"warnings": warnings},
        "fingerprint_q": record("fingerprint", inside.fingerprint_q),
    }


def _without_rare_labels(warning: str, encoding: Encoding) -> str:
    for field in encoding.fields:
        for label in field.rare:
            warning = warning.replace(repr(label), "a rare label")
    return warning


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
        chain = Bridged.of(chosen.model, later["models"], later["gaussians"])
        bridge(estimate, replace(chain, strays=later.get("strays")), [], None)
        band = BridgedBand(tuple(Band(**each) for each in (saved["band"], *later["bands"])))
    inside = encoded(estimate)
    inside.diagnostics, inside.band = Diagnostics(**saved["diagnostics"]), band
    inside.reach = Reach(**saved["reach"])
    inside.fingerprint_q = Fingerprint(**saved["fingerprint_q"])
    return estimate
