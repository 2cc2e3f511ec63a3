"""`effects.estimate`: from each arm's doubly robust mean to an effect on the user's scale."""

import textwrap
from collections.abc import Callable, Hashable
from dataclasses import KW_ONLY
from typing import Any, Literal, NamedTuple, Unpack

import numpy as np
import numpy.typing as npt
from scipy import special

from drrkhs._data import Data
from drrkhs._estimate import Given, Options
from drrkhs._stats import Measurement
from drrkhs._util import checks, replace
from drrkhs.effects._analysis import TARGETS, Analysis
from drrkhs.effects._study import Study

ASSUMPTIONS = (
    "It assumes that x holds every common cause of the treatment and the outcome, and nothing that "
    "the treatment changed; that each of those people could have been in either arm; and that "
    "nobody's treatment changes another's outcome."
)
AT_RANDOM = (
    "It assumes that the arms were assigned at random, and that nobody's treatment changes "
    "another's outcome."
)
MISSING = (
    "The outcome is missing in {:,} rows, which count too: whether it is missing may depend on {}, "
    "but not on the outcome itself."
)


class Scale(NamedTuple):
    """An effect is `back`(`link`(μ₁) − `link`(μ₀)), for means within `bounds`."""

    name: str
    link: Callable[[Any], Any]
    slope: Callable[[Any], Any]
    back: Callable[[Any], Any]
    bounds: tuple[float, float]


SCALES = {
    "difference": Scale("mean effect", np.asarray, np.ones_like, np.asarray, (-np.inf, np.inf)),
    "ratio": Scale("ratio of the means", np.log, np.reciprocal, np.exp, (0, np.inf)),
    "odds_ratio": Scale("odds ratio", special.logit, lambda p: 1 / (p - p**2), np.exp, (0, 1)),
}


def estimate(
    x: Data | None,
    treatment: npt.ArrayLike,
    y: npt.ArrayLike,
    *,
    target: Literal["all", "treated", "controls", "overlap"] = "all",
    scale: Literal["difference", "ratio", "odds_ratio"] = "difference",
    control: Hashable = None,
    groups: npt.ArrayLike | None = None,
    weights: npt.ArrayLike | None = None,
    folds: int = 5,
    confidence: float = 0.95,
    **options: Unpack[Given],
) -> Any:
    """The mean effect of a treatment on `y`, if `x` holds all that confounds it.

    A kernel regression in each arm predicts the outcome, and weights from the ratio of the arms
    correct it with its residuals (AIPW). That is doubly robust, except for the "overlap" target,
    which the propensity score defines and so must get right. A row's weight comes from a fit
    without it. So do the coefficients behind its residual, but their kernel has seen every row.

    Args:
        x: What was known of each row before the treatment, as in `drrkhs.estimate`. None for a
            randomised trial without covariates, whose arms' plain means are then compared.
        treatment: Each row's arm: booleans, numbers or text.
        y: Each row's outcome. Leave a missing one blank, and keep its row: it is taken to be
            missing at random, given `x` and the arm.
        target: Whom the effect is on: "all" (the ATE), the "treated" (ATT), the "controls" (ATC),
            or the "overlap" population (ATO), in which a row counts as much as its arm was in
            doubt.
        scale: The two means' "difference", their "ratio", or for a 0/1 outcome their "odds_ratio".
            For such an outcome the means are risks.
        control: The arm that the others are compared with. By default False, 0, or the lowest
            number; arms that are text need it.
        groups: A label for each row, such as its clinic. Rows with one label may be dependent.
        weights: Survey weights, on any scale. A weight of 0 removes a row.
        folds: The folds of cross-fitting.
        confidence: The interval's level.
        **options: Those of `drrkhs.estimate`, for the ratio of the arms.

    Returns:
        An `Effect`. For more than two arms, a dict with one for each arm but the control. If the
        arms overlap too little, its interval is open; that of a 0/1 outcome widens by the share
        that an arm does not cover.

    Warns:
        FitWarning: If the effect rests on extrapolation, or on a few heavy weights. The result's
            `note` repeats it.

    Examples:
        >>> x = dr.datasets.gaussians(0.0).sample(400)[0][:, 0]
        >>> treated = x + x[::-1] > 0
        >>> round(dr.effects.estimate(x, treated, x + 2 * treated).value, 1)
        2.0
    """
    settings = Options(options)
    folds = checks.count("folds", folds, minimum=2)
    confidence = checks.probability("confidence", confidence)
    if target not in list(TARGETS):
        raise ValueError(f"target is {target!r}. Pass one of {list(TARGETS)}.")
    if scale not in list(SCALES):
        raise ValueError(f"scale is {scale!r}. Pass one of {list(SCALES)}.")
    study = Study.of(x, treatment, y, control, weights, groups, settings)
    if scale == "odds_ratio" and not 0 <= study.y.min() <= study.y.max() <= 1:
        raise ValueError('scale is "odds_ratio", but y is not within 0 and 1. Code an event as 1.')
    checks.warn(*study.notes)
    analysis = Analysis(study, settings, folds)
    effects = {
        label: effect_of(analysis, arm, target, SCALES[scale], confidence)
        for arm, label in enumerate(study.labels[1:], 1)
    }
    return effects if len(effects) > 1 else effects.popitem()[1]


