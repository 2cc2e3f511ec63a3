"""Minimise for a whole λ grid at once: a line search along the solver's direction.

One probe judges a move. A move that is refused costs a step, and is tried again shorter.
"""

from functools import partial
from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
from jax import Array, lax

from drrkhs._util import PerCenter, Scalar, nan_unless, replace, varying
from drrkhs.solvers._directions import Pairs, Solver
from drrkhs.solvers._objective import Objective, Preconditioner, Probe

OVERSHOOT = 0.9  # the slope after a move may be this share of the fall before it
BACKTRACKING = 0.1, 0.5  # the least and the most that is left of a refused move
EXPANSION = 4  # of a move along which the objective bends down


def probe_after(
    objective: Objective, theta: PerCenter, here: Probe, move: PerCenter, stretch: Scalar
) -> Probe:
    """The probe at θ + `move`, interpolated from one that is `stretch` times as far."""
    far = objective.probe(theta + stretch * move)
    return jax.tree.map(lambda a, b: jnp.where(stretch > 1, a + (b - a) / stretch, b), here, far)


def stretch_for(residual: Scalar, lam: Scalar, preconditioner: Preconditioner) -> Scalar:
    """By how much to stretch the next probe, so that rounding does not drown what it measures.

    Interpolation then scales the new rounding down with the move, as in linear conjugate gradients.
    """
    eps = jnp.finfo(residual.dtype).eps
    condition = jnp.sum(preconditioner.spectrum) / (lam + jnp.min(preconditioner.spectrum))
    rounding = 2 * eps * jnp.sqrt(jnp.minimum(condition, 6 / eps))  # of a gradient, as a residual
    return jnp.fmax(rounding / residual, 1)


def judge(here: Probe, there: Probe, move: PerCenter, length: Scalar) -> tuple[Array, Scalar]:
    """Whether to take the move, and the length of the next as a multiple of its direction."""
    before, after = (jnp.sum(probe.gradient * move) for probe in (here, there))
    rounding = 100 * jnp.finfo(move.dtype).eps * (jnp.abs(here.value) + here.size)
    # Where the values are too close to compare, the slopes decide (Hager and Zhang, 2005).
    is_level = (there.value <= here.value + rounding) | (-before < rounding)
    is_lower = (there.value < here.value - rounding) | (is_level & (after <= -OVERSHOOT * before))
    is_taken = is_lower & jnp.isfinite(there.value + after)
    secant = jnp.clip(jnp.nan_to_num(before / (before - after)), *BACKTRACKING)
    onward = jnp.where(after < before, EXPANSION * length, 1)
    return is_taken, jnp.where(is_taken, onward, secant * length)


class State(NamedTuple):
    """Where a solve stands. Its next trial is θ + length · direction."""

    theta: PerCenter
    here: Probe
    direction: PerCenter
    residual: Scalar  # the relative distance left to the minimum
    history: Pairs
    length: Scalar
    steps: Array

    @classmethod
    def toward(cls, objective: Objective, guess: PerCenter, history: Pairs) -> Self:
        """A line search from θ = 0 toward a guess, which backtracks if that is worse or overflows.

        Only the value at 0 is known, since a gradient would take a pass over Φ.
        """
        one = jnp.ones((), guess.dtype)
        origin = Probe(objective.ceiling(), jnp.nan * guess, one, one)
        return cls(jnp.zeros_like(guess), origin, guess, jnp.inf * one, history, one, jnp.int32(0))


def step(
    solver: Solver, objective: Objective, preconditioner: Preconditioner, state: State
) -> State:
    """One pass over Φ. It tries a move; takes it and turns, or else shortens it."""
    move = state.length * state.direction
    stretch = stretch_for(state.residual, objective.lam, preconditioner.matched(state.here.mass))
    there = probe_after(objective, state.theta, state.here, move, stretch)
    is_taken, length = judge(state.here, there, move, state.length)

    theta = state.theta + move
    history = state.history.after(move, there.gradient - state.here.gradient)
    matched = preconditioner.matched(there.mass)
    direction, decrement = solver.direction(objective, matched, theta, there.gradient, history)
    residual = jnp.maximum(jnp.sqrt(decrement / there.size), jnp.finfo(theta.dtype).eps)
    # The last move is shorter than the tolerance, so it needs no probe.
    theta = jnp.where(residual <= solver.target(theta.dtype), theta + length * direction, theta)

    taken = State(theta, there, direction, residual, history, length, state.steps + 1)
    can_shorten = jnp.any(jnp.abs(move) > 0) | jnp.isfinite(there.value + residual)
    left = nan_unless(can_shorten, state.residual)
    refused = state._replace(residual=left, length=length, steps=state.steps + 1)
    return jax.tree.map(partial(jnp.where, is_taken), taken, refused)


def sweep(
    solver: Solver,
    objective: Objective,
    guesses: Array,
    preconditioner: Preconditioner,
    history: Pairs,
    batch_size: int | None,
) -> tuple[State, Preconditioner]:
    """Minimise `objective`, whose `lam` and `anchor` have a leading axis over the grid.

    The solver runs in rounds. Between two rounds the preconditioner moves to one of the fits
    that are still unfinished, which is what makes samples with little overlap converge.
    """
    target = solver.target(guesses.dtype)
    grid = objective.lam, objective.anchor

    def at(lam: Scalar, anchor: PerCenter) -> Objective:
        return replace(objective, lam=lam, anchor=anchor)

    def is_unfinished(state: State) -> Array:
        return (state.residual > target) & (state.steps < solver.max_steps)  # NaN is final

    def advance(preconditioner: Preconditioner, entry: tuple[tuple, State]) -> State:
        point, first = entry
        return lax.while_loop(
            lambda now: is_unfinished(now) & (now.steps < first.steps + solver.steps_per_round),
            partial(step, solver, at(*point), preconditioner),
            varying(first),
        )

    def refreshed(states: State) -> Preconditioner:
        rank = jnp.cumsum(is_unfinished(states))
        return Preconditioner.of(*objective.hessian(states.theta[jnp.argmax(2 * rank >= rank[-1])]))

    def one_round(carry: tuple[State, Preconditioner]) -> tuple[State, Preconditioner]:
        before, preconditioner = carry
        in_turn = len(guesses) == 1 or not (solver.batched or batch_size)
        at_once = None if in_turn else batch_size or 0  # 0 is all
        after = lax.map(partial(advance, preconditioner), (grid, before), batch_size=at_once)
        # A Hessian costs about half a round, so it is built for fits that need longer at this pace.
        pace = jnp.minimum(after.residual / jnp.minimum(before.residual, 1), 1)
        is_slow = jnp.any(is_unfinished(after) & (after.residual * jnp.sqrt(pace) > target))
        return after, lax.cond(is_slow, refreshed, lambda _: preconditioner, after)

    states = jax.vmap(lambda point, guess: State.toward(at(*point), guess, history))(grid, guesses)
    return lax.while_loop(
        lambda carry: jnp.any(is_unfinished(carry[0])), one_round, varying((states, preconditioner))
    )
