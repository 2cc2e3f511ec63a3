"""scikit-learn estimators. They need the `sklearn` extra."""

from drrkhs.edges.classifier import DensityRatio
from drrkhs.edges.reweighted import ImportanceWeighted

__all__ = ["DensityRatio", "ImportanceWeighted"]
