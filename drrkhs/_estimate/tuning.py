"""Decide the kernel, the centres and the grid; fit the path; choose λ."""

from collections.abc import Callable
from typing import Any

import numpy as np

from drrkhs._core import (
    LONG_ROWS,
    Path,
    Problem,
    assemble,
    checked_centers,
    effective_dimension,
    solve,
    warn_of_failures,
)
from drrkhs._data import Data, Encoding, Samples, Subsample, Units
from drrkhs._estimate.centers import FEWEST_CENTERS, choose_centers
from drrkhs._estimate.options import Options
from drrkhs._estimate.placement import in_problem, off_mesh, on_devices
from drrkhs._learn import FLAT_VARIANCE, Layout, TableKernel, learn, most_rows
from drrkhs._util import bucket, compiled, kish_size, padded, replace
from drrkhs._util.shapes import Numbers, Scalar
from drrkhs.links import Exp, Link
from drrkhs.rules._select import Selection, select
from drrkhs.solvers._objective import Risk, noise_level

MOST_CENTERS = 2048
MOST_WORK = 2**36  # rows × centres², which automatic growth stays under
CENTERS_PER_DIMENSION = 4
INTRICATE_CENTERS = 512  # a fit that needs so many was learnt on too few, and is learnt again
THOROUGH_CELLS = 2**22  # rows × features, past which that would take minutes
CANDIDATE_ROWS = 4000  # for the centres
STAGES = "learning the kernel", "fitting the path", "choosing λ", "done"


def tune(
    samples: Samples, options: Options, report: Callable[[int], None]
) -> tuple[Path, Selection]:
    """`report` is told the index of each of the `STAGES` as it starts."""
    sides, dtype = (samples.p, samples.q), samples.encoding.dtype
    rows, kernel, lams = sum(map(len, sides)), options.kernel, options.lams
    count, centers = _given_centers(samples, options.centers)
    most = FEWEST_CENTERS
    while most < min(rows, MOST_CENTERS) and (
        rows * (2 * most) ** 2 <= MOST_WORK or most < samples.p.x.shape[1]
    ):
        most *= 2

    design_effect = Units.of(*sides).design_effect()

    report(0)
    if options.learn_kernel:
        kernel, candidates, precisions = _learnt(samples, options, design_effect)
        if options.kernel is None and not count:
            centers = choose_centers(kernel, candidates, precisions, most)
            cells = rows * len(kernel.features.mean)
            if len(centers) >= INTRICATE_CENTERS and cells <= THOROUGH_CELLS:
                kernel, candidates, precisions = _learnt(
                    samples, options, design_effect, thorough=True
                )
                centers = choose_centers(kernel, candidates, precisions, most)
            count = len(centers)
        if options.kernel is None and lams is None:
            level = design_effect * _noise_level([side.weights for side in sides])
            lams = _grid(kernel, level * options.iterations)

    offset = _neutral_score(options.loss.link)
    solver, most_drawn = options.solver, sum(bucket(len(side)) for side in sides)
    if solver.tolerance is None and rows >= LONG_ROWS:
        solver = replace(solver, tolerance=most_drawn**-0.5)  # within a coefficient's own noise

    def fitted(count: int) -> tuple[Path, Selection]:
        report(1)
        problem = assemble(
            on_devices(samples), kernel, options.loss, centers, offset, options.key, solver,
            count=count if centers is not None else min(count, most_drawn),
            iterations=options.iterations, memory=options.memory,
        )  # fmt: skip
        if samples.p.groups is not None:
            risk, places = problem.risk, in_problem(problem, *Units.of(*sides).places(options.seed))
            risk = Risk.of(risk.loss, risk.labels, risk.weights, design_effect)
            problem = replace(problem, risk=risk, places=places)
        path = solve_to_choose(problem, None if lams is None else lams.astype(dtype))
        warn_of_failures(path.lams, path.info)
        report(2)
        chosen = select(path, rule=options.rule)
        if int(chosen.index) < 0:
            raise ValueError(
                "No fit on the grid converged, or the rule accepted none. Pass larger `lams`, and "
                "check that the kernel is positive definite and the loss has a minimum."
            )
        return off_mesh((path, chosen))

    if count:
        return fitted(count)
    count = min(2 * FEWEST_CENTERS, most)
    path, chosen = fitted(count)
    while count < most and CENTERS_PER_DIMENSION * effective_dimension(chosen.fit) > count:
        count *= 2
        path, chosen = fitted(count)
    return path, chosen


