"""A kernel regression of an outcome, which makes a weighted mean doubly robust."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from drrkhs._core import Model
from drrkhs._data import Encoding, Field, Sample
from drrkhs._estimate.centers import choose_centers
from drrkhs._estimate.options import Options
from drrkhs._estimate.tuning import CANDIDATE_ROWS, layout_of
from drrkhs._learn import Layout, TableKernel, learn_outcome, most_rows
from drrkhs._util import compiled, kish_size, on_device, padded
from drrkhs.kernels import Constant, Kernel
from drrkhs.losses import KuLSIF

MOST_ROWS = 20_000  # on which the regression is fitted
MOST_CENTERS = 1024
GROUP_FOLDS = 10
PENALTIES = 2.0 ** np.arange(-7, 6)  # times the one that the kernel was learnt for
LOG_CLIP = 5.0
FARTHEST_MOVE = (
    1.5  # of a prediction once its row is left out, in the outcome's standard deviations
)


def predictions(
    encoding: Encoding,
    seen: Sample,
    y: np.ndarray,
    others: np.ndarray,
    log_ratios: np.ndarray,
    options: Options,
) -> tuple[np.ndarray, np.ndarray]:
    """The regression at each row of `seen`, and at `others`.

    A row's coefficients are fitted without it or its group. The kernel is learnt once, on all rows.
    `log_ratios` has a value for each row of both, and is one more column: what the regression
    misses along it is what would bias a mean.
    """
    x = np.c_[np.r_[seen.x, others], np.clip(log_ratios, -LOG_CLIP, LOG_CLIP)].astype(others.dtype)
    layout = layout_of(replace(encoding, fields=(*encoding.fields, Field("", "number"))))
    center, unit = np.median(y), np.ptp(y) or 1.0  # so that float32 keeps the detail
    regression = regress(replace(seen, x=x[: len(seen)]), (y - center) / unit, layout, options)
    values = np.array(regression.model.score(x), float)
    # Left out, an outlying row is predicted wildly, and it is also the one with a large ratio.
    own, reach = values[regression.fitted], FARTHEST_MOVE * np.std(y) / unit
    values[regression.fitted] = np.clip(regression.left_out, own - reach, own + reach)
    values = center + unit * values
    if len(np.unique(y)) <= 2:  # a chance lies between the two outcomes
        values = np.clip(values, y.min(), y.max())
    return values[: len(seen)], values[len(seen) :]


class Regression(NamedTuple):
    model: Model  # whose score is the prediction
    fitted: np.ndarray  # the rows that it was fitted on
    left_out: np.ndarray  # the prediction at each, by a fit without that row or its group


def regress(seen: Sample, y: np.ndarray, layout: Layout, options: Options) -> Regression:
    x, fitted = seen.x, np.random.default_rng(options.seed).permutation(len(seen))[:MOST_ROWS]
    weights = seen.weights[fitted] * kish_size(seen.weights[fitted]) / seen.weights[fitted].sum()
    level = np.average(y[fitted], weights=weights)
    scale = np.sqrt(np.average((y[fitted] - level) ** 2, weights=weights))
    if np.ptp(y[fitted]) == 0:
        flat = _model(Constant(), x[:1], [0], level)
        return Regression(flat, fitted, y[fitted])
    targets = (y[fitted] - level) / scale

    learnt = slice(most_rows(layout))
    labels, counts = (padded(each[learnt]).astype(x.dtype) for each in (targets, weights))
    kernel, noise = learn_outcome(
        padded(x[fitted[learnt]], "edge"), labels, counts, options.key, layout
    )
    candidates = fitted[:CANDIDATE_ROWS]
    precisions = weights[:CANDIDATE_ROWS] / float(noise) * len(fitted) / len(candidates)
    centers = choose_centers(kernel, padded(x[candidates]), padded(precisions), MOST_CENTERS)
    spectrum, axes = np.linalg.eigh(_gram(kernel, centers, centers))
    is_clear = spectrum > np.finfo(x.dtype).eps * spectrum[-1]
    whitening = axes[:, is_clear] / np.sqrt(spectrum[is_clear])

    design = _gram(kernel, x[fitted], centers) @ whitening
    middle = np.average(design, axis=0, weights=weights)
    problem = design - middle, targets, weights, float(noise) * PENALTIES
    slopes, residuals = _ridge_fits(*problem)
    if seen.groups is not None:
        codes = np.unique(seen.groups[fitted], return_inverse=True)[1]
        if codes.max() + 1 < len(codes):
            residuals = _without_folds(*problem, codes % GROUP_FOLDS)
    best = np.argmin(weights @ residuals**2)

    coefficients, offset = (
        scale * whitening @ slopes[:, best],
        level - scale * middle @ slopes[:, best],
    )
    model = _model(kernel, centers, coefficients, offset)
    return Regression(model, fitted, y[fitted] - scale * residuals[:, best])


def _model(kernel: Kernel, centers: np.ndarray, coefficients: Any, offset: float) -> Model:
    at, slopes, level = on_device(centers.dtype, centers, coefficients, offset)
    return Model(kernel, at, slopes, level, KuLSIF())


def _gram(kernel: TableKernel, x: np.ndarray, centers: np.ndarray) -> np.ndarray:
    return np.asarray(_compiled_gram(kernel, padded(x), centers))[: len(x)].astype(float)


_compiled_gram = compiled(TableKernel.gram)


def _ridge_fits(
    design: np.ndarray, targets: np.ndarray, weights: np.ndarray, penalties: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """For centred data, a column of slopes and one of leave-one-out residuals for each penalty."""
    spectrum, axes = np.linalg.eigh((design.T * weights) @ design)
    turned, inverses = design @ axes, 1 / (np.abs(spectrum)[:, None] + penalties)
    slopes = inverses * (weights * targets @ turned)[:, None]
    leverages = weights[:, None] * (1 / weights.sum() + turned**2 @ inverses)
    return axes @ slopes, (targets[:, None] - turned @ slopes) / np.maximum(1 - leverages, 1e-9)


def _without_folds(
    design: np.ndarray,
    targets: np.ndarray,
    weights: np.ndarray,
    penalties: np.ndarray,
    folds: np.ndarray,
) -> np.ndarray:
    """For each penalty, each row's residual from a fit without its fold."""
    residuals = np.zeros((len(targets), len(penalties)))
    for fold in np.unique(folds):
        kept = folds != fold
        x, y = (a - np.average(a[kept], axis=0, weights=weights[kept]) for a in (design, targets))
        slopes = _ridge_fits(x[kept], y[kept], weights[kept], penalties)[0]
        residuals[~kept] = y[~kept, None] - x[~kept] @ slopes
    return residuals
