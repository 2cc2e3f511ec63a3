"""`mutual_information`."""

from typing import Unpack

import jax
import numpy as np
import numpy.typing as npt

from drrkhs._data import Data
from drrkhs._dependence import Paired, PairRatio, describe, fit_ratio, on_rows, pair_options
from drrkhs._estimate import Given
from drrkhs._util import Measurement, checks, padded, sum_of_means

# Set on tasks other than those of benchmarks/information.py.
CENTERS = 256
MISMATCHES = 40_000  # in each fold, or two for each row
PARAMETERS = 10.0, 2.0  # a + b · columns: each costs the bound half a nat over the fitted rows
MISSED_SHARE = 0.03
SHAPE_GAIN = 0.02  # nats beyond a Gaussian copula, from which the shape counts as another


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
    settings, confidence = pair_options(options), checks.probability("confidence", confidence)
    settings.centers = settings.centers or CENTERS
    rows = Paired.of({"x": x, "y": y}, groups, ranked=True)
    count = 2 + (len(rows) < 5000) if folds is None else checks.count("folds", folds, minimum=2)
    if 4 * count > (units := len(np.unique(rows.units))):
        raise ValueError(
            f"folds is {count}, for {units} rows or groups. Pass at most {units // 4}."
        )
    fold_of, terms = rows.folds(count, settings.seed), np.zeros((2, len(rows)))
    noise = bent = 0.0
    for fold in range(count):
        ratio = fit_ratio(rows.take(fold_of != fold), settings)
        terms[:, fold_of == fold], variance = _bound(
            ratio, rows.take(fold_of == fold), settings.seed
        )
        noise += variance / count**2
        bent += ratio.description.canonical.bent / count

    sampled = sum_of_means(jax.tree.map(padded, (terms[0], np.ones(len(rows)), rows.units)))
    value, widths = float(sampled.value), [side.shape[1] for side in rows.sides]
    fitted = units * (1 - 1 / count)
    gap = (PARAMETERS[0] + PARAMETERS[1] * sum(widths)) / (2 * fitted) + MISSED_SHARE * max(
        value, 0
    )
    result = sampled._replace(variance=sampled.variance + noise + gap**2 / 16).measured(confidence)
    margin = float(result.interval[1]) - value

    beyond_copula = value - terms[1].mean()
    other_shape = max(bent + min(value, beyond_copula), -beyond_copula - gap - margin)
    causes = {
        f"{len(rows):,} rows can hardly show more": value > np.log(fitted) / 2,
        "the dependence is not that of a Gaussian copula, and a fit can miss some of it": (
            other_shape > SHAPE_GAIN + PARAMETERS[0] / fitted
        ),
        "the rows are few for so many columns": fitted < 20 * sum(widths),
    }
    note, high = "", max(value, 0) + margin + gap
    if named := [cause for cause, holds in causes.items() if holds]:
        note = f"The value is only a lower bound: {named[0]}."
        high = np.inf
        checks.warn(note)
    return Measurement(
        value,
        float(result.stderr),
        (max(value - margin, 0.0), high),
        " ".join([*rows.notes, note]).strip(),
    )


def _bound(ratio: PairRatio, rows: Paired, seed: int) -> tuple[np.ndarray, float]:
    """Each row's term, and its log-density in the copula; and the variance from the draws."""
    count = min(max(MISMATCHES, 2 * len(rows)), len(rows) ** 2)
    held = describe(ratio.description, rows, count, seed)
    scores = on_rows(PairRatio.correction, ratio, np.concatenate([held.matched, held.mismatched]))
    matched, ratios = scores[: len(rows)], np.exp(np.minimum(scores[len(rows) :], np.log(count)))
    terms = matched + held.boosts - np.log(held.drawn.mass * ratios.mean())
    return np.array([terms, held.matched[:, 0] + held.boosts]), np.var(
        ratios / ratios.mean()
    ) / count
