"""Plots. Each takes and returns matplotlib axes, and needs the `plot` extra."""

from drrkhs.edges.ratio_plot import ratio
from drrkhs.edges.trust_plots import balance, path, relevance, weights

__all__ = ["balance", "path", "ratio", "relevance", "weights"]
