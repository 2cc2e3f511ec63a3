"""The effect of a treatment, from a study in which it was not assigned at random."""

from drrkhs.effects._estimate import Effect, estimate

__all__ = ["Effect", "estimate"]
