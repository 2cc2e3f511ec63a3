"""Each fitted row's log-ratio from a fit without it, at the same kernel, centres and λ."""

import numpy as np

from drrkhs._core import Fit, solve, training_of
from drrkhs._data import Samples, Units
from drrkhs._estimate.tuning import in_problem

FOLDS = 5
ROWS_PER_CENTER = 100  # with so many in each sample, a fit cannot tell its own rows from new ones


def unseen_log_ratios(fit: Fit, samples: Samples, grid_size: int) -> list[np.ndarray]:
    """For P and for Q. Solving on a grid of the path's size reuses the path's compiled program."""
    problem, units = training_of(fit).problem, Units.of(samples.p, samples.q)
    x = np.concatenate([samples.p.x, samples.q.x])
    log_ratios = np.array(fit.model.log_ratio(x), float)
    if float(problem.risk.sizes.min()) < ROWS_PER_CENTER * len(problem.centers):
        folds, lams = units.folds(min(FOLDS, units.counts.min()), 0), np.full(grid_size, fit.lam)
        for fold in np.unique(folds[0]):
            without = problem.without(in_problem(problem, *(each == fold for each in folds)))
            refit, rows = (
                solve(without, lams, differentiable=False)[0],
                np.concatenate(folds) == fold,
            )
            if refit.info.converged:  # if not, these rows are judged as seen, which is stricter
                log_ratios[rows] = refit.model.log_ratio(x[rows])
    return np.split(log_ratios, [len(samples.p)])
