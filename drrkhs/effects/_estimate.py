"""`effects.estimate`."""

from collections.abc import Hashable
from typing import Any, Literal, Unpack

import numpy.typing as npt

from drrkhs._data import Data
from drrkhs._estimate import Given, Options
from drrkhs._util import checks
from drrkhs.effects._analysis import Analysis
from drrkhs.effects._propensity import TARGETS
from drrkhs.effects._study import Study


def estimate(
    x: Data,
    treatment: npt.ArrayLike,
    y: npt.ArrayLike,
    *,
    target: Literal["all", "treated", "controls", "overlap"] = "all",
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
        x: What was known of each row before the treatment, as in `drrkhs.estimate`.
        treatment: Each row's arm: booleans, numbers or text.
        y: Each row's outcome. For a 0/1 outcome the effect is a difference of risks.
        target: Whom the effect is on: "all", the "treated", the "controls", or the "overlap"
            population, in which a row counts as much as its arm was in doubt.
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
    settings, folds = Options(options), checks.count("folds", folds, minimum=2)
    confidence = checks.probability("confidence", confidence)
    if target not in list(TARGETS):
        raise ValueError(f"target is {target!r}. Pass one of {list(TARGETS)}.")
    study = Study.of(x, treatment, y, control, weights, groups, settings)
    for note in study.notes:
        checks.warn(note)
    analysis = Analysis(study, settings, folds)
    effects = {
        label: analysis.effect(arm, target, confidence)
        for arm, label in enumerate(study.labels[1:], 1)
    }
    return effects if len(effects) > 1 else effects.popitem()[1]
