"""From raw samples to a tuned `Estimate`, its cross-fitting and its diagnostics."""

from drrkhs._estimate.band import Band, Doubt, Lacking
from drrkhs._estimate.bridges import Bridged, Gaussians, Strays
from drrkhs._estimate.diagnostics import IMBALANCE_LIMIT, Diagnostics, drivers
from drrkhs._estimate.options import Given, Options
from drrkhs._estimate.overlap import Overlap, Reach
from drrkhs._estimate.regression import predictions, regress, thin_evidence, with_columns
from drrkhs._estimate.result import Estimate, Standardizer, tuned_of
from drrkhs._estimate.tuned import Tuned, by_folds, cross_fitted, hold_out
