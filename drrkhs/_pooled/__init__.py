"""A two-sample statistic that uses every row, and still needs no refit for a permutation.

A least-squares ratio fit is linear in the labels. So for kernels that were built without the
labels, the evidence of every permutation comes from one matrix product.
"""

from drrkhs._pooled.evidence import tamed
from drrkhs._pooled.radial_features import RadialFeatures, spread_out
from drrkhs._pooled.relabelling import Relabellings
from drrkhs._pooled.several_fields import likely_pairs
from drrkhs._pooled.sizes import MOST_CELLS, MOST_COLUMNS, MOST_ROWS, can_pool
from drrkhs._pooled.test import PooledTest
