"""Learn the kernel, choose the centres and the grid, fit the path, and choose λ."""

from contextlib import ExitStack
from functools import partial
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array
from tqdm import tqdm

from drrkhs._core import (
    LARGE_ROWS,
    Fit,
    Path,
    Problem,
    assemble,
    check_convergence,
    checked_centers,
    effective_dimension,
    in_problem,
    off_mesh,
    on_devices,
    solve,
    training_of,
    with_problem,
)
from drrkhs._data import Data, Encoding, Samples
from drrkhs._estimate.options import Options
from drrkhs._features import FEWEST_CENTERS, pivoted_cholesky
from drrkhs._learn import (
    FLAT_VARIANCE,
    VECTOR_TERMS,
    Ascent,
    Layout,
    Prior,
    TableKernel,
    Values,
    ascent_for,
    learn,
    most_rows,
)
from drrkhs._stats import frequency_weights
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
    one_blas_thread,
    padded,
    replace,
)
from drrkhs.kernels import Kernel
from drrkhs.losses import Loss
from drrkhs.rules import Rule
from drrkhs.rules._rules import Selection, select
from drrkhs.solvers._objective import Risk, noise_level

MOST_CENTERS = 2048
MOST_WORK = 2**36  # rows × centres², which automatic growth stays under
CENTERS_PER_DIMENSION = 4
CANDIDATE_ROWS = 4000  # for the centres
SERIAL_CENTERS = 1024  # larger factorisations are worth LAPACK's threads
INTRICATE_CENTERS = 512  # a fit that needs so many was learnt on too few, and is learnt again
THOROUGH_CELLS = 2**22  # rows × features, past which that would take minutes
THOROUGH_CENTERS = 384
THOROUGH_STEPS = 60
THOROUGH_PARTS = 4
VECTOR_SHARE = 0.1  # of the kernel's variance


def tune(samples: Samples, options: Options) -> tuple[Path, Selection]:
    """The path and the rule's choice from it, with a progress bar if they take long."""
    rows = len(samples.p) + len(samples.q)
    count, centers = _given_centers(samples, options.centers)
    most = FEWEST_CENTERS
    while most < min(rows, MOST_CENTERS) and (
        rows * (2 * most) ** 2 <= MOST_WORK or most < samples.p.x.shape[1]
    ):
        most *= 2

    is_shown = rows >= LARGE_ROWS if options.progress is None else options.progress
    layout = "drrkhs {bar:20} {desc} [{elapsed}]"
    with tqdm(desc="learning the kernel", total=2, disable=not is_shown, bar_format=layout) as bar:
        kernel = options.kernel
        lams = options.lams
        if options.learn_kernel:
            kernel, chosen = _learnt(samples, options, 0 if count or kernel else most)
            if chosen is not None:
                centers = chosen
                count = len(chosen)
        if lams is None and options.learn_kernel and options.kernel is None:
            lams = _grid(kernel, noise_level(*samples.sizes) * options.iterations)

        bar.n = 1
        bar.set_description_str("fitting the path and choosing λ")
        fitted = partial(_fitted, samples, options, kernel, centers, lams)
        drawn = count or min(2 * FEWEST_CENTERS, most)
        path, selection = fitted(drawn)
        while not count and drawn < most and _needs_more(selection.fit, drawn):
            drawn *= 2
            path, selection = fitted(drawn)
        bar.n = 2
        bar.set_description_str("done")
    return path, selection


def _needs_more(fit: Fit, centers: int) -> bool:
    work = len(training_of(fit).problem.x) * centers
    return CENTERS_PER_DIMENSION * float(eagerly(effective_dimension, fit, work=work)) > centers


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
    problem = eagerly(
        _problem, on_devices([p.x, q.x, p.weights, q.weights], samples.encoding.dtype), kernel,
        options.loss, centers, samples.design_effect, key=options.key, solver=solver,
        count=min(count, rows) if centers is None else count, iterations=options.iterations,
        budget=Budget.of((), options.memory),
    )  # fmt: skip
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
    work = len(problem.x) * len(problem.centers)
    grid = None if lams is None else lams.astype(problem.x.dtype)
    with one_blas_thread() if len(problem.centers) <= SERIAL_CENTERS else ExitStack():
        return eagerly(_fit_and_choose, problem, grid, rule, left_out, work=work)


def _fit_and_choose(
    problem: Problem, lams: PerLam | None, rule: Rule, left_out: Array
) -> tuple[Path, Selection]:
    problem = problem.without(left_out)
    path = solve(problem, lams, differentiable=False)
    selection = select(with_problem(path, problem), rule=rule)
    return path, replace(selection, fit=with_problem(selection.fit, None))


