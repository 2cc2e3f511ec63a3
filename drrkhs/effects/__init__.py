"""The effect of a treatment or of a dose, also where it was not assigned at random."""

from drrkhs.effects._dose import dose
from drrkhs.effects._estimate import Effect, estimate

__all__ = ["Effect", "dose", "estimate"]
