"""From a problem and a λ grid to a path: features, preconditioner, sweeps and derivatives."""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from drrkhs._core.comparison import Comparison
from drrkhs._core.features import features_of, whiten
from drrkhs._core.implicit import differentiable_coefficients
from drrkhs._core.problem import Problem
from drrkhs._core.results import Fit, Info, Path, Training, with_problem
from drrkhs._core.starts import best_starts, guesses_from, inherited, sketch_of
from drrkhs._util import cast, compiled, matmul, nan_unless, replace, varying, with_serial_lapack
from drrkhs._util.shapes import Matrix, Numbers, PerLam
from drrkhs.solvers._objective import Objective, noise_level
from drrkhs.solvers._preconditioner import Preconditioner
from drrkhs.solvers._solver import Progress
from drrkhs.solvers._sweep import sweep

GRID_SIZE = 24
MOST_ROUNDING = 0.03
SERIAL_CENTERS = 1024  # larger factorisations are worth LAPACK's threads


def solve(
    problem: Problem,
    lams: Numbers | None,
    init: Fit | None = None,
    *,
    batch_size: int | None = None,
    differentiable: bool = True,
    compared: bool = False,
) -> Path:
    """Fit `problem` at each of `lams`, or on the automatic grid.

    A caller that takes no derivative can say so, which halves the time spent tracing. One that
    will choose λ asks for the fits to be `compared` while Φ is at hand; a long path always is.
    """
    compared = (compared or problem.is_long) and (lams is None or len(lams) > 1)
    program = _solve if len(problem.centers) > SERIAL_CENTERS else with_serial_lapack(_solve)
    path = program(
        problem, lams, init,
        batch_size=batch_size, differentiable=differentiable, compared=compared,
    )  # fmt: skip
    return with_problem(path, problem)


@partial(
    compiled,
    static_argnames=["batch_size", "differentiable", "compared"],
    work=lambda problem, *_: problem.entries,
)
def _solve(
    problem: Problem,
    lams: PerLam | None,
    init: Fit | None,
    *,
    batch_size: int | None,
    differentiable: bool,
    compared: bool,
) -> Path:
    fixed, init = lax.stop_gradient((problem, cast(init, problem.x.dtype)))
    whitening = whiten(fixed)
    basis, (sketch, own_weights) = whitening.matrix, sketch_of(fixed)
    features = sketched = features_of(sketch, basis)
    flat = sketch.risk.curvatures(jnp.full(sketch.x.shape[0], sketch.offset))
    # Rules measure a path in this basis, so it cannot depend on the start. With one λ there is no
    # choice to make, and the compiler drops it.
    first = at_flat = lax.stop_gradient(Preconditioner.at(features, flat))
    axes, history, earlier = at_flat.basis, None, init and init._training
    if lams is not None and earlier and earlier.iterates.shape[1] == len(problem.centers):
        first, history = inherited(fixed, earlier)
        axes = first.basis if len(lams) == 1 else axes
    lams = _automatic_grid(fixed, at_flat) if lams is None else jnp.sort(lams.astype(fixed.x.dtype))
    usable = (lams > 0) & (lams < jnp.inf)
    usable_lams = jnp.where(usable, lams, 1)

    zeros = jnp.zeros((len(lams), len(fixed.centers)), fixed.x.dtype)
    objective = Objective(
        sketch.risk, features, fixed.offset, lax.stop_gradient(usable_lams), zeros
    )
    starts = None
    if fixed.is_long:
        if init is None:
            starts, first = _sketched(sketch, objective, first, batch_size)
        features = features_of(fixed, basis)
        objective = replace(objective, risk=fixed.risk, features=features)
    guesses = None if init is None else guesses_from(fixed, basis, init)
    progress, last = _iterate(fixed, objective, first, batch_size, starts, guesses, history)

    residual = nan_unless(usable, jnp.max(progress.residual, axis=0))
    rounding = _rounding(fixed, whitening.gram, matmul(progress.theta[-1], basis.T))
    residual = jnp.where(rounding > MOST_ROUNDING, jnp.maximum(rounding, residual), residual)
    converged = residual <= fixed.solver.target(fixed.x.dtype)
    info = Info(converged, jnp.sum(progress.steps, axis=0), residual)
    iterates = jnp.where(converged[:, None, None], progress.theta.swapaxes(0, 1), 0)

    attach = partial(differentiable_coefficients, problem, whitening, features, last)
    if not differentiable:
        coefficients = matmul(iterates[:, -1], basis.T)
    elif len(lams) == 1:
        coefficients = attach(usable_lams[0], iterates[0])[None]
    else:
        coefficients = jax.vmap(attach)(usable_lams, iterates)
    comparison = None
    if compared:
        comparison = Comparison.of(sketch, sketched, axes, iterates[:, -1], own_weights)
    history = jax.tree.map(lambda each: each[-1], progress.memory.history)
    training = Training(problem, iterates, last, history, (basis, axes), comparison)
    path = Path(lams, info, problem.iterations, problem.model(coefficients), training)
    return with_problem(path, None)


