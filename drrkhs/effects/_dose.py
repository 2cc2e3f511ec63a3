"""`effects.dose`: a regression's answer to a change of the dose, corrected by its representer."""

from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple, Self

import jax.numpy as jnp
import numpy as np
import numpy.typing as npt

from drrkhs._data import Data, Encoding, Repeats, Sample, blank_rows, encoding_of
from drrkhs._estimate import Options, Overlap, regress, thin_evidence, with_columns
from drrkhs._features import spread_out
from drrkhs._riesz import represent
from drrkhs._stats import (
    Measurement,
    cross_fit,
    design_effect,
    kish_size,
    moments,
    shuffled_ranks,
    sum_of_means,
)
from drrkhs._util import Gram, PerRow, Points, Weighted, checks, eagerly, padded
from drrkhs.effects._study import Records, is_rounded, numbers
from drrkhs.kernels import Gaussian, Linear, as_kernel

FEWEST_CLUSTERS = 20
FOLDS = 5  # of the representer
CENTERS = 128
STEP = 0.1  # on either side of a dose, for its slope. In spreads of the dose given x
LEAST_SPREAD = 0.3  # of the dose at one x, over its mean
LEAST_FREEDOM = 0.02  # of the dose's spread, which x must leave unexplained
HEAP = 0.2  # the share of the rows at one dose from which a slope there is in doubt
LARGEST_RESIDUAL = 6.0
# Set with benchmarks/doses.py.
WIDTHS = np.array([1.5, 2.0, 1.0])  # in the residual, the usual dose and its precision
REMAINDER = 100.0  # the clusters at which the product of the fits' errors equals the noise
ASSUMPTIONS = (
    "It assumes that x holds every common cause of the dose and the outcome, and nothing that the "
    "dose changed; and that nobody's dose changes another's outcome."
)
UNSEEN = (
    "The shift leaves the doses that were seen: it takes {:.0%} of the rows {} any dose{}, so "
    "their outcome is an extrapolation. Pass a smaller shift, or none for the slope."
)
HEAPED = (
    "The dose is {:g} in {:.0%} of the rows. A slope there is that of the curve towards the next "
    "doses, without any jump at this one. For a step to a dose that was seen, pass shift."
)
DETERMINED = (
    "x predicts the dose all but exactly, so rows that are alike hardly differ in it, and its "
    "effect cannot be told from theirs. Drop the columns that set the dose, unless they confound."
)


def dose(
    x: Data | None,
    dose: npt.ArrayLike,
    y: npt.ArrayLike,
    *,
    shift: float | None = None,
    groups: npt.ArrayLike | None = None,
    weights: npt.ArrayLike | None = None,
    confidence: float = 0.95,
    seed: int = 0,
) -> Measurement:
    """The effect on `y` of a continuous treatment, if `x` holds all that confounds it.

    A kernel regression μ(dose, x) answers the question for each row, and the question's Riesz
    representer α corrects that by α (y − μ). The result is right if either is. Both are
    cross-fitted; the regression's kernel has seen every row.

    Args:
        x: What was known of each row before the dose, as in `drrkhs.estimate`. None if the dose
            was given at random.
        dose: Each row's dose, a number.
        y: Each row's outcome.
        shift: Gives E y(dose + shift) − E y, the effect of adding this to every row's dose. By
            default the result is the average slope E ∂y/∂dose.
        groups: A label for each row, such as its clinic. Rows with one label may be dependent.
        weights: Survey weights, on any scale. A weight of 0 removes a row.
        confidence: The interval's level.
        seed: Seeds the folds and the fits.

    Returns:
        A `Measurement`. If the shift leaves the doses that were seen, its interval is open; that of
        a 0/1 outcome widens by the share of the rows that it takes there.

    Warns:
        FitWarning: If the effect rests on extrapolation. The result's `note` repeats it.

    Examples:
        >>> x, noise = dr.datasets.gaussians(0.0).sample(400)
        >>> round(dr.effects.dose(x, x + noise, 3 * x + 2 * noise).value, 1)
        2.0
    """
    options = Options({"seed": seed})
    confidence = checks.probability("confidence", confidence)
    if shift is not None and (np.ndim(shift) or not np.isfinite(checks.real_array("shift", shift))):
        raise ValueError(f"shift is {shift}. Pass one finite number, or None for the slope.")
    cohort = Cohort.of(x, dose, y, weights, groups)
    checks.warn(*cohort.notes)
    rows = cohort.rows
    usual = Usual.of(cohort, options)
    change = Change.of(cohort, usual, None if shift is None else float(shift))
    gains, residuals = _regressed(cohort, usual, change, options)
    terms = gains + _representer(cohort, usual, change, options) * residuals
    sampled = sum_of_means(Weighted(terms, rows.weights, rows.groups))
    # E (α̂ − α)(μ − μ̂) remains. Its square falls as 1/clusters², and the sandwich as 1/clusters.
    clusters = kish_size(np.bincount(np.asarray(rows.groups), rows.weights))
    remainder = 0.0 if x is None else sampled.variance * REMAINDER / clusters
    result = sampled._replace(variance=sampled.variance + remainder).measured(confidence)

    leeway, warnings = _concerns(cohort, usual, shift)
    checks.warn(*warnings)
    what = (
        "average slope in the dose" if shift is None else f"effect of shifting doses by {shift:g}"
    )
    low, high = map(float, result.interval)
    note = " ".join([f"The {what}.", ASSUMPTIONS, *cohort.notes, *warnings])
    return Measurement(
        float(result.value), float(result.stderr), (low - leeway, high + leeway), note
    )


