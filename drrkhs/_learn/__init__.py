"""The kernel from the data: the table's, in NumPy or pure JAX, and the parts of the deep one."""

from drrkhs._learn.ascent import Ascent
from drrkhs._learn.deep import DeepKernel, Ensemble
from drrkhs._learn.features import RowFeatures, Values
from drrkhs._learn.inputs import Inputs, Lookup, telling_numbers
from drrkhs._learn.kernel import FLAT_VARIANCE, VECTOR_TERMS, Scales, Spectra, TableKernel
from drrkhs._learn.layout import LONG, Layout
from drrkhs._learn.learner import (
    MOST_ROWS,
    HeadStart,
    ascent_for,
    learn,
    learn_head_start,
    learn_outcome,
    most_rows,
)
from drrkhs._learn.likelihoods import SquaredError
from drrkhs._learn.network import MEMBERS, Network
from drrkhs._learn.prior import Prior
from drrkhs._learn.scans import Scanned
from drrkhs._learn.training import Labelled, Lesson, Progress, advance
