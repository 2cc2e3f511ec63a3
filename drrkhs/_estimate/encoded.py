"""An estimate as the package itself uses it: on rows that are already encoded."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from drrkhs._core import Fit, Model
from drrkhs._data import Encoding, Fingerprint, Samples, Units
from drrkhs._estimate import gaussians
from drrkhs._estimate.band import Band
from drrkhs._estimate.bridged import Bridged, BridgedBand
from drrkhs._estimate.diagnostics import Diagnostics, diagnose
from drrkhs._estimate.options import Options
from drrkhs._estimate.overlap import Overlap
from drrkhs._estimate.reach import Reach
from drrkhs._estimate.unseen import FOLDS, unseen_log_ratios
from drrkhs.links import CAP, FLOOR

OVERLAP_ROWS = 20_000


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

    def overlap(self, side: int) -> Overlap:
        """How far the other sample covers P (side 0) or Q (side 1)."""
        samples = self.fitted()[0]
        p, q = (np.arange(0, len(s), 1 + len(s) // OVERLAP_ROWS) for s in (samples.p, samples.q))
        few = samples.take(p, q)
        on_p, on_q = np.split(self.log_ratio(np.concatenate([few.p.x, few.q.x])), [len(p)])
        seen = Overlap.of_side(few, on_p, on_q, side)
        # A fit parts its own rows better than new ones, so only a bad sign needs the costly check.
        if not seen.is_poor:
            return seen
        on_p, on_q = self.unseen_log_ratios
        return Overlap.of_side(samples, on_p, on_q, side)

    @cached_property
    def reach(self) -> Reach:
        samples = self.fitted()[0]
        top, bottom = (o.end if o.is_poor else np.inf for o in map(self.overlap, (0, 1)))
        log_m, log_n = np.log(Units.of(samples.p, samples.q).sizes).tolist()
        return Reach((-bottom, top), (log_m, log_n))

    def limits(self, x: np.ndarray, z: float) -> tuple[np.ndarray, np.ndarray]:
        """The band at `z` standard errors."""
        return self.reach.opened(self.log_ratio(x), *self.band(self.model, x, z))

    def log_ratio(self, x: np.ndarray) -> np.ndarray:
        return np.clip(np.asarray(self.model.log_ratio(x), float), *np.log([FLOOR, CAP]))


@dataclass
class EncodedChain(Encoded):
    """A bridged estimate. `fit` is that of its first step, and a loaded one has no `steps`."""

    steps: list[Encoded]
    model: Bridged = field()  # the whole chain

    @cached_property
    def unseen_log_ratios(self) -> list[np.ndarray]:
        """Only the Gaussians are refitted. They carry what parts the samples."""
        samples = self.fitted()[0]
        units = Units.of(samples.p, samples.q)
        jumps = gaussians.unseen_log_ratios(samples, units.folds(min(FOLDS, *units.counts), 0))
        totals = (
            jump + sum(step.log_ratio(side.x) for step in self.steps)
            for jump, side in zip(jumps, (samples.p, samples.q), strict=True)
        )
        strays = self.model.strays or np.asarray
        return [np.clip(strays(total), *np.log([FLOOR, CAP])) for total in totals]

    @cached_property
    def reach(self) -> Reach:
        samples, gaussians = self.fitted()[0], self.model.gaussians
        fits_p, fits_q = (gaussians.fits_the_tails(samples, side) for side in (0, 1))
        return replace(super().reach, is_assumed=(fits_p, fits_q))

    @cached_property
    def band(self) -> Any:
        return BridgedBand(tuple(step.band for step in self.steps))
