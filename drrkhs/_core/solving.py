"""From a problem and a λ grid to a path: whiten, start, iterate, and attach derivatives."""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax
from jaxtyping import Float

from drrkhs._core.features import Whitening, features_of, whiten
from drrkhs._core.implicit import differentiable_coefficients
from drrkhs._core.problem import Problem
from drrkhs._core.results import Fit, Info, Model, Path, Training, with_problem
from drrkhs._util import (
    Matrix,
    Numbers,
    PerLam,
    Scalar,
    cast,
    jit,
    matmul,
    nan_unless,
    replace,
    varying,
)
from drrkhs.solvers._directions import Pairs, Solver
from drrkhs.solvers._objective import Objective, Preconditioner, noise_level
from drrkhs.solvers._sweep import State, sweep

GRID_SIZE = 24
MOST_ROUNDING = 0.03
SUBSAMPLE_TOLERANCE = 5e-3  # below the subsample's own error


class Start(NamedTuple):
    """What a solve starts from. It changes the cost, and never the result."""

    moves: Float[Array, "iterations lams centers"]  # a guess at each θᵗ − θᵗ⁻¹
    preconditioner: Preconditioner
    history: Pairs


def iterated_tikhonov(
    objective: Objective, solver: Solver, start: Start, batch_size: int | None = None
) -> tuple[State, Preconditioner]:
    """f⁰ = 0 and fᵗ = argmin R̂(f) + (λ/2)‖f − fᵗ⁻¹‖², for each λ (Gruber and others, 2024).

    One iteration is Tikhonov's regularization. The states have leading axes over t and λ.
    """

    def iteration(carry: tuple[Array, Preconditioner], move: Array) -> tuple[tuple, State]:
        previous, preconditioner = carry
        anchored = replace(objective, anchor=previous)
        state, preconditioner = sweep(
            solver, anchored, previous + move, preconditioner, start.history, batch_size
        )
        return (state.theta, preconditioner), state

    first = varying((jnp.zeros_like(start.moves[0]), start.preconditioner))
    (_, preconditioner), states = lax.scan(iteration, first, start.moves)
    return lax.stop_gradient((states, preconditioner))


@partial(jit, static_argnames=["batch_size", "differentiable"])
def solve(
    problem: Problem,
    lams: Numbers | None,
    init: Fit | None = None,
    *,
    batch_size: int | None = None,
    differentiable: bool = True,
) -> Path:
    """Fit `problem` at each of `lams`, or on the automatic grid. `with_problem` completes the path.

    A caller that takes no derivative can say so, which halves the time spent tracing.
    """
    fixed, init = lax.stop_gradient((problem, cast(init, problem.x.dtype)))
    whitening = whiten(fixed)
    features = features_of(fixed, whitening.matrix)
    few = fixed.subsample()[0]
    few_features = features if few is fixed else features_of(few, whitening.matrix)

    # The flat fit's Hessian sets the grid, and the axes along which rules compare the fits.
    curvatures = few.risk.curvatures(jnp.full(few.x.shape[0], few.offset))
    flat = lax.stop_gradient(Preconditioner.at(few_features, curvatures))
    grid = spanning_grid(jnp.sum(flat.spectrum) * fixed.iterations, noise_level(*fixed.risk.sizes))
    grid = grid if lams is None else jnp.sort(lams.astype(fixed.x.dtype))
    is_usable = (grid > 0) & (grid < jnp.inf)
    penalties = jnp.where(is_usable, grid, 1)
    zeros = jnp.zeros((fixed.iterations, len(grid), len(fixed.centers)), fixed.x.dtype)
    objective = Objective(
        fixed.risk, features, fixed.offset, lax.stop_gradient(penalties), zeros[0]
    )

    no_pairs = jnp.zeros_like(zeros, shape=(fixed.solver.pairs, len(fixed.centers)))
    start = Start(zeros, flat, Pairs(no_pairs, no_pairs))
    if init is not None:
        start = _from_fit(init, fixed, whitening.matrix, objective, start)
    elif few is not fixed:
        smaller = replace(objective, risk=few.risk, features=few_features)
        start = _from_subsample(smaller, fixed.solver, start, batch_size)

    states, preconditioner = iterated_tikhonov(objective, fixed.solver, start, batch_size)
    info = _info(fixed, whitening, states, is_usable)
    iterates = jnp.where(info.converged[:, None, None], states.theta.swapaxes(0, 1), 0)

    attach = partial(differentiable_coefficients, problem, whitening, features, preconditioner)
    if not differentiable:
        coefficients = matmul(iterates[:, -1], whitening.matrix.T)
    elif len(grid) == 1:
        coefficients = attach(penalties[0], iterates[0])[None]
    else:
        coefficients = jax.vmap(attach)(penalties, iterates)

    # One λ leaves no choice, so a warm start spares it the flat fit's Hessian.
    axes = whitening.matrix, (flat if len(grid) > 1 else start.preconditioner).basis
    history = jax.tree.map(lambda each: each[-1], states.history)
    training = Training(problem, iterates, preconditioner, history, axes)
    models = Model(problem.kernel, problem.centers, coefficients, problem.offset, problem.risk.loss)
    return with_problem(Path(grid, info, problem.iterations, models, training), None)


