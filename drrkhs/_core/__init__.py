"""The pure fit: a problem, its solution on a λ grid, and what can be measured of that."""

from drrkhs._core.features import features_of
from drrkhs._core.fitting import checked_centers
from drrkhs._core.measures import (
    Comparison,
    effective_dimension,
    features_and_scores,
    gram_diagonals,
)
from drrkhs._core.placement import in_problem, off_mesh, on_devices
from drrkhs._core.posterior import Likelihood, Spread, laplace, log_ratio_margins, spread_of
from drrkhs._core.problem import LARGE_ROWS, Problem, assemble, median_distance, pool
from drrkhs._core.results import (
    Fit,
    Info,
    Model,
    Path,
    check_convergence,
    checked_path,
    training_of,
    unclipped_log_ratio,
    with_problem,
)
from drrkhs._core.solving import solve, spanning_grid
from drrkhs._core.tabulation import (
    HostKernel,
    evaluate,
    is_tabulable,
    log_ratios_of,
    on_points_of,
    tabulated,
    tabulated_fit,
)
