"""Pairs of distributions with their true ratio, for experiments, and one real table."""

from drrkhs.datasets.pairs import Pair, from_distributions, gaussians, mixtures, split
from drrkhs.datasets.rand import rand_hie

__all__ = ["Pair", "from_distributions", "gaussians", "mixtures", "rand_hie", "split"]
