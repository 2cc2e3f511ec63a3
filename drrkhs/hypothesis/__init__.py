"""The results of `neyman_pearson` and `two_sample_test`, and the pure functions under them."""

from drrkhs.hypothesis._neyman_pearson import NeymanPearsonTest
from drrkhs.hypothesis._pvalues import bootstrap_pvalue, permutation_pvalue, rank_pvalue
from drrkhs.hypothesis._two_sample import TwoSampleTest

__all__ = [
    "NeymanPearsonTest",
    "TwoSampleTest",
    "bootstrap_pvalue",
    "permutation_pvalue",
    "rank_pvalue",
]
