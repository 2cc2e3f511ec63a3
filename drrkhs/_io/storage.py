"""`save` and `load`."""

import io
import operator
import os
from dataclasses import asdict
from typing import IO, Any

import jax
import numpy as np

from drrkhs._core import Info, Model, Path, evaluate
from drrkhs._data import Encoding, Field, Fingerprint
from drrkhs._estimate import Bridged, Diagnostics, Estimate, Reach, Tuned, tuned_of
from drrkhs._io import archive
from drrkhs._io.schema import MIGRATIONS, from_json, record, to_json
from drrkhs._util import eagerly
from drrkhs.drift import Monitor
from drrkhs.hypothesis._two_sample import summary_pvalue
from drrkhs.rules._rules import Selection

File = str | os.PathLike[str] | IO[bytes]

# These hold NaN for a failed fit or a figure that does not exist; a column may be named NaN.
MAY_BE_NAN = {"residual", "distances", "thresholds", "criterion", "tail_index", "name"}
MUST_BE_FINITE = "centers", "coefficients", "offset", "lams"


def save(estimate: Estimate | Monitor, file: File) -> None:
    """Write an estimate or a `drift.monitor` to a path or an open binary file.

    An estimate's file keeps the encoding, the centres, the path's models, the summary's figures and
    the survey weights of Q; under the deep kernel, also its networks and a ratio for each row of Q.
    It keeps no other training rows, and no label of a category with under four rows, in a column
    of many. A monitor's file holds the rows for its report as they came: up to 5000 of the
    reference, and as many of the stream. An existing file is replaced atomically and keeps its
    permissions; a read-only one raises `PermissionError`.

    Examples:
        >>> dr.save(dr.estimate(*dr.datasets.gaussians(1.0).sample(200)), "ratio.npz")
    """
    arrays: dict[str, Any] = {}
    if isinstance(estimate, Monitor):
        manifest = {"monitor": to_json(estimate, arrays)}
    else:
        dtype = tuned_of(estimate).encoding.dtype
        manifest = {"dtype": dtype, "contents": to_json(_contents(estimate), arrays)}
    archive.write(file, manifest, arrays)


def load(file: File | bytes) -> Any:
    """Read what `save` wrote, in this release or any earlier one. No code is run.

    `file` is a path, an open binary file or pipe, or its bytes. The estimate predicts, summarises
    and gives weights and bands. What needs the training rows, such as `select` on its path, raises
    an error. A monitor goes on exactly where it was.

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
    version = manifest["drrkhs"]
    dtype = manifest.get("dtype", "float32")
    if dtype == "float64" and jax.dtypes.canonicalize_dtype(float) != np.float64:
        raise ValueError(
            f"{name} was fitted in float64, and float32 would change its ratios. "
            'Call jax.config.update("jax_enable_x64", True) first.'
        )
    with archive.damage_named(name):
        if "monitor" in manifest:
            return from_json(manifest["monitor"], arrays)
        contents = from_json(manifest["contents"], arrays)
        for migration in MIGRATIONS[version - 1 :]:
            contents = migration(contents)
        _refuse_damage(contents, version)
        return _estimate(contents, np.dtype(dtype).name)


def _contents(estimate: Estimate) -> dict[str, Any]:
    inside = tuned_of(estimate)
    model = inside.model
    path = inside.path
    bridges = {}
    if isinstance(model, Bridged):
        bridges["bridges"] = {
            "models": model.later,
            "gaussians": model.gaussians,
            "strays": model.strays,
        }
    warnings = [_without_rare_labels(w, inside.encoding) for w in estimate.diagnostics.warnings]
    return bridges | {
        "fields": [record("field", field) for field in inside.encoding.fields],
        "named": inside.encoding.named,
        "library": inside.encoding.library,
        "image": inside.encoding.image,
        "kernel": model.kernel,
        "loss": model.loss,
        "centers": model.centers,
        "offset": model.offset,
        "iterations": path.iterations,
        "lams": path.lams,
        "coefficients": path._models.coefficients,
        "info": record("info", path.info),
        "rule": inside.rule,
        "selection": record("selection", estimate.selection),
        "bands": inside.bands,
        "reach": record("reach", inside.reach),
        "diagnostics": record("diagnostics", estimate.diagnostics) | {"warnings": warnings},
        "fingerprint_q": record("fingerprint", inside.fingerprint_q),
        "unseen_q": inside.unseen_q,
    }


def _without_rare_labels(warning: str, encoding: Encoding) -> str:
    for field in encoding.fields:
        for label in set(field.rare) - set(field.codes):
            warning = warning.replace(repr(label), "a rare label")
    return warning


def _estimate(saved: dict[str, Any], dtype: str) -> Estimate:
    models = Model(
        *(saved[name] for name in ("kernel", "centers", "coefficients", "offset", "loss"))
    )
    path = Path.without_samples(models, saved["lams"], Info(**saved["info"]), saved["iterations"])
    fit = eagerly(operator.getitem, path, saved["selection"]["index"])
    chosen = Selection(fit, **saved["selection"])
    fields = tuple(Field(**field) for field in saved["fields"])
    encoding = Encoding(fields, saved["named"], dtype, saved["library"], saved["image"])
    if not np.isfinite(evaluate(fit.model, np.asarray(models.centers[:1]), Model.score)).all():
        raise ValueError("its model gives no finite score")
    if models.centers.shape[1] != encoding.width:
        raise ValueError("its centres do not have its columns")
    model = fit.model
    if "bridges" in saved:
        later = saved["bridges"]
        model = Bridged.of([model, *later["models"]], later["gaussians"], later.get("strays"))
    tuned = Tuned(path, chosen, model, saved["rule"], encoding)
    tuned.bands = saved["bands"]
    tuned.reach = Reach(**saved["reach"])
    tuned.fingerprint_q = Fingerprint(**saved["fingerprint_q"])
    tuned.unseen_q = saved["unseen_q"]
    estimate = Estimate(tuned, summary_pvalue)
    estimate.diagnostics = Diagnostics(**saved["diagnostics"])
    tuned.mean_p = encoding.standardize(estimate.diagnostics.mean_p)
    return estimate


def _refuse_damage(contents: dict[str, Any], version: int) -> None:
    """Notice a well-formed file whose contents no fit could have given, and name the part."""
    # Format 1 was written whether or not its band could be computed.
    excused = MAY_BE_NAN | ({"root"} if version == 1 else set())
    bands = [asdict(band) for band in contents["bands"]]
    for path, leaf in jax.tree.leaves_with_path(contents | {"bands": bands}):
        names = [str(step.key) for step in path if isinstance(step, jax.tree_util.DictKey)]
        if (values := np.asarray(leaf)).dtype.kind == "f" and excused.isdisjoint(names):
            is_bad = ~np.isfinite(values) if names[0] in MUST_BE_FINITE else np.isnan(values)
            if is_bad.any():
                raise ValueError(f"NaN or infinity in its {' '.join(names)}")
    centers = len(contents["centers"])
    if contents["coefficients"].shape != (len(contents["lams"]), centers):
        raise ValueError("its coefficients do not match its centres and its grid")
    if len(contents["bands"][0].root) != centers:
        raise ValueError("its band does not match its centres")
    if not all(0 < field["scale"] < np.inf for field in contents["fields"]):
        raise ValueError("a column's scale is not positive")
