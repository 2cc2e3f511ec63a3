"""Are two samples from one distribution?"""

from dataclasses import dataclass
from typing import Any

import jax
import numpy as np

from drrkhs._data.samples import Sample, prepare
from drrkhs._estimate.cross_fitting import FEWEST_ROWS, hold_out
from drrkhs._estimate.options import checked_options
from drrkhs._estimate.result import Estimate
from drrkhs._util import checks
from drrkhs._util.arrays import padded
from drrkhs.hypothesis._pooled_evidence import pooled_evidence
from drrkhs.hypothesis._pvalues import bootstrap_pvalue, permuted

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
    x_p: Any,
    x_q: Any,
    *,
    weights_p: Any = None,
    weights_q: Any = None,
    counts_p: Any = None,
    counts_q: Any = None,
    resamples: int = 999,
    **options: Any,
) -> TwoSampleTest:
    """Test whether P = Q. Without weights the p-value is exact; with them it is asymptotic.

    Up to 10,000 rows and 500 columns, all rows are permuted, and the statistic is the evidence
    for a shift averaged over many least-squares ratio fits. With more, with weights, or with an
    option that shapes the fit, `estimate` runs on half of the rows and scores the other half.

    Args:
        x_p: One sample.
        x_q: The other.
        weights_p: Survey weights of `x_p`.
        weights_q: Survey weights of `x_q`.
        counts_p: How many observations each row of `x_p` stands for.
        counts_q: The same for `x_q`.
        resamples: The permutations or bootstrap draws, at most 20,000.
        **options: Those of `drrkhs.estimate`.
    """
    settings, resamples = checked_options(**options), checked_resamples(resamples)
    samples = prepare(
        x_p, x_q, (weights_p, weights_q), (counts_p, counts_q), settings.kernel, FEWEST_ROWS
    )
    p, q = samples.p, samples.q
    shaping = {name for name, value in options.items() if value is not None}
    is_small = len(p) + len(q) <= MAX_POOLED_ROWS and p.x.shape[1] <= MAX_POOLED_COLUMNS
    if (
        is_small
        and shaping <= {"seed", "progress", "memory"}
        and not (p.is_weighted or q.is_weighted)
    ):
        statistic, resampled = pooled_evidence(p.x, q.x, resamples, settings.seed)
        pvalue = (1 + np.sum(resampled >= statistic - 1e-4)) / (1 + resamples)
        return TwoSampleTest(statistic, float(pvalue), "log Bayes factor; permutations, exact")
    return compare(*hold_out(samples, settings, 0.5, 0.5), resamples, settings.seed)


def checked_resamples(resamples: Any) -> int:
    if checks.count("resamples", resamples) > MAX_RESAMPLES:
        raise ValueError(f"resamples is {resamples}. Pass at most {MAX_RESAMPLES:,}.")
    return int(resamples)


def compare(estimate: Estimate, p: Sample, q: Sample, resamples: int, seed: int) -> TwoSampleTest:
    """Test whether the log-ratio is higher on `p` than on `q`. The estimate has seen neither."""
    log_ratios = estimate._encoded_log_ratio(np.concatenate([p.x, q.x]))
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
    exact = round(float(pvalue) * (resamples + 1)) / (resamples + 1)  # float32's 0.05 is above 0.05
    return TwoSampleTest(statistic, exact, f"difference of held-out mean log-ratios; {method}")
