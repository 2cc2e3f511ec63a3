"""The blocks of features in which the pooled test looks for a shift, each with its prior weight.

`IN_A_NUMBER` and `IN_ALL_COLUMNS` list them. The weights are set with benchmarks/hypothesis.py.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise, product
from typing import NamedTuple, Self

import numpy as np
from jaxtyping import Float
from scipy import sparse, special
from scipy.spatial.distance import cdist

from drrkhs._features import (
    SURFACE_ORDERS,
    SURFACE_WAVES,
    RadialFeatures,
    contrast_axes,
    cosines,
    flat,
    normal_scores,
    octave,
    powers,
    products,
    spread_out,
)
from drrkhs._stats import Resamples
from drrkhs._util import summing
from drrkhs.hypothesis._evidence import Block, Term, average, each_alone, mixture, when_raised

PRIOR = {
    "flag": 0.2, "slope": 0.25, "square": 0.15, "curve": 0.15, "waves": 0.55, "window": 0.45,
    "contrast": 0.14, "product": 0.07, "surface": 1.2, "radial": 0.4, "fine": 0.5, "near": 0.2,
    "ball": 0.25, "cluster": 0.2,
}  # fmt: skip
COMMON = 0.4  # the prior of a shift that all columns share, against one of their own for each
BINS = 4.0  # times the cube root of the rows
ORDERS = 1 + np.arange(40)
CURVES = 2.0, 4.0, 8.0  # how many cosines of the normal score a curve leans on
WAVES = 2.5, 4.0, 6.5, 11.0, 20.0  # the same of the rank, around which waves lie
PAIRS = 200, 5000  # products in one block, and alone
PAIR_CELLS = 2 * 10**7  # rows × the latter
SURFACES = 15
SURFACE_CELLS = 10**6
CENTERS = 120
SHARPNESSES = 0.7, 1.4, 2.8
NEIGHBOURS = 2, 10, 28, 72
NEIGHBOUR_ROWS = 12_000
SMALLEST_BALL = 10
SMALLEST_CLUSTER = 30
TREE_DEPTH = 5
ROUNDS = 6  # of power iteration, and of 2-means


@dataclass(frozen=True)
class Pool:
    """The pooled rows, in the columns that vary.

    Attributes:
        views: The standardised columns: as they are, and as smooth normal scores.
        rarest: The least share of the rows that a window or a cluster may hold.
    """

    x: np.ndarray
    views: Float[np.ndarray, "2 rows columns"]
    labellings: Resamples
    rarest: float

    @cached_property
    def is_number(self) -> np.ndarray:
        return ((self.x != self.x.min(axis=0)) & (self.x != self.x.max(axis=0))).any(axis=0)

    @cached_property
    def scores(self) -> np.ndarray:
        """The exact normal scores of the numbers."""
        return normal_scores(self.x[:, self.is_number])

    @cached_property
    def powers(self) -> list[Block]:
        """For each view: its columns, and then their squares."""
        return [self.block(flat(powers(view.T, 2).swapaxes(0, 1))) for view in self.views]

    def block(self, features: np.ndarray) -> Block:
        return Block.of(features, self.labellings)

    def in_variable(self, columns: np.ndarray) -> np.ndarray:
        """The evidence that the variable with these columns has shifted, by itself."""
        terms: list[Term] = []
        flags = self.x[:, columns[~self.is_number[columns]]]
        if flags.size:  # all have shifted a little, or one of several much
            block = self.block(flags / flags.std(axis=0))
            either = [block.evidence(), block.of_any_one()][: flags.shape[1]]
            terms.append((PRIOR["flag"], average(either)))
        for j in columns[self.is_number[columns]]:
            for block in self.powers:
                terms += _polynomials(block.take(np.array([j, j + self.x.shape[1]])))
            bins = Bins.of(self, j)
            terms += (term for kind in IN_A_NUMBER for term in kind(self, bins))
        return mixture(terms)


def _polynomials(block: Block, share: float = 1.0) -> Iterator[Term]:
    """Of some columns and then their squares, in one of the two views."""
    width = len(block.gram) // 2
    yield share * PRIOR["slope"] / 2, block.evidence(np.repeat([1.0, 0.0], width))
    shapes = np.repeat([[0.0, 1.0], [1.0, 0.25]], width, axis=1)
    yield share * PRIOR["square"] / 2, average(map(block.evidence, shapes))


class Bins(NamedTuple):
    """One number's normal scores, each row's bin, and each bin's count and sums of labels."""

    scores: np.ndarray
    of_row: np.ndarray
    counts: np.ndarray
    sums: np.ndarray

    @classmethod
    def of(cls, pool: Pool, column: int) -> Self:
        """Part way between even in rank and even in value, so that the tails have their own."""
        plain = pool.views[0, :, column]
        scores = pool.scores[:, np.count_nonzero(pool.is_number[:column])]
        places = 0.7 * special.ndtr(scores) + plain / np.ptp(plain) + 0.2 * scores / np.ptp(scores)
        places = (
            (places - places.min()) / np.ptp(places) * (int(BINS * len(plain) ** (1 / 3)) - 1e-3)
        )
        _, of_row, counts = np.unique(places.astype(int), return_inverse=True, return_counts=True)
        return cls(scores, of_row, counts, pool.labellings(summing(of_row, np.ones(len(plain))).T))

    def cosines(self, values: np.ndarray, labellings: Resamples) -> Block:
        waves = cosines(np.bincount(self.of_row, values) / self.counts, ORDERS)
        waves -= (waves @ self.counts / len(values))[:, None]
        gradients = waves.astype(np.float32) @ self.sums
        cubes = (waves * waves * waves) @ self.counts
        return Block.of_sums(waves * self.counts @ waves.T, gradients, cubes, labellings)


