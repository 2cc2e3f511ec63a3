"""Decide whether to bridge two samples, and lay the chain of samples between them."""

import copy
from collections.abc import Callable
from dataclasses import replace
from itertools import pairwise

import numpy as np

from drrkhs._data import Samples, Units
from drrkhs._estimate.gaussians import Gaussians, unseen_log_ratios
from drrkhs._estimate.options import Options
from drrkhs._estimate.tuning import layout_of

MOST_STEPS = 32
SCREENED_ROWS = 4000  # of each sample
ROWS_PER_COLUMN = 8  # with fewer, a covariance is mostly noise
MOST_COLUMNS = 1000
CONFUSED = 0.06  # Gaussians that mistake more of the rows leave enough overlap for a direct fit

LogRatio = Callable[[np.ndarray], np.ndarray]


def chain(samples: Samples, steps: int, seed: int) -> tuple[list[Samples], Gaussians]:
    """The pair of samples of each step, from P's end to Q's."""
    if steps > MOST_STEPS:
        raise ValueError(f"bridges is {steps}. Pass at most {MOST_STEPS}; 2 is usually best.")
    if not 0 < len(layout_of(samples.encoding).numbers) <= MOST_COLUMNS:
        raise ValueError(
            f"bridges is {steps}, which needs from 1 to {MOST_COLUMNS} numeric columns with more "
            "than two values. Leave it out."
        )
    if samples.p.shared is not None:
        raise ValueError(f"bridges is {steps}, but one sample is part of the other. Leave it out.")
    gaussians = Gaussians.of(samples)
    ends = []
    for side, count in enumerate([(steps + 1) // 2, steps // 2]):
        # Noise hides fine detail quickly, so the first steps add the least.
        shares = (np.arange(1, count + 1) / count) ** 2
        blurred = [gaussians.blurred(samples, side, share, seed) for share in shares]
        ends.append([(samples.p, samples.q)[side], *blurred])
    pairs = [*pairwise(ends[0]), *pairwise(ends[1][::-1])]
    return [replace(samples, p=p, q=q, notes=(), mean_p=None) for p, q in pairs], gaussians


def settled(
    samples: Samples, options: Options, fit: Callable[[Samples, Options], LogRatio]
) -> Options:
    """`options`, with two steps if the samples barely overlap and held-out rows favour that."""
    sides, columns = (samples.p, samples.q), len(layout_of(samples.encoding).numbers)
    most = min(min(*map(len, sides), SCREENED_ROWS) // ROWS_PER_COLUMN, MOST_COLUMNS)
    if options.shaping or samples.p.shared is not None or not 0 < columns <= most:
        return options
    rng = np.random.default_rng(options.seed)
    few = samples.take(*(rng.permutation(len(side))[:SCREENED_ROWS] for side in sides))
    units = Units.of(few.p, few.q)
    if units.counts.min() < ROWS_PER_COLUMN:
        return options
    folds = units.folds(2, options.seed)
    on_p, on_q = unseen_log_ratios(few, folds)
    confused = _mean(few, on_p <= 0, on_q >= 0)
    if confused > CONFUSED:
        return options

    bridged = copy.copy(options)
    bridged.bridges = 2
    if confused == 0:  # a direct fit could say no more than "far"
        return bridged
    seen, held = (few.take(*(each == fold for each in folds)) for fold in (0, 1))

    def risk(candidate: Options) -> float:
        log_ratio = fit(seen, candidate)
        return _mean(
            held, np.logaddexp(0, -log_ratio(held.p.x)), np.logaddexp(0, log_ratio(held.q.x))
        )

    return min(bridged, options, key=risk)


def _mean(samples: Samples, on_p: np.ndarray, on_q: np.ndarray) -> float:
    means = np.average(on_p, weights=samples.p.weights), np.average(on_q, weights=samples.q.weights)
    return float(np.mean(means))
