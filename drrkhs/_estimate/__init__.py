"""From raw samples to a tuned `Estimate`, its cross-fitting and its diagnostics."""

from drrkhs._estimate.band import Band
from drrkhs._estimate.bridged import Bridged, BridgedBand
from drrkhs._estimate.cross_fitting import FEWEST_ROWS, cross_fit, hold_out
from drrkhs._estimate.diagnostics import IMBALANCE_LIMIT, Diagnostics, common_spread
from drrkhs._estimate.encoded import Encoded
from drrkhs._estimate.estimation import estimate, estimate_prepared
from drrkhs._estimate.function import RawFunction, Standardizer
from drrkhs._estimate.gaussians import Gaussians
from drrkhs._estimate.options import Given, Options
from drrkhs._estimate.overlap import Overlap
from drrkhs._estimate.reach import Reach
from drrkhs._estimate.regression import predictions, regress
from drrkhs._estimate.result import Estimate, bridge, encoded
from drrkhs._estimate.strays import Strays
from drrkhs._estimate.tuning import layout_of
