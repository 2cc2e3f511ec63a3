"""Are two samples from one distribution?"""

from dataclasses import dataclass
from typing import Unpack

import jax
import numpy as np
import numpy.typing as npt

from drrkhs._data import Data, Sample
from drrkhs._estimate import FEWEST_ROWS, Estimate, Given, Options, encoded, hold_out
from drrkhs._util import checks, padded
from drrkhs.hypothesis._pooled_evidence import pooled_evidence
from drrkhs.hypothesis._pvalues import bootstrap_pvalue, permuted, share_at_least, unrounded

MAX_POOLED_ROWS = 10_000
MAX_POOLED_COLUMNS = 500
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
    resamples: int = 999,
    **options: Unpack[Given],
) -> TwoSampleTest:
    """Test whether P = Q. Without weights the p-value is exact; with them it is asymptotic.

    Up to 10,000 rows and 500 columns, all rows are permuted, and the statistic is the evidence
    for a shift averaged over many least-squares ratio fits. With more, with weights, or with an
    option that shapes the fit, `estimate` runs on half of the rows and scores the other half.

    Args:
        x_p: One sample.
        x_q: The other.
        weights_p, weights_q, counts_p, counts_q: As in `drrkhs.estimate`.
        resamples: The permutations or bootstrap draws, at most 20,000.
        **options: Those of `drrkhs.estimate`.

    Examples:
        >>> dr.two_sample_test(*dr.datasets.gaussians(1.0).sample(200)).pvalue
        0.001
    """
    settings, resamples = Options(options), checked_resamples(resamples)
    samples = settings.prepare(x_p, x_q, (weights_p, weights_q), (counts_p, counts_q), FEWEST_ROWS)
    p, q = samples.p, samples.q
    shaping = {name for name, value in options.items() if value is not None}
    is_small = len(p) + len(q) <= MAX_POOLED_ROWS and p.x.shape[1] <= MAX_POOLED_COLUMNS
    if (
        is_small
        and shaping <= {"seed", "progress", "memory"}
        and not (p.is_weighted or q.is_weighted)
    ):
        statistic, resampled = pooled_evidence(p.x, q.x, resamples, settings.seed)
        pvalue = share_at_least(resampled, statistic - 1e-4)
        return TwoSampleTest(statistic, float(pvalue), "log Bayes factor; permutations, exact")
    return compare(*hold_out(samples, settings, 0.5, 0.5), resamples, settings.seed)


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
    key = jax.random.key(seed % 2**31)
    if p.is_weighted or q.is_weighted:
        weights = {"weights_p": padded(p.weights), "weights_q": padded(q.weights)}
        pvalue = bootstrap_pvalue(
            padded(on_p), padded(on_q), **weights, resamples=resamples, key=key
        )
        method = "multiplier bootstrap, asymptotic"
    else:
        pvalue = permuted(padded(np.r_[on_p, on_q]), len(p), len(scores), key, resamples)
        method = "permutations, exact"
    exact = float(unrounded(pvalue, resamples))
    return TwoSampleTest(statistic, exact, f"difference of held-out mean log-ratios; {method}")
