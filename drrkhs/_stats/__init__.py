"""Statistics on arrays. Each takes NumPy or JAX arrays, unless its types name only one."""

from drrkhs._stats.means import Measurement, Sampled, above_bound, aipw, design_effect, sum_of_means
from drrkhs._stats.resampling import (
    Contrast,
    Resamples,
    monte_carlo_pvalue,
    permuted_sums,
    skew_corrected,
    tail_pvalue,
)
from drrkhs._stats.ridge import (
    Ridge,
    RidgePath,
    evidence_step,
    left_out_residuals,
    log_determinant_term,
)
from drrkhs._stats.splits import cross_fit, random_bits, ranks_within, shuffled_ranks, traced_folds
from drrkhs._stats.weights import (
    frequency_weights,
    kish_size,
    moments,
    normalized,
    reliable_index,
    standardized_difference,
    tail_index,
    truncated,
)
