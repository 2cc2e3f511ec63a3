"""Pair values with the rows of a table, by position and never against their labels."""

from dataclasses import dataclass
from typing import Any

import narwhals as nw
import numpy as np
import numpy.typing as npt

from drrkhs._util import checks


@dataclass(frozen=True)
class Rows:
    """The rows of an argument. `index` holds their labels, if they came from pandas."""

    argument: str
    shape: tuple[int, ...]
    index: Any

    def __len__(self) -> int:
        return self.shape[0]

    def weights(self, name: str, value: npt.ArrayLike | None) -> np.ndarray:
        """Checked weights of these rows; ones if there are none."""
        check_order(name, value, self.argument, self.index)
        checked = checks.weights(name, value, len(self))
        return np.ones(len(self)) if checked is None else np.asarray(checked, float)

    def counts(self, name: str, value: npt.ArrayLike | None) -> np.ndarray:
        """The same for head counts."""
        counts = self.weights(name, value)
        if (fractions := np.flatnonzero((counts > 0) & (counts < 1))).size:
            raise ValueError(
                f"{name} is {counts[fractions[0]]} at row {fractions[0]}, but counts observations. "
                "Multiply shares by the number of observations behind them."
            )
        return counts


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
    """The labels of a pandas object's rows, or None."""
    is_pandas = nw.dependencies.is_pandas_series(data) or nw.dependencies.is_pandas_dataframe(data)
    return data.index if is_pandas else None