def _from_subsample(
    objective: Objective, solver: Solver, cold: Start, batch_size: int | None
) -> Start:
    """Its fits, and a preconditioner for the small λ, which are the slow ones."""
    rough = replace(solver, tolerance=SUBSAMPLE_TOLERANCE)
    states = iterated_tikhonov(objective, rough, cold, batch_size)[0]
    thetas = jnp.where(states.residual[..., None] <= SUBSAMPLE_TOLERANCE, states.theta, 0)
    preconditioner = Preconditioner.of(*objective.hessian(thetas[-1, len(objective.lam) // 4]))
    return Start(jnp.diff(thetas, axis=0, prepend=0), preconditioner, cold.history)


def _from_fit(
    init: Fit, problem: Problem, basis: Matrix, objective: Objective, cold: Start
) -> Start:
    """For each λ, the best guess that an earlier fit suggests; and what its solver knew."""
    # Its function, projected on today's centres, suits a new batch ...
    values = matmul(problem.kernel(problem.centers, init.model.centers), init.model.coefficients)
    guesses = [cold.moves[:, 0], cold.moves[:, 0] + matmul(values, basis)]
    earlier = init._training
    # ... and its own θ suits a kernel that has moved a little.
    if earlier and earlier.iterates.shape == guesses[0].shape:
        guesses.append(earlier.iterates)
    thetas = lax.stop_gradient(jnp.stack(guesses))

    def best(lam: Scalar) -> Array:
        first = replace(objective, lam=lam, anchor=objective.anchor[0])
        values = jax.vmap(lambda theta: first.probe(theta).value)(thetas[:, 0])
        return jnp.diff(thetas[jnp.nanargmin(values)], axis=0, prepend=0)

    start = cold._replace(moves=jax.vmap(best, out_axes=1)(objective.lam))
    if not earlier or earlier.iterates.shape[1] != len(basis):
        return start
    old = earlier.preconditioner
    is_sound = jnp.isfinite(jnp.sum(old.basis) + jnp.sum(old.spectrum)) & jnp.any(old.basis != 0)
    blank = Preconditioner(jnp.eye(len(basis), dtype=basis.dtype), guesses[0][0], guesses[0][0, 0])
    history = (
        earlier.history if len(earlier.history.moves) == problem.solver.pairs else cold.history
    )
    known = jax.tree.map(partial(jnp.where, is_sound), (old, history), (blank, cold.history))
    return Start(start.moves, *known)


def _info(problem: Problem, whitening: Whitening, states: State, is_usable: Array) -> Info:
    """A fit also fails if its scores' terms are huge and cancel, which θ does not show."""
    coefficients = matmul(states.theta[-1], whitening.matrix.T)
    terms = matmul(coefficients**2, whitening.gram.T**2).sum(axis=1)
    sizes = (matmul(coefficients, whitening.gram.T) ** 2).sum(axis=1)
    rounding = jnp.finfo(terms.dtype).eps * jnp.sqrt(
        terms / jnp.maximum(sizes, problem.active.sum())
    )
    residual = nan_unless(is_usable, jnp.max(states.residual, axis=0))
    residual = jnp.where(rounding > MOST_ROUNDING, jnp.maximum(rounding, residual), residual)
    return Info(residual <= problem.solver.target(terms.dtype), states.steps.sum(axis=0), residual)


def spanning_grid(trace: Scalar, noise: Scalar, size: int = GRID_SIZE) -> PerLam:
    """From a λ that overfits to one that leaves the fit flat, in units of the Hessian's trace."""
    lowest = jnp.maximum(1e-3 * noise, jnp.finfo(trace.dtype).eps / 4)
    ends = jnp.log10(jnp.where(trace == 0, 1, trace) * jnp.array([lowest, 100]))
    ends = jnp.round(4 * ends) / 4  # so that the grid is locally constant in the data
    return 10 ** jnp.linspace(ends[0], ends[1], size, dtype=trace.dtype)
