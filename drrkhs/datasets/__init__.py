"""Pairs of distributions with their true ratio, for experiments, and one real table."""

from drrkhs.datasets.pairs import Pair, from_distributions, gaussians, mixtures, split
from drrkhs.datasets.rand import rand_hie
from drrkhs.datasets.smoothness import Periodic, periodic

__all__ = [
    "Pair",
    "Periodic",
    "from_distributions",
    "gaussians",
    "mixtures",
    "periodic",
    "rand_hie",
    "split",
]
