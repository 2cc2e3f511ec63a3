"""Importance weighting: E_P[h] = E_Q[β h]."""

from drrkhs.weights._balance import balance
from drrkhs.weights._blend import blend
from drrkhs.weights._calibration import calibrate
from drrkhs.weights._importance import conformal_quantile, effective_size, from_ratios, importance
from drrkhs.weights._means import augmented_mean, calibrated_mean, mean, risk
from drrkhs.weights._resample import resample

__all__ = [
    "augmented_mean",
    "balance",
    "blend",
    "calibrate",
    "calibrated_mean",
    "conformal_quantile",
    "effective_size",
    "from_ratios",
    "importance",
    "mean",
    "resample",
    "risk",
]
