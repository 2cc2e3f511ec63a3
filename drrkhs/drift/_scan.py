"""Test a stretch of rows for any change, by permuting short runs of them."""

from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import sparse

from drrkhs.drift._features import SPARSE, families, inherited, winsorized
from drrkhs.drift._memory import Blocks

MOST_RUNS, MOST_CELLS = 4096, 256
FEWEST_RUNS = 8
PERMUTATIONS = 39, 160  # the second lot only if the first leaves it open
TAIL = 10  # of the permutations, to which an exponential tail is fitted
SPLITS = 1.0  # added to the score of a single split, the commonest kind of change


class Scan(NamedTuple):
    """The p-value, the rows that differ most from the others, and the best single split."""

    pvalue: float
    window: tuple[int, int]
    split: int


def scan(x: np.ndarray, blocks: Blocks, level: float, rng: np.random.Generator) -> Scan:
    """Runs are as long as the `blocks` at least. A p-value far above `level` is rough."""
    rows, varies = len(x), np.ptp(x, axis=0) > 0
    if (count := min(rows // blocks.length, MOST_RUNS)) < FEWEST_RUNS:
        return Scan(1.0, (0, rows), rows // 2)
    edges = np.arange(count + 1) * rows // count
    summing = sparse.csr_array((np.ones(rows, np.float32), np.arange(rows), edges))
    sums = [summing @ family for family in families(x)]
    if np.any(blocks.scales != 1):
        sums[0] = summing @ winsorized(
            x[:, varies]
        )  # ranks shrink any step to the slow noise's size
        filters = inherited(blocks.correlations[varies]), inherited(blocks.scales[varies])
        sums = list(map(partial(_innovations, _predecessors(edges, blocks.steps)), sums, *filters))
    windows = _Windows(sums, np.diff(edges))
    observed = windows.gains(np.arange(count))
    maxima = [windows.maxima(observed)]
    for lot in PERMUTATIONS:
        maxima += [windows.maxima(windows.gains(rng.permutation(count))) for _ in range(lot)]
        scores = _standardized(np.array(maxima))
        overall = scores.max(axis=(1, 2))
        if (pvalue := np.mean(overall >= overall[0] - 1e-4)) > 4 * level + 0.1:
            break
    if pvalue * len(overall) < 1.5:
        tail = np.sort(overall[1:])[-TAIL - 1 :]
        decay = (overall[0] - tail[0]) / (np.mean(tail[1:] - tail[0]) + 0.2)
        pvalue = min(pvalue, TAIL / len(overall) * np.exp(-min(decay, 600)))

    def best(kind: int) -> np.ndarray:
        members = slice(*windows.kinds[kind : kind + 2])
        at = members.start + observed[members, scores[0, kind].argmax()].argmax()
        return edges[windows.cells[[windows.starts[at], windows.stops[at]]]]

    start, stop = best(int(scores[0].max(axis=1).argmax())).tolist()
    return Scan(float(pvalue), (start, stop), int(best(0)[1]))


def _predecessors(edges: np.ndarray, steps: np.ndarray) -> np.ndarray:
    """The run before each, or itself at the start and at a step, which would swamp the others."""
    runs, steps_before = np.arange(len(edges) - 1), np.searchsorted(np.sort(steps), edges)
    follows = np.r_[False, steps_before[2:] == steps_before[:-2]]
    return runs - follows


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
        starts, stops = [np.zeros(count - 1, int)], [np.arange(1, count)]
        for width in (2**power for power in range(1, int(np.log2(count)))):
            if width * sizes.sum() >= 6 * count:
                starts.append(np.arange(1, count - width, max(width // 4, 1)))
                stops.append(starts[-1] + width)
        self.kinds = np.cumsum([0, *map(len, starts)])
        self.starts, self.stops = np.concatenate(starts), np.concatenate(stops)

    def gains(self, order: np.ndarray) -> np.ndarray:
        """For each window: each family's squared contrast, and some families' largest term."""
        summing = sparse.csr_array((np.ones(len(order), np.float32), order, np.r_[0, self.cells]))
        totals = np.cumsum(summing @ self.sums, axis=0)
        inside = totals[self.stops] - totals[self.starts]
        squares, rows = inside[:, :-1] ** 2, inside[:, -1:]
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
