"""Csiszár divergences D_φ(P‖Q) = E_Q[φ(β)]."""

from drrkhs.uses.divergence import estimate
from drrkhs.uses.dual import from_ratios

__all__ = ["estimate", "from_ratios"]
