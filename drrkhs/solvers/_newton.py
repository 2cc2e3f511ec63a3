"""Newton's method."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array
from jax.scipy.linalg import cho_solve

from drrkhs._util import one_by_one_on_a_cpu
from drrkhs._util.shapes import Matrix, PerCenter, PerRow, Scalar
from drrkhs.solvers._objective import Objective
from drrkhs.solvers._preconditioner import Preconditioner
from drrkhs.solvers._solver import Solver, descend


class NewtonState(NamedTuple):
    scores: PerRow


class Newton(Solver[NewtonState]):
    """Damped Newton steps. They are few, but each builds and factors a Hessian."""

    steps_per_round = 100
    batched = False  # a CPU would factor the Hessians in turn anyway

    def start(self, objective: Objective, theta: PerCenter) -> NewtonState:
        return NewtonState(objective.scores(theta))

    def step(
        self,
        objective: Objective,
        preconditioner: Preconditioner,
        theta: PerCenter,
        memory: NewtonState,
    ) -> tuple[PerCenter, Scalar, NewtonState]:
        gradient = objective.gradient(theta, memory.scores)
        hessian = objective.features.gram(objective.risk.curvatures(memory.scores))
        rounding = 10 * jnp.finfo(theta.dtype).eps * jnp.diag(hessian)
        newton = _solve_positive(hessian + jnp.diag(objective.lam + rounding), gradient)
        fallback = preconditioner.solve(objective.lam, gradient)  # if rounding broke the factor
        newton = jnp.where(jnp.all(jnp.isfinite(newton)), newton, fallback)
        decrement = jnp.sum(gradient * newton)
        theta, scores, residual = descend(objective, theta, memory.scores, -newton, decrement)
        return theta, residual, NewtonState(scores)


@one_by_one_on_a_cpu
def _solve_positive(matrix: Matrix, vector: PerCenter) -> Array:
    return cho_solve((jnp.linalg.cholesky(matrix), True), vector)
