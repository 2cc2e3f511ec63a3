"""Solvers of the penalised risk. All reach the same minimum; pass one as `solver=`."""

from drrkhs.solvers._conjugate_gradient import ConjugateGradient
from drrkhs.solvers._lbfgs import LBFGS
from drrkhs.solvers._newton import Newton

__all__ = ["LBFGS", "ConjugateGradient", "Newton"]