@dataclass(frozen=True)
class Cohort:
    """The rows of positive weight. Each outside any group is a cluster of its own."""

    rows: Sample
    encoding: Encoding
    doses: np.ndarray
    y: np.ndarray
    notes: list[str]

    @classmethod
    def of(cls, x: Data | None, dose: object, y: object, weights: object, groups: object) -> Self:
        records = Records.of(x, y, weights, groups, dose=dose)
        used = np.flatnonzero(records.survey)
        doses = numbers("dose", dose, len(records.table))
        checks.finite("dose", doses, records.survey)
        checks.finite("y", records.y, records.survey)
        doses = doses[used]
        if len(np.unique(doses)) < 3:
            raise ValueError("dose has under 3 different values. For arms, use effects.estimate.")
        records.refuse_leak("dose", partial(is_rounded, doses))

        table = records.table.take("x", used)
        dtype = jnp.result_type(float)
        encoding = Encoding((), False, dtype.name)
        cells = encoded = np.zeros((len(used), 0), dtype)
        notes: list[str] = []
        if table.columns:
            encoding, notes = encoding_of(table, dtype)
            notes += blank_rows("x", records.table.columns.values(), used)
            encoded = encoding.encode(table, used >= 0)
            cells = encoding.cells(encoded)
        if records.codes is None:
            found = Repeats.of("x with dose and y", "groups", np.c_[cells, doses, records.y[used]])
            notes += found.notes
            codes = found.clusters(np.arange(len(used)))
        else:
            codes = records.codes[used]
        if (count := len(np.unique(np.asarray(codes)))) < FEWEST_CLUSTERS:
            raise ValueError(
                f"dose has only {count} {'rows' if count == len(used) else 'groups'}. Pass at "
                f"least {FEWEST_CLUSTERS}."
            )
        rows = Sample.of(encoded, records.survey[used] / records.survey.max(), codes)
        return cls(rows, encoding, doses, records.y[used], notes)

    def expected(self, values: np.ndarray, options: Options) -> np.ndarray:
        """E[values | x], by folds. Left out by itself, a row would show in a flat prediction."""
        mean, variance = moments(values, self.rows.weights)
        if not self.encoding.fields or variance == 0:
            return np.full(len(values), mean)
        regression = regress(self.rows, (values - mean) / variance**0.5, self.encoding, options)
        return mean + variance**0.5 * regression.unseen(self.rows.x)


class Usual(NamedTuple):
    """The dose given x: its mean, and its spread there and overall."""

    means: np.ndarray
    spreads: np.ndarray
    spread: float

    @classmethod
    def of(cls, cohort: Cohort, options: Options) -> Self:
        weights = cohort.rows.weights
        means = cohort.expected(cohort.doses, options)
        gaps = np.abs(cohort.doses - means)
        spread = float(np.sqrt(np.average(gaps**2, weights=weights)))
        shape = cohort.expected(gaps, options) / np.average(gaps, weights=weights)
        return cls(means, spread * np.maximum(shape, LEAST_SPREAD), spread)

    def residuals(self, doses: np.ndarray) -> np.ndarray:
        return (doses - self.means) / self.spreads


