"""Figures that say whether an estimate can be trusted."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy.special import ndtri

from drrkhs import links
from drrkhs._data import Encoding, Samples, Units
from drrkhs._estimate.overlap import Overlap
from drrkhs._estimate.pareto import reliable_index, tail_index
from drrkhs._pooled import PooledTest
from drrkhs._util import kish_size

FLAT_LOG_RATIO = 0.05  # as a root mean square
FLOORED_LIMIT = 0.01
TEST_LEVEL, TEST_RESAMPLES = 0.05, 199
TEST_ROWS, TEST_COLUMNS = 10_000, 500  # past these, a summary would wait for its test
IMBALANCE_LIMIT = 0.1
DRIVER_ROWS = 256
DRIVER_FIELDS = 100


@dataclass(frozen=True)
class Diagnostics:
    """The figures behind `summary()`. The weights are those of the rows of Q.

    Attributes:
        rows_p, rows_q: The rows that were fitted.
        effective_size: (Σw)²/Σw².
        mean_ratio: The mean of the ratio over Q, which is 1 for the true ratio if Q covers P.
        largest_share: The largest weight, as a share of their total.
        tail_index: The Pareto index k̂ of the weights, with their survey weights, as in Pareto-
            smoothed importance sampling. Past 0.5 they seem to have no variance. NaN if there are
            too few different weights.
        uncovered: The share of P with a higher ratio than any row of Q, each row's ratio coming
            from a fit that has not seen it.
        columns: The names of the encoded columns, for the five arrays that follow.
        mean_p, mean_q, mean_weighted: Their means in P, in Q, and in Q after weighting, without
            the blank cells.
        imbalance_before, imbalance_after: Their standardised mean differences: P minus Q, over the
            root of the mean of both samples' variances before weighting. A column that is constant
            within each sample takes its spread over both, and so has ±2 or 0.
        drivers: For each column, its share of the log-ratio's change when columns are shuffled.
        warnings: What to beware of, in plain words.
        blanks: For each column that has any, its blank cells in P and in Q.
        head_counts: The totals of `counts_p` and `counts_q`, where they were given.
        imbalance_unseen: `imbalance_after`, with each row's ratio from a fit that has not seen it.
        floored: The share of the rows of Q whose ratio is `links.FLOOR`.
        pvalue: That of `two_sample_test`, if the fit is nearly flat and all rows can be pooled.
        groups: The numbers of groups in P and in Q, if any were given.
        design_effect: The factor by which dependence within them multiplies the noise.
        is_nested: Whether the rows of the smaller sample are rows of the other too.
    """

    rows_p: int
    rows_q: int
    effective_size: float
    mean_ratio: float
    largest_share: float
    tail_index: float
    uncovered: float
    columns: list[str]
    mean_p: np.ndarray
    mean_q: np.ndarray
    mean_weighted: np.ndarray
    imbalance_before: np.ndarray
    imbalance_after: np.ndarray
    drivers: dict[str, float]
    warnings: list[str]
    blanks: dict[str, tuple[int, int]] = field(default_factory=dict)
    head_counts: tuple[float | None, float | None] = None, None
    imbalance_unseen: np.ndarray | None = None
    floored: float = 0.0
    pvalue: float | None = None
    groups: tuple[int, int] | None = None
    design_effect: float = 1.0
    is_nested: bool = False

    def least_balanced(self, count: int) -> np.ndarray:
        """The indices of that many columns, by their larger imbalance, the worst first."""
        worst = np.maximum(np.abs(self.imbalance_before), np.abs(self.imbalance_after))
        return np.argsort(-worst)[:count]


def diagnose(
    samples: Samples,
    log_ratio: Callable[[np.ndarray], np.ndarray],
    unseen_p: np.ndarray,
    unseen_q: np.ndarray,
) -> Diagnostics:
    """`log_ratio` acts on encoded rows. The others hold log-ratios from fits without the row."""
    p, q, encoding, apart = samples.p, samples.q, samples.encoding, samples.apart()
    units = Units.of(apart.p, apart.q)
    log_ratios_q = log_ratio(q.x)
    ratios = np.exp(log_ratios_q)
    weights = q.weights * ratios
    mean_p, variance_p = moments(p.x, p.weights, encoding)
    mean_q, variance_q = moments(q.x, q.weights, encoding)
    mean_weighted = moments(q.x, weights, encoding)[0]
    mean_unseen = moments(q.x, q.weights * np.exp(unseen_q), encoding)[0]
    spread = common_spread((mean_p, mean_q), (variance_p, variance_q))
    before, after, unseen = (mean_p - np.array([mean_q, mean_weighted, mean_unseen])) / spread
    is_flat = np.mean(np.r_[log_ratio(p.x), log_ratios_q] ** 2) < FLAT_LOG_RATIO**2
    is_tested = is_flat and len(p) + len(q) <= TEST_ROWS and p.x.shape[1] <= TEST_COLUMNS
    overlap = Overlap.of(p.weights, unseen_p, unseen_q)
    figures = Diagnostics(
        rows_p=len(p),
        rows_q=len(q),
        effective_size=float(kish_size(weights)),
        mean_ratio=float(np.average(ratios, weights=q.weights)),
        largest_share=float(weights.max() / weights.sum()),
        tail_index=tail_index(weights),
        uncovered=overlap.uncovered,
        columns=encoding.labels,
        mean_p=encoding.restore(mean_p if samples.mean_p is None else samples.mean_p),
        mean_q=encoding.restore(mean_q),
        mean_weighted=encoding.restore(mean_weighted),
        imbalance_before=before,
        imbalance_after=after,
        drivers=_drivers(
            samples, log_ratio, np.abs(before) + np.abs(variance_p - variance_q) / spread**2
        ),
        warnings=[*samples.notes, *overlap.warnings],
        blanks=samples.blanks,
        head_counts=(p.head_count, q.head_count),
        imbalance_unseen=unseen,
        floored=float(np.mean(ratios <= 1.001 * links.FLOOR)),
        pvalue=PooledTest.of(samples, TEST_RESAMPLES, 0).pvalue if is_tested else None,
        groups=None if apart.p.groups is None else tuple(units.counts.tolist()),
        design_effect=units.design_effect(),
        is_nested=apart is not samples,
    )
    figures.warnings.extend(_concerns(figures, unseen, float(kish_size(p.weights))))
    return figures


def _concerns(figures: Diagnostics, imbalance: np.ndarray, size_p: float) -> Iterator[str]:
    size, rows = figures.effective_size, figures.rows_q
    if size < 0.1 * rows:
        yield (
            f"The weights are uneven: the {rows:,} rows of x_q are worth about {size:,.0f}. "
            "Clipping or flattening them trades that noise for bias."
        )
    if figures.tail_index > reliable_index(rows) and size < 0.5 * rows:
        yield (
            f"The weights have a heavy tail (index {figures.tail_index:.2f}), so weighted means "
            "converge slowly and their intervals may be too narrow."
        )
    noise = np.sqrt(figures.design_effect * (1 / size_p + 1 / size))
    worst = np.argmax(np.abs(imbalance))
    if abs(imbalance[worst]) > max(IMBALANCE_LIMIT, -ndtri(0.005 / len(imbalance)) * noise):
        yield (
            f"After weighting, {figures.columns[worst]} still differs by {imbalance[worst]:+.2f} "
            "standard deviations, on rows that the fit has not seen."
        )
    if figures.floored > FLOORED_LIMIT:
        yield (
            f"{figures.floored:.0%} of the rows of x_q have a ratio at the floor of "
            f"{links.FLOOR:g}, and so no weight: the fit puts it at 0 or below. If P has mass "
            "there, use a larger λ, or the default loss and link."
        )


def common_spread(means: Any, variances: Any) -> np.ndarray:
    """The unit of a standardised mean difference, from both samples' unweighted moments."""
    spread, gap = np.sqrt((variances[0] + variances[1]) / 2), np.abs(means[0] - means[1])
    rounding = 1e-13 * np.maximum(np.abs(means[0]), np.abs(means[1]))
    return np.where(spread > rounding, spread, np.where(gap > rounding, gap / 2, np.inf))


