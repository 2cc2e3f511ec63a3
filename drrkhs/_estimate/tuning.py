"""Learn the kernel, choose the centres and the grid, fit the path, and choose λ."""

from contextlib import ExitStack
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from tqdm import tqdm

from drrkhs._core import (
    LARGE_ROWS,
    Fit,
    Model,
    Path,
    Problem,
    assemble,
    check_convergence,
    checked_centers,
    effective_dimension,
    in_problem,
    is_tabulable,
    off_mesh,
    on_devices,
    on_points_of,
    solve,
    tabulated,
    tabulated_fit,
    with_problem,
)
from drrkhs._data import Data, Samples
from drrkhs._estimate.learning import learnt
from drrkhs._estimate.networks import (
    FEWEST_CLUSTERS,
    PILOT_CENTERS,
    PILOT_FITTED,
    PILOT_ROWS,
    Report,
    Task,
    folds_of,
    held_share,
    trained,
)
from drrkhs._estimate.options import LONG_ROWS, Options
from drrkhs._features import FEWEST_CENTERS
from drrkhs._learn import FLAT_VARIANCE, VECTOR_TERMS, DeepKernel, Ensemble
from drrkhs._util import (
    Budget,
    CheckedSamples,
    Function,
    Numbers,
    PerLam,
    Points,
    Scalar,
    bucket,
    eagerly,
    mesh_of,
    one_blas_thread,
    replace,
)
from drrkhs.kernels import Constant, Kernel
from drrkhs.links import Link, is_steep
from drrkhs.losses import Logistic, Loss
from drrkhs.rules import Rule
from drrkhs.rules._rules import Selection, select
from drrkhs.solvers._objective import Risk, noise_level

MOST_CENTERS = 2048
MOST_WORK = 2**36  # rows × centres², which automatic growth stays under
CENTERS_PER_DIMENSION = 4
SERIAL_CENTERS = 1024  # larger factorisations are worth LAPACK's threads
DEEP_CENTERS = 64  # the deep kernel has about twenty directions
SURE_GRID = 2.0 ** np.linspace(-1.5, 0, 4)  # for a kernel whose scale is well known
VECTOR_SHARE = 0.1  # of the kernel's variance
LEARNING = "learning the kernel"
FITTING = "fitting the path and choosing λ"


class Trial(NamedTuple):
    """What is left of trying networks on a long table.

    Attributes:
        pilot: A fit with the table's kernel, on that `share` of the rows.
        folds: Those of `Task`, if the deep kernel was chosen.
    """

    pilot: Model
    share: float
    folds: np.ndarray | None


class Tuning(NamedTuple):
    path: Path
    selection: Selection
    trial: Trial | None


def tune(samples: Samples, options: Options) -> Tuning:
    """The path and the rule's choice from it, with a progress bar if they take long."""
    rows = len(samples.p) + len(samples.q)
    is_shown = rows >= LARGE_ROWS if options.progress is None else options.progress
    layout = "drrkhs {bar:20} {desc} [{elapsed}]"
    with tqdm(desc=LEARNING, total=1, disable=not is_shown, bar_format=layout) as bar:

        def report(share: float, doing: str) -> None:
            bar.n = max(bar.n, share)
            bar.set_description_str(doing)

        tuning = _tuned(samples, options, report)
        report(1, "done")
    return tuning


def _tuned(samples: Samples, options: Options, report: Report) -> Tuning:
    """With the deep kernel, on rows that it has not seen, if the table is long and it helps."""
    is_long = noise_level(*samples.sizes) <= 1 / LONG_ROWS or bool(samples.encoding.coded)
    if not (options.is_automatic and is_long and samples.clusters.counts.min() >= FEWEST_CLUSTERS):
        return Tuning(*_on_all_rows(samples, options, report), None)
    trial, ensemble = _tried(samples, options, report)
    if ensemble is None or trial.folds is None:
        return Tuning(*_on_all_rows(samples, options, report), trial)
    report(0.9, FITTING)
    held = samples.where(trial.folds < 0)
    kernel = DeepKernel.of(ensemble, options.loss.link)
    level = noise_level(*held.sizes) * options.iterations
    lams = level * SURE_GRID if options.lams is None else options.lams
    return Tuning(*_fitted(held, options, kernel, None, lams, DEEP_CENTERS), trial)


