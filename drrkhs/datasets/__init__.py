"""Pairs of distributions with their true ratio, for experiments, and two real tables."""

from drrkhs.datasets._pairs import Pair, from_distributions, gaussians, mixtures, split
from drrkhs.datasets._periodic import Periodic, periodic
from drrkhs.datasets._rand_hie import rand_hie
from drrkhs.datasets._yrbss import yrbss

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
