"""Judge a generator by precision and recall (Sajjadi et al., 2018), from cross-fitted ratios."""

from dataclasses import dataclass, replace
from typing import NamedTuple, Unpack

import jax
import jax.numpy as jnp
import numpy as np
import numpy.typing as npt
from jax import Array
from scipy.optimize import isotonic_regression

from drrkhs._data import Data, Samples
from drrkhs._estimate import Given, Options
from drrkhs._stats import Measurement, above_bound, sum_of_means
from drrkhs._util import Function, checks
from drrkhs.divergences._estimate import HeldOut

SLOPE = 8.0
BLURRED_SLOPE = 1.7  # an empty region may look only this much thinner to a fit that blurs it
SLOPES = 2.0 ** np.linspace(-7, 7, 141)
LOG_CLIP = 7.0


class Curve(NamedTuple):
    """For each slope s: the precision E_Q min(1, sβ), and the recall E_P min(1, 1/(sβ))."""

    slopes: np.ndarray
    precision: np.ndarray
    recall: np.ndarray


@dataclass(frozen=True, repr=False, eq=False)
class PrecisionRecall:
    """The result of `precision_recall`. `plot.precision_recall` draws it.

    Attributes:
        precision: The share of the generated rows that look real: E_Q min(1, 8β).
        recall: The share of the real rows that the generator covers: E_P min(1, 8/β).
        curve: Arrays of `slopes`, `precision` and `recall`. The two figures above are its precision
            at the slope 8 and its recall at 1/8.
    """

    precision: Measurement
    recall: Measurement
    curve: Curve

    def __repr__(self) -> str:
        return f"precision: {self.precision}\nrecall: {self.recall}"


def precision_recall(
    x_p: Data,
    x_q: Data,
    *,
    weights_p: npt.ArrayLike | None = None,
    weights_q: npt.ArrayLike | None = None,
    counts_p: npt.ArrayLike | None = None,
    counts_q: npt.ArrayLike | None = None,
    groups_p: npt.ArrayLike | None = None,
    groups_q: npt.ArrayLike | None = None,
    folds: int = 5,
    confidence: float = 0.95,
    **options: Unpack[Given],
) -> PrecisionRecall:
    """How much of a generator's output looks real, and how much of the real data it covers.

    A region counts as wholly present in a sample that has at least an eighth of the other's density
    there. A difference that the fit cannot find lowers neither figure, so both err high, and their
    intervals reach further down than up.

    Args:
        x_p: The real rows.
        x_q: The generated rows.
        weights_p, weights_q, counts_p, counts_q, groups_p, groups_q: As in `drrkhs.estimate`.
        folds: The folds of cross-fitting.
        confidence: The intervals' level.
        **options: Those of `drrkhs.estimate`.

    Examples:
        >>> judged = dr.divergences.precision_recall(*dr.datasets.gaussians(1.0).sample(200))
    """
    confidence = checks.probability("confidence", confidence)
    settings = Options(options)
    samples = settings.prepare(
        x_p, x_q, (weights_p, weights_q), (counts_p, counts_q), (groups_p, groups_q)
    )
    rows = HeldOut.of(samples, settings, folds, confidence)
    levels, p, q = _levels(samples, rows.log_ratios)
    precision = np.minimum(q, SLOPES[:, None] * p).sum(axis=1).clip(max=1)
    curve = Curve(SLOPES, precision, np.minimum(precision / SLOPES, 1))

    log_ratios = np.log((p + 1e-12) / (q + 1e-12)).clip(-LOG_CLIP, LOG_CLIP)[levels]
    moves = log_ratios - rows.log_ratios
    rows = replace(rows, log_ratios=log_ratios, low=rows.low + moves, high=rows.high + moves)
    return PrecisionRecall(_covered(rows, 1), _covered(rows, 0), curve)


def _levels(samples: Samples, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each row's level of the scores' isotonic calibration, and each level's mass in P and in Q.

    So only the scores' order matters, as in the best threshold's error (Simon et al., 2019).
    """
    ties = np.unique(scores, return_inverse=True)[1]
    p, q = (np.bincount(ties, samples.shares * side) for side in (samples.is_p, ~samples.is_p))
    starts = isotonic_regression(p / (p + q), weights=p + q).blocks[:-1]
    levels = np.searchsorted(starts, ties, side="right") - 1
    return levels, np.add.reduceat(p, starts), np.add.reduceat(q, starts)


def _excess(side: int, ratio: Array) -> Array:
    """The φ whose divergence is the share of P (side 0) or of Q that the other lacks."""
    return jnp.maximum(1 - SLOPE * ratio if side else ratio - SLOPE, 0)


def _covered(rows: HeldOut, side: int) -> Measurement:
    """The share of P (side 0) or of Q that the other sample covers."""
    lacking, blurred = (_lacking(rows, side, slope) for slope in (SLOPE, BLURRED_SLOPE))
    phi = Function.wrap(jax.tree_util.Partial(_excess, side))
    least, most = above_bound(lacking, rows.gap(phi, rows.log_ratios), rows.confidence)
    most = max(most, blurred.interval[1])
    value, low, high = (1 - np.clip([lacking.value, most, least], 0, 1)).tolist()
    note = ". ".join(each.removesuffix(".") for each in rows.samples.notes)
    return Measurement(value, float(lacking.stderr), (low, high), note)


def _lacking(rows: HeldOut, side: int, slope: float) -> Measurement:
    """own(A) − slope · other(A), for the region A in which that is largest. A lower bound."""
    samples = rows.samples
    is_inside = (-1) ** side * rows.log_ratios > np.log(slope)
    is_own = samples.is_p != bool(side)
    excess = sum_of_means(*samples.weighted(is_inside * np.where(is_own, 1, -slope)))
    # The region's edge was set on these rows, just short of the other sample's next.
    edge = slope / samples.sizes[1 - side]
    return excess._replace(variance=excess.variance + edge**2).measured(rows.confidence)
