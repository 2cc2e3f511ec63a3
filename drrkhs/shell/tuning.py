"""Decide the kernel, the centres and the grid; fit the path; choose λ."""

from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from drrkhs.base.arrays import padded
from drrkhs.fitting.api import warn_of_failures
from drrkhs.fitting.problem import checked_centers, define
from drrkhs.fitting.results import Path
from drrkhs.fitting.solve import solve
from drrkhs.learning import automatic, parameters
from drrkhs.learning.centers import FEWEST_CENTERS
from drrkhs.learning.subsample import Subsample, noise_level
from drrkhs.links import Exp
from drrkhs.selection.choice import Selection, select
from drrkhs.selection.measures import effective_dimension
from drrkhs.shell.options import Options
from drrkhs.shell.samples import Samples
from drrkhs.solvers.methods import ConjugateGradient

MOST_CENTERS = 2048
MOST_WORK = 2**36  # rows × centres², which automatic growth stays under
CENTERS_PER_DIMENSION = 4
LONG_ROWS = 200_000
LONG_TOLERANCE = 3e-4  # saves passes, and is under a tenth of a million rows' own error
STAGES = "learning the kernel", "fitting the path", "choosing λ", "done"


def tune(
    samples: Samples, options: Options, report: Callable[[int], None]
) -> tuple[Path, Selection]:
    """`report` is told the index of each of the `STAGES` as it starts."""
    xs, weights = [samples.p.x, samples.q.x], [samples.p.weights, samples.q.weights]
    rows, dtype = sum(map(len, xs)), samples.encoding.dtype
    kernel, lams, centers = options.kernel, options.lams, _given_centers(samples, options.centers)
    most = FEWEST_CENTERS
    while most < min(rows, MOST_CENTERS) and (
        rows * (2 * most) ** 2 <= MOST_WORK or most < xs[0].shape[1]
    ):
        most *= 2

    report(0)
    if options.learn_kernel and kernel is None:
        subsample = Subsample.of(xs, weights, automatic.MAX_ROWS, options.seed)
        learnt = automatic.learn(subsample, options.loss, most, options.restrained)
        kernel, centers = learnt.kernel, learnt.centers if centers is None else centers
        if lams is None:
            lams = _grid(learnt, noise_level(weights) * options.iterations, subsample.share)
    elif options.learn_kernel and kernel is not None:
        subsample = Subsample.of(xs, weights, parameters.MAX_ROWS, options.seed)
        kernel = parameters.learn_parameters(kernel, subsample, dtype)

    def fitted(centers: Any) -> tuple[Path, Selection]:
        report(1)
        problem = define(
            *map(padded, xs),
            weights_p=padded(weights[0]).astype(dtype),
            weights_q=padded(weights[1]).astype(dtype),
            kernel=kernel,
            loss=options.loss,
            link=None,
            solver=ConjugateGradient(tolerance=LONG_TOLERANCE) if rows >= LONG_ROWS else None,
            iterations=options.iterations,
            centers=centers,
            offset=_neutral_score(options.loss.link),
            memory=options.memory,
            key=np.array([0, options.seed % 2**32], np.uint32),
        )
        path = solve(problem, None if lams is None else lams.astype(dtype), differentiable=False)
        warn_of_failures(path.lams, path.info)
        report(2)
        chosen = select(path, rule=options.rule)
        if int(chosen.index) < 0:
            raise ValueError(
                "No fit on the grid converged, or the rule accepted none. Pass larger `lams`, and "
                "check that the kernel is positive definite and the loss has a minimum."
            )
        return path, chosen

    if centers is not None:
        return fitted(centers)
    count = min(2 * FEWEST_CENTERS, most)
    path, chosen = fitted(count)
    while count < most and CENTERS_PER_DIMENSION * effective_dimension(chosen.fit) > count:
        count *= 2
        path, chosen = fitted(count)
    return path, chosen


def _given_centers(samples: Samples, centers: Any) -> Any:
    """The user's count or points, encoded; refused now if they are too many."""
    if centers is None:
        return None
    if np.ndim(centers) > 0 or isinstance(centers, dict):
        centers = samples.encoding("centers", centers)
    rows = len(samples.p) + len(samples.q)
    count, points = checked_centers(centers, rows, samples.p.x.shape[1])
    return count if points is None else points


def _neutral_score(link: Any) -> Any:
    """The score of the ratio 1, toward which the penalty pulls."""
    return 0.0 if isinstance(link, Exp) else jax.jit(type(link).inverse)(link, 1.0)


def _grid(learnt: automatic.Learnt, level: float, share: float) -> np.ndarray:
    """From just below the λ for which the kernel was learnt, up to a flat fit.

    The kernel has been adapted to the subsample's noise, which a rule would take for signal. So
    the grid reaches further down only if most rows were outside the subsample.
    """
    prior_variance = np.sum(learnt.kernel.feature_variance) + learnt.kernel.amplitude
    below = np.geomspace(0.7 * max(share, 1 / 16), 1, 3)
    far = np.geomspace(100, max(100 * prior_variance / level, 1e4), 3)
    return level * learnt.dispersion * np.r_[below, 2.5, 6, 15, 40, far]
