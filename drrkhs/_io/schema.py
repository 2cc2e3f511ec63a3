"""The parts of a model as JSON and arrays.

The names here are the format. When a class or an attribute is renamed, they stay.
"""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from drrkhs import kernels, links, losses
from drrkhs._core import Model
from drrkhs._data import Column, Encoding, Field, RowValues
from drrkhs._estimate import Band, Doubt, Gaussians, Lacking, Strays
from drrkhs._features import Columns, Marginal, RadialFeatures, Vector
from drrkhs._io.earlier import Dictionary, EarlierLayout, LearntKernel, Views, Widened
from drrkhs._learn import (
    DeepKernel,
    Ensemble,
    Inputs,
    Layout,
    Network,
    RowFeatures,
    Scales,
    Scanned,
    Spectra,
    TableKernel,
)
from drrkhs._util import replace
from drrkhs.drift import Monitor
from drrkhs.drift._kept import Kept
from drrkhs.drift._units import Groups
from drrkhs.drift._watched import Watched
from drrkhs.drift._windows import Scan

FIELD = (
    "name kind center scale categories has_rare verbatim has_blanks fill single zoned is_binary "
    "shape codes"
)
TYPES: dict[str, tuple[type, str]] = {
    "Constant": (kernels.Constant, "value"),
    "Linear": (kernels.Linear, "scale"),
    "Polynomial": (kernels.Polynomial, "degree scale"),
    "Gaussian": (kernels.Gaussian, "scale"),
    "Matern": (kernels.Matern, "scale nu"),
    "PeriodicSpline": (kernels.PeriodicSpline, "order"),
    "Sum": (kernels.Sum, "left right"),
    "Product": (kernels.Product, "left right"),
    "Learnt": (
        LearntKernel,
        "views dictionary feature_mean feature_variance inverse_scales amplitude",
    ),
    "Views": (Views, "low high origins width mean spread"),
    "Dictionary": (Dictionary, "decorrelation left right wave_input frequency wave_start"),
    "KuLSIF": (losses.KuLSIF, ""),
    "Logistic": (losses.Logistic, ""),
    "Exponential": (losses.Exponential, ""),
    "Square": (losses.Square, ""),
    "Relinked": (losses.Relinked, "loss link"),
    "Identity": (links.Identity, ""),
    "Exp": (links.Exp, "rate"),
    "Softplus": (links.Softplus, ""),
    "Odds": (links.Odds, ""),
    # From format 2:
    "Nested": (links.Nested, "link share is_numerator"),
    "Table": (TableKernel, "features scales names"),
    "Scales": (Scales, "additive products smooth rough rotation amplitudes spectra"),
    "RowFeatures": (
        RowFeatures,
        "layout columns whitening mean scale variance vectors picks scanned",
    ),
    "Layout": (EarlierLayout, "numbers flags fields"),
    "Columns": (Columns, "knots rises origins masses has_mass"),
    "Model": (Model, "kernel centers coefficients offset loss"),
    "Gaussians": (Gaussians, "numbers knots warped means whitenings sizes"),
    # From format 3:
    "Strays": (Strays, "log_shares sizes"),
    # From format 4:
    "Band": (Band, "root prior_scale lacking doubt"),
    "Lacking": (Lacking, "marginal center scale origins means variances"),
    "Marginal": (Marginal, "knots scores"),
    "Widened": (Widened, "root prior_scale hidden center scale outward"),
    # From format 5:
    "VectorLayout": (Layout, "numbers flags fields vectors"),
    "Vector": (Vector, "low high center gain axes variances"),
    "Scanned": (Scanned, "corners frequencies"),
    "Spectra": (Spectra, "metrics amplitudes"),
    # From format 6:
    "Deep": (DeepKernel, "ensemble link variances"),
    "Ensemble": (Ensemble, "pilot inputs networks together alone"),
    "Inputs": (Inputs, "kept scale columns edges gates"),
    "Network": (
        Network,
        "log_gates entries first from_entries bias blocks block_biases last intercept",
    ),
    "Doubt": (Doubt, "floor factor"),
    "RowValues": (RowValues, "digest values"),
    # From format 7:
    "KLIEP": (losses.KLIEP, ""),
    "PolynomialLoss": (losses.Polynomial, "k"),
    "ExponentialWeight": (losses.ExponentialWeight, ""),
    "Relative": (losses.Relative, "loss share"),
    "Root": (links.Root, "k"),
    "Logarithm": (links.Logarithm, ""),
    "Unmixed": (links.Unmixed, "link share"),
    "Monitor": (
        Monitor,
        "level rows left_out alarmed_at since _trace _encoding _watched _scans _groups _reference "
        "_recent",
    ),
    "Encoding": (Encoding, "fields named dtype library image"),
    "Field": (Field, FIELD),
    "Column": (Column, "kind values missing is_text zoned"),
    "Kept": (Kept, "columns places keys"),
    "Watched": (
        Watched,
        "is_value blanks marginal ends center gains axes spreads pairs landmarks radial",
    ),
    "Radial": (RadialFeatures, "centers sharpness whitening"),
    "Scan": (
        Scan,
        "log_priors is_whitened stride before scatter marks rows means variances waiting "
        "waiting_clock",
    ),
    "Groups": (Groups, "counted count noise usual_noise open_key open_sums open_size"),
}
# The plain records of a file. An attribute that is not listed here is not saved.
RECORDS = {
    "field": FIELD,
    "info": "converged steps residual",
    "selection": "index at_boundary distances thresholds criterion",
    "reach": "ends log_sizes is_assumed",
    "fingerprint": "digest weights",
    "diagnostics": "rows_p rows_q effective_size mean_ratio largest_share tail_index uncovered "
    "columns mean_p mean_q mean_weighted imbalance_before imbalance_after drivers warnings blanks "
    "head_counts imbalance_unseen floored pvalue groups design_effect is_nested",
}
# What earlier formats lack, with the value that it has there.
ADDED: dict[str, dict[str, Any]] = {
    "field": {
        "rare": (), "has_blanks": False, "fill": 0.0, "single": False, "zoned": None,
        "is_binary": False,
    },
    "Band": {"doubt": None},
    "Scales": {"spectra": ()},
    "RowFeatures": {"vectors": (), "picks": (), "scanned": None},
    "band": {"prior_scale": 0.0, "hidden": 0.0, "center": 0.0, "scale": 1.0, "outward": 0.0},
    "diagnostics": {
        "blanks": {}, "head_counts": (None, None), "imbalance_unseen": None, "floored": 0.0,
        "pvalue": None, "groups": None, "design_effect": 1.0, "is_nested": False,
    },
}  # fmt: skip
_NAMES = {kind: name for name, (kind, _) in TYPES.items()}


