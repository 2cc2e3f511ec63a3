"""`mutual_information` and `conditional`, which both rest on the ratio p(x, y)/(p(x) p(y))."""

from typing import Unpack

import jax.numpy as jnp
import numpy as np
import numpy.typing as npt

from drrkhs._core import evaluate, unclipped_log_ratio
from drrkhs._data import Data, Encoding
from drrkhs._estimate import Given, Standardizer
from drrkhs._stats import Measurement, above_bound, cross_fit, shuffled_ranks, sum_of_means
from drrkhs._util import Module, PerRow, Points, PointsLike, Weighted, checks, jit, on_rows
from drrkhs.divergences._pair_ratio import PairRatio, describe, fit_ratio
from drrkhs.divergences._paired import Paired, aligned, pair_options

# Set on tasks other than those of benchmarks/information.py.
CENTERS = 256
MISMATCHES = 40_000  # in each fold, or two for each row
PARAMETERS = 6.0, 1.25  # a + b · columns: each costs the bound half a nat over the fitted rows
MISSED_SHARE = 0.018
SHAPE_GAIN = 0.02  # nats beyond a Gaussian copula, from which the shape counts as another
SHAPE_ROWS = 10.0  # over the fitted rows: what noise adds to that


def mutual_information(
    x: Data,
    y: Data,
    *,
    groups: npt.ArrayLike | None = None,
    folds: int | None = None,
    confidence: float = 0.95,
    **options: Unpack[Given],
) -> Measurement:
    """Estimate the mutual information of paired rows, in nats.

    The value is the Donsker–Varadhan bound, on rows that the ratio was not fitted on. Only the
    ranks within each numeric column matter.

    Args:
        x: An array or a table. It may hold text, dates and blank cells.
        y: Another, with as many rows.
        groups: A label for each row. Rows with one label may depend on each other.
        folds: The folds of cross-fitting: by default 3, or 2 from 5000 rows.
        confidence: The interval's level.
        **options: Those of `drrkhs.estimate`, for a fit on columns that describe a pair.

    Warns:
        FitWarning: If the value is only a lower bound. The interval is then open above, and the
            result prints as "at least".

    Examples:
        >>> x, noise = dr.datasets.gaussians(0.0).sample(500)
        >>> nats = dr.divergences.mutual_information(x, x + noise)
    """
    settings = pair_options(options)
    settings.centers = settings.centers or CENTERS
    confidence = checks.probability("confidence", confidence)
    rows = Paired.of({"x": x, "y": y}, groups, ranked=True)
    clusters = len(np.unique(rows.clusters))
    count = (
        (3 if len(rows) < 5000 else 2) if folds is None else checks.count("folds", folds, minimum=2)
    )
    if 4 * count > clusters:
        raise ValueError(
            f"folds is {count}, for {clusters} rows or groups. Pass at most {clusters // 4}."
        )

    terms, in_copula, bent, noise = cross_fit(
        shuffled_ranks(rows.clusters, settings.seed) % count,
        lambda held: _bound(fit_ratio(rows.take(~held), settings), rows.take(held), settings.seed),
    ).T
    sampled = sum_of_means(Weighted(terms, None, rows.clusters))
    bound = sampled._replace(variance=sampled.variance + noise.mean() / count).measured(confidence)
    value = float(bound.value)
    columns = sum(side.shape[1] for side in rows.sides)
    fitted = clusters * (1 - 1 / count)
    gap = (PARAMETERS[0] + PARAMETERS[1] * columns) / (2 * fitted) + MISSED_SHARE * max(value, 0)
    low, high = above_bound(bound, gap, confidence)

    beyond_copula = value - in_copula.mean()
    other_shape = max(bent.mean() + min(value, beyond_copula), in_copula.mean() - high)
    causes = {
        f"{len(rows):,} rows can hardly show more": value > np.log(fitted) / 2,
        "the dependence is not that of a Gaussian copula, and a fit can miss some of it": (
            other_shape > SHAPE_GAIN + SHAPE_ROWS / fitted
        ),
        "the rows are few for so many columns": fitted < 20 * columns,
    }
    notes = [f"The value is only a lower bound: {c}." for c, holds in causes.items() if holds][:1]
    checks.warn(*notes)
    interval = low, np.inf if notes else high
    return Measurement(value, float(bound.stderr), interval, " ".join([*rows.notes, *notes]))


