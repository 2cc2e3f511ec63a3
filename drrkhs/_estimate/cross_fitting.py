"""Fit on some rows and evaluate on the others."""

from collections.abc import Callable, Iterable

import numpy as np

from drrkhs._data import Sample, Samples, Units
from drrkhs._estimate.encoded import Encoded
from drrkhs._estimate.estimation import estimate_prepared
from drrkhs._estimate.options import Options
from drrkhs._estimate.overlap import Overlap
from drrkhs._estimate.result import Estimate, encoded

FEWEST_ROWS = 4  # so that both parts of a split have two


def hold_out(
    samples: Samples, options: Options, share_p: float, share_q: float
) -> tuple[Estimate, Sample, Sample]:
    """An estimate, and the given shares of each sample, which it has not seen."""
    held_p, held_q = Units.of(samples.p, samples.q).held_out((share_p, share_q), options.seed)
    estimate = estimate_prepared(samples.take(~held_p, ~held_q), options)
    return estimate, samples.p.take(held_p), samples.q.take(held_q)


def cross_fit(
    samples: Samples,
    options: Options,
    folds: int,
    also: Callable[[Encoded, np.ndarray], Iterable[np.ndarray]] = lambda *_: (),
) -> tuple[np.ndarray, np.ndarray]:
    """For P and for Q: each row's log-ratio, then `also`, from an estimate that has not seen it.

    Both arrays have shape (quantities, rows).
    """
    units = Units.of(samples.p, samples.q)
    if folds > units.counts.min():
        raise ValueError(
            f"folds is {folds}, but the samples have {units.counts[0]} and {units.counts[1]} "
            f"{'rows' if samples.p.groups is None else 'groups'}. Pass fewer folds."
        )
    fold_p, fold_q = units.folds(folds, options.seed)
    x, fold_of = np.concatenate([samples.p.x, samples.q.x]), np.r_[fold_p, fold_q]
    parts = []
    for fold in range(folds):
        fit = encoded(estimate_prepared(samples.take(fold_p != fold, fold_q != fold), options))
        held_out = x[fold_of == fold]
        parts.append([fit.log_ratio(held_out), *also(fit, held_out)])
    values = np.empty((len(parts[0]), len(x)))
    values[:, np.argsort(fold_of, kind="stable")] = np.hstack(parts)
    on_p, on_q = np.split(values, [len(samples.p)], axis=1)
    Overlap.of(samples.p.weights, on_p[0], on_q[0]).warn()
    return on_p, on_q
