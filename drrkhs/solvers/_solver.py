"""What solvers share. Each takes a few steps on one objective; `sweep` runs them to convergence."""

from typing import ClassVar, Generic, NamedTuple, TypeVar

import jax.numpy as jnp
from jax import Array, lax
from jax.typing import DTypeLike

from drrkhs._util import Pytree, checks, static, varying
from drrkhs._util.shapes import PerCenter, PerRow, Scalar
from drrkhs.solvers._line_search import step_length
from drrkhs.solvers._objective import Objective
from drrkhs.solvers._preconditioner import Preconditioner

State = TypeVar("State")  # what one step leaves for the next
ROUNDING_ALLOWANCE = 1e-4  # the gradient's own residual may be 100 times the tolerance


class Progress(NamedTuple):
    """Where a solve stands."""

    theta: PerCenter
    residual: Scalar
    steps: Array


class Solver(Pytree, Generic[State]):
    """Options shared by the solvers.

    Args:
        tolerance: The distance from the minimum at which to stop, relative to the size of the fit,
            in the Hessian norm. By default 2e-5 in float32 and 1e-9 in float64.
        max_steps: The steps after which a solve counts as failed.
    """

    tolerance: float | None = static(default=None)
    max_steps: int = static(default=1000)

    steps_per_round: ClassVar[int]  # between refreshes of the preconditioner
    batched: ClassVar[bool] = True  # whether a path runs it under vmap on a CPU too

    def __init__(self, *, tolerance: float | None = None, max_steps: int = 1000) -> None:
        self.tolerance = (
            None if tolerance is None else float(checks.positive("tolerance", tolerance))
        )
        self.max_steps = checks.count("max_steps", max_steps)

    def target(self, dtype: DTypeLike) -> float:
        """The residual that counts as converged."""
        return self.tolerance or (1e-9 if dtype == jnp.float64 else 2e-5)

    def unfinished(self, progress: Progress) -> Array:
        """Whether more steps may help. A NaN residual is final."""
        too_large = progress.residual > self.target(progress.theta.dtype)
        return too_large & (progress.steps < self.max_steps)

    def advance(
        self, objective: Objective, preconditioner: Preconditioner, progress: Progress
    ) -> Progress:
        """One round of steps."""
        last_step = progress.steps + self.steps_per_round

        def step(pair: tuple[Progress, State]) -> tuple[Progress, State]:
            (theta, _, steps), state = pair
            theta, residual, state = self.step(objective, preconditioner, theta, state)
            return Progress(theta, residual, steps + 1), state

        return lax.while_loop(
            lambda pair: self.unfinished(pair[0]) & (pair[0].steps < last_step),
            step,
            varying((progress, self.start(objective, progress.theta))),
        )[0]

    def start(self, objective: Objective, theta: PerCenter) -> State:
        raise NotImplementedError

    def step(
        self, objective: Objective, preconditioner: Preconditioner, theta: PerCenter, memory: State
    ) -> tuple[PerCenter, Scalar, State]:
        """The next θ, the residual of this one, and the next state."""
        raise NotImplementedError


def descend(
    objective: Objective, theta: PerCenter, scores: PerRow, direction: PerCenter, decrement: Scalar
) -> tuple[PerCenter, PerRow, Scalar]:
    """Move to the minimum along `direction`; return θ, its scores, and the residual before."""
    change = objective.features.push(direction)
    length, slope = step_length(objective, theta, scores, direction, change)
    # The slope is the decrement, without the rounding of the gradient's long sums. A step longer
    # than 1 shows that the preconditioner understated it.
    decrement = jnp.maximum(-slope * jnp.maximum(length, 1), ROUNDING_ALLOWANCE * decrement)
    residual = objective.residual(decrement, theta, scores)
    return theta + length * direction, scores + length * change, residual
