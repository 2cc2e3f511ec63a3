"""The evidence of shifts that involve several columns."""

from collections.abc import Iterator
from itertools import product

import numpy as np
from scipy import sparse, special
from scipy.spatial.distance import cdist

from drrkhs._pooled.evidence import Products, alone, average, band, mixture, tamed
from drrkhs._pooled.one_field import Term
from drrkhs._pooled.radial_features import RadialFeatures, spread_out
from drrkhs._pooled.relabelling import Relabellings

# Set with benchmarks/hypothesis.py.
PRIOR = {
    "contrast": 0.14,
    "product": 0.07,
    "surface": 1.2,
    "radial": 0.4,
    "fine": 0.5,
    "near": 0.2,
    "ball": 0.25,
}
PAIRS, PAIR_CELLS = (200, 5000), 2 * 10**7  # products in one term, and alone; rows × the latter
SURFACES, SURFACE_CELLS = 15, 10**6
SURFACE_COSINES, SURFACE_WAVES = 9, (1.7, 3.7, 7.0)
CENTERS, SHARPNESSES = 120, (0.7, 1.4, 2.8)
NEIGHBOURS, SMALLEST_BALL, NEIGHBOUR_ROWS = (2, 10, 28, 72), 10, 12_000


def contrasts(plain: np.ndarray, labellings: Relabellings) -> Term:
    """A shift of the means that is large for the spread in its own direction."""
    spectrum, axes = np.linalg.eigh(plain.T @ plain / len(plain))
    whitened = plain @ (axes * np.abs(spectrum) / (np.abs(spectrum) + 1e-4) ** 1.5)
    return PRIOR["contrast"], Products.of(whitened, labellings).evidence()


def likely_pairs(normal: np.ndarray) -> np.ndarray:
    """Pairs of columns, from the most to the least related in the pooled rows.

    Correlations that cancel between the samples still relate the columns' squares.
    """
    left, right = np.triu_indices(normal.shape[1], 1)
    squares = normal**2 - np.mean(normal**2, axis=0)
    related = (normal.T @ normal) ** 2 + (squares.T @ squares) ** 2 / 4
    order = np.argsort(-related[left, right], kind="stable")
    return np.array([left, right]).T[order[: np.clip(PAIR_CELLS // len(normal), *PAIRS)]]


def products(normal: np.ndarray, pairs: np.ndarray, labellings: Relabellings) -> Iterator[Term]:
    """The correlations of many pairs have shifted a little, or that of one pair much."""
    columns, size = normal.T.astype(np.float32), PAIRS[0]
    for start in range(0, len(pairs), size):
        left, right = pairs[start : start + size].T
        these = Products.of((columns[left] * columns[right]).T, labellings)
        if start == 0:
            yield PRIOR["product"], these.evidence()
        each = alone(these.gradients, np.diag(these.gram), np.zeros(len(left)), labellings)
        yield PRIOR["product"] * len(left) / len(pairs), average(each)


def surfaces(scores: np.ndarray, pairs: np.ndarray, labellings: Relabellings) -> Term:
    """Waves over the ranks of two numbers."""
    orders, evidences = np.arange(1, 1 + SURFACE_COSINES, dtype=np.float32), []
    bands = [band(orders, middle) for middle in SURFACE_WAVES]
    for pair in pairs[: np.clip(SURFACE_CELLS // len(scores), 1, SURFACES)]:
        a, b = np.cos(np.pi * special.ndtr(scores.T[pair, :, None]).astype(np.float32) * orders)
        waves = Products.of((a[:, :, None] * b[:, None]).reshape(len(a), -1), labellings)
        for i, j in product(range(len(bands)), repeat=2):
            weight = 1.0 if i == j else 0.2
            evidences.append((weight, waves.evidence(np.kron(bands[i], bands[j]))))
    return PRIOR["surface"] * (2 / scores.shape[1]) ** 0.5, mixture(evidences)


def radial(views: np.ndarray, labellings: Relabellings) -> Iterator[Term]:
    """Kernels as wide as the sample, and others as narrow as the gaps between their centres."""

    def evidence(points: np.ndarray, centers: np.ndarray, sharpness: float) -> np.ndarray:
        return Products.of(RadialFeatures.of(centers, sharpness)(points), labellings).evidence()

    (plain, normal), unit = views, views.shape[2] ** -0.5
    centers = spread_out(normal, CENTERS)
    yield PRIOR["radial"], average(evidence(normal, centers, s * unit) for s in SHARPNESSES)
    if len(centers := spread_out(plain, CENTERS)) > 1:
        gap = np.median(np.partition(cdist(centers, centers), 1, axis=1)[:, 1])
        yield PRIOR["fine"], average(evidence(plain, centers, s / gap) for s in (0.8, 2.0))


def neighbours(points: np.ndarray, labellings: Relabellings) -> Iterator[Term]:
    """Rows share their nearest neighbours' labels: everywhere (Schilling, 1986), or in one ball."""
    ((summing, labels),), rows = labellings.parts, len(points)
    nearest, everywhere, somewhere = _nearest(points, min(NEIGHBOURS[-1], rows // 2)), [], []
    own = summing.T @ labels
    around, last = np.zeros_like(own), 0
    for count in np.unique(np.minimum(NEIGHBOURS, nearest.shape[1])):
        added = nearest[:, last:count]
        graph = np.ones(added.size, np.float32), added.ravel(), np.arange(rows + 1) * added.shape[1]
        around, last = around + sparse.csr_array(graph, (rows, rows)) @ own, count
        agreement = np.einsum("ij,ij->j", around, own, dtype=float)
        # The mean and the spread are those of all labellings, which keeps them exchangeable.
        z = (agreement - agreement.mean()) / (agreement.std() + 1e-3 * rows**0.5)
        skew = np.mean(np.clip(z, -4, 4) ** 3, keepdims=True)
        z = tamed(z[None], np.ones(1), np.maximum(skew, 0))[0]
        everywhere += [size * z - size**2 / 2 for size in (2, 4)]
        if count >= SMALLEST_BALL:
            balls = (around + own)[:: 1 + count // SMALLEST_BALL]
            squares = np.full(len(balls), (count + 1) * (1 - count / rows))
            somewhere.append(average(alone(balls, squares, squares, labellings)))
    yield PRIOR["near"], average(everywhere)
    if somewhere:
        yield PRIOR["ball"], average(somewhere)


def _nearest(points: np.ndarray, count: int) -> np.ndarray:
    squares, found = np.sum(points**2, axis=1), []
    for rows in np.array_split(np.arange(len(points)), 1 + len(points) // 256):
        distances = squares - 2 * points[rows] @ points.T
        distances[np.arange(len(rows)), rows] = np.inf
        near = np.argpartition(distances, count - 1, axis=1)[:, :count]
        order = np.argsort(np.take_along_axis(distances, near, axis=1), axis=1)
        found.append(np.take_along_axis(near, order, axis=1))
    return np.concatenate(found)
