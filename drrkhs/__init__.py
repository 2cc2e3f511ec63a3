"""Self-tuning density-ratio estimation in reproducing kernel Hilbert spaces, in JAX."""

import importlib
from types import ModuleType

from drrkhs import (
    datasets,
    divergences,
    drift,
    effects,
    hypothesis,
    kernels,
    links,
    losses,
    rules,
    solvers,
    theory,
    weights,
)
from drrkhs._core.fitting import fit, fit_path
from drrkhs._core.measures import bregman_divergence, effective_dimension, hessian_norm, risk
from drrkhs._core.results import Fit, Model, Path
from drrkhs._estimate.result import Estimate
from drrkhs._io.storage import load, save
from drrkhs._learn.learner import learn_kernel
from drrkhs._one_call import estimate
from drrkhs._riesz import Representer, riesz
from drrkhs._stats.means import Measurement
from drrkhs._util.checks import FitWarning
from drrkhs.divergences._information import Conditional, conditional
from drrkhs.hypothesis._neyman_pearson import neyman_pearson
from drrkhs.hypothesis._two_sample import two_sample_test
from drrkhs.rules._aggregate import Aggregate, aggregate
from drrkhs.rules._rules import Selection, select

__all__ = [
    "Aggregate",
    "Conditional",
    "Estimate",
    "Fit",
    "FitWarning",
    "Measurement",
    "Model",
    "Path",
    "Representer",
    "Selection",
    "aggregate",
    "bregman_divergence",
    "conditional",
    "datasets",
    "divergences",
    "drift",
    "effective_dimension",
    "effects",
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
    "riesz",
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
