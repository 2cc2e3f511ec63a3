"""A ratio as a product of steps: from P to its Gaussian, to Q's Gaussian, and on to Q.

Telescoping is from Rhodes, Xu and Gutmann, "Telescoping density-ratio estimation", 2020.
"""

from dataclasses import dataclass
from typing import Self

import jax.numpy as jnp
import numpy as np

from drrkhs._core import Model, unclipped_log_ratio
from drrkhs._estimate.band import Band
from drrkhs._estimate.gaussians import Gaussians
from drrkhs._estimate.strays import Strays
from drrkhs._util import padded, replace
from drrkhs._util.shapes import PerRow, Points
from drrkhs.links import Exp, Link

PARTS = "kernel", "centers", "coefficients", "offset", "loss"


class Bridged(Model):
    """The first step's model, times the others. Its score is the log-ratio, and is not clipped."""

    later: tuple[Model, ...]
    gaussians: Gaussians
    strays: Strays | None = None

    @classmethod
    def of(cls, first: Model, later: tuple[Model, ...], gaussians: Gaussians) -> Self:
        return cls(
            **{name: getattr(first, name) for name in PARTS}, later=later, gaussians=gaussians
        )

    @property
    def link(self) -> Link:
        return Exp()

    @property
    def steps(self) -> tuple[Model, ...]:
        return Model(*(getattr(self, name) for name in PARTS)), *self.later

    def _values(self, x: Points, method: str | None) -> PerRow:
        total = self.gaussians.log_ratio(x) + sum(unclipped_log_ratio(s, x) for s in self.steps)
        total = total if self.strays is None else self.strays(total)
        return self.link.ratio(total) if method == "ratio" else jnp.asarray(total)

    def __repr__(self) -> str:
        return f"<{len(self.steps)} bridged steps, of which the first is {self.steps[0]!r}>"


@dataclass(frozen=True)
class BridgedBand:
    """The band of each step. Their errors add up with the Gaussians', as if independent."""

    steps: tuple[Band, ...]

    def given_kernel(self, model: Bridged, x: np.ndarray, z: float) -> np.ndarray:
        limits = [b.given_kernel(m, x, z) for b, m in zip(self.steps, model.steps, strict=True)]
        return _added(model, x, z, limits)

    def __call__(self, model: Bridged, x: np.ndarray, z: float) -> tuple[np.ndarray, np.ndarray]:
        limits = [np.array(b(m, x, z)) for b, m in zip(self.steps, model.steps, strict=True)]
        low, high = _added(model, x, z, limits)
        return low, high


def _added(model: Bridged, x: np.ndarray, z: float, limits: list[np.ndarray]) -> np.ndarray:
    squares = z**2 * np.asarray(model.gaussians.variance(padded(x)))[: len(x)]
    for step, ends in zip(model.steps, limits, strict=True):
        squares = squares + (ends - np.asarray(step.log_ratio(x))) ** 2
    middle = np.asarray(replace(model, strays=None).log_ratio(x))
    ends = middle + np.array([[-1], [1]]) * np.sqrt(squares)
    ends = ends if model.strays is None else model.strays.limits(ends[0], ends[1], z)
    return ends.astype(middle.dtype)
