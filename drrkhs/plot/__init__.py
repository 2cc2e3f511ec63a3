"""Plots. Each takes and returns matplotlib axes, and needs the `plot` extra."""

from drrkhs.plot._changes import change_points
from drrkhs.plot._diagnostics import balance, path, relevance, weights
from drrkhs.plot._generator import precision_recall
from drrkhs.plot._monitoring import monitor, performance
from drrkhs.plot._ratio import ratio

__all__ = [
    "balance",
    "change_points",
    "monitor",
    "path",
    "performance",
    "precision_recall",
    "ratio",
    "relevance",
    "weights",
]
