"""The kernel from the data, in pure JAX."""

from drrkhs._learn.columns import Columns
from drrkhs._learn.features import Layout, RowFeatures, Values
from drrkhs._learn.kernel import FLAT_VARIANCE, Scales, TableKernel, radial_profile
from drrkhs._learn.learner import learn, most_rows
from drrkhs._learn.outcome import learn_outcome
from drrkhs._learn.prior import Prior