class Change(NamedTuple):
    """The functional m(f) = `factors` · (f(`after`, x) − f(`before`, x))."""

    before: np.ndarray
    after: np.ndarray
    factors: np.ndarray

    @classmethod
    def of(cls, cohort: Cohort, usual: Usual, shift: float | None) -> Self:
        doses = cohort.doses
        if shift is not None:
            return cls(doses, doses + shift, np.ones(len(doses)))
        # A difference evens out the kernel's corners. It stays within the doses that were seen.
        step = STEP * min(usual.spread, np.ptp(doses))
        inside = doses.min() + step / 100, doses.max() - step / 100
        before, after = (np.clip(doses + each, *inside) for each in (-step, step))
        return cls(before, after, 1 / (after - before))


def _regressed(
    cohort: Cohort, usual: Usual, change: Change, options: Options
) -> tuple[np.ndarray, np.ndarray]:
    """m(μ) and y − μ. The usual dose is a column too: an error along it would bias the effect."""
    origin = np.median(cohort.doses)
    columns = [(usual.means - origin) / usual.spread] if cohort.encoding.fields else []

    def at(doses: np.ndarray) -> tuple[np.ndarray, Encoding]:
        scaled = (doses - origin) / usual.spread
        return with_columns(cohort.rows.x, cohort.encoding, scaled, *columns)

    x, encoding = at(cohort.doses)
    unit = np.ptp(cohort.y) or 1.0
    y = (cohort.y - np.median(cohort.y)) / unit
    unseen = regress(replace(cohort.rows, x=x), y, encoding, options).unseen
    gains = change.factors * (unseen(at(change.after)[0]) - unseen(at(change.before)[0]))
    return unit * gains, unit * (y - unseen(x))


def _representer(cohort: Cohort, usual: Usual, change: Change, options: Options) -> np.ndarray:
    """α at each row, as a function of its dose's residual and of what is usual for its x."""
    rows = cohort.rows
    mean, variance = moments(cohort.doses, rows.weights)
    context = np.c_[(usual.means - mean) / variance**0.5, usual.spread / usual.spreads]
    here, before, after = (
        np.c_[usual.residuals(doses).clip(-LARGEST_RESIDUAL, LARGEST_RESIDUAL), context]
        for doses in (cohort.doses, change.before, change.after)
    )
    centers = np.resize(spread_out(here, CENTERS), (CENTERS, 3))
    effect = np.fmax(design_effect(Weighted(here[:, 0], rows.weights, rows.groups)), 1)
    size = np.abs(change.factors * (change.after - change.before)).mean() / usual.spread or 1.0

    def fitted(is_held: np.ndarray) -> np.ndarray:
        by_row = here, before, after, change.factors / size, rows.weights * ~is_held
        arrays = (each.astype(rows.x.dtype) for each in (*map(padded, by_row), centers))
        alphas = eagerly(_alphas, *arrays, float(effect))
        return size * np.asarray(alphas, float)[: len(here)][is_held]

    return cross_fit(shuffled_ranks(np.asarray(rows.groups), options.seed) % FOLDS, fitted)


def _alphas(
    here: Points, before: Points, after: Points, factors: PerRow, weights: PerRow, centers: Points,
    effect: float,
) -> PerRow:  # fmt: skip
    values = factors[:, None] * (_kernel(after, centers) - _kernel(before, centers))
    return represent(here, weights, as_kernel(_kernel), centers, values, None, effect)(here)


def _kernel(xs: Points, ys: Points) -> Gram:
    """For a normal dose and its slope, α is the residual times the precision: the first term."""
    linear = Linear()(xs[:, :1] * xs[:, 2:], ys[:, :1] * ys[:, 2:])
    return linear + Gaussian(WIDTHS)(xs, ys)


def _concerns(cohort: Cohort, usual: Usual, shift: float | None) -> tuple[float, list[str]]:
    """By how much the interval widens, and warnings."""
    doses = cohort.doses
    weights = cohort.rows.weights
    warnings = thin_evidence("y", cohort.y)
    if usual.spread < LEAST_FREEDOM * moments(doses, weights)[1] ** 0.5:
        return np.inf, [DETERMINED, *warnings]
    if shift is None:
        values, counts = np.unique_counts(doses)
        share = counts.max() / len(doses)
        return 0.0, [HEAPED.format(values[counts.argmax()], share)] * int(share > HEAP) + warnings

    for whose, of in ("", lambda d: d / usual.spread), (" of rows like them", usual.residuals):
        seen, shifted = np.sign(shift) * np.array([of(doses), of(doses + shift)])
        overlap = Overlap.of(weights, shifted - seen.min() + 1, seen - seen.min() + 1)
        if overlap.is_poor:
            side = "above" if shift > 0 else "below"
            warning = UNSEEN.format(overlap.uncovered, side, whose)
            return float(overlap.bounded(cohort.y)[0]), [warning, *warnings]
    return 0.0, warnings
