"""Values are paired with rows by position, and never against their pandas labels."""

from itertools import combinations
from typing import Any

import narwhals as nw
import numpy as np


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
