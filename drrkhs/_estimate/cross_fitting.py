"""Fit on some rows and evaluate on the others."""

from collections.abc import Callable

import numpy as np

from drrkhs._data import Sample, Samples
from drrkhs._estimate.diagnostics import warn_of_little_overlap
from drrkhs._estimate.encoded import Encoded
from drrkhs._estimate.estimation import estimate_prepared
from drrkhs._estimate.options import Options
from drrkhs._estimate.result import Estimate, encoded

FEWEST_ROWS = 4  # so that both parts of a split have two


def _places(sample: Sample, seed: int) -> np.ndarray:
    """A random rank for each row. Equally long samples get the same, so twins stay together."""
    return np.random.default_rng(seed).permutation(len(sample))


def hold_out(
    samples: Samples, options: Options, share_p: float, share_q: float
) -> tuple[Estimate, Sample, Sample]:
    """An estimate, and the given shares of each sample, which it has not seen."""
    held_p, held_q = (
        _places(sample, options.seed) < np.clip(round(share * len(sample)), 1, len(sample) - 2)
        for sample, share in ((samples.p, share_p), (samples.q, share_q))
    )
    estimate = estimate_prepared(samples.take(~held_p, ~held_q), options)
    return estimate, samples.p.take(held_p), samples.q.take(held_q)


def cross_fit(
    samples: Samples,
    options: Options,
    folds: int,
    also: Callable[[Encoded, np.ndarray], tuple[np.ndarray, ...]] = lambda *_: (),
) -> tuple[np.ndarray, np.ndarray]:
    """For P and for Q: each row's log-ratio, then `also`, from an estimate that has not seen it.

    Both arrays have shape (quantities, rows).
    """
    if folds > min(len(samples.p), len(samples.q)):
        raise ValueError(
            f"folds is {folds}, but the samples have {len(samples.p)} and {len(samples.q)} rows. "
            "Pass fewer folds."
        )
    fold_p, fold_q = (_places(sample, options.seed) % folds for sample in (samples.p, samples.q))
    x, fold_of = np.concatenate([samples.p.x, samples.q.x]), np.r_[fold_p, fold_q]
    parts = []
    for fold in range(folds):
        fit = encoded(estimate_prepared(samples.take(fold_p != fold, fold_q != fold), options))
        held_out = x[fold_of == fold]
        parts.append([fit.log_ratio(held_out), *also(fit, held_out)])
    values = np.empty((len(parts[0]), len(x)))
    values[:, np.argsort(fold_of, kind="stable")] = np.hstack(parts)
    on_p, on_q = np.split(values, [len(samples.p)], axis=1)
    warn_of_little_overlap(samples.p, on_p[0], on_q[0])
    return on_p, on_q
