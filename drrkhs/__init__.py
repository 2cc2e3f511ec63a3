from drrkhs import kernels, links, losses, solvers
from drrkhs.base.checks import FitWarning
from drrkhs.fitting.api import fit, fit_path
from drrkhs import datasets
