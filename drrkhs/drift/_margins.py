"""One column in both samples, in a few words and as the bars of a picture."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from drrkhs._data import FieldView, Sample, Samples

BINS = 24


@dataclass(frozen=True)
class Margin:
    """`words` and `shares` are for P and for Q. A number labels only its ends and blanks."""

    words: tuple[str, ...]
    labels: list[str]
    shares: np.ndarray
    is_discrete: bool

    @classmethod
    def of(cls, samples: Samples, field: int) -> Self:
        view, sides = FieldView(samples.encoding, field), (samples.p, samples.q)
        words = () if view.is_discrete else tuple(_quartiles(view, side) for side in sides)
        x = np.concatenate([side.x[:, view.place] for side in sides])
        view.place = slice(0, x.shape[1])  # so that the other fields need no copy
        labels, bars = view.levels(x) if view.is_discrete else _bins(view, x)
        shares = np.array([
            np.bincount(own, side.weights / side.weights.sum(), len(labels))
            for own, side in zip(np.split(bars, [len(samples.p)]), sides, strict=True)
        ])  # fmt: skip
        if view.is_discrete:
            at = np.argmax((shares[0] - shares[1]) / np.sqrt(shares.sum(axis=0) + 1e-9))
            words = tuple(f"{labels[at]}: {share:.1%}" for share in shares[:, at])
        return cls(words, labels, shares, view.is_discrete)


def _bins(view: FieldView, x: np.ndarray) -> tuple[list[str], np.ndarray]:
    """The outer bins take the tails. Whole numbers fall evenly into the others."""
    values, is_blank = view.of(x).astype(float), view.is_blank(x)
    low, high = np.quantile(values[~is_blank], [0.005, 0.995], method="nearest")
    if low == high:
        low, high = values.min(), values.max()
    distinct = np.unique(values[(low <= values) & (values <= high) & ~is_blank])
    grain = np.diff(distinct).min() if len(distinct) > 1 else 1.0
    width = grain * np.ceil((high - low + grain) / (BINS * grain) - 1e-3)
    bars = ((values.clip(low, high) - low + grain / 2) // width).astype(int)
    labels = [""] * (bars.max() + 1)
    labels[0], labels[-1] = (view.written(view.rounded(end, width / 3)) for end in (low, high))
    return labels + ["blank"] * view.field.has_blanks, np.where(is_blank, len(labels), bars)


def _quartiles(view: FieldView, sample: Sample) -> str:
    is_blank = view.is_blank(sample.x)
    blanks = f"{np.average(is_blank, weights=sample.weights):.1%} blank"
    if is_blank.all():
        return blanks
    values, weights = view.of(sample.x)[~is_blank], sample.weights[~is_blank]
    marks = np.quantile(values, [0.25, 0.5, 0.75], weights=weights, method="inverted_cdf")
    step = (float(marks[2] - marks[0]) or 1.0) / 20
    low, middle, high = (view.written(view.rounded(float(mark), step)) for mark in marks)
    return f"{middle} ({low} to {high})" + f", {blanks}" * view.field.has_blanks
