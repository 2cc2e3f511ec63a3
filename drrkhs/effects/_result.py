"""What `effects.estimate` returns."""

import textwrap
from dataclasses import KW_ONLY
from typing import Any

import numpy as np

from drrkhs._util import Measurement, replace


class Effect(Measurement):
    """The mean outcome under an arm less that under the control. `note` says what it assumes.

    Attributes:
        means: Those two means in the target population, the arm's first.
        weights: For each row of `x`, the weight that makes its arm stand for the target, with its
            survey weight. They average 1 within each of the two arms, and are 0 in any other.
        balance: The table of `weights.balance` for these weights, with the arm as P.
        balance_before: The same with the survey weights alone.
    """

    _: KW_ONLY
    means: tuple[float, float]
    weights: np.ndarray
    balance: Any
    balance_before: Any

    def __repr__(self) -> str:
        return f"{Measurement.__repr__(replace(self, note=''))}\n{textwrap.fill(self.note, 98)}"
