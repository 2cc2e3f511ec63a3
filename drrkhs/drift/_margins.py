"""One column in both samples, in a few words and as the bars of a picture."""

from dataclasses import dataclass
from html import escape
from typing import Self

import numpy as np

from drrkhs._data import FieldView, Sample, Samples

BINS = 24
COLORS = "#D55E00", "#0072B2"  # of P and of Q, as in the plots
LEGEND = '<span style="color:{}">■ P</span> <span style="color:{}">■ Q</span>'.format(*COLORS)
WIDTH = 260
HEIGHT = 44
TEXT = 10


@dataclass(frozen=True)
class Margin:
    """`words` and `shares` are for P and for Q. A number labels only its ends and blanks."""

    words: tuple[str, ...]
    labels: list[str]
    shares: np.ndarray
    is_discrete: bool

    @classmethod
    def of(cls, samples: Samples, field: int) -> Self:
        view = FieldView(samples.encoding, field)
        sides = samples.sides
        if view.field.kind == "vector":  # only its blanks can be drawn
            blanks = [np.average(view.is_blank(side.x), weights=side.weights) for side in sides]
            said = (f", {share:.1%} blank" * view.field.has_blanks for share in blanks)
            return cls(
                tuple(f"{view.field.size} numbers{each}" for each in said),
                [],
                np.zeros((2, 0)),
                True,
            )
        words = () if view.is_discrete else tuple(_quartiles(view, side) for side in sides)
        x = np.concatenate([side.x[:, view.place] for side in sides])
        view.place = slice(0, x.shape[1])  # so that the other fields need no copy
        labels, bars = view.levels(x) if view.is_discrete else _bins(view, x)
        shares = np.array([
            np.bincount(own, side.weights / side.weights.sum(), len(labels))
            for own, side in zip(samples.split(bars), sides, strict=True)
        ])  # fmt: skip
        if view.is_discrete:
            at = np.argmax((shares[0] - shares[1]) / np.sqrt(shares.sum(axis=0) + 1e-9))
            words = tuple(f"{labels[at]}: {share:.1%}" for share in shares[:, at])
        return cls(words, labels, shares, view.is_discrete)


def _bins(view: FieldView, x: np.ndarray) -> tuple[list[str], np.ndarray]:
    """The outer bins take the tails. Whole numbers fall evenly into the others."""
    values = view.of(x).astype(float)
    is_blank = view.is_blank(x)
    low, high = np.quantile(values[~is_blank], [0.005, 0.995], method="nearest")
    if low == high:
        low = values.min()
        high = values.max()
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
    values = view.of(sample.x)[~is_blank]
    weights = sample.weights[~is_blank]
    marks = np.quantile(values, [0.25, 0.5, 0.75], weights=weights, method="inverted_cdf")
    step = (float(marks[2] - marks[0]) or 1.0) / 20
    low, middle, high = (view.written(view.rounded(float(mark), step)) for mark in marks)
    return f"{middle} ({low} to {high})" + f", {blanks}" * view.field.has_blanks


def picture(margin: Margin) -> str:
    """Both samples' bars side by side. A number's blanks stand apart, at the right."""
    count = len(margin.labels)
    if count == 0:
        return ""
    has_gap = not margin.is_discrete and margin.labels[-1] == "blank"
    step = (WIDTH - 30 * has_gap) / count
    parts = []
    for at, (label, shares) in enumerate(zip(margin.labels, margin.shares.T, strict=True)):
        left = at * step + 30 * (has_gap and at == count - 1)
        for side, share in enumerate(shares):
            height = HEIGHT * share / margin.shares.max()
            parts.append(
                f'<rect x="{left + (0.1 + 0.4 * side) * step:.1f}" y="{HEIGHT - height:.1f}" '
                f'width="{0.4 * step:.1f}" height="{height:.1f}" fill="{COLORS[side]}">'
                f"<title>{escape(label)} {share:.1%}</title></rect>"
            )
        if margin.is_discrete:
            letters = int(step / (0.55 * TEXT))
            shown = label if len(label) <= letters else label[: letters - 1] + "…" * (letters > 2)
            x = left + step / 2
            anchor = "middle"
        else:
            shown = label
            (x, anchor) = (left + step, "end") if at else (left, "start")
        parts.append(
            f'<text x="{x:.1f}" y="{HEIGHT + TEXT + 2}" text-anchor="{anchor}">'
            f"{escape(shown)}</text>"
        )
    return (
        f'<svg width="{WIDTH}" height="{HEIGHT + TEXT + 6}" font-size="{TEXT}" '
        f'fill="currentColor" role="img">{"".join(parts)}</svg>'
    )
