"""What comes with each row of an argument: its pandas label, its weight and its group.

Values are paired with rows by position, and never against their labels.
"""

import hashlib
import unicodedata
from collections.abc import Hashable
from dataclasses import dataclass
from functools import cache
from itertools import combinations
from typing import Any, NamedTuple

import jax.numpy as jnp
import narwhals as nw
import numpy as np
import numpy.typing as npt

from drrkhs._util import checks
from drrkhs._util.arrays import CheckedSamples, Numbers

BLANKS = {"nan", "None", "NaT", "<NA>"}


class Weighted(NamedTuple):
    """A sample's values. None stands for equal weights, and for independent rows."""

    values: Any
    weights: Any = None
    clusters: Any = None  # `group_codes`


def weighted_samples(
    *samples: dict[str, Any], max_ndim: int = 1, signed: bool = False
) -> list[Weighted]:
    """Checked samples, each from its values, weights and groups under their arguments' names."""
    checked = []
    for arguments in samples:
        same_order(**arguments)
        (name, given), (weights_name, given_weights), groups = arguments.items()
        values = checks.vector(name, given, max_ndim=max_ndim)
        weights = checks.weights(weights_name, given_weights, len(values), signed=signed)
        checks.finite(name, values, weights)
        checked.append((values, weights, (*groups, len(values), weights)))
    codes = group_codes(*(groups for _, _, groups in checked))
    return [Weighted(*each[:2], own) for each, own in zip(checked, codes, strict=True)]


def weighted(
    name: str, values: Any, weights_name: str = "weights", weights: Any = None
) -> Weighted:
    """The same for one sample of independent rows."""
    return weighted_samples({name: values, weights_name: weights, "groups": None})[0]


def two_samples(x_p: object, x_q: object, weights_p: object, weights_q: object) -> CheckedSamples:
    """Two finite, non-empty samples with the same columns, and their weights."""
    same_order(x_p=x_p, weights_p=weights_p)
    same_order(x_q=x_q, weights_q=weights_q)
    x_p, x_q = map(checks.matrix, ("x_p", "x_q"), (x_p, x_q))
    for name, x in (("x_p", x_p), ("x_q", x_q)):
        if x.shape[0] == 0:
            raise ValueError(f"{name} is empty. Pass a sample with some rows.")
    if x_p.shape[1] != x_q.shape[1]:
        raise ValueError(
            f"x_p has {x_p.shape[1]} columns and x_q has {x_q.shape[1]} (shapes {x_p.shape} and "
            f"{x_q.shape}). Pass the same columns in both, with one point in each row."
        )
    weights_p = checks.weights("weights_p", weights_p, x_p.shape[0])
    weights_q = checks.weights("weights_q", weights_q, x_q.shape[0])
    checks.finite("x_p", x_p, weights_p)
    checks.finite("x_q", x_q, weights_q)
    return x_p, x_q, weights_p, weights_q


@dataclass(frozen=True)
class Rows:
    """The rows of an argument. `index` holds their labels, if they came from pandas."""

    argument: str
    shape: tuple[int, ...]
    index: Any

    def __len__(self) -> int:
        return self.shape[0]

    def weights(
        self, name: str, value: npt.ArrayLike | None, *, signed: bool = False
    ) -> np.ndarray:
        """Checked weights of these rows; ones if there are none."""
        check_order(name, value, self.argument, self.index)
        checked = checks.weights(name, value, len(self), signed=signed)
        return np.ones(len(self)) if checked is None else np.asarray(checked, float)

    def counts(self, name: str, value: npt.ArrayLike | None) -> np.ndarray:
        """The same for frequency weights."""
        counts = self.weights(name, value)
        fractions = np.flatnonzero((counts > 0) & (counts < 1))
        if fractions.size:
            raise ValueError(
                f"{name} is {counts[fractions[0]]} at row {fractions[0]}, but counts observations. "
                "Multiply shares by the number of observations behind them."
            )
        return counts


def same_order(**arguments: object) -> None:
    """Check every two of these arguments, which all have a value for each of the same rows."""
    for (first, rows), (second, values) in combinations(arguments.items(), 2):
        check_order(second, values, first, index_of(rows))


def check_order(name: str, values: object, argument: str, index: Any) -> None:
    """Refuse to pair pandas `values` with rows by position, if their labels disagree."""
    own = index_of(values)
    if own is None or index is None or len(own) != len(index) or own.equals(index):
        return
    # Either may have been sorted on purpose, or had its labels reset, so aligning is a guess too.
    is_reset = any(np.array_equal(labels, np.arange(len(own))) for labels in (own, index))
    if own.isin(index).all() or (own.isin(index).any() and not is_reset):
        raise ValueError(
            f"{name} has an index whose labels are not in the order of {argument}'s. Pass "
            f"{name}.loc[{argument}.index] to pair them by label, or {name}.to_numpy() by position."
        )


