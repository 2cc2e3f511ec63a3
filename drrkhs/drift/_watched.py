"""The features that a monitor watches. They are fixed on rows that it compares with nothing.

Fitted rows look more typical than new ones, which would pass for a change.
"""

from collections import Counter
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
from scipy import special

from drrkhs._data import Column, Encoding, Table, encoding_of, parsed
from drrkhs._features import Marginal, RadialFeatures, cosines, flat, radial_profile, spread_out
from drrkhs._util import by_products
from drrkhs.hypothesis._blocks import likely_pairs

PRIOR = {
    "mean": 1.0, "spread": 0.7, "wave": 0.3, "flag": 0.7, "pair": 0.7, "summary": 1.5, "bump": 0.3,
    "means": 1.5, "contrasts": 0.7, "spreads": 0.4, "products": 0.6, "radial": 0.5,
}  # fmt: skip
CATEGORIES = 48  # of a column have flags of their own
KNOTS = 24
FARTHEST = 4.0  # normal score
ORDERS = np.array([3, 4, 6])  # cosines of each column's rank, past its mean and spread
COMPONENTS = 128
LEADING = 20  # the components whose products are watched together
PAIRS = 500
WAVES = 64  # with more numbers, single ones are watched for their mean and spread alone
CENTERS = 32
NEIGHBOURS = 128
SHARPNESS = 1.4


class Family(NamedTuple):
    """Features of shape (rows, blocks, features), and how a `Scan` is to weigh them."""

    features: np.ndarray
    priors: np.ndarray
    is_whitened: bool = False


def open_encoding(table: Table, aside: np.ndarray) -> tuple[Encoding, list[str]]:
    """One in which any cell may be blank, and a category that the rows `aside` lack is rare."""
    table = replace(table, columns={name: _open(c) for name, c in table.columns.items()})
    encoding, notes = encoding_of(table, np.dtype(np.float32))  # so either float type reads alike
    fields = []
    columns = encoding.columns(table, np.ones(len(table), bool))
    for field, column in zip(encoding.fields, columns, strict=True):
        if field.kind == "category":
            tally = Counter(column.take(aside).present)
            common = tuple(label for label, _ in tally.most_common(CATEGORIES))
            field = replace(field, categories=common, has_rare=True, rare=())
        fields.append(replace(field, has_blanks=True))
    return replace(encoding, fields=tuple(fields), dtype="float64"), notes


def _open(column: Column) -> Column:
    """A few texts that all spell numbers, as grades do, may yet be joined by one that does not.

    So they stay categories, unless only a word for a blank has made them text.
    """
    are_few = column.is_text and len(set(column.values)) <= min(CATEGORIES, len(column.values) / 4)
    if are_few and np.array_equal(parsed(column).missing, column.missing):
        return replace(column, is_text=False)
    return column


