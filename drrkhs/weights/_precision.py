"""Means of values on the host keep their float64 digits, though JAX may work in float32."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from drrkhs._util import Measurement, checks, float_dtype
from drrkhs._util.shapes import Numbers


@dataclass(frozen=True)
class HostUnits:
    """Each sample's `values`, such that a sum of their means is `origin` + `unit` × that here.

    `origin` is None if JAX can hold the values as they are.
    """

    values: list[Numbers]
    origin: np.ndarray | None = None
    unit: np.ndarray | float = 1.0

    @classmethod
    def of(cls, *samples: tuple[Numbers, Numbers | None]) -> Self:
        """From each sample's values and weights."""
        given = [values for values, _ in samples]
        is_on_host = all(isinstance(each, np.ndarray) for each in given)
        if not is_on_host or checks.is_traced(samples):
            return cls(given)
        if all(np.can_cast(each.dtype, float_dtype(*given)) for each in given):
            return cls(given)
        present = [
            np.asarray(values, float)[slice(None) if weights is None else np.asarray(weights) > 0]
            for values, weights in samples
        ]
        middles = [np.median(values, axis=0) for values in present]
        unit = np.max([np.ptp(values, axis=0) for values in present], axis=0)
        unit = np.where(unit > 0, unit, 1)
        moved = [(values - middle) / unit for values, middle in zip(given, middles, strict=True)]
        return cls(moved, np.sum(middles, axis=0), unit)

    def restored(self, result: Measurement) -> Measurement:
        if self.origin is None:
            return result

        def scaled(number: Numbers) -> Numbers:
            return self.unit * (number if checks.is_traced(number) else np.asarray(number, float))

        value, low, high = (self.origin + scaled(each) for each in (result.value, *result.interval))
        return Measurement(value, scaled(result.stderr), (low, high))
