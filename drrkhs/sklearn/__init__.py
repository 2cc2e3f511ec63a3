"""scikit-learn estimators. They need the `sklearn` extra."""

from drrkhs.sklearn._density_ratio import DensityRatio
from drrkhs.sklearn._importance_weighted import ImportanceWeighted

__all__ = ["DensityRatio", "ImportanceWeighted"]
