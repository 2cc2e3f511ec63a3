"""Csiszár divergences D_φ(P‖Q) = E_Q[φ(β)]."""

from drrkhs.divergences._dual import from_ratios
from drrkhs.divergences._estimate import estimate

__all__ = ["estimate", "from_ratios"]
