"""Figures that say whether an estimate can be trusted."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from drrkhs._data import Encoding, Sample, Samples
from drrkhs._util import checks, kish_size

UNCOVERED_LIMIT = 0.25
HEAVY_TAIL = 0.7  # past this index, importance sampling needs an impractical sample size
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
        tail_index: The shape of a generalised Pareto fit to the largest weights. Past 0.5 they
            seem to have no variance. NaN if there are too few different weights.
        uncovered: The share of P with a higher ratio than any row of Q.
        columns: The names of the encoded columns, for the five arrays that follow.
        mean_p, mean_q, mean_weighted: Their means in P, in Q, and in Q after weighting, without
            the blank cells.
        imbalance_before, imbalance_after: Their standardised mean differences, P minus Q.
        drivers: For each column, its share of the log-ratio's change when columns are shuffled.
        warnings: What to beware of, in plain words.
        blanks: For each column that has any, its blank cells in P and in Q.
        head_counts: The totals of `counts_p` and `counts_q`, where they were given.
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

    def least_balanced(self, count: int) -> np.ndarray:
        """The indices of that many columns, by their larger imbalance, the worst first."""
        worst = np.maximum(np.abs(self.imbalance_before), np.abs(self.imbalance_after))
        return np.argsort(-worst)[:count]


def uncovered_share(p: Sample, log_ratios_p: np.ndarray, log_ratios_q: np.ndarray) -> float:
    """The share of P whose ratio is higher than any in Q, and more than the fit's own noise."""
    return float(np.average(log_ratios_p > max(log_ratios_q.max() + 1e-3, 1), weights=p.weights))


def overlap_warnings(uncovered: float, rows_q: int) -> list[str]:
    if uncovered <= UNCOVERED_LIMIT + 2 / rows_q:
        return []
    return [
        f"The samples overlap too little: {uncovered:.0%} of x_p lies where x_q has no rows. There "
        "the ratio is an extrapolation, and no weighting of x_q can stand in for x_p. Drop the "
        "columns that separate the samples, or keep to the region that both cover."
    ]


def warn_of_little_overlap(p: Sample, log_ratios_p: np.ndarray, log_ratios_q: np.ndarray) -> None:
    uncovered = uncovered_share(p, log_ratios_p, log_ratios_q)
    for message in overlap_warnings(uncovered, len(log_ratios_q)):
        checks.warn(message)


def diagnose(samples: Samples, log_ratio: Callable[[np.ndarray], np.ndarray]) -> Diagnostics:
    """`log_ratio` acts on encoded rows."""
    p, q, encoding = samples.p, samples.q, samples.encoding
    log_ratios_q = log_ratio(q.x)
    ratios = np.exp(log_ratios_q)
    weights = q.weights * ratios
    mean_p, variance_p = _moments(p.x, p.weights, encoding)
    mean_q, variance_q = _moments(q.x, q.weights, encoding)
    mean_weighted = _moments(q.x, weights, encoding)[0]
    spread = np.sqrt((variance_p + variance_q) / 2)
    spread = np.where(spread > 0, spread, 1)
    before, after = (mean_p - mean_q) / spread, (mean_p - mean_weighted) / spread
    uncovered = uncovered_share(p, log_ratio(p.x), log_ratios_q)
    size, tail = float(kish_size(weights)), tail_index(ratios)

    warnings = [*samples.notes, *overlap_warnings(uncovered, len(q))]
    if size < 0.1 * len(q):
        warnings.append(
            f"The weights are uneven: the {len(q):,} rows of x_q are worth about {size:,.0f}. "
            "Clipping or flattening them trades that noise for bias."
        )
    if tail > HEAVY_TAIL and size < 0.5 * len(q):
        warnings.append(
            f"The weights have a heavy tail (index {tail:.2f}), so weighted means converge slowly "
            "and their intervals may be too narrow."
        )
    chance = 3 * np.sqrt(1 / kish_size(p.weights) + 1 / size)
    worst = np.argmax(np.abs(after))
    if abs(after[worst]) > max(IMBALANCE_LIMIT, chance):
        warnings.append(
            f"After weighting, {encoding.labels[worst]} still differs by {after[worst]:+.2f} "
            "standard deviations."
        )
    return Diagnostics(
        rows_p=len(p),
        rows_q=len(q),
        effective_size=size,
        mean_ratio=float(np.average(ratios, weights=q.weights)),
        largest_share=float(weights.max() / weights.sum()),
        tail_index=tail,
        uncovered=uncovered,
        columns=encoding.labels,
        mean_p=encoding.restore(mean_p),
        mean_q=encoding.restore(mean_q),
        mean_weighted=encoding.restore(mean_weighted),
        imbalance_before=before,
        imbalance_after=after,
        drivers=_drivers(
            samples, log_ratio, np.abs(before) + np.abs(variance_p - variance_q) / spread**2
        ),
        warnings=warnings,
        blanks=samples.blanks,
        head_counts=(p.head_count, q.head_count),
    )


def tail_index(values: np.ndarray) -> float:
    """The shape of a generalised Pareto fit to the largest values.

    The estimator is Zhang and Stephens's (Technometrics, 2009), on as many values as Vehtari and
    others use in Pareto-smoothed importance sampling (JMLR, 2024).
    """
    count = int(min(len(values) / 5, 3 * np.sqrt(len(values))))
    largest = np.sort(values)[-count - 1 :]
    excess = largest[1:] - largest[0]
    if count < 5 or len(np.unique(excess)) < 5 or excess[count // 4] <= 0:
        return float("nan")
    steps = 30 + int(np.sqrt(count))
    rates = 1 / excess[-1] + (1 - np.sqrt(steps / (np.arange(steps) + 0.5))) / (
        3 * excess[count // 4]
    )
    shapes = np.log1p(-np.outer(rates, excess)).mean(axis=1)
    profile = count * (np.log(-rates / shapes) - shapes)
    rate = np.average(rates, weights=np.exp(profile - profile.max()))
    return float(np.log1p(-rate * excess).mean())


def _moments(x: np.ndarray, weights: np.ndarray, encoding: Encoding) -> np.ndarray:
    """Each column's mean and variance. A number's blank cells are left out."""

    def of(x: np.ndarray, weights: np.ndarray) -> np.ndarray:
        shares = weights / weights.sum()
        mean = shares @ x
        return np.array([mean, shares @ (x - mean) ** 2])

    moments = of(x, weights)
    for each, place in zip(encoding.fields, encoding.slices, strict=True):
        if each.has_blanks and each.kind != "category" and not x[:, place.stop - 1].all():
            moments[:, place.start] = of(x[:, place.start], weights * (1 - x[:, place.stop - 1]))
    return moments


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
