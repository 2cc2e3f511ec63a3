"""The evidence that one cluster of rows has grown, moved or spread."""

import numpy as np
from scipy import sparse

from drrkhs._pooled.evidence import alone, average
from drrkhs._pooled.one_field import Term
from drrkhs._pooled.relabelling import Relabellings

PRIOR = 0.2
DEPTH, FEWEST_ROWS, ROUNDS = 5, 30, 6


def clusters(points: np.ndarray, labellings: Relabellings, rarest: float) -> list[Term]:
    """Over a tree of 2-means splits, each of whose levels is as likely as another."""
    fewest, level, evidences = max(FEWEST_ROWS, rarest * len(points)), [np.arange(len(points))], []
    for _ in range(DEPTH):
        level = [
            rows[half] for rows in level for half in _halves(points[rows]) if half.sum() >= fewest
        ]
        if not level:
            break
        blocks = [_features(points[rows]) for rows in level]
        values = [feature for block in blocks for feature in block]
        members = [rows for rows, block in zip(level, blocks, strict=True) for _ in block]
        starts = np.cumsum([0, *map(len, members)])
        features = sparse.csr_array(
            (np.concatenate(values), np.concatenate(members), starts), (len(values), len(points))
        )
        mean, square, cube = (features.power(k).sum(axis=1) / len(points) for k in (1, 2, 3))
        squares = len(points) * (square - mean**2)
        cubes = len(points) * (cube - 3 * mean * square + 2 * mean**3)
        evidences.append(average(alone(labellings(features.T), squares, cubes, labellings)))
    return [(PRIOR, average(evidences))] if evidences else []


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


def _features(points: np.ndarray) -> np.ndarray:
    """Of a cluster's rows: a constant, the place along its main axis, and the squared radius."""
    centred = points - points.mean(axis=0)
    radii = np.sum(centred**2, axis=1)
    shapes = np.array([centred @ _main_axis(centred), np.minimum(radii, 5 * radii.mean())])
    shapes -= shapes.mean(axis=1, keepdims=True)
    return np.r_[[np.ones(len(points))], shapes / (shapes.std(axis=1, keepdims=True) + 1e-6)]