def _bound(ratio: PairRatio, rows: Paired, seed: int) -> np.ndarray:
    """For each row, its term of E f − log E′ exp f (Donsker and Varadhan), and its log copula.

    Then, alike in all rows: the copula's information from curved pairs, and the draws' variance.
    """
    count = min(max(MISMATCHES, 2 * len(rows)), len(rows) ** 2)
    matched, boosts, mismatched, drawn = describe(ratio.description, rows, count, seed)
    scores = np.zeros(len(matched) + len(mismatched))
    if ratio.model is not None:
        scores += evaluate(ratio.model, np.r_[matched, mismatched], unclipped_log_ratio)
    ratios = np.exp(np.minimum(scores[len(rows) :], np.log(count)))
    terms = scores[: len(rows)] + boosts - np.log(drawn.mass * ratios.mean())
    shared = ratio.description.canonical.bent, np.var(ratios / ratios.mean()) / count
    return np.c_[terms, matched[:, 0] + boosts, np.tile(shared, (len(rows), 1))]


class ConditionalFunction(Module):
    """What `Conditional.function` returns."""

    standardizers: tuple[Standardizer, ...]
    ratio: PairRatio

    def __call__(self, theta: PointsLike, x: PointsLike) -> PerRow:
        """The log-ratio at each pair of rows. One row of either is paired with all of the other."""
        sides = self.standardizers[0]("theta", theta), self.standardizers[1]("x", x)
        return _log_ratio(self.ratio, *sides)


@jit
def _log_ratio(ratio: PairRatio, theta: Points, x: Points) -> PerRow:
    rows = _pairs(len(theta), len(x))
    dtype = ratio.description.canonical.correlations.dtype
    return ratio(*(jnp.broadcast_to(s.astype(dtype), (rows, s.shape[1])) for s in (theta, x)))


def _pairs(thetas: int, xs: int) -> int:
    if thetas != xs and 1 not in (thetas, xs):
        raise ValueError(
            f"theta has {thetas:,} rows and x has {xs:,}. Pass equally many, or one row of either."
        )
    return xs if thetas == 1 else thetas


class Conditional:
    """The likelihood-to-evidence ratio p(x | θ)/p(x), which is also p(θ | x)/p(θ)."""

    def __init__(self, _ratio: PairRatio, _encodings: tuple[Encoding, ...]) -> None:
        self._ratio = _ratio
        self._encodings = _encodings

    def log_ratio(self, theta: Data, x: Data) -> np.ndarray:
        """Its logarithm at each pair of rows. One row of either is paired with all of the other."""
        tables = {
            "theta": self._encodings[0].read("theta", theta),
            "x": self._encodings[1].read("x", x),
        }
        sides = [e(*item) for e, item in zip(self._encodings, tables.items(), strict=True)]
        rows = _pairs(*map(len, sides))
        if len(sides[0]) == len(sides[1]):
            aligned(tables)
        sides = [np.broadcast_to(side, (rows, side.shape[1])) for side in sides]
        return on_rows(PairRatio.__call__, self._ratio, *sides).astype(float)

    def function(self) -> ConditionalFunction:
        """`log_ratio` as a pure pytree function of two numeric arrays, for `jit` and `grad`."""
        return ConditionalFunction(tuple(map(Standardizer.of, self._encodings)), self._ratio)

    def __repr__(self) -> str:
        theta, x = (len(encoding.fields) for encoding in self._encodings)
        return f"<Conditional: p(x | θ)/p(x), for {theta} columns of θ and {x} of x>"


def conditional(
    theta: Data, x: Data, *, groups: npt.ArrayLike | None = None, **options: Unpack[Given]
) -> Conditional:
    """Estimate p(x | θ)/p(x) from simulations. Times the prior, it is the posterior.

    Args:
        theta: Parameters drawn from the prior, one in each row. An array or a table.
        x: What was simulated from each.
        groups: A label for each row. Rows with one label, such as repeats of one θ, may depend on
            each other.
        **options: Those of `drrkhs.estimate`, for a fit on columns that describe a pair.

    Examples:
        >>> theta, noise = dr.datasets.gaussians(0.0).sample(200)
        >>> ratio = dr.conditional(theta, theta + noise)
        >>> log_ratios = ratio.log_ratio([-1.0, 0.0, 1.0], [0.5])
    """
    settings = pair_options(options)
    rows = Paired.of({"theta": theta, "x": x}, groups, ranked=False)
    return Conditional(fit_ratio(rows, settings, with_residuals=True), rows.encodings)
