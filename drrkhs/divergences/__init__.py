"""Csiszár divergences D_φ(P‖Q) = E_Q[φ(β)]."""

from drrkhs.divergences._estimate import estimate, from_ratios
from drrkhs.divergences._information import mutual_information
from drrkhs.divergences._loss import loss
from drrkhs.divergences._precision_recall import PrecisionRecall, precision_recall

__all__ = [
    "PrecisionRecall",
    "estimate",
    "from_ratios",
    "loss",
    "mutual_information",
    "precision_recall",
]