def moments(x: np.ndarray, weights: np.ndarray, encoding: Encoding) -> np.ndarray:
    """Each encoded column's mean and variance. A number's blank cells are left out."""

    def of(column: np.ndarray, is_filled: np.ndarray) -> tuple[float, float]:
        kept = is_filled if is_filled.any() else ~is_filled
        values, shares = column[kept].astype(float), weights[kept] / weights[kept].sum()
        mean = values[0] + shares @ (values - values[0])  # a constant gets no variance at all
        return mean, shares @ (values - mean) ** 2

    return np.transpose(list(map(of, x.T, encoding.is_filled(x).T)))


def _drivers(
    samples: Samples, log_ratio: Callable[[np.ndarray], np.ndarray], imbalance: np.ndarray
) -> dict[str, float]:
    rng, encoding = np.random.default_rng(0), samples.encoding
    sides = (
        rng.choice(s.x, DRIVER_ROWS, p=s.weights / s.weights.sum()) for s in (samples.p, samples.q)
    )
    x = np.concatenate(list(sides))
    donors, reference = rng.permutation(x), np.clip(log_ratio(x), -7, 7)
    fields = zip(encoding.names, encoding.slices, strict=True)
    changes = {}
    for name, place in sorted(fields, key=lambda f: -imbalance[f[1]].max())[:DRIVER_FIELDS]:
        shuffled = x.copy()
        shuffled[:, place] = donors[:, place]
        changes[name] = np.mean((np.clip(log_ratio(shuffled), -7, 7) - reference) ** 2)
    total = max(sum(changes.values()), 1e-2)  # a nearly flat ratio has no drivers
    return {
        name: float(changes[name] / total) for name in sorted(changes, key=lambda n: -changes[n])
    }
