"""Labels of groups of dependent rows, as whole numbers."""

from collections.abc import Hashable
from typing import Any

import jax.numpy as jnp
import numpy as np

from drrkhs._util import checks
from drrkhs._util.labels import clean_label
from drrkhs._util.shapes import Numbers

BLANKS = {"nan", "None", "NaT", "<NA>"}


def group_codes(*samples: tuple[str, Any, int, Numbers | None]) -> list[Any]:
    """For each sample's rows, a code below the total row count; None for all if none has labels.

    A sample is given as (the argument's name, its labels, the rows, their weights). A label that
    several samples use is one group, and a row of a sample without labels is a group of its own.
    """
    if all(labels is None for _, labels, _, _ in samples):
        return [None] * len(samples)
    ends = np.cumsum([rows for _, _, rows, _ in samples])
    if checks.is_traced([labels for _, labels, _, _ in samples]):
        codes = _traced_codes(samples)
    else:
        codes = _host_codes(samples)
    return [codes[end - rows : end] for (_, _, rows, _), end in zip(samples, ends, strict=True)]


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
        if twins := [label for label in numbers if str(label).removesuffix(".0") in texts]:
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
            if blanks := [i for i in np.flatnonzero(used) if _is_blank(column[i])]:
                raise ValueError(
                    f"{name} is blank in {len(blanks)} of its rows (first at row {blanks[0]}). "
                    "Give each a label: one of its own, if the row is independent."
                )
    return columns[0] if len(columns) == 1 else list(zip(*columns, strict=True))


def _is_blank(label: object) -> bool:
    if isinstance(label, str):
        return not label.strip()
    return not isinstance(label, int) and str(label) in BLANKS
