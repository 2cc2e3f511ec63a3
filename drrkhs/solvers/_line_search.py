"""The minimum along a direction. It needs only the direction's scores, and so no pass over Φ."""

import jax.numpy as jnp
from jax import Array, lax

from drrkhs._util import varying
from drrkhs._util.shapes import PerCenter, PerRow
from drrkhs.solvers._objective import Objective

FLAT_ENOUGH = 0.05  # of the slope at the start
MAX_TRIALS = 60
SHORT_MOVE = 0.1  # over this change in a score, a convex loss counts as quadratic


def step_length(
    objective: Objective, theta: PerCenter, scores: PerRow, direction: PerCenter, change: PerRow
) -> tuple[Array, Array]:
    """The length of the step, and the slope before it. `change` is Φ · `direction`.

    This is Newton's method in one variable, inside a bracket.
    """
    risk, lam = objective.risk, objective.lam
    squared_length = jnp.sum(direction**2)
    outward = jnp.sum((theta - objective.anchor) * direction)

    def derivatives(step: Array) -> tuple[Array, Array]:
        moved = scores + step * change
        slope = jnp.sum(risk.slopes(moved) * change) + lam * (outward + step * squared_length)
        return slope, risk.total_curvature(moved, change**2, signed=True) + lam * squared_length

    def climbs(step: Array) -> Array:
        if risk.loss.convex:  # then the slope tells all
            return jnp.array(False)
        before = objective.value(theta, scores)
        after = objective.value(theta + step * direction, scores + step * change)
        return ~(after <= before + 100 * jnp.finfo(theta.dtype).eps * (1 + jnp.abs(before)))

    def trial(state: tuple) -> tuple:
        step, low, high, _, count = state
        slope, curvature = derivatives(step)
        climbed = climbs(step)
        done = (jnp.abs(slope) <= FLAT_ENOUGH * jnp.abs(first_slope)) & ~climbed
        too_far = ~(slope < 0) | climbed  # NaN counts as too far
        low, high = jnp.where(too_far, low, step), jnp.where(too_far, step, high)
        newton = step - slope / curvature
        bisection = jnp.where(
            high < jnp.inf, jnp.where(low > 0, (low + high) / 2, high / 8), 4 * low
        )
        # Newton creeps down an exponential wall, so later trials alternate with bisection.
        trusted = (low < newton) & (newton < high) & ((count < 2) | (count % 2 == 1))
        return (
            jnp.where(done, step, jnp.where(trusted, newton, bisection)),
            low,
            high,
            done,
            count + 1,
        )

    zero = jnp.zeros((), theta.dtype)
    first_slope, first_curvature = derivatives(zero)
    first = jnp.where(first_curvature > 0, -first_slope / first_curvature, 1)
    descends = first_slope < 0
    # A short step needs no trial. Nor could one succeed once the slope is only rounding.
    short = SHORT_MOVE if risk.loss.convex else jnp.sqrt(jnp.finfo(theta.dtype).eps)
    is_short = (first_curvature > 0) & (first * jnp.max(jnp.abs(change)) < short)
    start = jnp.where(descends, first, 0), zero, zero + jnp.inf, ~descends | is_short, jnp.array(0)
    step, low, _, done, _ = lax.while_loop(
        lambda state: ~state[3] & (state[4] < MAX_TRIALS),
        trial,
        varying(start),
    )
    return jnp.where(done, step, low), first_slope
