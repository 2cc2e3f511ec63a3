"""Csiszár divergences D_φ(P‖Q) = E_Q[φ(β)]."""

from drrkhs.divergences._estimate import estimate, from_ratios
from drrkhs.divergences._information import mutual_information
from drrkhs.divergences._loss import loss

__all__ = ["estimate", "from_ratios", "loss", "mutual_information"]
