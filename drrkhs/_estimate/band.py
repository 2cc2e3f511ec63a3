"""A model of a fit's error, which gives its band and the gap under a divergence.

    log β − log β̂ = the error given the kernel + the terms that the kernel lacks

The first is the Laplace posterior's. The second has a slope and a few waves in each column, each of
which the kernel lacks with some prior odds. The fit's residuals turn those into a posterior.
On a long table several fits were made, and how far they disagree tells of the terms that they lack.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy import special

from drrkhs._core import (
    Fit,
    Model,
    Spread,
    evaluate,
    log_ratio_margins,
    log_ratios_of,
    spread_of,
    tabulated_fit,
)
from drrkhs._data import Samples
from drrkhs._estimate.tuning import Trial
from drrkhs._features import Marginal, cosines
from drrkhs._learn import DeepKernel, Ensemble
from drrkhs._util import Matrix, eagerly, on_rows, replace
from drrkhs.solvers._objective import noise_level

# Set with benchmarks/calibration.py.
BIAS_FACTOR = 2.3  # the kernel was fitted to the same rows, so the bias exceeds its own forecast
LACKING_ODDS = 1.2  # of the term k in one of p columns, times k p
LACKING_SIZE = 3.0  # its variance, over that of its estimate. A larger one would have been learnt
ORDERS = np.arange(1, 7)
KNOTS = 21
DISAGREEMENT = 3.0  # with benchmarks/long_tables.py. Networks share most of their error
FARTHEST = 5.0  # standard deviations, past which a column's slope is not followed
SAMPLED_ROWS = 20_000
DOUBTED_ROWS = 1000  # of each sample
BLOCK_CELLS = 2**19


@dataclass(frozen=True)
class Lacking:
    """A spike-and-slab posterior of each term (Mitchell and Beauchamp, 1988), taken by itself.

    `center` and `scale` standardise the columns. The last three have shape (columns, orders, 1):
    where each term is centred, and the mean and variance of its coefficient.
    """

    marginal: Marginal
    center: np.ndarray
    scale: np.ndarray
    origins: Any = 0.0
    means: Any = 0.0
    variances: Any = 0.0

    @classmethod
    def of(cls, samples: Samples, log_ratios: np.ndarray) -> Self:
        x = samples.encoding.without_codes(samples.x)
        few = x[:: 1 + len(x) // SAMPLED_ROWS]
        varies = np.ptp(few, axis=0) > 0
        scale = np.where(varies, few.std(axis=0, dtype=float), np.inf)
        prior = cls(Marginal.of(few, KNOTS), few.mean(axis=0, dtype=float), scale)

        # Each term's score test in the logistic risk, at the fit.
        shares = samples.shares / 2
        fitted = special.expit(log_ratios)
        rows = np.c_[shares * (samples.is_p - fitted), shares * fitted * (1 - fitted)]
        sums = sum(
            np.concatenate([terms @ rows[at], terms**2 @ rows[at, 1:]], axis=2)
            for at, terms in prior._in_blocks(x)
        )
        gradient, first, second = np.split(sums, 3, axis=2)
        origins = first / rows[:, 1].sum()
        curvature = second - origins * first
        curvature = np.where(curvature > 1e-9, curvature, np.inf)
        noise = noise_level(*samples.sizes)
        errors = np.sqrt(noise / curvature)
        z = (gradient - origins * rows[:, 0].sum()) * errors / noise

        kept = LACKING_SIZE / (1 + LACKING_SIZE)
        prior_odds = LACKING_ODDS / ORDERS[:, None] / max(int(varies.sum()), 1)
        slab = special.expit(np.log(prior_odds) + kept * z**2 / 2 - np.log1p(LACKING_SIZE) / 2)
        means = slab * kept * z
        variances = slab * (kept + (kept * z) ** 2) - means**2
        return replace(
            prior, origins=origins, means=errors * means, variances=errors**2 * variances
        )

    def _in_blocks(self, x: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Some rows' indices, and their terms: of shape (columns, orders, rows)."""
        for at in np.array_split(np.arange(len(x)), 1 + x.size // BLOCK_CELLS):
            terms = cosines(special.ndtr(self.marginal(x[at])).T.astype(float), ORDERS)
            terms[:, 0] = ((x[at] - self.center) / self.scale).clip(-FARTHEST, FARTHEST).T
            yield at, terms - self.origins

    def __call__(self, x: np.ndarray) -> np.ndarray:
        """The mean and the variance of their sum at each row."""
        return np.hstack([
            np.sum([self.means * terms, self.variances * terms**2], axis=(1, 2))
            for _, terms in self._in_blocks(x)
        ])  # fmt: skip


@dataclass(frozen=True)
class Doubt:
    """An error of variance `floor` + `factor` · (that among the deep kernel's networks)."""

    floor: float
    factor: float = 0.0

    @classmethod
    def of(cls, model: Model, samples: Samples, trial: Trial) -> Self:
        x = np.vstack([side.x[:: 1 + len(side) // DOUBTED_ROWS] for side in samples.sides])
        if isinstance(model.kernel, DeepKernel):
            return cls(float(np.mean(cls(0.0, DISAGREEMENT)(model, x))), DISAGREEMENT)
        # A pilot with the share s of the rows has about 1/s times the squared error.
        gaps = log_ratios_of(trial.pilot, x) - log_ratios_of(model, x)
        return cls(trial.share * float(np.mean(gaps**2)))

    def __call__(self, model: Model, x: np.ndarray) -> np.ndarray | float:
        if not isinstance(model.kernel, DeepKernel):
            return self.floor
        among = on_rows(Ensemble.disagreement, model.kernel.ensemble, x)
        return self.floor + self.factor * among


@dataclass(frozen=True)
class Band:
    """The two parts of the error. `root` and `prior_scale` are the posterior's `Spread`."""

    root: Matrix
    prior_scale: float
    lacking: Lacking | None = None
    doubt: Doubt | None = None

    @classmethod
    def of(cls, fit: Fit, samples: Samples, is_tuned: bool, trial: Trial | None) -> Self:
        """A fit that is not tuned has the user's kernel and λ, which are taken to be right."""
        factor = BIAS_FACTOR if is_tuned else 1.0
        root, prior_scale = eagerly(spread_of, tabulated_fit(fit), factor)
        lacking = None
        if is_tuned and (trial is None or trial.folds is None):  # networks have all its terms
            lacking = Lacking.of(samples, log_ratios_of(fit.model, samples.x))
        doubt = None if trial is None else Doubt.of(fit.model, samples, trial)
        return cls(root, float(prior_scale), lacking, doubt)

    def margins(self, model: Model, x: np.ndarray, z: float) -> np.ndarray:
        """From the log-ratio to its lower and upper limits at `z` standard errors."""
        mean, variance = (
            (0, 0) if self.lacking is None else self.lacking(x[:, : len(self.lacking.center)])
        )
        if self.doubt is not None:
            variance = variance + self.doubt(model, x)
        spread = Spread(self.root, np.asarray(self.prior_scale, self.root.dtype))
        given_kernel = evaluate(model, x, log_ratio_margins, spread, float(z))
        reach = np.sqrt(given_kernel.T**2 + z**2 * variance)
        return np.array([np.minimum(mean - reach[0], 0), np.maximum(mean + reach[1], 0)])
