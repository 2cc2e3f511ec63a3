"""Are two samples from one distribution? By a fit on half of the rows, or by the pooled test.

That averages the evidence of all `_blocks`, and ranks it among the labellings'.
"""

import warnings
from dataclasses import dataclass
from typing import Any, Literal, Self, Unpack

import numpy as np
import numpy.typing as npt
from jaxtyping import Float

from drrkhs._data import Data, Samples
from drrkhs._estimate import Given, Options, Tuned, hold_out
from drrkhs._features import Columns
from drrkhs._learn import LONG
from drrkhs._stats import Contrast, Resamples
from drrkhs._util import checks, eagerly, float_dtype, in_numpy, on_samples
from drrkhs.hypothesis._blocks import IN_ALL_COLUMNS, Pool
from drrkhs.hypothesis._evidence import average, mixture
from drrkhs.hypothesis._pvalues import bootstrap_pvalue, permutation_pvalue, unrounded
from drrkhs.hypothesis._vectors import Parts, hidden_columns, in_vector, tested_width

MAX_RESAMPLES = 20_000
LOG_CLIP = 7.0  # so that one extrapolated ratio cannot decide a sum
MOST_ROWS = 250_000
MOST_COLUMNS = 2000
MOST_CELLS = 10**7
# Rows of the larger sample for each of the smaller: at the first it adds a tenth to the noise, and
# past the second nothing.
LOPSIDED = 10, 100
FEW_ROWS = 8000
FEWEST_CLUSTERS = 20  # of the smaller sample in a window, for an asymptotic test to hold
RAMPS = 20
VECTOR_PRIOR = 4.0  # about that of all other blocks together
VIEW_CELLS = 2**19  # rows × columns in one compiled call
SUMMARY_RESAMPLES = 199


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
            columns and 10⁷ cells, to which a far larger sample is thinned. Five columns of a long
            vector count as one. "held_out" runs `estimate` on half of the rows, and scores the
            other half.
        resamples: The permutations or bootstrap draws, at most 20,000.
        **options: Those of `drrkhs.estimate`. One that shapes the fit needs "held_out"; with no
            `method` it gets that, and a warning.

    Examples:
        >>> dr.two_sample_test(*dr.datasets.gaussians(1.0).sample(200)).pvalue
        0.001
    """
    settings = Options(options)
    resamples = checked_resamples(resamples)
    if method not in ("pooled", "held_out", None):
        raise ValueError(f'method is {method!r}. Pass "pooled", "held_out", or None for automatic.')
    samples = settings.prepare(
        x_p, x_q, (weights_p, weights_q), (counts_p, counts_q), (groups_p, groups_q), coded=False,
        signed=True,
    )  # fmt: skip
    if method == "pooled" and not can_pool(samples):
        raise ValueError(
            f'method is "pooled", which takes at most {MOST_ROWS:,} rows, {MOST_COLUMNS:,} encoded '
            f'columns and {MOST_CELLS:,} cells. Pass method="held_out".'
        )
    if method != "held_out" and can_pool(samples):
        if not settings.shaping:
            test = PooledTest.of(samples, resamples, settings.seed)
            method_used = f"log Bayes factor; {_reference(samples)}"
            return TwoSampleTest(float(test.overall[0]), test.pvalue, method_used)
        cause = f'{" and ".join(settings.shaping)} would shape a fit, which only "held_out" makes'
        if method == "pooled":
            raise ValueError(f'method is "pooled", but {cause}. Change one of them.')
        warnings.warn(f'{cause}, so that method is used. Pass method="held_out".', stacklevel=2)
    return compare(*hold_out(samples, settings), resamples, settings.seed)


def _reference(samples: Samples) -> str:
    of = "" if samples.p.groups is None else " of groups"
    is_exact = samples.clusters.are_exchangeable
    return f"permutations{of}, exact" if is_exact else f"multiplier bootstrap{of}, asymptotic"


def checked_resamples(resamples: int) -> int:
    if checks.count("resamples", resamples) > MAX_RESAMPLES:
        raise ValueError(f"resamples is {resamples}. Pass at most {MAX_RESAMPLES:,}.")
    return int(resamples)


def compare(tuned: Tuned, held: Samples, resamples: int, seed: int) -> TwoSampleTest:
    """Test whether the log-ratio is higher on P than on Q, at rows that the fit has not seen."""
    scores = np.clip(tuned.log_ratio(held.x), -LOG_CLIP, LOG_CLIP)
    scores -= scores.mean()
    p, q = held.weighted(scores)
    key = np.array([0, seed % 2**32], np.uint32)
    if held.clusters.are_exchangeable:
        totals = np.bincount(held.clusters.of_row, scores)
        sides = (totals[shares > 0] for shares in held.clusters.shares)
        pvalue = eagerly(permutation_pvalue, *sides, resamples=resamples, key=key)
    else:
        pvalue = on_samples(bootstrap_pvalue, p, q, resamples=resamples, key=key)
    statistic = np.average(p.values, weights=p.weights) - np.average(q.values, weights=q.weights)
    method = f"difference of held-out mean log-ratios; {_reference(held)}"
    return TwoSampleTest(float(statistic), float(unrounded(pvalue, resamples)), method)


@dataclass(frozen=True)
class PooledTest:
    """The log Bayes factor of a shift for each labelling: overall, and in each variable by itself.

    `order` lists the rows of `samples` as the labellings take them.
    """

    samples: Samples
    order: np.ndarray
    labellings: Resamples
    overall: np.ndarray
    by_field: np.ndarray

    @classmethod
    def of(cls, samples: Samples, resamples: int, seed: int) -> Self:
        samples = _thinned(samples, seed)
        rng = np.random.default_rng(seed)
        order = rng.permutation(len(samples.is_p))  # after this, the order says nothing of labels
        encoding = samples.encoding
        every = samples.x[order]
        long = [list(columns) for columns in encoding.vectors if len(columns) > LONG]
        vectors = [Parts.of(every[:, columns], encoding.units[columns]) for columns in long]
        shown = np.setdiff1d(np.arange(every.shape[1]), hidden_columns(encoding))
        x = np.hstack([every[:, shown], *(parts.summaries for parts in vectors)], dtype=float)
        views = _views(x)
        varying = np.flatnonzero(np.ptp(views[1], axis=0) > 0)
        labellings = _labellings(samples, order, views[1][:, varying], resamples, rng)
        clusters = samples.clusters
        rarest = (
            0.5 / len(x) if clusters.are_exchangeable else FEWEST_CLUSTERS / min(clusters.sizes)
        )
        pool = Pool(x[:, varying], views[:, :, varying], labellings, rarest)

        # The summaries count as further fields.
        fields = len(encoding.fields)
        owners = np.r_[encoding.owners[shown], fields + np.arange(x.shape[1] - len(shown))][varying]
        count = sum(labels.shape[1] for _, labels in labellings.parts)
        by_field = np.zeros((fields + x.shape[1] - len(shown), count))
        for field in np.unique(owners):
            by_field[field] = pool.in_variable(np.flatnonzero(owners == field))
        terms = [(1.0, average(by_field[np.unique(owners)] if len(owners) else by_field))]
        by_field, by_summary = np.split(by_field, [fields])
        for index, (columns, parts) in enumerate(zip(long, vectors, strict=True)):
            whole, by_column = in_vector(parts, labellings, rarest)
            terms.append((VECTOR_PRIOR, whole))
            own = encoding.owners[columns]
            if own[0] == own[-1]:
                summaries = average(np.split(by_summary, len(vectors))[index])
                flagged = [by_field[own[0]]] * encoding.fields[own[0]].has_blanks
                by_field[own[0]] = average([whole, summaries, *flagged])
            elif columns[0] not in shown:
                by_field[own] = average([by_column, by_field[own]])  # and its blanks, if it has any
        terms += (term for kind in IN_ALL_COLUMNS if len(varying) > 1 for term in kind(pool))
        return cls(samples, order, labellings, mixture(terms), by_field)

    @property
    def pvalue(self) -> float:
        return self.labellings.pvalue(self.overall)


def summary_pvalue(samples: Samples) -> float:
    return PooledTest.of(samples, SUMMARY_RESAMPLES, 0).pvalue


def _views(x: Any) -> Float[np.ndarray, "2 rows columns"]:
    x = x.astype(float_dtype(x))
    with in_numpy():
        weights: Any = np.full(len(x), 1 / len(x), x.dtype)
        columns: Any = Columns.of(x, weights, RAMPS)
        views = map(columns.views, np.array_split(x, 1 + x.size // VIEW_CELLS))
        return np.hstack([view.swapaxes(1, 2) for view in views], dtype=float)


def _labellings(
    samples: Samples, order: np.ndarray, z: np.ndarray, count: int, rng: np.random.Generator
) -> Resamples:
    """For the rows in this order, whose normal scores are `z`. Exchangeable ones are permuted."""
    is_p = samples.is_p[order]
    clusters = samples.clusters.of_row[order]
    if samples.clusters.are_exchangeable:
        return Resamples.permutations(is_p, clusters, count, rng)
    weights = samples.shares[order]
    is_weighted = samples.p.is_weighted or samples.q.is_weighted
    # Clusters that are copies of one row count as that row, with their weight. With only their own
    # signs they would reject too often if they are uneven.
    own = np.unique_all(2 * clusters + is_p)
    firsts = own.indices[own.inverse_indices]
    if len(own.values) < len(z) and np.array_equal(z, z[firsts]):
        weights = np.bincount(firsts, weights, len(z))
        is_weighted = True
    features = np.hstack([z, (z**2 - 1) / 3]) if is_weighted else z[:, :0]
    contrast = Contrast.of(weights * [is_p, ~is_p], clusters, features)
    return Resamples.wild(contrast, clusters, is_weighted, count, rng)


def can_pool(samples: Samples) -> bool:
    """Whether thinning leaves nearly all of the evidence."""
    smaller, larger = sorted([len(samples.p), len(samples.q)])
    needed = smaller + min(larger, LOPSIDED[0] * smaller)
    return needed <= _most_rows(samples) and tested_width(samples.encoding) <= MOST_COLUMNS


def _most_rows(samples: Samples) -> int:
    return min(MOST_ROWS, MOST_CELLS // tested_width(samples.encoding))


def _thinned(samples: Samples, seed: int) -> Samples:
    """Random clusters of samples that have more rows than the test can use."""
    rows = np.array([len(samples.p), len(samples.q)])
    most = _most_rows(samples)
    each = min(max(most - rows.min(), most // 2), max(LOPSIDED[1] * rows.min(), FEW_ROWS))
    if rows.max() <= each:
        return samples
    kept = np.maximum(samples.clusters.counts * each / rows, LOPSIDED[1])
    return samples.where(samples.clusters.places(seed) < np.repeat(kept, rows))
