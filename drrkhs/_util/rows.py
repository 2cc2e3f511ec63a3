"""The rows of an argument, and their checked weights."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import numpy.typing as npt

from drrkhs._util import checks
from drrkhs._util.order import check_order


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
