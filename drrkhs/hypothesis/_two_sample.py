"""Are two samples from one distribution?"""

import warnings
from dataclasses import dataclass
from typing import Literal, Unpack

import jax
import numpy as np
import numpy.typing as npt

from drrkhs._data import Data, Sample, Units
from drrkhs._estimate import FEWEST_ROWS, Estimate, Given, Options, encoded, hold_out
from drrkhs._pooled import MOST_CELLS, MOST_COLUMNS, MOST_ROWS, PooledTest, can_pool
from drrkhs._util import as_key, checks, padded
from drrkhs.hypothesis._pvalues import multiplied, permuted, unrounded

MAX_RESAMPLES = 20_000
LOG_CLIP = 7.0  # so that one extrapolated ratio cannot decide a sum


@dataclass(frozen=True)
class TwoSampleTest:
    """The result of `two_sample_test`.

    Attributes:
        statistic: Larger values speak for a difference. `method` says what it is.
        pvalue: At least 1/(resamples + 1).
        method: The statistic, and whether the p-value is exact or asymptotic.
    """

    statistic: float
    pvalue: float
    method: str


def two_sample_test(
    x_p: Data,
    x_q: Data,
    *,
    weights_p: npt.ArrayLike | None = None,
    weights_q: npt.ArrayLike | None = None,
    counts_p: npt.ArrayLike | None = None,
    counts_q: npt.ArrayLike | None = None,
    groups_p: npt.ArrayLike | None = None,
    groups_q: npt.ArrayLike | None = None,
    method: Literal["pooled", "held_out"] | None = None,
    resamples: int = 999,
    **options: Unpack[Given],
) -> TwoSampleTest:
    """Test whether P = Q.

    The p-value is exact for unweighted rows, and for groups of one size that each lie in one
    sample. Otherwise it is asymptotic.

    Args:
        x_p: One sample.
        x_q: The other.
        weights_p, weights_q, counts_p, counts_q, groups_p, groups_q: As in `drrkhs.estimate`.
        method: "pooled" uses all rows: its statistic is the evidence for a shift, averaged over
            many least-squares ratio fits. It is the default up to its limit of 250,000 rows, 2000
            columns and 10⁷ cells, to which a far larger sample is thinned. "held_out" runs
            `estimate` on half of the rows, and scores the other half.
        resamples: The permutations or bootstrap draws, at most 20,000.
        **options: Those of `drrkhs.estimate`. One that shapes the fit needs "held_out"; with no
            `method` it gets that, and a warning.

    Examples:
        >>> dr.two_sample_test(*dr.datasets.gaussians(1.0).sample(200)).pvalue
        0.001
    """
    settings, resamples = Options(options), checked_resamples(resamples)
    if method not in ("pooled", "held_out", None):
        raise ValueError(f'method is {method!r}. Pass "pooled", "held_out", or None for automatic.')
    samples = settings.prepare(
        x_p, x_q, (weights_p, weights_q), (counts_p, counts_q), (groups_p, groups_q), FEWEST_ROWS
    )
    if method == "pooled" and not can_pool(samples):
        raise ValueError(
            f'method is "pooled", which takes at most {MOST_ROWS:,} rows, {MOST_COLUMNS:,} encoded '
            f'columns and {MOST_CELLS:,} cells. Pass method="held_out".'
        )
    if method != "held_out" and can_pool(samples):
        if not settings.shaping:
            test = PooledTest.of(samples, resamples, settings.seed)
            method_used = f"log Bayes factor; {_reference(Units.of(samples.p, samples.q))}"
            return TwoSampleTest(float(test.overall[0]), test.pvalue, method_used)
        cause = f'{" and ".join(settings.shaping)} would shape a fit, which only "held_out" makes'
        if method == "pooled":
            raise ValueError(f'method is "pooled", but {cause}. Change one of them.')
        warnings.warn(f'{cause}, so that method is used. Pass method="held_out".', stacklevel=2)
    return compare(*hold_out(samples, settings, 0.5, 0.5), resamples, settings.seed)


def _reference(units: Units) -> str:
    of = "" if units.p.groups is None else " of groups"
    return (
        f"permutations{of}, exact"
        if units.are_exchangeable
        else f"multiplier bootstrap{of}, asymptotic"
    )


def checked_resamples(resamples: int) -> int:
    if checks.count("resamples", resamples) > MAX_RESAMPLES:
        raise ValueError(f"resamples is {resamples}. Pass at most {MAX_RESAMPLES:,}.")
    return int(resamples)


def compare(estimate: Estimate, p: Sample, q: Sample, resamples: int, seed: int) -> TwoSampleTest:
    """Test whether the log-ratio is higher on `p` than on `q`. The estimate has seen neither."""
    log_ratios = encoded(estimate).log_ratio(np.concatenate([p.x, q.x]))
    scores = np.clip(log_ratios, -LOG_CLIP, LOG_CLIP)
    on_p, on_q = np.split(scores - scores.mean(), [len(p)])
    statistic = float(np.average(on_p, weights=p.weights) - np.average(on_q, weights=q.weights))
    key, units = as_key(seed % 2**31), Units.of(p, q)
    if units.are_exchangeable:
        totals = np.bincount(units.of_row, np.r_[on_p, on_q])
        totals = totals[np.argsort(units.shares[0] == 0, kind="stable")]
        pvalue = permuted(
            padded(totals), int(units.counts[0]), len(totals), key, resamples=resamples
        )
    else:
        groups_p, groups_q = np.split(units.of_row, [len(p)])
        sides = (on_p, p.weights, groups_p), (on_q, q.weights, groups_q)
        is_weighted = p.is_weighted or q.is_weighted
        pvalue = multiplied(*jax.tree.map(padded, sides), key, is_weighted, resamples=resamples)
    method = f"difference of held-out mean log-ratios; {_reference(units)}"
    return TwoSampleTest(statistic, float(unrounded(pvalue, resamples)), method)