class Effect(Measurement):
    """The mean outcome under an arm against that under the control. `note` says what it assumes.

    Attributes:
        means: Those two means in the target population, the arm's first.
        weights: For each row of `x`, the weight that makes its arm stand for the target, with its
            survey weight. They average 1 within each of the two arms, and are 0 in any other
            and where the outcome is missing.
        balance: The table of `weights.balance` for these weights, with the arm as P. None
            without `x`.
        balance_before: The same with the survey weights alone.
    """

    _: KW_ONLY
    means: tuple[float, float]
    weights: np.ndarray
    balance: Any
    balance_before: Any

    def __repr__(self) -> str:
        return f"{Measurement.__repr__(replace(self, note=''))}\n{textwrap.fill(self.note, 98)}"


def effect_of(analysis: Analysis, arm: int, target: str, scale: Scale, confidence: float) -> Effect:
    """By the delta method, which takes the interval on the scale of the link."""
    study = analysis.study
    members, sides = analysis.sides(arm, target)
    alone = [analysis.sampled(members, [side], [1]) for side in sides]
    means = np.array([each.value for each in alone])
    if means.min() <= scale.bounds[0] and study.y.min() < 0:
        raise ValueError(
            f'scale is "ratio", but y has the mean {means.min():.3g} in an arm. Pass an outcome '
            'that is positive, or scale="difference".'
        )
    means = means.clip(*scale.bounds)
    leeways = np.array([side.leeway for side in sides])
    # A mean at a bound, as of an event that was never seen, has no slope: its own interval counts.
    at_bound = np.isin(means, scale.bounds)
    for each in np.flatnonzero(at_bound):
        leeways[each] += np.ptp(alone[each].measured(confidence).interval) / 2
    with np.errstate(divide="ignore", invalid="ignore"):
        slopes = np.where(at_bound, 0, scale.slope(means)) * [1, -1]
        linear = analysis.sampled(members, sides, slopes).measured(confidence)
        margins = np.subtract(linear.interval, linear.value)
        moved = np.clip(
            [means, means - leeways * [1, -1], means + leeways * [1, -1]], *scale.bounds
        )
        value, low, high = scale.back(
            np.subtract(*scale.link(moved).T) + np.r_[0, margins]
        ).tolist()
    stderr = np.nan if at_bound.any() else linear.stderr * (value if scale.back is np.exp else 1)

    warnings = [warning for side in sides for warning in side.warnings]
    checks.warn(*warnings)
    what = f"The {scale.name} of {study.labels[arm]!r} against {study.labels[0]!r}"
    weights = sides[0].weights + sides[1].weights
    return Effect(
        value=value,
        stderr=float(stderr),
        interval=(low, high),
        note=" ".join(
            [f"{what}, on {TARGETS[target]}.", *_assumed(study), *study.notes, *warnings]
        ),
        means=(float(means[0]), float(means[1])),
        weights=np.bincount(study.rows, weights, len(study.table)),
        balance=analysis.balance(arm, weights),
        balance_before=analysis.balance(arm, study.everyone.weights),
    )


def _assumed(study: Study) -> list[str]:
    is_trial = study.samples is None
    missing = MISSING.format(np.sum(~study.is_seen), "the arm" if is_trial else "x and the arm")
    return [AT_RANDOM if is_trial else ASSUMPTIONS] + [missing] * (not study.is_seen.all())
