"""Test a stretch of rows for any change, by permuting short runs of them; and place it."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import optimize, sparse, special

from drrkhs._features import (
    RadialFeatures,
    cosines,
    flat,
    inverse_root,
    normal_scores,
    spread_out,
    winsorized,
)
from drrkhs._stats import Ridge, left_out_residuals, monte_carlo_pvalue, tail_pvalue
from drrkhs._util import summing
from drrkhs.drift._memory import Blocks

SPARSE = [0, 2, 3, 4]  # the families in which one feature may change alone
WIDEST = 12  # the principal components whose products are taken
NARROWEST = 4
CENTERS = 48
SHARPNESS = 2.0
ORDERS = np.array([3, 4, 5])  # cosines of each column's rank, past its mean and spread
SHORTEST = 5  # rows of a segment
PENALTIES = np.geomspace(1e-3, 30, 8)  # over a feature's mean sum of squares
MOST_RUNS = 4096
MOST_CELLS = 256
FEWEST_RUNS = 8
PERMUTATIONS = 39, 160  # the second lot only if the first leaves it open
TAILS = 0.02
SPLITS = 1.0  # added to the score of a single split, the commonest kind of change


def families(x: np.ndarray) -> list[np.ndarray]:
    """Centred blocks for means, contrasts, spreads, dependence, and single and joint shapes."""
    z = normal_scores(x[:, np.ptp(x, axis=0) > 0]).astype(np.float32)
    rows, width = z.shape
    waves = flat(cosines(special.ndtr(z.T), ORDERS)) * 2**0.5
    z -= z.mean(axis=0)
    white = _whitened(z, 0.02 + width / rows)
    some = white if width <= WIDEST + NARROWEST else white[:, np.r_[:NARROWEST, -WIDEST:0]]
    left, right = np.triu_indices(some.shape[1])
    pairs = some[:, left] * some[:, right] * np.where(left == right, 0.5**0.5, 1).astype(z.dtype)
    centers = spread_out(z, CENTERS).astype(float)
    radial = RadialFeatures.of(centers, SHARPNESS / np.sqrt(np.sum(z**2) / rows))(z)
    radial -= radial.mean(axis=0)
    shape = _whitened(radial, (0.1 + 10 / rows) * np.sum(radial**2) / radial.size)
    centred = (block - block.mean(axis=0) for block in (z**2 / 2**0.5, pairs, waves))
    return [z, white, *centred, shape]


def inherited(values: np.ndarray) -> list[np.ndarray]:
    """For each family, a value for each feature: its column's, or the largest if it mixes them."""
    mixed = values.max(keepdims=True)
    return [values, mixed, values, mixed, np.repeat(values, len(ORDERS)), mixed]


def _whitened(centred: np.ndarray, floor: float) -> np.ndarray:
    covariance = (centred.T @ centred).astype(float) / len(centred)
    return centred @ inverse_root(covariance, floor + 1e-12).astype(centred.dtype)


def located(x: np.ndarray, split: int) -> int:
    """The split that best separates the leave-one-out scores of a classifier of the two sides."""
    rows = len(x)
    splits = np.arange(SHORTEST, rows - SHORTEST + 1)
    fits = list(map(_leave_one_out, families(x)))
    split = int(np.clip(split, splits[0], splits[-1]))
    for _ in range(3):
        labels = (np.arange(rows) < split) - split / rows
        predictions = np.column_stack([fit(labels.astype(np.float32)) for fit in fits])
        scores = np.clip(predictions @ optimize.nnls(predictions, labels)[0], labels[-1], labels[0])
        cusum = np.cumsum(scores - scores.mean())[splits - 1] / np.sqrt(splits * (rows - splits))
        if cusum.max() <= 0 or split == splits[cusum.argmax()]:
            break
        split = int(splits[cusum.argmax()])
    return split


