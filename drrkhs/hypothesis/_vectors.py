"""Where the pooled test looks for a shift in a long vector, on the learnt kernel's own features."""

from collections.abc import Iterator
from typing import Any, NamedTuple, Self

import numpy as np

from drrkhs._data import Encoding
from drrkhs._features import COLUMN_ORDERS, RadialFeatures, Vector, rough_ranks, spread_out
from drrkhs._learn import LONG
from drrkhs._stats import Resamples
from drrkhs._util import in_numpy
from drrkhs.hypothesis import _blocks
from drrkhs.hypothesis._evidence import Term, average, each_alone, mixture, when_raised

PRIOR = {"leading": 0.8, "thin": 0.5, "column": 0.2}  # beside those of the blocks on the components
LEADING = 8, 32
MOST_NUMBERS = 128  # more plain numbers are tested as a vector alone, and not each in every way
CHEAPER = 5  # so many of a long vector's columns take as much time and memory as one other


def hidden_columns(encoding: Encoding) -> list[int]:
    """Those that are only looked at as parts of their vectors."""
    numbers, *vectors = encoding.vectors
    hidden = [vector for vector in vectors if len(vector) > LONG]
    hidden += [numbers] * (len(numbers) > MOST_NUMBERS)
    return [column for vector in hidden for column in vector]


def tested_width(encoding: Encoding) -> int:
    """As how many ordinary columns the encoded ones count."""
    hidden = len(hidden_columns(encoding))
    return len(encoding.owners) - hidden + hidden // CHEAPER


class Parts(NamedTuple):
    """Of a vector, each with a row for each point. All axes are kept: no rows are new here."""

    coordinates: np.ndarray
    components: np.ndarray
    rest: np.ndarray
    summaries: np.ndarray

    @classmethod
    def of(cls, x: Any, units: Any) -> Self:
        weights: Any = np.full(len(x), 1 / len(x), x.dtype)
        with in_numpy():
            vector = Vector.of(x, weights, units.astype(x.dtype), most_bias=np.inf)
            coordinates = vector.coordinates(x)
            parts = coordinates, *vector.rotated(coordinates)[:2], vector.summaries(coordinates)
        return cls(*(np.asarray(part).T for part in parts))


def in_vector(parts: Parts, labellings: Resamples, rarest: float) -> tuple[np.ndarray, np.ndarray]:
    """The evidence that the vector has shifted, and that each coordinate has by itself."""
    spreads = parts.coordinates.std(axis=0)
    ranks = rough_ranks(parts.coordinates, spreads)
    singly = []
    thin = [_thinly(labellings(parts.rest - parts.rest.mean(axis=0)))]
    for order in COLUMN_ORDERS:
        wave = np.cos(np.float32(np.pi * order) * ranks)
        wave -= wave.mean(axis=0)
        sums = labellings(wave)
        squares = wave**2
        singly.append(
            each_alone(sums, squares.sum(0), np.einsum("ij,ij->j", squares, wave), labellings)
        )
        if order <= 2:  # the means, and the spreads
            thin.append(_thinly(sums))
    by_column = average(singly)
    terms = [(PRIOR["thin"], average(thin)), (PRIOR["column"], average(by_column))]
    return mixture([*terms, *_in_components(parts.components, labellings, rarest)]), by_column


def _thinly(sums: np.ndarray) -> np.ndarray:
    """That very many features have each shifted a little."""
    squares = np.einsum("ij,ij->j", sums, sums, dtype=float)
    return when_raised(squares, 1e-6 * squares.mean() + 1e-20)


def _in_components(components: np.ndarray, labellings: Resamples, rarest: float) -> Iterator[Term]:
    """The plain view keeps their sizes, so that distances are those between the vectors."""
    spreads = components.std(axis=0, dtype=float)
    x = components[:, spreads > 1e-3].astype(float)
    if x.shape[1] < 2:
        return
    pool = _blocks.Pool(x, np.stack([x / x.std(), x / x.std(axis=0)]), labellings, rarest)
    for kind in _blocks.polynomials, _blocks.correlations, _blocks.neighbours, _blocks.clusters:
        yield from kind(pool)
    radial = []
    for count in LEADING:
        points = x[:, :count] / np.linalg.norm(x[:, :count].std(axis=0))
        centers = spread_out(points, _blocks.CENTERS)
        radial += [RadialFeatures.of(centers, each)(points) for each in _blocks.SHARPNESSES[1:]]
    yield PRIOR["leading"], average(pool.block(features).evidence() for features in radial)