@dataclass(frozen=True)
class Watched:
    """Maps encoded rows to families of features.

    Attributes:
        is_value: For each encoded column, whether it is no flag.
        blanks: For each value, the column of its flag for a blank.
        ends: The least and the largest of each value.
        center, gains: Standardise the normal scores and the flags, which gives the points. A
            column that did not vary has no gain.
        axes: From the points to their leading principal components.
        spreads: Of those, raised by what so few rows cannot resolve.
        pairs: Of the points' columns.
        landmarks: Some rows' components. The first are the centres of `radial`.
    """

    is_value: np.ndarray
    blanks: np.ndarray
    marginal: Marginal
    ends: np.ndarray
    center: np.ndarray
    gains: np.ndarray
    axes: np.ndarray
    spreads: np.ndarray
    pairs: np.ndarray
    landmarks: np.ndarray
    radial: RadialFeatures

    @classmethod
    def of(cls, x: np.ndarray, encoding: Encoding) -> Self:
        is_value = encoding.is_value
        blanks = np.array([place.stop - 1 for place in encoding.slices])[encoding.owners[is_value]]
        values = x[:, is_value]
        for j, is_filled in enumerate(x.T[blanks] == 0):
            values[:, j] = np.resize(values[is_filled, j], len(x))
        marginal = Marginal.of(values, KNOTS)
        scores = _scores(x, is_value, blanks, marginal)
        center = scores.mean(axis=0)
        # A rare flag at unit variance would put its rows far from all others.
        gains = (np.ptp(scores, axis=0) > 0) / np.maximum(scores.std(axis=0), 0.25)
        gains[gains.argmax()] += not gains.any()
        points = ((scores - center) * gains)[:, gains > 0]

        _, sizes, axes = np.linalg.svd(points / len(x) ** 0.5, full_matrices=False)
        axes = axes[:COMPONENTS].T
        spreads = np.sqrt(sizes[:COMPONENTS] ** 2 + 0.01 + 0.5 * len(axes.T) / len(x))
        landmarks = spread_out(points @ axes, NEIGHBOURS)
        radial = RadialFeatures.of(landmarks[:CENTERS], SHARPNESS / np.linalg.norm(spreads), float)
        pairs = likely_pairs(points[:, :PAIRS])[:PAIRS].T
        ends = np.array([values.min(axis=0), values.max(axis=0)])
        return cls(
            is_value, blanks, marginal, ends, center, gains, axes, spreads, pairs, landmarks, radial
        )

    def __call__(self, x: np.ndarray) -> list[Family]:
        scores = _scores(x, self.is_value, self.blanks, self.marginal)
        points = ((scores - self.center) * self.gains)[:, self.gains > 0]
        numbers = scores[:, self.is_value]
        components = points @ self.axes
        white = components / self.spreads
        values = np.where(x[:, self.blanks] > 0, np.nan, x[:, self.is_value])
        squares = by_products(components, self.landmarks)[0] / np.sum(self.spreads**2)
        few = numbers[:, : WAVES * (numbers.shape[1] <= WAVES)]
        singles = {
            "mean": np.c_[numbers, white[:, :LEADING]],
            "spread": np.c_[numbers**2, white[:, :LEADING] ** 2],
            "wave": flat(cosines(special.ndtr(few.T), ORDERS)),
            "flag": np.c_[x[:, ~self.is_value], values < self.ends[0], values > self.ends[1]],
            "pair": points[:, self.pairs[0]] * points[:, self.pairs[1]],
            "summary": _summaries(points, components, white, squares.min(axis=1)),
            "bump": radial_profile(16 * squares[:, : 2 * CENTERS]),
        }
        priors = [np.full(len(a.T), PRIOR[name] / max(len(a.T), 1)) for name, a in singles.items()]
        left, right = np.triu_indices(min(white.shape[1], LEADING))
        blocks = {
            "means": components,
            "contrasts": components,
            "spreads": points**2
            if points.shape[1] <= 2 * LEADING
            else white[:, : 2 * LEADING] ** 2,
            "products": white[:, left] * white[:, right] / np.sqrt(1 + (left == right)),
            "radial": self.radial(components),
        }
        return [
            Family(np.hstack(list(singles.values()))[:, :, None], np.concatenate(priors)),
            *(
                Family(block[:, None], np.array([PRIOR[name]]), name == "contrasts")
                for name, block in blocks.items()
            ),
        ]


def _scores(
    x: np.ndarray, is_value: np.ndarray, blanks: np.ndarray, marginal: Marginal
) -> np.ndarray:
    """Encoded rows with each value as its normal score, or 0 if it is blank."""
    scores = x.copy()
    if is_value.any():
        normal = marginal(x[:, is_value]).clip(-FARTHEST, FARTHEST)
        scores[:, is_value] = np.where(x[:, blanks] > 0, 0, normal)
    return scores


def _summaries(
    points: np.ndarray, components: np.ndarray, white: np.ndarray, nearest: np.ndarray
) -> np.ndarray:
    """What all columns share, and how unusual a row is. High powers single out a few strays."""
    common = points.sum(axis=1) / points.shape[1] ** 0.5
    length = np.mean(points**2, axis=1)
    rest = length - np.sum(components**2, axis=1) / points.shape[1]
    radii = np.column_stack([length, np.mean(white**2, axis=1), nearest, rest])
    return np.c_[common, common**2, radii, radii**4]