def _leave_one_out(features: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
    """From labels to each row's prediction by the others, at the best of the penalties."""
    ridge = Ridge.of((features.T @ features).astype(float))
    penalties = PENALTIES * (ridge.spectrum.mean() + 1e-6)
    hat = np.minimum(ridge.leverages(features, penalties), 0.99)

    def predictions(y: np.ndarray) -> np.ndarray:
        fitted = features @ ridge.slopes(y @ features, penalties).astype(y.dtype)
        residuals = left_out_residuals(y[:, None] - fitted, hat)
        return y - residuals[:, np.sum(residuals**2, axis=0).argmin()]

    return predictions


class Scan(NamedTuple):
    """The p-value, the rows that differ most from the others, and the best single split."""

    pvalue: float
    window: tuple[int, int]
    split: int


def scan(x: np.ndarray, blocks: Blocks, level: float, rng: np.random.Generator) -> Scan:
    """Runs are as long as the `blocks` at least. A p-value far above `level` is rough."""
    rows = len(x)
    count = min(rows // blocks.length, MOST_RUNS)
    if count < FEWEST_RUNS:
        return Scan(1.0, (0, rows), rows // 2)
    edges = np.arange(count + 1) * rows // count
    runs = summing(np.repeat(np.arange(count), np.diff(edges)), np.ones(rows, np.float32))
    sums = [runs @ family for family in families(x)]
    if np.any(blocks.scales != 1):
        varies = np.ptp(x, axis=0) > 0
        # Ranks would shrink any step to the size of the slow noise.
        sums[0] = runs @ winsorized(x[:, varies], TAILS).astype(np.float32)
        filters = inherited(blocks.correlations[varies]), inherited(blocks.scales[varies])
        sums = list(map(partial(_innovations, _predecessors(edges, blocks.steps)), sums, *filters))
    windows = _Windows(sums, np.diff(edges))
    observed = windows.gains(np.arange(count))
    maxima = [windows.maxima(observed)]
    for lot in PERMUTATIONS:
        maxima += [windows.maxima(windows.gains(rng.permutation(count))) for _ in range(lot)]
        scores = _standardized(np.array(maxima))
        overall = scores.max(axis=(1, 2))
        pvalue = monte_carlo_pvalue(overall[0] - 1e-4, overall[1:])
        if pvalue > 4 * level + 0.1:
            break
    if pvalue * len(overall) < 1.5:
        pvalue = tail_pvalue(overall[0], overall[1:])

    def best(kind: int) -> np.ndarray:
        members = slice(*windows.kinds[kind : kind + 2])
        at = members.start + observed[members, scores[0, kind].argmax()].argmax()
        return edges[windows.cells[[windows.starts[at], windows.stops[at]]]]

    start, stop = best(int(scores[0].max(axis=1).argmax())).tolist()
    return Scan(float(pvalue), (start, stop), int(best(0)[1]))


def _predecessors(edges: np.ndarray, steps: np.ndarray) -> np.ndarray:
    """The run before each, or itself at the start and at a step, which would swamp the others."""
    steps_before = np.searchsorted(np.sort(steps), edges)
    return np.arange(len(edges) - 1) - np.r_[False, steps_before[2:] == steps_before[:-2]]


def _innovations(
    before: np.ndarray, sums: np.ndarray, correlations: np.ndarray, scales: np.ndarray
) -> np.ndarray:
    left = ((sums - correlations * sums[before]) / scales).astype(sums.dtype)
    return left - left.mean(axis=0)


class _Windows:
    """Every split of the cells, and windows of 2, 4, 8, … cells. Each of those is a kind."""

    def __init__(self, sums: list[np.ndarray], sizes: np.ndarray) -> None:
        self.sums = np.hstack([*sums, sizes[:, None].astype(np.float32)])
        self.ends = np.cumsum([0, *(family.shape[1] for family in sums)])
        count = min(len(sizes), MOST_CELLS)
        self.cells = np.arange(count + 1) * len(sizes) // count
        spans = [np.c_[np.zeros(count - 1, int), np.arange(1, count)]]
        for width in (2**power for power in range(1, int(np.log2(count)))):
            if width * sizes.sum() >= 6 * count:
                spans.append(
                    np.add.outer(np.arange(1, count - width, max(width // 4, 1)), [0, width])
                )
        self.kinds = np.cumsum([0, *map(len, spans)])
        self.starts, self.stops = np.concatenate(spans).T

    def gains(self, order: np.ndarray) -> np.ndarray:
        """For each window: each family's squared contrast, and some families' largest term."""
        cells = sparse.csr_array((np.ones(len(order), np.float32), order, np.r_[0, self.cells]))
        totals = np.cumsum(cells @ self.sums, axis=0)
        inside = totals[self.stops] - totals[self.starts]
        squares = inside[:, :-1] ** 2
        rows = inside[:, -1:]
        dense = np.add.reduceat(squares, self.ends[:-1], axis=1)
        sparsest = np.maximum.reduceat(squares, self.ends[:-1], axis=1)[:, SPARSE]
        # The few added rows keep a lone outlier at an end from setting the threshold.
        return np.hstack([dense, sparsest]) / (rows * (1 - rows / totals[-1, -1]) + 3)

    def maxima(self, gains: np.ndarray) -> np.ndarray:
        return np.sqrt(np.maximum.reduceat(gains, self.kinds[:-1]))


def _standardized(maxima: np.ndarray) -> np.ndarray:
    """Each kind and family on one scale. The true order counts like any other, which is exact."""
    middle, high = np.quantile(maxima, [0.5, 0.9], axis=0)
    scores = 2 * (maxima - middle) / (high - middle + 0.05 * middle + 1e-6)
    scores[:, 0] += SPLITS
    return scores
