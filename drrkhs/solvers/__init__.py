"""Solvers of the penalised risk. All reach the same minimum; pass one as `solver=`."""

from drrkhs.solvers._directions import LBFGS, ConjugateGradient, Newton

__all__ = ["LBFGS", "ConjugateGradient", "Newton"]