def solve_to_choose(problem: Problem, lams: Numbers | None) -> Path:
    """An estimate and its refits all solve this way, and so share one compiled program."""
    return solve(problem, lams, differentiable=False, compared=True)


def _learnt(
    samples: Samples, options: Options, design_effect: float, *, thorough: bool = False
) -> tuple[Any, np.ndarray, np.ndarray]:
    """The kernel; and rows that can be centres, with what each tells about the score."""
    sides, encoding, layout = (samples.p, samples.q), samples.encoding, layout_of(samples.encoding)
    weights = [side.weights for side in sides]
    rows = Subsample.of([side.x for side in sides], weights, most_rows(layout), options.seed)
    x, counts = (padded(array).astype(encoding.dtype) for array in (rows.x, rows.counts))
    # Fewer rows add noise of their own, and leave that of the groups as it is.
    level, own_level = (
        _noise_level(weights),
        _noise_level([rows.counts[rows.labels == label] for label in (1, -1)]),
    )
    own_effect = 1 + (design_effect - 1) * level / own_level
    kernel, precisions = learn(
        (x, padded(rows.labels, "edge").astype(x.dtype), counts),
        options.kernel, options.loss, options.key, options.prior, layout,
        thorough=thorough, design_effect=own_effect,
    )  # fmt: skip
    if options.kernel is None and encoding.named:
        kernel = replace(kernel, names=tuple(encoding.names))
    kept = slice(min(len(rows.x), CANDIDATE_ROWS))
    growth = own_effect * own_level / (design_effect * level) * len(rows.x) / kept.stop
    return kernel, padded(x[kept]), padded(growth * (np.asarray(precisions, float)[kept] + 1e-30))


def layout_of(encoding: Encoding) -> Layout:
    """A number with two values is as good as a flag, and costs far less."""
    pairs = zip(encoding.fields, encoding.slices, strict=True)
    numbers = [at.start for f, at in pairs if f.kind != "category" and not f.is_binary]
    flags = np.setdiff1d(np.arange(len(encoding.owners)), numbers)
    return Layout(tuple(numbers), tuple(flags.tolist()), tuple(encoding.owners.tolist()))


def _noise_level(weights: list[np.ndarray]) -> float:
    return float(noise_level(*map(kish_size, weights)))


def _given_centers(samples: Samples, centers: int | Data | None) -> tuple[int, Numbers | None]:
    """The user's count, or 0; and the user's points, encoded."""
    if centers is None:
        return 0, None
    if np.ndim(centers) > 0 or isinstance(centers, dict):  # type: ignore[arg-type]
        centers = samples.encoding("centers", centers)
    return checked_centers(centers, len(samples.p) + len(samples.q), samples.p.x.shape[1])


def _neutral_score(link: Link) -> Scalar | float:
    """The score of the ratio 1, toward which the penalty pulls."""
    return 0.0 if isinstance(link, Exp) else _score_of(link, 1.0)


@compiled
def _score_of(link: Link, ratio: Scalar) -> Scalar:
    return link.inverse(ratio)


def _grid(kernel: TableKernel, level: float) -> np.ndarray:
    """From well below `level`, the λ for which the kernel was learnt, up to a flat fit.

    A kernel that the evidence has switched off gets no smaller λ, which would switch it on again.
    """
    variance = sum(kernel.terms().values())
    first, flat = -5 * (variance >= FLAT_VARIANCE), max(100 * variance / level, 1e3)
    return level * np.r_[2.0 ** np.linspace(first, 3, 9), np.geomspace(32, flat, 3)]
