"""Self-tuning density-ratio estimation in reproducing kernel Hilbert spaces, in JAX."""

import importlib
from types import ModuleType

from drrkhs import (
    datasets,
    divergences,
    hypothesis,
    kernels,
    links,
    losses,
    rules,
    solvers,
    theory,
    weights,
)
from drrkhs.base.checks import FitWarning
from drrkhs.edges.storage import load, save
from drrkhs.fitting.api import fit, fit_path
from drrkhs.fitting.model import Model
from drrkhs.fitting.results import Fit, Path
from drrkhs.learning.learner import learn_kernel
from drrkhs.selection.choice import Selection, select
from drrkhs.selection.measures import bregman_divergence, effective_dimension, hessian_norm, risk
from drrkhs.shell.estimation import estimate
from drrkhs.shell.result import Estimate
from drrkhs.uses.aggregation import Aggregate, aggregate
from drrkhs.uses.measurement import Measurement
from drrkhs.uses.threshold_test import neyman_pearson
from drrkhs.uses.two_sample import two_sample_test

__all__ = [
    "Aggregate",
    "Estimate",
    "Fit",
    "FitWarning",
    "Measurement",
    "Model",
    "Path",
    "Selection",
    "aggregate",
    "bregman_divergence",
    "datasets",
    "divergences",
    "effective_dimension",
    "estimate",
    "fit",
    "fit_path",
    "hessian_norm",
    "hypothesis",
    "kernels",
    "learn_kernel",
    "links",
    "load",
    "losses",
    "neyman_pearson",
    "risk",
    "rules",
    "save",
    "select",
    "solvers",
    "theory",
    "two_sample_test",
    "weights",
]


def __getattr__(name: str) -> ModuleType:
    if name in ("plot", "sklearn"):  # they need extras, so they load on first use
        return importlib.import_module(f"drrkhs.{name}")
    raise AttributeError(f"module 'drrkhs' has no attribute {name!r}")