def index_of(data: Any) -> Any:
    """The labels of a pandas object's rows, also once it has been read; or None."""
    index = getattr(data, "index", None)
    return index if nw.dependencies.is_pandas_index(index) else None


def clean_label(label: str) -> str:
    """Without the spaces around it, and with each accent stored in one way."""
    return unicodedata.normalize("NFC", label.strip())


def group_codes(*samples: tuple[str, Any, int, Numbers | None]) -> list[Any]:
    """For each sample's rows, a code below the total row count; None for all if none has labels.

    A sample is given as (the argument's name, its labels, the rows, their weights). A label that
    several samples use is one group, and a row of a sample without labels is a group of its own.
    """
    if all(labels is None for _, labels, _, _ in samples):
        return [None] * len(samples)
    ends = np.cumsum([rows for _, _, rows, _ in samples])
    is_traced = checks.is_traced([labels for _, labels, _, _ in samples])
    codes = _traced_codes(samples) if is_traced else _host_codes(samples)
    return [codes[end - rows : end] for (_, _, rows, _), end in zip(samples, ends, strict=True)]


def group_keys(name: str, labels: Any, rows: int) -> np.ndarray:
    """For each row, 64 bits for its label, which are the same in any batch and any process."""

    @cache
    def key(label: Hashable) -> bytes:
        parts = label if isinstance(label, tuple) else (label,)
        texts = [str(part).removesuffix(".0" * isinstance(part, float)) for part in parts]
        return hashlib.blake2b(repr(texts).encode(), digest_size=8).digest()

    return np.frombuffer(b"".join(map(key, _labels(name, labels, rows, None))), "<u8")


def _traced_codes(samples: tuple) -> Numbers:
    pairs = [
        jnp.c_[jnp.full(rows, side + 1), jnp.arange(rows)]
        if labels is None
        else jnp.c_[jnp.zeros(rows, int), checks.vector(name, labels, rows)]
        for side, (name, labels, rows, _) in enumerate(samples)
    ]
    pooled = jnp.concatenate(pairs)
    return jnp.unique(pooled, axis=0, size=len(pooled), return_inverse=True)[1].ravel()


def _host_codes(samples: tuple) -> np.ndarray:
    """Codes follow the order of first appearance, so the labels' names cannot matter."""
    sides = [
        [object() for _ in range(rows)] if labels is None else _labels(name, labels, rows, weights)
        for name, labels, rows, weights in samples
    ]
    texts = {label for label in set().union(*sides) if isinstance(label, str)}
    for (name, labels, *_), side in zip(samples, sides, strict=True):
        numbers = set(side) - texts if texts and labels is not None else ()
        twins = [label for label in numbers if str(label).removesuffix(".0") in texts]
        if twins:
            raise ValueError(
                f"{name} has the label {twins[0]!r}, which is also used as text, so it may be one "
                "group or two. Give all labels one type."
            )
    codes: dict[Hashable, int] = {}
    return np.array([codes.setdefault(label, len(codes)) for side in sides for label in side])


def _labels(name: str, value: Any, rows: int, weights: Numbers | None) -> list[Hashable]:
    array = np.array(value, object) if isinstance(value, list | tuple) else np.asanyarray(value)
    if array.shape[:1] != (rows,) or array.ndim > 2:
        raise ValueError(
            f"{name} has shape {array.shape}, but its sample has {rows} rows. Pass one label for "
            "each row, such as table['clinic'], and not a column's name."
        )
    array = array.astype("datetime64[us]") if array.dtype.kind == "M" else array
    columns = array.reshape(rows, -1).T.tolist()  # several columns name a group together
    for column in columns:
        distinct = set(column)
        if any(isinstance(label, str) and label != clean_label(label) for label in distinct):
            column[:] = [clean_label(each) if isinstance(each, str) else each for each in column]
        if any(map(_is_blank, distinct)):
            used = np.ones(rows) if weights is None or checks.is_traced(weights) else weights
            blanks = [i for i in np.flatnonzero(used) if _is_blank(column[i])]
            if blanks:
                raise ValueError(
                    f"{name} is blank in {len(blanks)} of its rows (first at row {blanks[0]}). "
                    "Give each a label: one of its own, if the row is independent."
                )
    return columns[0] if len(columns) == 1 else list(zip(*columns, strict=True))


def _is_blank(label: object) -> bool:
    if isinstance(label, str):
        return not label.strip()
    return not isinstance(label, int) and str(label) in BLANKS
