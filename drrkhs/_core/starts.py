"""Where a solve starts: at an earlier fit, or at the fits to a sketch of its rows."""

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from drrkhs._core.problem import Problem
from drrkhs._core.results import Fit, Training
from drrkhs._util import Blocks, matmul, replace
from drrkhs._util.shapes import Matrix, PerCenter, PerRow, Scalar
from drrkhs.solvers._objective import Objective
from drrkhs.solvers._preconditioner import Preconditioner

SKETCH_TOLERANCE = 5e-3  # below the sketch's own error


def sketch_of(problem: Problem) -> tuple[Problem, PerRow]:
    """The problem on fewer rows, and the weight that each of them has in the whole.

    Each device draws from its own rows, in proportion to weight. A short problem is its own sketch.
    """
    if not problem.is_long:
        return problem, problem.risk.weights
    whole, risk, draws = problem.blocks, problem.risk, problem.sketch_rows
    count = -(-draws // whole.size)
    blocks = Blocks(whole.devices, count, -(-draws // count))
    turns = jnp.arange(blocks.count * blocks.size, dtype=risk.weights.dtype)

    def draw(x: Array, labels: Array, weights: Array) -> tuple[Array, ...]:
        totals = jnp.cumsum(weights)
        share = totals[-1] / draws
        rows = jnp.minimum(jnp.searchsorted(totals, share * (turns + 0.5)), len(x) - 1)
        return x[rows], labels[rows], jnp.where(turns < draws, share, 0), weights[rows]

    rows = problem.x, risk.labels, risk.weights
    drawn = jax.vmap(draw)(*(each.reshape(whole.devices, -1, *each.shape[1:]) for each in rows))
    x, labels, shares, weights = (each.reshape(-1, *each.shape[2:]) for each in drawn)
    solver = replace(problem.solver, tolerance=SKETCH_TOLERANCE)
    risk = risk.part(labels, shares)
    return replace(problem, x=x, risk=risk, blocks=blocks, solver=solver), weights


def inherited(problem: Problem, earlier: Training) -> tuple[Preconditioner, Any]:
    """An earlier fit's preconditioner and history, or blank ones if that fit broke down."""
    old = earlier.preconditioner
    basis, spectrum, mass = old.basis, old.spectrum, old.mass
    usable = jnp.isfinite(jnp.sum(basis) + jnp.sum(spectrum)) & jnp.any(basis != 0)
    spectrum, mass, history = jax.tree.map(
        lambda array: jnp.where(usable, array, 0), (spectrum, mass, earlier.history)
    )
    basis = jnp.where(usable, basis, jnp.eye(len(basis), dtype=basis.dtype))
    is_same_solver = type(problem.solver) is type(earlier.problem.solver)
    return Preconditioner(basis, spectrum, mass), history if is_same_solver else None


def guesses_from(problem: Problem, whitening: Matrix, init: Fit) -> Array:
    """For each iteration, the θ that an earlier fit suggests."""
    # Its function, projected on today's centres, suits a new batch ...
    old = init.model
    values = matmul(problem.kernel(problem.centers, old.centers), old.coefficients)
    shape = problem.iterations, len(problem.centers)
    guesses = [jnp.broadcast_to(matmul(values, whitening), shape)]
    # ... and its own θ suits a kernel that has moved a little.
    if init._training and init._training.iterates.shape == shape:
        guesses.append(init._training.iterates)
    return lax.stop_gradient(jnp.stack(guesses, axis=1))


def best_starts(objective: Objective, guesses: Array) -> Array:
    """For each λ, whichever of its anchor and the guesses has the lowest objective."""

    def best(lam: Scalar, anchor: PerCenter) -> Array:
        single = replace(objective, lam=lam, anchor=anchor)
        candidates = jnp.concatenate([anchor[None], guesses])
        values = jax.vmap(lambda theta: single.probe(theta).value)(candidates)
        return candidates[jnp.argmin(jnp.where(jnp.isnan(values), jnp.inf, values))]

    return jax.vmap(best)(objective.lam, objective.anchor)
