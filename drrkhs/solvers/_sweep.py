"""Solve for a whole λ grid at once, with shared features and one preconditioner."""

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from drrkhs._util import devices, replace, varying
from drrkhs.solvers._objective import Objective
from drrkhs.solvers._preconditioner import Preconditioner
from drrkhs.solvers._solver import Progress, Search, Solver

State = tuple[Progress, Preconditioner]


def sweep(
    solver: Solver,
    objective: Objective,
    starts: Array,
    preconditioner: Preconditioner,
    batch_size: int | None,
    history: Any = None,
) -> State:
    """Minimise `objective`, whose `lam` and `anchor` have a leading axis over the grid.

    The solver runs in rounds. Between two rounds the preconditioner moves to one of the fits
    that are still unfinished, which is what makes samples with little overlap converge. Every
    λ starts with the solver's `history` of an earlier fit, if one is given.
    """

    def at(lam: Array, anchor: Array) -> Objective:
        return replace(objective, lam=lam, anchor=anchor)

    def start(lam: Array, anchor: Array, theta: Array) -> Search:
        memory = solver.start(at(lam, anchor), theta)
        return memory if history is None else memory._replace(history=history)

    def advance(progress: Progress, preconditioner: Preconditioner) -> Progress:
        def one(entry: tuple[Array, Array, Progress]) -> Progress:
            lam, anchor, progress = entry
            return solver.advance(at(lam, anchor), preconditioner, progress)

        entries = objective.lam, objective.anchor, progress
        if len(starts) == 1 or (devices.is_cpu() and not solver.batched):
            return lax.map(one, entries)
        if batch_size is None:
            return jax.vmap(one)(entries)
        return lax.map(one, entries, batch_size=batch_size)

    def refreshed(progress: Progress, _: Preconditioner) -> Preconditioner:
        rank = jnp.cumsum(solver.unfinished(progress))
        middle = jnp.argmax(2 * rank >= rank[-1])
        return Preconditioner.of(*objective.hessian(progress.theta[middle]))

    def any_unfinished(state: State) -> Array:
        return jnp.any(solver.unfinished(state[0]))

    def one_round(state: State) -> State:
        before, preconditioner = state
        progress = advance(before, preconditioner)
        # A Hessian costs about half a round, so it is built for fits that need longer at this pace.
        pace = jnp.minimum(progress.residual / jnp.minimum(before.residual, 1), 1)
        is_far = progress.residual * jnp.sqrt(pace) > solver.target(starts.dtype)
        is_slow = jnp.any(solver.unfinished(progress) & is_far)
        return progress, lax.cond(
            is_slow, refreshed, lambda _, same: same, progress, preconditioner
        )

    residuals = jnp.full(len(starts), jnp.inf, starts.dtype)
    memories = jax.vmap(start)(objective.lam, objective.anchor, starts)
    progress = Progress(starts, residuals, jnp.zeros(len(starts), jnp.int32), memories)
    return lax.while_loop(any_unfinished, one_round, varying((progress, preconditioner)))