def _sketched(
    sketch: Problem, objective: Objective, flat: Preconditioner, batch_size: int | None
) -> tuple[Array, Preconditioner]:
    """Starts for each iteration and λ, and a preconditioner for the small λ, which are slow."""
    progress = _iterate(sketch, objective, flat, batch_size)[0]
    converged = progress.residual <= sketch.solver.target(sketch.x.dtype)
    starts = jnp.where(converged[..., None], progress.theta, 0)
    return starts, Preconditioner.of(*objective.hessian(starts[-1, len(objective.lam) // 4]))


def _iterate(
    problem: Problem,
    objective: Objective,
    preconditioner: Preconditioner,
    batch_size: int | None,
    starts: Array | None = None,
    guesses: Array | None = None,
    history: Any = None,
) -> tuple[Progress, Preconditioner]:
    """A sweep for each iteration: from its `starts`, its best `guesses`, or else its anchors."""

    def iteration(state: tuple[Array, Preconditioner], hints: tuple) -> tuple:
        (anchors, preconditioner), (starts, guesses) = state, hints
        anchored = replace(objective, anchor=anchors)
        if starts is None:
            starts = anchors if guesses is None else best_starts(anchored, guesses)
        progress, last = sweep(
            problem.solver, anchored, starts, preconditioner, batch_size, history
        )
        return (progress.theta, last), progress

    state = varying((objective.anchor, preconditioner))
    swept: tuple = lax.scan(iteration, state, (starts, guesses), length=problem.iterations)
    (_, last), progress = lax.stop_gradient(swept)
    return progress, last


def _rounding(problem: Problem, gram: Matrix, coefficients: Array) -> PerLam:
    """The relative error of each model's scores, whose terms may be huge and cancel.

    The solver cannot see it, since it works with θ and stored features.
    """
    terms, values = matmul(coefficients**2, gram.T**2), matmul(coefficients, gram.T) ** 2
    sizes = jnp.maximum(values.sum(axis=1), problem.active.sum())
    return jnp.finfo(gram.dtype).eps * jnp.sqrt(terms.sum(axis=1) / sizes)


def _automatic_grid(problem: Problem, flat: Preconditioner) -> PerLam:
    """From a λ that overfits to one that leaves the fit flat, in units of the Hessian's trace."""
    trace = jnp.sum(flat.spectrum) * problem.iterations
    lowest = jnp.maximum(1e-3 * noise_level(*problem.risk.sizes), jnp.finfo(trace.dtype).eps / 4)
    ends = jnp.log10(jnp.where(trace == 0, 1, trace) * jnp.array([lowest, 100]))
    ends = jnp.round(4 * ends) / 4  # so that the grid is locally constant in the data
    return 10 ** jnp.linspace(ends[0], ends[1], GRID_SIZE, dtype=trace.dtype)
