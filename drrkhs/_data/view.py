"""One variable of encoded rows, in the terms that people read."""

import numpy as np

from drrkhs._data.encoding import Encoding
from drrkhs._data.samples import Sample

CATEGORIES = 20  # the most frequent are shown


class FieldView:
    """Its methods take encoded rows."""

    def __init__(self, encoding: Encoding, index: int) -> None:
        self.field = encoding.fields[index]
        self.place = encoding.slices[index]
        self.name = encoding.names[index] + " (seconds)" * (self.field.kind == "duration")
        self.is_discrete = self.field.kind == "category" or self.field.is_binary

    def of(self, x: np.ndarray) -> np.ndarray:
        return x[:, self.place.start]

    def is_blank(self, x: np.ndarray) -> np.ndarray:
        return (x[:, self.place.stop - 1] > 0) & self.field.has_blanks

    def in_units(self, encoded: np.ndarray) -> np.ndarray:
        values = np.asarray(encoded, float) * self.field.scale + self.field.center
        return (1e6 * values).astype("datetime64[us]") if self.field.kind == "time" else values

    def written(self, value: float) -> str:
        """A value in the column's own units; a time to the last unit that it needs."""
        if self.field.kind == "time":
            return str(np.datetime_as_string(np.datetime64(round(1e3 * value), "ms"), "auto"))
        return f"{value + 0:.15g}"

    def rounded(self, encoded: float, step: float) -> float:
        """In the column's own units, to a round multiple no coarser than `step` encoded ones."""
        value = encoded * self.field.scale + self.field.center
        step = step * self.field.scale
        if self.field.kind == "time" and step >= 1:
            unit = max(seconds for seconds in (1, 60, 3600, 86400) if seconds <= step)
            return float(round(value / unit) * unit)
        return round(float(value), -int(np.floor(np.log10(step))))

    def grid(self, samples: list[Sample], count: int) -> np.ndarray:
        """Even steps over nearly all rows, so that a stray value does not set the scale."""
        ends = [np.quantile(self.of(sample.x), [0.002, 0.998]) for sample in samples]
        low = np.min(ends)
        high = np.max(ends)
        return np.linspace(low, high if high > low else low + 1, count)

    def levels(self, x: np.ndarray) -> tuple[list[str], np.ndarray]:
        """Of a discrete column: the names to show, and each row's place among them."""
        if self.field.kind == "category":
            names = [s.removeprefix(" = ").removeprefix(" is ") for s in self.field.suffixes]
            flags = x[:, self.place]
        else:
            values = np.unique(self.of(x)[~self.is_blank(x)])
            is_blank = self.is_blank(x)
            names = [
                str(value) if self.field.kind == "time" else f"{round(value, 6) + 0:g}"
                for value in self.in_units(values)
            ] + ["blank"]
            flags = np.c_[(self.of(x)[:, None] == values) & ~is_blank[:, None], is_blank]
        totals = flags.sum(axis=0)
        shown = np.sort(
            np.argsort(-totals, kind="stable")[: min(CATEGORIES, np.count_nonzero(totals))]
        )
        places = np.c_[flags[:, shown], np.full(len(x), 0.5)].argmax(axis=1)
        return [names[i] for i in shown] + ["all others"] * int(places.max() == len(shown)), places
