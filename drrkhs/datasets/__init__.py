"""Pairs of distributions with their true ratio, for experiments, and two real tables."""

from drrkhs.datasets.pairs import Pair, from_distributions, gaussians, mixtures, split
from drrkhs.datasets.rand import rand_hie
from drrkhs.datasets.smoothness import Periodic, periodic
from drrkhs.datasets.youth import yrbss

__all__ = [
    "Pair",
    "Periodic",
    "from_distributions",
    "gaussians",
    "mixtures",
    "periodic",
    "rand_hie",
    "split",
    "yrbss",
]
