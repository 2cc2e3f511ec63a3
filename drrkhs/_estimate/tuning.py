"""Decide the kernel, the centres and the grid; fit the path; choose λ."""

from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from drrkhs._core.fitting import warn_of_failures
from drrkhs._core.measures import effective_dimension
from drrkhs._core.problem import checked_centers, define
from drrkhs._core.results import Path
from drrkhs._core.solving import solve
from drrkhs._data.samples import Samples
from drrkhs._data.subsample import Subsample, noise_level
from drrkhs._estimate.centers import FEWEST_CENTERS, choose_centers
from drrkhs._estimate.options import Options
from drrkhs._learn.kernel import FLAT_VARIANCE, TableKernel
from drrkhs._learn.learner import learn, most_rows
from drrkhs._util.arrays import padded
from drrkhs._util.pytree import replace
from drrkhs.links import Exp
from drrkhs.rules._select import Selection, select
from drrkhs.solvers._solver import ConjugateGradient

MOST_CENTERS = 2048
MOST_WORK = 2**36  # rows × centres², which automatic growth stays under
CENTERS_PER_DIMENSION = 4
INTRICATE_CENTERS = 512  # a fit that needs so many was learnt on too few, and is learnt again
CANDIDATE_ROWS = 4000  # for the centres
LONG_ROWS = 200_000
LONG_TOLERANCE = 3e-4  # saves passes, and is under a tenth of a million rows' own error
STAGES = "learning the kernel", "fitting the path", "choosing λ", "done"


def tune(
    samples: Samples, options: Options, report: Callable[[int], None]
) -> tuple[Path, Selection]:
    """`report` is told the index of each of the `STAGES` as it starts."""
    xs, weights = [samples.p.x, samples.q.x], [samples.p.weights, samples.q.weights]
    rows, dtype = sum(map(len, xs)), samples.encoding.dtype
    kernel: Any = options.kernel
    lams, centers = options.lams, _given_centers(samples, options.centers)
    most = FEWEST_CENTERS
    while most < min(rows, MOST_CENTERS) and (
        rows * (2 * most) ** 2 <= MOST_WORK or most < xs[0].shape[1]
    ):
        most *= 2

    report(0)
    if options.learn_kernel:
        kernel, candidates, precisions = _learnt(samples, options)
        if options.kernel is None:
            if centers is None:
                centers = choose_centers(kernel, candidates, precisions, most)
                if len(centers) >= INTRICATE_CENTERS:
                    kernel, candidates, precisions = _learnt(samples, options, thorough=True)
                    centers = choose_centers(kernel, candidates, precisions, most)
            if lams is None:
                lams = _grid(kernel, noise_level(weights) * options.iterations)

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
            key=options.key,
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


def _learnt(
    samples: Samples, options: Options, *, thorough: bool = False
) -> tuple[Any, np.ndarray, np.ndarray]:
    """The kernel; and rows that can be centres, with what each tells about the score."""
    sides, encoding, layout = (samples.p, samples.q), samples.encoding, samples.encoding.layout
    weights = [side.weights for side in sides]
    rows = Subsample.of([side.x for side in sides], weights, most_rows(layout), options.seed)
    x, counts = (padded(array).astype(encoding.dtype) for array in (rows.x, rows.counts))
    kernel, precisions = learn(
        (x, padded(rows.labels, "edge").astype(x.dtype), counts),
        options.kernel, options.loss, options.key, options.prior, layout, thorough=thorough,
    )  # fmt: skip
    if options.kernel is None and encoding.named:
        kernel = replace(kernel, names=tuple(encoding.names))
    kept = slice(min(len(rows.x), CANDIDATE_ROWS))
    growth = noise_level([rows.counts[rows.labels == label] for label in (1, -1)])
    growth *= len(rows.x) / kept.stop / noise_level(weights)
    return kernel, padded(x[kept]), padded(growth * (np.asarray(precisions, float)[kept] + 1e-30))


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


def _grid(kernel: TableKernel, level: float) -> np.ndarray:
    """From well below `level`, the λ for which the kernel was learnt, up to a flat fit.

    A kernel that the evidence has switched off gets no smaller λ, which would switch it on again.
    """
    variance = sum(kernel.terms().values())
    first, flat = -5 * (variance >= FLAT_VARIANCE), max(100 * variance / level, 1e3)
    return level * np.r_[2.0 ** np.linspace(first, 3, 9), np.geomspace(32, flat, 3)]