def record(name: str, value: Any) -> dict[str, Any]:
    """The attributes of `value` that the format keeps."""
    return {field: getattr(value, field) for field in RECORDS[name].split()}


def from_format_1(contents: dict[str, Any]) -> dict[str, Any]:
    """The contents of a file of format 1, as format 2 holds them."""
    root = contents.pop("covariance_root")
    return contents | {
        "band": ADDED["band"] | {"root": root},
        "fields": [ADDED["field"] | {"fill": f["center"]} | f for f in contents["fields"]],
        "library": None,
    }


def from_format_2(contents: dict[str, Any]) -> dict[str, Any]:
    """The same for format 2, whose labels were not cleaned, and whose bands were never open."""
    fields = [f | {"has_rare": bool(f["rare"]), "verbatim": True} for f in contents["fields"]]
    diagnostics = ADDED["diagnostics"] | contents["diagnostics"]
    return contents | {"fields": fields, "reach": {}, "diagnostics": diagnostics}


def from_format_3(contents: dict[str, Any]) -> dict[str, Any]:
    """The same for format 3, whose bands were plain records."""
    bands = [contents.pop("band"), *contents.get("bridges", {}).pop("bands", ())]
    return contents | {"bands": [Widened(**band) for band in bands]}


def from_format_4(contents: dict[str, Any]) -> dict[str, Any]:
    """The same for format 4, which had no vectors. `ADDED` gives its kernel none."""
    return contents | {"image": ()}


def from_format_5(contents: dict[str, Any]) -> dict[str, Any]:
    """The same for format 5, which had no deep kernel."""
    return contents | {"unseen_q": None}


# Format 7 only adds types, so format 6 needs none.
MIGRATIONS = from_format_1, from_format_2, from_format_3, from_format_4, from_format_5


def to_json(value: Any, arrays: dict[str, np.ndarray]) -> Any:
    """`value` as plain data. Its arrays are added to `arrays`, and referred to by name."""
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, float) and not np.isfinite(value):  # JSON has no such numbers
        return {"float": str(value)}
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, np.ndarray) and value.dtype == object:  # NumPy would pickle it
        return {"texts": value.tolist()}
    if isinstance(value, jax.Array | np.ndarray):
        name = f"array{len(arrays)}"
        arrays[name] = np.asarray(value)
        return {"device" if isinstance(value, jax.Array) else "host": name}
    if isinstance(value, list | tuple):
        items = [to_json(item, arrays) for item in value]
        return items if isinstance(value, list) else {"tuple": items}
    if isinstance(value, dict):
        return {"items": {key: to_json(item, arrays) for key, item in value.items()}}
    if type(value) not in _NAMES:
        raise TypeError(
            f"The estimate cannot be saved, since it holds a {type(value).__name__}, and a saved "
            "file holds no code. Use pickle (cloudpickle, for a lambda), whose files run code when "
            "they are opened. Or keep to the kernels and losses of drrkhs, on columns that you "
            "transform beforehand and name with strings."
        )
    name = _NAMES[type(value)]
    fields = {field: getattr(value, field) for field in TYPES[name][1].split()}
    return {"type": name, **to_json(fields, arrays)}


def from_json(data: Any, arrays: dict[str, np.ndarray]) -> Any:
    """The inverse of `to_json`. It builds nothing but the `TYPES`."""
    match data:
        case list():
            return [from_json(item, arrays) for item in data]
        case {"float": text}:
            return float(text)
        case {"device": name}:
            return jnp.asarray(arrays[name])
        case {"host": name}:
            return arrays[name]
        case {"texts": texts}:
            return np.array(texts, object)
        case {"tuple": items}:
            return tuple(from_json(items, arrays))
        case {"type": name, "items": items}:
            kind, fields = TYPES[name]
            given = ADDED.get(name, {}) | {
                key: from_json(item, arrays) for key, item in items.items()
            }
            values = {field: given[field] for field in fields.split()}
            return replace(object.__new__(kind), **values)
        case {"items": items}:
            return {key: from_json(item, arrays) for key, item in items.items()}
    return data