def curves(pool: Pool, bins: Bins) -> Iterator[Term]:
    """Smooth functions of the normal score."""
    places = ((bins.scores - bins.scores.min()) / np.ptp(bins.scores) + 0.1) / 1.2
    block = bins.cosines(places, pool.labellings)
    yield PRIOR["curve"], average(block.evidence(np.exp(-((ORDERS / c) ** 2) / 2)) for c in CURVES)


def waves(pool: Pool, bins: Bins) -> Iterator[Term]:
    """Waves over the rank."""
    block = bins.cosines(special.ndtr(bins.scores), pool.labellings)
    yield PRIOR["waves"], average(block.evidence(octave(ORDERS, middle)) for middle in WAVES)


def windows(pool: Pool, bins: Bins) -> Iterator[Term]:
    """Runs of 1, 2, 3, 4, 6, 8, … bins, which overlap by two thirds or more."""
    count = len(bins.counts)
    widths = np.unique(np.round(2 ** np.arange(0, max(np.log2(count) - 1, 0.1), 0.5)).astype(int))
    ends = np.array([(a, a + w) for w in widths for a in range(0, count - w + 1, max(w // 3, 1))])
    shares = np.diff(np.cumsum(np.r_[0, bins.counts])[ends])[:, 0] / len(pool.x)
    is_used = np.minimum(shares, 1 - shares) >= pool.rarest
    if is_used.any():
        starts, stops = ends[is_used].T
        totals = np.cumsum(np.pad(bins.sums, ((1, 0), (0, 0))), axis=0)
        squares = (len(pool.x) * shares * (1 - shares))[is_used]
        cubes = squares * (1 - 2 * shares[is_used])
        each = each_alone(totals[stops] - totals[starts], squares, cubes, pool.labellings)
        yield PRIOR["window"], mixture(zip(np.minimum(stops - starts, 3), each, strict=True))


def polynomials(pool: Pool) -> Iterator[Term]:
    """Means and spreads that have shifted a little in every column, or alike in all."""
    for view, block in zip(pool.views, pool.powers, strict=True):
        yield from _polynomials(block)
        yield from _polynomials(pool.block(powers(view.T, 2).sum(axis=0).T), COMMON)


def contrasts(pool: Pool) -> Iterator[Term]:
    """A shift of the means that is large for the spread in its own direction."""
    plain = pool.views[0]
    axes = contrast_axes(plain.T @ plain / len(plain), 1e-4)
    yield PRIOR["contrast"], pool.block(plain @ axes).evidence()


def likely_pairs(normal: np.ndarray) -> np.ndarray:
    """Pairs of columns, from the most to the least related in the pooled rows.

    Correlations that cancel between the samples still relate the columns' squares.
    """
    left, right = np.triu_indices(normal.shape[1], 1)
    squares = normal**2 - np.mean(normal**2, axis=0)
    related = (normal.T @ normal) ** 2 + (squares.T @ squares) ** 2 / 4
    order = np.argsort(-related[left, right], kind="stable")
    return np.array([left, right]).T[order[: np.clip(PAIR_CELLS // len(normal), *PAIRS)]]


def correlations(pool: Pool) -> Iterator[Term]:
    """Those of many pairs have shifted a little, or that of one pair much."""
    pairs = likely_pairs(pool.views[1])
    columns = pool.views[1].T.astype(np.float32)
    for start in range(0, len(pairs), PAIRS[0]):
        left, right = pairs[start : start + PAIRS[0]].T
        block = pool.block((columns[left] * columns[right]).T)
        if start == 0:
            yield PRIOR["product"], block.evidence()
        yield PRIOR["product"] * len(left) / len(pairs), block.of_any_one()


def surfaces(pool: Pool) -> Iterator[Term]:
    """Waves over the ranks of two numbers."""
    octaves = [octave(SURFACE_ORDERS, middle) for middle in SURFACE_WAVES]
    terms = []
    for pair in likely_pairs(pool.scores)[: np.clip(SURFACE_CELLS // len(pool.x), 1, SURFACES)]:
        ranks = special.ndtr(pool.scores.T[pair]).astype(np.float32)
        block = pool.block(flat(products(*cosines(ranks, SURFACE_ORDERS))))
        for a, b in product(octaves, repeat=2):
            terms.append((1.0 if a is b else 0.2, block.evidence(np.kron(a, b))))
    if terms:
        yield PRIOR["surface"] * (2 / pool.scores.shape[1]) ** 0.5, mixture(terms)


def radial(pool: Pool) -> Iterator[Term]:
    """Kernels as wide as the sample, and others as narrow as the gaps between their centres."""

    def evidence(points: np.ndarray, centers: np.ndarray, sharpness: float) -> np.ndarray:
        return pool.block(RadialFeatures.of(centers, sharpness)(points)).evidence()

    plain, normal = pool.views
    centers = spread_out(normal, CENTERS)
    sharpnesses = np.divide(SHARPNESSES, normal.shape[1] ** 0.5)
    yield PRIOR["radial"], average(evidence(normal, centers, each) for each in sharpnesses)
    centers = spread_out(plain, CENTERS)
    if len(centers) > 1:
        gap = np.median(np.partition(cdist(centers, centers), 1, axis=1)[:, 1])
        yield PRIOR["fine"], average(evidence(plain, centers, s / gap) for s in (0.8, 2.0))


def neighbours(pool: Pool) -> Iterator[Term]:
    """Rows share their nearest neighbours' labels: everywhere (Schilling, 1986), or in one ball."""
    rows = len(pool.x)
    if not pool.labellings.is_plain or rows > NEIGHBOUR_ROWS:
        return
    ((blocks, labels),) = pool.labellings.parts
    own = blocks.T @ labels
    nearest = _nearest(pool.views[0], min(NEIGHBOURS[-1], rows // 2))
    around = np.zeros_like(own)
    everywhere = []
    somewhere = []
    for last, count in pairwise(np.unique(np.minimum([0, *NEIGHBOURS], nearest.shape[1]))):
        added = nearest[:, last:count]
        graph = np.ones(added.size, np.float32), added.ravel(), np.arange(rows + 1) * added.shape[1]
        around += sparse.csr_array(graph, (rows, rows)) @ own
        agreement = np.einsum("ij,ij->j", around, own, dtype=float)
        everywhere.append(when_raised(agreement, 1e-3 * rows**0.5))
        if count >= SMALLEST_BALL:
            balls = (around + own)[:: 1 + count // SMALLEST_BALL]
            squares = np.full(len(balls), (count + 1) * (1 - count / rows))
            somewhere.append(average(each_alone(balls, squares, squares, pool.labellings)))
    yield PRIOR["near"], average(everywhere)
    if somewhere:
        yield PRIOR["ball"], average(somewhere)


def _nearest(points: np.ndarray, count: int) -> np.ndarray:
    squares = np.sum(points**2, axis=1)
    found = []
    for rows in np.array_split(np.arange(len(points)), 1 + len(points) // 256):
        distances = squares - 2 * points[rows] @ points.T
        distances[np.arange(len(rows)), rows] = np.inf
        near = np.argpartition(distances, count - 1, axis=1)[:, :count]
        order = np.argsort(np.take_along_axis(distances, near, axis=1), axis=1)
        found.append(np.take_along_axis(near, order, axis=1))
    return np.concatenate(found)


def clusters(pool: Pool) -> Iterator[Term]:
    """One cluster has grown, moved or spread: in any level of a tree of 2-means splits."""
    points = pool.views[0]
    fewest = max(SMALLEST_CLUSTER, pool.rarest * len(points))
    level = [np.arange(len(points))]
    evidences = []
    for _ in range(TREE_DEPTH):
        level = [at[half] for at in level for half in _halves(points[at]) if half.sum() >= fewest]
        if not level:
            break
        values = np.concatenate([_shapes(points[at]).ravel() for at in level])
        members = [at for at in level for _ in range(3)]
        starts = np.cumsum([0, *map(len, members)])
        features = sparse.csr_array(
            (values, np.hstack(members), starts), (len(members), len(points))
        )
        mean, square, cube = (features.power(k).sum(axis=1) / len(points) for k in (1, 2, 3))
        squares = len(points) * (square - mean**2)
        cubes = len(points) * (cube - 3 * mean * square + 2 * mean**3)
        gradients = pool.labellings(features.T)
        evidences.append(average(each_alone(gradients, squares, cubes, pool.labellings)))
    if evidences:
        yield PRIOR["cluster"], average(evidences)


def _main_axis(centred: np.ndarray) -> np.ndarray:
    """Nearly: power iterations from the farthest row."""
    axis = centred[np.sum(centred**2, axis=1).argmax()]
    for _ in range(ROUNDS):
        axis = centred @ axis @ centred
        axis /= np.linalg.norm(axis) + 1e-30
    return axis


def _halves(points: np.ndarray) -> list[np.ndarray]:
    centred = points - points.mean(axis=0)
    is_first = centred @ _main_axis(centred) > 0
    for _ in range(ROUNDS):
        if is_first.all() or not is_first.any():
            return []
        first, second = (side @ centred / side.sum() for side in (is_first, ~is_first))
        is_first = centred @ (first - second) > (first @ first - second @ second) / 2
    return [is_first, ~is_first]


def _shapes(points: np.ndarray) -> np.ndarray:
    """Of a cluster's rows: a constant, the place along its main axis, and the squared radius."""
    centred = points - points.mean(axis=0)
    radii = np.sum(centred**2, axis=1)
    shapes = np.array([centred @ _main_axis(centred), np.minimum(radii, 5 * radii.mean())])
    shapes -= shapes.mean(axis=1, keepdims=True)
    return np.r_[[np.ones(len(points))], shapes / (shapes.std(axis=1, keepdims=True) + 1e-6)]


IN_A_NUMBER = curves, waves, windows
IN_ALL_COLUMNS = polynomials, contrasts, correlations, surfaces, radial, neighbours, clusters
