"""The pure fit: a problem, its solution on a λ grid, and what can be measured of that."""

from drrkhs._core.fitting import warn_of_failures
from drrkhs._core.measures import effective_dimension
from drrkhs._core.model import Model, unclipped_log_ratio
from drrkhs._core.pooling import all_rows, assign_folds, draw_rows, pool
from drrkhs._core.posterior import (
    Likelihood,
    Spread,
    laplace,
    log_ratio_limits,
    occam_cost,
    spread_of,
)
from drrkhs._core.problem import LONG_ROWS, Problem, assemble, checked_centers
from drrkhs._core.results import (
    Fit,
    Info,
    Path,
    checked_path,
    models_of,
    relinked,
    training_of,
    with_problem,
)
from drrkhs._core.solving import solve
from drrkhs._core.survey import Survey, comparison_of
