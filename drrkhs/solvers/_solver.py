"""The solvers. Each takes a few steps on one objective; `sweep` runs them to convergence."""

from typing import Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax import Array, lax
from jax.scipy.linalg import cho_solve
from jax.typing import DTypeLike

from drrkhs._util import checks
from drrkhs._util.arrays import matmul
from drrkhs._util.pytree import Pytree, static
from drrkhs.solvers._line_search import step_length
from drrkhs.solvers._objective import Objective
from drrkhs.solvers._preconditioner import Preconditioner

ROUNDING_ALLOWANCE = 1e-4  # the gradient's own residual may be 100 times the tolerance


class Progress(NamedTuple):
    """Where a solve stands."""

    theta: Array
    residual: Array
    steps: Array


class Solver(Pytree):
    """Options shared by the solvers.

    Args:
        tolerance: The distance from the minimum at which to stop, relative to the size of the fit,
            in the Hessian norm. By default 2e-5 in float32 and 1e-9 in float64.
        max_steps: The steps after which a solve counts as failed.
    """

    tolerance: float | None = static(default=None)
    max_steps: int = static(default=1000)

    steps_per_round: ClassVar[int]  # between refreshes of the preconditioner
    batched: ClassVar[bool] = True  # whether a path runs it under vmap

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

        def step(state: tuple[Progress, Any]) -> tuple[Progress, Any]:
            (theta, _, steps), memory = state
            theta, residual, memory = self.step(objective, preconditioner, theta, memory)
            return Progress(theta, residual, steps + 1), memory

        return lax.while_loop(
            lambda state: self.unfinished(state[0]) & (state[0].steps < last_step),
            step,
            (progress, self.start(objective, progress.theta)),
        )[0]

    def start(self, objective: Objective, theta: Array) -> Any:
        """What the first step needs to remember."""
        return objective.scores(theta)

    def step(
        self, objective: Objective, preconditioner: Preconditioner, theta: Array, memory: Any
    ) -> tuple[Array, Array, Any]:
        """The next θ, the residual of this one, and what to remember."""
        raise NotImplementedError


def _descend(
    objective: Objective, theta: Array, scores: Array, direction: Array, decrement: Array
) -> tuple[Array, Array, Array]:
    """Move to the minimum along `direction`; return θ, its scores, and the residual before."""
    change = objective.features.push(direction)
    length, slope = step_length(objective, theta, scores, direction, change)
    # The slope is the decrement, without the rounding of the gradient's long sums. A step longer
    # than 1 shows that the preconditioner understated it.
    decrement = jnp.maximum(-slope * jnp.maximum(length, 1), ROUNDING_ALLOWANCE * decrement)
    residual = objective.residual(decrement, theta, scores)
    return theta + length * direction, scores + length * change, residual


class ConjugateGradient(Solver):
    """Preconditioned nonlinear conjugate gradients (Polak–Ribière). The default, and the fastest.

    A step is two products with Φ, shared by the whole λ grid.
    """

    steps_per_round = 12

    def start(self, objective: Objective, theta: Array) -> Any:
        zeros = jnp.zeros_like(theta)
        return objective.scores(theta), zeros, zeros, jnp.ones((), theta.dtype)

    def step(
        self, objective: Objective, preconditioner: Preconditioner, theta: Array, memory: Any
    ) -> tuple[Array, Array, Any]:
        scores, direction, last_gradient, last_decrement = memory
        gradient = objective.gradient(theta, scores)
        preconditioner = preconditioner.matched(objective.risk.total_curvature(scores))
        newton = preconditioner.solve(objective.lam, gradient)
        decrement = jnp.sum(gradient * newton)
        momentum = jnp.maximum(jnp.sum((gradient - last_gradient) * newton) / last_decrement, 0)
        direction = momentum * direction - newton
        direction = jnp.where(jnp.sum(direction * gradient) < 0, direction, -newton)
        theta, scores, residual = _descend(objective, theta, scores, direction, decrement)
        return theta, residual, (scores, direction, gradient, decrement)


class Newton(Solver):
    """Damped Newton steps. They are few, but each builds and factors a Hessian."""

    steps_per_round = 100
    batched = False  # a Hessian for every λ at once would fill the memory

    def step(
        self, objective: Objective, preconditioner: Preconditioner, theta: Array, memory: Any
    ) -> tuple[Array, Array, Any]:
        gradient = objective.gradient(theta, memory)
        hessian = objective.features.gram(objective.risk.curvatures(memory))
        rounding = 10 * jnp.finfo(theta.dtype).eps * jnp.diag(hessian)
        newton = _solve_positive(hessian + jnp.diag(objective.lam + rounding), gradient)
        fallback = preconditioner.solve(objective.lam, gradient)  # if rounding broke the factor
        newton = jnp.where(jnp.all(jnp.isfinite(newton)), newton, fallback)
        decrement = jnp.sum(gradient * newton)
        theta, scores, residual = _descend(objective, theta, memory, -newton, decrement)
        return theta, residual, scores


@jax.custom_batching.sequential_vmap
def _solve_positive(matrix: Array, vector: Array) -> Array:
    return cho_solve((jnp.linalg.cholesky(matrix), True), vector)


class LBFGS(Solver):
    """Optax's L-BFGS directions, in coordinates where the preconditioner is the identity."""

    steps_per_round = 25

    def start(self, objective: Objective, theta: Array) -> Any:
        return objective.scores(theta), optax.scale_by_lbfgs().init(theta)

    def step(
        self, objective: Objective, preconditioner: Preconditioner, theta: Array, memory: Any
    ) -> tuple[Array, Array, Any]:
        scores, history = memory
        basis, root = preconditioner.basis, jnp.sqrt(preconditioner.spectrum + objective.lam)
        gradient = objective.gradient(theta, scores)
        update, history = optax.scale_by_lbfgs().update(
            matmul(gradient, basis) / root, history, matmul(theta, basis) * root
        )
        direction = -matmul(update / root, basis.T)
        preconditioner = preconditioner.matched(objective.risk.total_curvature(scores))
        newton = preconditioner.solve(objective.lam, gradient)
        direction = jnp.where(jnp.sum(direction * gradient) < 0, direction, -newton)
        decrement = jnp.maximum(jnp.sum(gradient * newton), -jnp.sum(gradient * direction))
        theta, scores, residual = _descend(objective, theta, scores, direction, decrement)
        return theta, residual, (scores, history)
