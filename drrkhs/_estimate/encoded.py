"""An estimate as the package itself uses it: on rows that are already encoded."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from drrkhs._core import Fit
from drrkhs._data import Encoding, Fingerprint, Samples
from drrkhs._estimate.band import Band
from drrkhs._estimate.diagnostics import Diagnostics, diagnose
from drrkhs._estimate.options import Options
from drrkhs._estimate.unseen import unseen_log_ratios


@dataclass
class Encoded:
    """`inputs` is None for a loaded estimate, whose file gives the cached properties."""

    fit: Fit
    grid_size: int
    rule: str
    encoding: Encoding
    inputs: tuple[Samples, Options] | None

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
    def band(self) -> Band:
        samples, options = self.fitted()
        return Band.of(self.fit, samples, options.learn_kernel or self.grid_size > 1)

    def log_ratio(self, x: np.ndarray) -> np.ndarray:
        return np.asarray(self.fit.model.log_ratio(x), float)