@one_blas_thread()
def _learnt(samples: Samples, options: Options, most: int) -> tuple[Any, np.ndarray | None]:
    """The kernel; and up to about `most` centres for it, if that is not 0."""
    layout = layout_of(samples.encoding)
    x, labels, counts = _subsample(samples, most_rows(layout), options.seed)
    # Fewer rows add noise of their own, and leave that of the clusters as it is.
    level = noise_level(*samples.sizes)
    own_level = noise_level(counts[labels > 0].sum(), counts[labels < 0].sum())
    own_effect = 1 + (1 - 1 / samples.design_effect) * level / own_level
    rows = tuple(a.astype(x.dtype) for a in (padded(x), padded(labels, "edge"), padded(counts)))
    units = samples.encoding.units.astype(x.dtype)

    def learnt(ascent: Ascent, prior: Prior) -> tuple[Any, np.ndarray | None]:
        kernel, precisions = eagerly(
            learn, rows, options.kernel, options.loss, options.key, prior, layout, ascent,
            float(own_effect), units, work=len(rows[0]) * ascent.centers,
        ).checked()  # fmt: skip
        precisions = np.asarray(precisions, float)[: len(x)] * own_effect * own_level / level
        centers = choose_centers(kernel, x, precisions + 1e-30, most) if most else None
        if options.kernel is None and samples.encoding.named:
            kernel = replace(kernel, names=tuple(samples.encoding.names))
        return kernel, centers

    kernel, centers = learnt(ascent_for(len(rows[0]), layout, options.kernel), options.prior)
    cells = (len(samples.p) + len(samples.q)) * layout.width
    if (
        centers is None
        or len(centers) < INTRICATE_CENTERS
        or cells > THOROUGH_CELLS
        or layout.vectors
    ):
        return kernel, centers
    thorough = Ascent(steps=THOROUGH_STEPS, centers=min(THOROUGH_CENTERS, len(rows[0])))
    return learnt(thorough, replace(options.prior, rough_parts=THOROUGH_PARTS))


def _subsample(samples: Samples, limit: int, seed: int) -> tuple[np.ndarray, ...]:
    """At most `limit` rows with their labels and frequency weights: evenly from both samples.

    Their order depends on neither that of the rows nor that of the columns.
    """
    parts = []
    for label, side, other in (1.0, samples.p, samples.q), (-1.0, samples.q, samples.p):
        size = min(len(side), max(limit // 2, limit - len(other)))
        taken = np.random.default_rng(seed).choice(len(side), size, replace=False)
        parts.append((side.x[taken], np.full(size, label), frequency_weights(side.weights[taken])))
    x, labels, counts = map(np.concatenate, zip(*parts, strict=True))
    order = np.lexsort([np.abs(x).sum(axis=1, dtype=float), x.sum(axis=1, dtype=float)])
    order = order[np.random.default_rng(seed).permutation(len(x))]
    return x[order], labels[order], counts[order]


def choose_centers(
    kernel: TableKernel, x: np.ndarray, precisions: np.ndarray, most: int
) -> np.ndarray:
    """Among the first rows of `x`, which are in a random order and stand for all of them."""
    rows = padded(x[:CANDIDATE_ROWS])
    features, variances = eagerly(_features_and_variances, kernel, rows)
    precisions = padded(precisions[:CANDIDATE_ROWS] * max(len(x) / CANDIDATE_ROWS, 1))

    def gram(indices: np.ndarray) -> Array:
        return eagerly(_gram_at, kernel, features, indices, work=len(rows) * len(indices))

    return rows[pivoted_cholesky(gram, np.asarray(variances, float), precisions, most)]


def _features_and_variances(kernel: TableKernel, x: Array) -> tuple[Values, Array]:
    features = kernel.features(x)
    return features, kernel.scales.diagonal(features)


def _gram_at(kernel: TableKernel, features: Values, rows: Array) -> Array:
    return kernel.scales.gram(features, features.at(rows, kernel.features.layout))


def layout_of(encoding: Encoding) -> Layout:
    return Layout.of(encoding.numbers, encoding.owners.tolist(), encoding.vectors)


def _given_centers(samples: Samples, centers: int | Data | None) -> tuple[int, Numbers | None]:
    """The user's count, or 0; and the user's points, encoded."""
    if centers is None:
        return 0, None
    if np.ndim(centers) > 0 or isinstance(centers, dict):  # type: ignore[arg-type]
        centers = samples.encoding("centers", centers)
    return checked_centers(centers, len(samples.p) + len(samples.q), samples.p.x.shape[1])


def _grid(kernel: Any, level: float) -> np.ndarray:
    """From well below `level`, the λ for which the kernel was learnt, up to a flat fit.

    A kernel that the evidence has switched off gets no smaller λ, which would switch it on again.
    One with a vector's terms gets no larger λ: the evidence fixes their few amplitudes well, while
    the rule would lose a strong signal in the noise of their many directions.
    """
    terms = kernel.terms()
    variance = sum(terms.values())
    of_vectors = sum(size for name, size in terms.items() if name.startswith(VECTOR_TERMS))
    if variance >= FLAT_VARIANCE and of_vectors > VECTOR_SHARE * variance:
        return level * 2.0 ** np.linspace(-1.5, 0, 4)
    first = -5 if variance >= FLAT_VARIANCE else 0
    flat = max(100 * variance / level, 1e3)
    return level * np.r_[2.0 ** np.linspace(first, 3, 9), np.geomspace(32, flat, 3)]
