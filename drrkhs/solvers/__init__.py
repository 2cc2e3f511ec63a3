"""Solvers of the penalised risk. All reach the same minimum; pass one as `solver=`."""

from drrkhs.solvers._newton import Newton
from drrkhs.solvers._quasi_newton import LBFGS, ConjugateGradient

__all__ = ["LBFGS", "ConjugateGradient", "Newton"]
