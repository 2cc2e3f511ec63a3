"""Pointwise limits of the log-ratio, which count what the tuning may have got wrong."""

from dataclasses import dataclass
from typing import Self

import jax.numpy as jnp
import numpy as np

from drrkhs import links
from drrkhs._core import Fit, Model, Spread, log_ratio_limits, spread_of
from drrkhs._data import Samples, Units
from drrkhs._util import kish_size, padded
from drrkhs._util.shapes import Matrix

# Set with benchmarks/coverage.py.
BIAS_FACTOR = 1.5  # the kernel was fitted to the same rows, so the bias exceeds its own forecast
HIDDEN_SHIFT = 3.75, 1.5  # a + b log(columns) noise units of shift can pass for none at all
PLAIN_SHIFT = 20.0  # a fitted shift of so many noise units halves that risk
HIDDEN_PER_COLUMN = 110.0  # times the noise: the share of a column's own noise that stays hidden
MOST_HIDDEN = 2.0
OUTWARD = 0.9
FARTHEST = 5.0  # standard deviations, past which a column's slope is not followed
SAMPLED_ROWS = 20_000


@dataclass(frozen=True)
class Band:
    """The posterior given the kernel, and the two things that it cannot know.

    Attributes:
        root, prior_scale: The posterior's `Spread`.
        hidden: The variance of the terms that the tuning switched off, because they were too faint
            to tell from noise. They are taken to be a constant and a slope in each column.
        center, scale: The columns' means and standard deviations, for those slopes.
        outward: The penalty pulls a ratio toward 1, and little resists it where only one sample has
            rows. So away from 1 the variance grows by the factor 1 + outward · (log-ratio)².
    """

    root: Matrix
    prior_scale: float
    hidden: float
    center: np.ndarray
    scale: np.ndarray
    outward: float

    @classmethod
    def of(cls, fit: Fit, samples: Samples, is_tuned: bool) -> Self:
        """A fit that is not tuned has the user's kernel and λ, which are taken to be right."""
        sides = samples.apart().p, samples.apart().q
        root, prior_scale = spread_of(fit, BIAS_FACTOR if is_tuned else 1.0)
        x = np.concatenate([side.x[:: 1 + len(side) // SAMPLED_ROWS] for side in sides])
        noise = Units.of(*sides).design_effect() * sum(1 / kish_size(s.weights) for s in sides)
        shift = np.mean(np.minimum(np.asarray(fit.model.log_ratio(x)) ** 2, 4)) / noise
        columns = len(samples.encoding.fields)
        as_a_whole = (HIDDEN_SHIFT[0] + HIDDEN_SHIFT[1] * np.log(columns)) / (
            1 + shift / PLAIN_SHIFT
        )
        hidden = min(noise * (as_a_whole + columns * HIDDEN_PER_COLUMN * noise), MOST_HIDDEN)
        scale = np.where(np.ptp(x, axis=0) > 0, x.std(axis=0, dtype=float), 1)
        center = x.mean(axis=0, dtype=float)
        return cls(
            root, float(prior_scale), is_tuned * float(hidden), center, scale, is_tuned * OUTWARD
        )

    def given_kernel(self, model: Model, x: np.ndarray, z: float) -> np.ndarray:
        """The lower and upper limits of the posterior alone."""
        spread = Spread(self.root, jnp.asarray(self.prior_scale, self.root.dtype))
        return np.array(log_ratio_limits(model, spread, padded(x), z))[:, : len(x)]

    def __call__(self, model: Model, x: np.ndarray, z: float) -> tuple[np.ndarray, np.ndarray]:
        """The limits at `z` standard errors."""
        middle, signs = np.asarray(model.log_ratio(x)), np.array([[-1], [1]])
        distances = np.mean(np.minimum(((x - self.center) / self.scale) ** 2, FARTHEST**2), axis=1)
        squares = (self.given_kernel(model, x, z) - middle) ** 2
        squares = squares + z**2 * self.hidden * (1 + distances) / 2
        squares *= 1 + self.outward * np.maximum(signs * middle, 0) ** 2
        limits = np.clip(middle + signs * np.sqrt(squares), *np.log([links.FLOOR, links.CAP]))
        low, high = limits.astype(middle.dtype)
        return low, high
