"""Each fitted row's log-ratio from a fit without it, at the same kernel, centres and λ."""

import numpy as np

from drrkhs._core import Fit, training_of
from drrkhs._data import Samples, Units
from drrkhs._estimate.placement import in_problem
from drrkhs._estimate.tuning import solve_to_choose
from drrkhs._util import replace

FOLDS = 5
ROWS_PER_CENTER = 100  # with so many in each sample, a fit cannot tell its own rows from new ones


def unseen_log_ratios(fit: Fit, samples: Samples, grid_size: int) -> list[np.ndarray]:
    """For P and for Q. Solving on a grid of the path's size reuses the path's compiled program."""
    problem = training_of(fit).problem
    x = np.concatenate([samples.p.x, samples.q.x])
    log_ratios = np.array(fit.model.log_ratio(x), float)
    if float(problem.risk.sizes.min()) < ROWS_PER_CENTER * len(problem.centers):
        units, lams = Units.of(samples.p, samples.q), np.full(grid_size, fit.lam)
        folds = units.folds(min(FOLDS, units.counts.min()), 0)
        fitted = [each[rows] for each, rows in zip(folds, samples.rows_apart, strict=True)]
        for fold in np.unique(folds[0]):
            without = problem.without(in_problem(problem, *(each == fold for each in fitted)))
            refit, rows = (
                solve_to_choose(without, lams)[0],
                np.concatenate(folds) == fold,
            )
            if refit.info.converged:  # if not, these rows are judged as seen, which is stricter
                model = replace(fit.model, coefficients=refit.model.coefficients)
                log_ratios[rows] = model.log_ratio(x[rows])
    return np.split(log_ratios, [len(samples.p)])
