"""A self-tuning kernel ridge regression of outcomes, which makes a weighted mean doubly robust."""

from collections.abc import Callable, Iterator

import numpy as np
from scipy.special import expit

from drrkhs._data import Samples, Subsample, Units
from drrkhs._estimate import RadialFeatures, fit_columns, spread_out, views_of

MAX_ROWS = 20_000  # of Q, on which the regression is fitted
CENTERS = 150
GROUP_FOLDS = 10
POLYNOMIAL_COLUMNS = 500
CURVED_SCALES = 0.02, 0.2, 1.0, 5.0  # of the other features, beside the linear ones
PENALTIES = np.geomspace(1e-6, 100, 17)


def predictions(
    samples: Samples, log_ratios_p: np.ndarray, log_ratios_q: np.ndarray, outcomes: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The outcomes' regression at the rows of P, and at each row of Q without its unit."""
    p, q = samples.p, samples.q
    features, linear = _feature_map(samples)
    fitted = np.random.default_rng(0).permutation(len(q))[:MAX_ROWS]
    # The fit matters where both samples have rows.
    weights = (q.weights * expit(log_ratios_q + np.log(len(p) / len(q))))[fitted]
    weights /= weights.sum()
    design = features(q.x[fitted], log_ratios_q[fitted])
    middle, level = weights @ design, weights @ outcomes[fitted]
    design, targets = design - middle, outcomes[fitted] - level

    slopes, residuals = np.zeros((design.shape[1], len(level))), targets.copy()
    lowest = np.full(len(level), np.inf)
    fits = _ridge_fits(design, targets, weights, linear)
    if q.groups is not None:
        folds = Units.of(p, q).folds(GROUP_FOLDS, 0)[1][fitted]
        by_fold = _without_folds(design, targets, weights, linear, folds)
        fits = zip((trial for trial, _ in fits), by_fold, strict=True)
    for trial, left_out in fits:
        errors = weights @ left_out**2
        better = errors < lowest
        slopes[:, better], residuals[:, better] = trial[:, better], left_out[:, better]
        lowest = np.minimum(errors, lowest)

    def predicted(x: np.ndarray, log_ratios: np.ndarray) -> np.ndarray:
        blocks = (slice(start, start + MAX_ROWS) for start in range(0, len(x), MAX_ROWS))
        return level + np.vstack(
            [(features(x[b], log_ratios[b]) - middle) @ slopes for b in blocks]
        )

    on_q = predicted(q.x, log_ratios_q)
    on_q[fitted] = outcomes[fitted] - residuals
    return predicted(p.x, log_ratios_p), on_q


def _ridge_fits(
    design: np.ndarray, targets: np.ndarray, weights: np.ndarray, linear: int
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """For each setting, the slopes and the leave-one-out residuals."""
    gram, moments = (design.T * weights) @ design, (design.T * weights) @ targets
    for curved in CURVED_SCALES:
        scales = np.where(np.arange(len(gram)) < linear, 1, curved)
        spectrum, axes = np.linalg.eigh(gram * scales * scales[:, None])
        axes *= scales[:, None]
        inverses = 1 / (np.abs(spectrum)[:, None] + PENALTIES)
        leverages = weights[:, None] * (1 + (design @ axes) ** 2 @ inverses)
        for inverse, leverage in zip(inverses.T, leverages.T, strict=True):
            slopes = axes @ (inverse[:, None] * (axes.T @ moments))
            yield slopes, (targets - design @ slopes) / np.maximum(1 - leverage, 1e-9)[:, None]


def _without_folds(
    design: np.ndarray, targets: np.ndarray, weights: np.ndarray, linear: int, folds: np.ndarray
) -> np.ndarray:
    """For each setting, each row's residual from a fit without its fold."""
    residuals = np.zeros((len(CURVED_SCALES) * len(PENALTIES), *targets.shape))
    for fold in np.unique(folds):
        kept = folds != fold
        shares = weights[kept] / weights[kept].sum()
        x, y = (values - shares @ values[kept] for values in (design, targets))
        for setting, (slopes, _) in enumerate(_ridge_fits(x[kept], y[kept], shares, linear)):
            residuals[setting, ~kept] = y[~kept] - x[~kept] @ slopes
    return residuals


def _feature_map(samples: Samples) -> tuple[Callable[[np.ndarray, np.ndarray], np.ndarray], int]:
    """Features of rows and their log-ratios, and how many of them, at the front, are linear."""
    sides = samples.p, samples.q
    rows = Subsample.of([s.x for s in sides], [s.weights for s in sides], 4000, 0)
    columns, width, kept = fit_columns(rows.x), rows.x.shape[1], slice(POLYNOMIAL_COLUMNS)
    radial = RadialFeatures.of(spread_out(views_of(columns, rows.x)[1], CENTERS), width**-0.5)

    def features(x: np.ndarray, log_ratios: np.ndarray) -> np.ndarray:
        plain, warped = views_of(columns, x)
        lines = plain[:, kept], warped[:, kept], np.clip(log_ratios, -5, 5)[:, None]
        return np.hstack([*lines, warped[:, kept] ** 2 / 3, radial(warped)])

    return features, 2 * min(width, POLYNOMIAL_COLUMNS) + 1
