"""The results of `neyman_pearson` and `two_sample_test`, and the pure functions under them."""

from drrkhs.uses.pvalues import bootstrap_pvalue, permutation_pvalue, rank_pvalue
from drrkhs.uses.threshold_test import NeymanPearsonTest
from drrkhs.uses.two_sample import TwoSampleTest

__all__ = [
    "NeymanPearsonTest",
    "TwoSampleTest",
    "bootstrap_pvalue",
    "permutation_pvalue",
    "rank_pvalue",
]
