"""An estimate as the package itself uses it: on rows that are already encoded."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from drrkhs._core import Fit, Model
from drrkhs._data import Encoding, Fingerprint, Samples, Units
from drrkhs._estimate import gaussians
from drrkhs._estimate.band import Band
from drrkhs._estimate.bridged import BridgedBand
from drrkhs._estimate.diagnostics import Diagnostics, diagnose
from drrkhs._estimate.options import Options
from drrkhs._estimate.unseen import FOLDS, unseen_log_ratios
from drrkhs.links import CAP, FLOOR


@dataclass
class Encoded:
    """`inputs` is None for a loaded estimate, whose file gives the cached properties."""

    fit: Fit
    grid_size: int
    rule: str
    encoding: Encoding
    inputs: tuple[Samples, Options] | None

    @cached_property
    def model(self) -> Model:
        return self.fit.model

    def fitted(self) -> tuple[Samples, Options]:
        if self.inputs is None:
            raise ValueError(
                "This needs the fitted samples, and a loaded estimate has none. "
                "Call drrkhs.estimate on them again."
            )
        return self.inputs

    @cached_property
    def unseen_log_ratios(self) -> list[np.ndarray]:
        return unseen_log_ratios(self.fit, self.fitted()[0], self.grid_size)

    @cached_property
    def diagnostics(self) -> Diagnostics:
        return diagnose(self.fitted()[0], self.log_ratio, *self.unseen_log_ratios)

    @cached_property
    def mean_p(self) -> np.ndarray:
        """Of each encoded column."""
        if self.inputs is None or self.inputs[0].mean_p is None:
            return self.encoding.standardize(self.diagnostics.mean_p)
        return self.inputs[0].mean_p

    @cached_property
    def fingerprint_q(self) -> Fingerprint:
        return Fingerprint.of(self.fitted()[0].q)

    @cached_property
    def band(self) -> Any:
        samples, options = self.fitted()
        return Band.of(self.fit, samples, options.learn_kernel or self.grid_size > 1)

    def log_ratio(self, x: np.ndarray) -> np.ndarray:
        return np.clip(np.asarray(self.model.log_ratio(x), float), *np.log([FLOOR, CAP]))


@dataclass
class EncodedChain(Encoded):
    """A bridged estimate. `fit` is that of its first step, and a loaded one has no `steps`."""

    steps: list[Encoded]

    @cached_property
    def unseen_log_ratios(self) -> list[np.ndarray]:
        """Only the Gaussians are refitted. They carry what parts the samples."""
        samples = self.fitted()[0]
        units = Units.of(samples.p, samples.q)
        jumps = gaussians.unseen_log_ratios(samples, units.folds(min(FOLDS, *units.counts), 0))
        return [
            np.clip(jump + sum(s.log_ratio(side.x) for s in self.steps), *np.log([FLOOR, CAP]))
            for jump, side in zip(jumps, (samples.p, samples.q), strict=True)
        ]

    @cached_property
    def band(self) -> Any:
        return BridgedBand(tuple(step.band for step in self.steps))
