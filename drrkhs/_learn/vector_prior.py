"""The prior over the rotation-invariant terms of a vector."""

import numpy as np
from jax import Array

from drrkhs._learn.kernel import Spectra
from drrkhs._util import PlainModule, Scalar, matmul, namespace

BANDS = 4, 8, 16, 32, 64  # the principal axes up to each share a scale, as does the rest after them
# For the linear, the quadratic and each radial term: how many bands its metric starts on.
REACHES = np.array([6, 4, 2, 4, 6])
IS_RADIAL = np.arange(len(REACHES)) >= 2
EFFECTS = 1 + len(REACHES) * (3 + len(BANDS))


class VectorPrior(PlainModule):
    """Means and spreads of log-scales, set on the calibration tasks of benchmarks/wide_data.py."""

    variance: float = -8.0  # so low that the terms are off until the evidence lifts them
    first_variance: float = -1.5  # where the ascent starts
    radius: float = 0.6  # the logarithm of a radial part's mean r²/2
    fading: float = 2.0  # of a metric's log-scale, with each band past its reach
    summary: float = -6.0  # how much likelier a term in a summary is than one in a column
    shift: float = 3.0  # the spread of the effect that all amplitudes share
    term: float = 1.5  # of each one's own
    metric: float = 1.0  # of that which the scales of a radial part share
    band: float = 1.0  # of each one's own

    def start(self, by_size: Scalar) -> Array:
        """The standardised effects that switch every term on."""
        lift = self.first_variance - self.variance - by_size
        return namespace(lift).pad(lift[None] / self.shift, (0, EFFECTS - 1))

    def spectra(self, effects: Array, variances: Array, by_size: Scalar) -> Spectra:
        """For a vector with these variances along its axes and in the rest."""
        xp = namespace(effects, variances)
        terms = len(REACHES)
        shift, own, whole, by_band = xp.split(effects, np.cumsum([1, terms, terms]))
        bands = _bands(len(variances))
        beyond = np.maximum(bands + 1 - REACHES[:, None], 0).astype(effects.dtype)
        shapes = xp.exp(-self.fading * beyond)
        shapes /= matmul(shapes, variances)[:, None] + 1e-6  # so that each has a variance of 1
        sizes = IS_RADIAL * (self.radius + self.metric * whole)
        metrics = shapes * xp.exp(sizes[:, None] + self.band * by_band.reshape(terms, -1)[:, bands])
        amplitudes = xp.exp(self.variance + by_size + self.shift * shift + self.term * own)
        return Spectra(metrics, amplitudes)

    def gradient(self, in_logs: Spectra) -> Array:
        """In the effects, from that in the logarithms of the `spectra`."""
        in_band = _bands(in_logs.metrics.shape[1])[:, None] == np.arange(len(BANDS) + 1)
        return namespace(in_logs).concat([
            self.shift * in_logs.amplitudes.sum(keepdims=True),
            self.term * in_logs.amplitudes,
            self.metric * IS_RADIAL * in_logs.metrics.sum(axis=1),
            self.band * matmul(in_logs.metrics, in_band.astype(in_logs.metrics.dtype)).ravel(),
        ])  # fmt: skip


def _bands(scales: int) -> np.ndarray:
    return np.r_[np.searchsorted(BANDS, np.arange(scales - 1), "right"), len(BANDS)]
