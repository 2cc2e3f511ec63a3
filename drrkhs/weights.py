"""Importance weighting: E_P[h] = E_Q[β h]."""

from drrkhs.uses.conformal import conformal_quantile
from drrkhs.uses.importance import effective_size, from_ratios, importance
from drrkhs.uses.means import augmented_mean, mean, risk

__all__ = [
    "augmented_mean",
    "conformal_quantile",
    "effective_size",
    "from_ratios",
    "importance",
    "mean",
    "risk",
]
