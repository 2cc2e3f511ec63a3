"""The ratio p(x, y)/(p(x) p(y)) of paired rows: mutual information and likelihood ratios."""

from drrkhs._dependence.basis import on_rows
from drrkhs._dependence.paired import Paired, pair_options
from drrkhs._dependence.ratio import PairRatio, describe, fit_ratio
