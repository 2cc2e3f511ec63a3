"""The kernel from the data, in pure JAX."""

from drrkhs._learn.ascent import Ascent
from drrkhs._learn.kernel import FLAT_VARIANCE, Layout, RowFeatures, Scales, TableKernel, Values
from drrkhs._learn.learner import ascent_for, learn, learn_outcome, most_rows
from drrkhs._learn.prior import Prior