def _on_all_rows(samples: Samples, options: Options, report: Report) -> tuple[Path, Selection]:
    """With the table's kernel, or the user's."""
    rows = len(samples.p) + len(samples.q)
    count, centers = _given_centers(samples, options.centers)
    most = FEWEST_CENTERS
    while most < min(rows, MOST_CENTERS) and (
        rows * (2 * most) ** 2 <= MOST_WORK or most < samples.p.x.shape[1]
    ):
        most *= 2

    kernel = options.kernel
    lams = options.lams
    if options.learn_kernel:
        report(0, LEARNING)
        kernel, chosen = learnt(samples, options, 0 if count or kernel else most)
        if chosen is not None:
            centers = chosen
            count = len(chosen)
    if lams is None and options.learn_kernel and options.kernel is None:
        lams = _grid(kernel, noise_level(*samples.sizes) * options.iterations, options.loss.link)

    report(0.5, FITTING)
    fitted = partial(_fitted, samples, options, kernel, centers, lams)
    drawn = count or min(2 * FEWEST_CENTERS, most)
    path, selection = fitted(drawn)
    while not count and drawn < most and _needs_more(selection.fit, drawn):
        drawn *= 2
        path, selection = fitted(drawn)
    return path, selection


def _tried(samples: Samples, options: Options, report: Report) -> tuple[Trial, Ensemble | None]:
    """Hold out some rows, fit a pilot to some others, and train networks on all others."""
    clusters = samples.clusters
    is_held = clusters.held_out(
        (held_share(len(samples.p)), held_share(len(samples.q))), options.seed
    )
    folds = folds_of(clusters.places(options.seed), is_held)
    cells = 2 * is_held + samples.is_p
    shares = samples.shares / np.bincount(cells, 2 * samples.shares)[cells]
    in_pilot = np.zeros(len(folds), bool)
    for cell in 0, 1:
        own = np.random.default_rng(options.seed).permutation(np.flatnonzero(cells == cell))
        in_pilot[own[: max(PILOT_FITTED // 2, PILOT_FITTED - np.sum(cells == 1 - cell))]] = True

    plain = Options({"seed": options.seed, "memory": options.memory}, options.prior)
    few = samples.where(in_pilot)
    kernel, centers = learnt(few, plain, PILOT_CENTERS, PILOT_ROWS)
    lams = np.array([noise_level(*few.sizes)])
    pilot = _fitted(few, plain, kernel, centers, lams, len(centers))[1].model

    def report_training(done: float, doing: str) -> None:
        report(0.2 + 0.7 * done, f"training networks: {doing}")

    labels = np.where(samples.is_p, 1, -1).astype(np.int8)
    held_sizes = samples.sizes * [part.mean() for part in samples.split(is_held)]
    size, held_size = (1 / noise_level(*sizes) for sizes in (samples.sizes, held_sizes))
    task = Task(samples.x, labels, shares, folds, in_pilot, Logistic(), size, held_size)
    ensemble = trained(pilot, task, samples.encoding, options, report_training)
    return Trial(pilot, float(in_pilot.mean()), None if ensemble is None else folds), ensemble


def _needs_more(fit: Fit, centers: int) -> bool:
    dimension = eagerly(effective_dimension, tabulated_fit(fit))
    return CENTERS_PER_DIMENSION * float(dimension) > centers


def _fitted(
    samples: Samples,
    options: Options,
    kernel: Kernel | None,
    centers: Numbers | None,
    lams: np.ndarray | None,
    count: int,
) -> tuple[Path, Selection]:
    p, q = samples.sides
    rows = bucket(len(p)) + bucket(len(q))
    solver = options.solver
    if solver.tolerance is None and len(p) + len(q) >= LARGE_ROWS:
        solver = replace(solver, tolerance=rows**-0.5)  # within a coefficient's own noise
    count = min(count, rows) if centers is None else count
    assembled = partial(
        eagerly, _problem, loss=options.loss, design_effect=samples.design_effect, key=options.key,
        solver=solver, count=count, iterations=options.iterations,
        budget=Budget.of((), options.memory),
    )  # fmt: skip
    dtype = samples.encoding.dtype
    if is_tabulable(kernel, (), rows * count) and centers is not None:
        # The rows' numbers stand in for them, so that the program suits any columns.
        numbers = samples.split(np.arange(len(samples.x))[:, None])
        placed = on_devices([*numbers, p.weights, q.weights], dtype)
        problem = assembled(placed, kernel=Constant(), centers=np.zeros((count, 1), dtype))
        x = samples.x[np.asarray(problem.x, int)[:, 0]]
        x = jax.device_put(x, problem.x.sharding if mesh_of(placed) else None)
        kernel, centers = jax.device_put((kernel, centers))
        problem = replace(problem, x=x, kernel=kernel, centers=centers)
    else:
        placed = on_devices([p.x, q.x, p.weights, q.weights], dtype)
        problem = assembled(placed, kernel=kernel, centers=centers)
    if p.groups is not None:
        places = samples.split(samples.clusters.places(options.seed))
        problem = replace(problem, places=in_problem(problem, *places))
    path, selection = fit_and_choose(problem, lams, options.rule, np.zeros(len(problem.x), bool))
    check_convergence(path)
    if int(selection.index) < 0:
        raise ValueError(
            "No fit on the grid converged, or the rule accepted none. Pass larger `lams`, and "
            "check that the kernel is positive definite and the loss has a minimum."
        )
    fit = with_problem(selection.fit, problem)
    return off_mesh((with_problem(path, problem), replace(selection, fit=fit)))


def _problem(
    samples: CheckedSamples,
    kernel: Kernel | None,
    loss: Loss,
    centers: Points | None,
    design_effect: Scalar,
    **options: Any,
) -> Problem:
    """The penalty pulls toward the score of the ratio 1."""
    offset = loss.link.inverse(jnp.ones((), samples[0].dtype))
    problem = assemble(samples, kernel, loss, centers, offset, **options)
    risk = problem.risk
    return replace(problem, risk=Risk.of(risk.loss, risk.labels, risk.weights, design_effect))


def fit_and_choose(
    problem: Problem, lams: np.ndarray | None, rule: Rule | Function, left_out: np.ndarray
) -> tuple[Path, Selection]:
    """Without the rows of that mask. An estimate and its refits share this one program."""
    grid = None if lams is None else lams.astype(problem.x.dtype)
    # A user's rule may evaluate the fits anywhere.
    seen = tabulated(problem) if type(rule).__module__ == Rule.__module__ else problem
    with one_blas_thread() if len(problem.centers) <= SERIAL_CENTERS else ExitStack():
        path, selection = eagerly(_fit_and_choose, seen, grid, rule, left_out)
    fit = replace(selection.fit, model=on_points_of(problem, selection.model))
    return replace(path, _models=on_points_of(problem, path._models)), replace(selection, fit=fit)


def _fit_and_choose(
    problem: Problem, lams: PerLam | None, rule: Rule, left_out: Array
) -> tuple[Path, Selection]:
    problem = problem.without(left_out)
    path = solve(problem, lams, differentiable=False)
    selection = select(with_problem(path, problem), rule=rule)
    return path, replace(selection, fit=with_problem(selection.fit, None))


def _given_centers(samples: Samples, centers: int | Data | None) -> tuple[int, Numbers | None]:
    """The user's count, or 0; and the user's points, encoded."""
    if centers is None:
        return 0, None
    if np.ndim(centers) > 0 or isinstance(centers, dict):  # type: ignore[arg-type]
        centers = samples.encoding("centers", centers)
    return checked_centers(centers, len(samples.p) + len(samples.q), samples.p.x.shape[1])


def _grid(kernel: Any, level: float, link: Link) -> np.ndarray:
    """From well below `level`, the λ for which the kernel was learnt, up to a flat fit.

    A kernel that the evidence has switched off gets no smaller λ, which would switch it on again.
    Nor does a steep link, whose curvature at an overfitted ratio would mislead the rule.
    One with a vector's terms gets no larger λ: the evidence fixes their few amplitudes well, while
    the rule would lose a strong signal in the noise of their many directions.
    """
    terms = kernel.terms()
    variance = sum(terms.values())
    of_vectors = sum(size for name, size in terms.items() if name.startswith(VECTOR_TERMS))
    if variance >= FLAT_VARIANCE and of_vectors > VECTOR_SHARE * variance:
        return level * SURE_GRID
    first = -5 if variance >= FLAT_VARIANCE and not is_steep(link) else 0
    flat = max(100 * variance / level, 1e3)
    return level * np.r_[2.0 ** np.linspace(first, 3, 9), np.geomspace(32, flat, 3)]
