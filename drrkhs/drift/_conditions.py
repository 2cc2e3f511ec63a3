"""The simple conditions of which a subgroup is made."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from drrkhs._data import FieldView

QUANTILES = [0.01, 0.025, 0.05, *np.arange(1, 10) / 10, 0.95, 0.975, 0.99]
MOST_LEVELS = 30  # of a column: the most frequent


@dataclass(frozen=True)
class Condition:
    """An encoded column is above a threshold, or is not. A blank number is neither."""

    text: str
    column: int
    threshold: float
    is_above: bool
    blanks: int | None = None  # the column of their flag

    def __call__(self, x: np.ndarray) -> np.ndarray:
        holds = (x[:, self.column] > self.threshold) == self.is_above
        return holds if self.blanks is None else holds & (x[:, self.blanks] == 0)


def conditions_on(view: FieldView, x: np.ndarray) -> Iterator[Condition]:
    field, place, name = view.field, view.place, view.name
    flags = np.arange(place.start + (field.kind != "category"), place.stop)
    for column in flags[np.argsort(-x[:, flags].sum(axis=0), kind="stable")[:MOST_LEVELS]]:
        suffix = field.suffixes[column - place.start]
        yield Condition(name + suffix, column, 0.5, True)
        if field.width > 2 or field.kind != "category":
            denial = " ≠" + suffix[2:] if suffix[1] == "=" else " is not" + suffix[3:]
            yield Condition(name + denial, column, 0.5, False)
    values = view.of(x)[~view.is_blank(x)]
    if field.kind == "category" or len(values) == 0 or np.ptp(values) == 0:
        return
    blanks = place.stop - 1 if field.has_blanks else None
    if field.is_binary:
        ends = float(values.min()), float(values.max())
        for is_above, end in zip((False, True), ends, strict=True):
            text = f"{name} = {view.written(view.rounded(end, (ends[1] - ends[0]) / 1e4))}"
            yield Condition(text, place.start, sum(ends) / 2, is_above, blanks)
        return
    for value in _round_thresholds(view, values):
        # As a cell with this value is encoded, so that a tie falls on the side that the text says.
        cell = float(np.float32(value)) if field.single else value
        threshold = float(x.dtype.type((cell - field.center) / field.scale))
        for is_above, sign in ((False, "≤"), (True, ">")):
            text = f"{name} {sign} {view.written(value)}"
            yield Condition(text, place.start, threshold, is_above, blanks)


def _round_thresholds(view: FieldView, values: np.ndarray) -> list[float]:
    """Near the quantiles, with no more digits than it takes to tell them apart."""
    marks = np.unique(np.quantile(values, [*QUANTILES, 1], method="lower")).astype(float)
    marks = marks if len(marks) > 1 else np.array([values.min(), values.max()], float)
    gaps = np.diff(marks)
    steps = np.minimum(gaps, np.r_[gaps[0], gaps[:-1]]) / 2
    return sorted(set(map(view.rounded, marks[:-1], steps)))
