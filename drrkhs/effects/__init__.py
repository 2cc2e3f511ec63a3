"""The effect of a treatment, from a study in which it was not assigned at random."""

from drrkhs.effects._estimate import estimate
from drrkhs.effects._result import Effect

__all__ = ["Effect", "estimate"]
