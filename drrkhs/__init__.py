"""Self-tuning density-ratio estimation in reproducing kernel Hilbert spaces, in JAX."""

from drrkhs import datasets, kernels, links, losses, rules, solvers
from drrkhs.base.checks import FitWarning
from drrkhs.fitting.api import fit, fit_path
from drrkhs.fitting.model import Model
from drrkhs.fitting.results import Fit, Path
from drrkhs.selection.choice import Selection, select
from drrkhs.selection.measures import bregman_divergence, effective_dimension, hessian_norm, risk
from drrkhs.shell.estimation import estimate
from drrkhs.shell.result import Estimate

__all__ = [
    "Estimate",
    "Fit",
    "FitWarning",
    "Model",
    "Path",
    "Selection",
    "bregman_divergence",
    "datasets",
    "effective_dimension",
    "estimate",
    "fit",
    "fit_path",
    "hessian_norm",
    "kernels",
    "links",
    "losses",
    "risk",
    "rules",
    "select",
    "solvers",
]
