"""Positive weights that stand in for signed ones: |w| E[sign | x] gives the same distribution.

That purity is itself a density ratio's, between the rows of either sign. See Nachman and Noll,
"Stay positive: neural refinement of sample weights", 2025.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import optimize

from drrkhs._data import Sample, Samples
from drrkhs._estimate.options import Options
from drrkhs._learn import Prior

FEWEST_CLUSTERS = 5  # of either sign, for the purity to vary
LEAST_PURITY = 1e-3  # over the mean one, so that no row is lost
SURELY_NEGATIVE = 4.5  # standard errors

Fitter = Callable[[Samples, Options], Any]  # `Tuned.of`, which needs this module


def unsigned(samples: Samples, options: Options, fit: Fitter) -> Samples:
    """The same rows with positive weights. Their design effect still counts the signs' noise."""
    if not (samples.p.is_signed or samples.q.is_signed):
        return samples
    plain = Options({"seed": options.seed, "memory": options.memory}, Prior(no_shift=-np.inf))
    p, q = (
        _unsigned(name, side, samples, plain, fit) if side.is_signed else side
        for name, side in zip("pq", samples.sides, strict=True)
    )
    return replace(samples, p=p, q=q)


def _unsigned(name: str, side: Sample, samples: Samples, options: Options, fit: Fitter) -> Sample:
    total = side.weights.sum()
    if total <= 0:
        raise ValueError(
            f"weights_{name} nearly cancel: a part of x_{name} that was to be fitted by itself has "
            "no positive total. Pass more rows."
        )
    sizes = np.abs(side.weights)
    purities = _purities(name, side, samples, options, fit)
    least = LEAST_PURITY * total / sizes.sum()

    # Where a background is all that there is, half of the purity's noise would count as signal.
    def lowered(by: float) -> np.ndarray:
        return sizes * np.maximum(purities - by, least)

    weights = lowered(optimize.brentq(lambda by: lowered(by).sum() - total, -2, 2))
    return replace(side, weights=weights / weights.max(), signed=side.weights)


def _purities(
    name: str, side: Sample, samples: Samples, options: Options, fit: Fitter
) -> np.ndarray:
    """E[sign | x] = tanh(½ log(positive density/negative density)), at each row."""
    is_plus = side.weights > 0
    absolute = replace(side, weights=np.abs(side.weights), shared=None)
    parts = Samples(absolute.take(is_plus), absolute.take(~is_plus), samples.encoding, ())
    log_odds = np.log(parts.p.weights.sum() / parts.q.weights.sum())
    if parts.clusters.counts.min() < FEWEST_CLUSTERS:
        return np.full(len(side), np.tanh(log_odds / 2))
    tuned = fit(parts, options)
    places = np.argsort(np.argsort(~is_plus, stable=True))
    fitted = tuned.own_log_ratios()
    # A fit finds what it was fitted to, so only a bad sign needs the refits.
    if len(_negative_rows(side, log_odds + fitted[places])):
        rows = _negative_rows(side, log_odds + tuned.out_of_fold[places])
        if len(rows):
            raise ValueError(
                f"weights_{name} give x_{name} a negative density: in a region with "
                f"{len(rows) / len(side):.0%} of its rows they sum to "
                f"{side.weights[rows].sum() / side.weights.sum():.1%} of their total, which chance "
                "does not explain. Subtract less there, or leave that region out of both samples."
            )
    return np.tanh((log_odds + fitted[places]) / 2)


def _negative_rows(side: Sample, log_odds: np.ndarray) -> np.ndarray:
    """The rows of lowest odds whose weights' total is most surely negative, if it surely is."""
    order = np.argsort(log_odds, stable=True)
    weights = side.weights[order]
    scores = np.cumsum(weights) / np.sqrt(np.cumsum(weights**2))
    scores[:-1] *= np.diff(log_odds[order]) > 0  # ties stay together, whatever their order
    rows = order[: 1 + np.argmin(scores)]
    totals = np.bincount(rows if side.groups is None else side.groups[rows], side.weights[rows])
    return rows if totals.sum() < -SURELY_NEGATIVE * np.linalg.norm(totals) else rows[:0]
