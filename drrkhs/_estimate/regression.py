"""A kernel regression of an outcome, which makes a weighted mean doubly robust."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from drrkhs._core import Model, evaluate
from drrkhs._data import Encoding, Field, Sample
from drrkhs._estimate.learning import ascended, choose_centers, layout_of, units_of
from drrkhs._estimate.networks import (
    FEWEST_CLUSTERS,
    PILOT_CENTERS,
    PILOT_ROWS,
    Task,
    folds_of,
    held_share,
    trained,
)
from drrkhs._estimate.options import LONG_ROWS, Options
from drrkhs._features import nystroem_whitening
from drrkhs._learn import Ensemble, SquaredError, ascent_for, learn_outcome, most_rows
from drrkhs._stats import (
    RidgePath,
    cross_fit,
    frequency_weights,
    kish_size,
    moments,
    shuffled_ranks,
)
from drrkhs._util import Gram, Points, bucket, on_device, on_rows
from drrkhs.kernels import Constant, Kernel
from drrkhs.losses import KuLSIF

MOST_ROWS = 20_000  # on which a kernel's coefficients are fitted
MOST_CENTERS = 1024
FOLDS = 10
PENALTIES = 2.0 ** np.arange(-7, 6)  # times the one that the kernel was learnt for
LOG_CLIP = 5.0
FARTHEST_MOVE = 1.5  # of a prediction once its row is left out, in standard deviations
FEWEST_EVENTS = 5


def predictions(
    encoding: Encoding,
    seen: Sample,
    others: np.ndarray,
    log_ratios: np.ndarray,
    options: Options,
    y: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """The regression of `y` at each row of `seen`, and at `others`.

    A row's coefficients are fitted without it or its group. The kernel is learnt once, on all rows.
    `log_ratios` has a value for each row of both, and is one more column: what the regression
    misses along it is what would bias a mean.
    """
    column = np.clip(log_ratios, -LOG_CLIP, LOG_CLIP)
    x, encoding = with_columns(np.r_[seen.x, others], encoding, column)
    center = np.median(y)  # so that float32 keeps the detail
    unit = np.ptp(y) or 1.0
    regression = regress(replace(seen, x=x[: len(seen)]), (y - center) / unit, encoding, options)
    model = regression.model
    if isinstance(model, Ensemble):
        values = on_rows(Ensemble.score, model, x).astype(float)
    else:
        values = evaluate(model, x, Model.score, precision=x.dtype).astype(float)
    # Left out, an outlying row is predicted wildly, and it is also the one with a large ratio.
    reach = FARTHEST_MOVE * np.std(y) / unit
    values[regression.fitted] += (regression.left_out - values[regression.fitted]).clip(
        -reach, reach
    )
    values = center + unit * values
    if len(np.unique(y)) <= 2:  # a probability lies between the two outcomes
        values = np.clip(values, y.min(), y.max())
    return values[: len(seen)], values[len(seen) :]


def with_columns(
    x: np.ndarray, encoding: Encoding, *columns: np.ndarray
) -> tuple[np.ndarray, Encoding]:
    """Encoded rows with further numbers, which stand before any codes."""
    own, codes = np.split(x, [x.shape[1] - len(encoding.coded)], axis=1)
    # As durations, they stay out of the vector that many plain numbers make.
    fields = (*encoding.fields, *[Field("", "duration")] * len(columns))
    return np.column_stack([own, *columns, codes]).astype(x.dtype), replace(encoding, fields=fields)


class Regression(NamedTuple):
    model: Any  # a `Model` or an `Ensemble`, whose score is the prediction
    fitted: np.ndarray  # the rows that it was fitted on
    left_out: np.ndarray  # the prediction at each, by a fit without that row or its group
    # Takes rows that stand for all that were given, and predicts each by a fit without its fold.
    unseen: Callable[[np.ndarray], np.ndarray]


def regress(seen: Sample, y: np.ndarray, encoding: Encoding, options: Options) -> Regression:
    """Networks on all rows, if those are many and the networks help; or else a kernel alone."""
    order = np.random.default_rng(options.seed).permutation(len(seen))
    is_long = kish_size(seen.weights) >= LONG_ROWS or encoding.coded
    deep = _deep(seen, y, encoding, options, order) if is_long else None
    return deep or _ridge(seen, y, encoding, options, order[:MOST_ROWS])


def _deep(
    seen: Sample, y: np.ndarray, encoding: Encoding, options: Options, order: np.ndarray
) -> Regression | None:
    """A row is predicted by one member, so it is as single ones that the members are judged."""
    places = shuffled_ranks(_clusters(seen), options.seed)
    if places.max() + 1 < FEWEST_CLUSTERS:
        return None
    is_held = places < held_share(len(seen)) * (places.max() + 1)
    fitted = order[~is_held[order]][:MOST_ROWS]
    level, variance = moments(y.astype(float), seen.weights)
    if np.ptp(y[fitted]) == 0:
        return None
    unit = variance**0.5
    targets = (y - level) / unit
    pilot = _ridge(seen, targets, encoding, options, fitted, is_pilot=True)
    size = float(kish_size(np.bincount(places, seen.weights)))
    errors = targets[fitted] - pilot.left_out
    task = Task(
        seen.x, targets, seen.weights / np.bincount(is_held, seen.weights)[is_held.astype(int)],
        folds_of(places, is_held), np.isin(np.arange(len(seen)), fitted), SquaredError(),
        size=size, held_size=size * is_held.mean(),
        dispersion=np.average(errors**2, weights=seen.weights[fitted]),
    )  # fmt: skip
    ensemble = trained(pilot.model, task, encoding, options, lambda *_: None, alone=True)
    if ensemble is None:
        return None

    mixture = (unit * np.asarray(ensemble.alone) + [level, 0, 0]).astype(seen.x.dtype)
    ensemble = replace(ensemble, together=mixture, alone=mixture)
    left_out = on_rows(Ensemble.unseen, ensemble, seen.x, task.folds)
    own = evaluate(pilot.model, seen.x[fitted], Model.score)
    left_out[fitted] += mixture[2] * (pilot.left_out - own)

    def unseen(x: np.ndarray) -> np.ndarray:
        by_member = on_rows(Ensemble.unseen, ensemble, x, task.folds)
        change = pilot.unseen(x) - evaluate(pilot.model, x, Model.score)
        return by_member + mixture[2] * change * task.in_pilot

    return Regression(ensemble, np.arange(len(seen)), left_out, unseen)


def _ridge(
    seen: Sample, y: np.ndarray, encoding: Encoding, options: Options, fitted: np.ndarray,
    is_pilot: bool = False,
) -> Regression:  # fmt: skip
    """Kernel ridge regression, with a learnt kernel and the penalty that leave-one-out prefers."""
    x = seen.x[fitted]
    weights = frequency_weights(seen.weights[fitted])
    level, variance = moments(y[fitted].astype(float), weights)
    if variance == 0:
        flat = _model(Constant(), x[:1], [0], level)
        return Regression(flat, fitted, y[fitted], lambda x: np.full(len(x), level))
    targets = (y[fitted] - level) / variance**0.5

    layout = layout_of(encoding)
    few = slice(min(most_rows(layout), PILOT_ROWS if is_pilot else MOST_ROWS))
    rows = tuple(each[few].astype(x.dtype) for each in (x, targets, weights))
    ascent = ascent_for(bucket(len(rows[0])), layout if layout.vectors else None, is_pilot=is_pilot)
    units = units_of(encoding)
    kernel, noise = ascended(
        learn_outcome, rows, ascent, key=options.key, layout=layout, units=units
    )
    most = PILOT_CENTERS if is_pilot else MOST_CENTERS
    centers = choose_centers(kernel, x, weights / float(noise), most)
    basis = _model(kernel, centers, np.zeros(len(centers)), 0.0)
    whitening = nystroem_whitening(evaluate(basis, centers, _gram)).astype(float)
    design = evaluate(basis, x, _gram, precision=x.dtype) @ whitening

    folds = shuffled_ranks(_clusters(seen), options.seed) % FOLDS

    @cache
    def without(fold: int) -> RidgePath:
        kept = folds[fitted] != fold
        return RidgePath.of(design[kept], targets[kept], weights[kept], float(noise) * PENALTIES)

    whole = without(-1)
    residuals = whole.left_out
    if len(np.unique(_clusters(seen)[fitted])) < len(fitted):
        own = folds[fitted]
        residuals = targets[:, None] - cross_fit(own, lambda at: without(own[at][0])(design[at]))
    best = np.argmin(weights @ residuals**2)

    def model_of(path: RidgePath) -> Model:
        slopes, intercept = (variance**0.5 * each[..., best] for each in path[:2])
        return _model(kernel, centers, whitening @ slopes, level + intercept)

    def unseen(x: np.ndarray) -> np.ndarray:
        return cross_fit(
            folds, lambda at: evaluate(model_of(without(folds[at][0])), x[at], Model.score)
        ).astype(float)

    left_out = y[fitted] - variance**0.5 * residuals[:, best]
    return Regression(model_of(whole), fitted, left_out, unseen)


def _clusters(seen: Sample) -> np.ndarray:
    return np.arange(len(seen)) if seen.groups is None else seen.groups


def _model(kernel: Kernel, centers: np.ndarray, coefficients: Any, offset: float) -> Model:
    at, slopes, level = on_device(centers.dtype, centers, coefficients, offset)
    return Model(kernel, at, slopes, level, KuLSIF())


def thin_evidence(name: str, y: np.ndarray) -> list[str]:
    """A warning if an outcome that is not 0 or 1 hardly varies, so that its range is unknown."""
    varying = len(y) - np.unique(y, return_counts=True)[1].max()
    if varying >= min(FEWEST_EVENTS, len(y) - 1) or np.isin(y, [0, 1]).all():
        return []
    return [
        f"{name} has one value in all but {varying} of its {len(y):,} rows. The interval allows "
        "for a rare value like those seen, and only more rows can rule out a larger one."
    ]


def _gram(model: Model, x: Points) -> Gram:
    return model.kernel(x, model.centers)
