"""Newton's method."""

import jax.numpy as jnp
from jax import Array
from jax.scipy.linalg import cho_solve

from drrkhs._util import one_by_one_on_a_cpu
from drrkhs._util.shapes import Matrix, PerCenter, Scalar
from drrkhs.solvers._objective import Objective
from drrkhs.solvers._preconditioner import Preconditioner
from drrkhs.solvers._solver import Solver


class Newton(Solver):
    """Damped Newton steps. They are few, but each builds and factors a Hessian."""

    steps_per_round = 100
    batched = False  # a CPU would factor the Hessians in turn anyway

    def _direction(
        self,
        objective: Objective,
        preconditioner: Preconditioner,
        theta: PerCenter,
        gradient: PerCenter,
        history: None,
    ) -> tuple[PerCenter, Scalar]:
        hessian = objective.hessian(theta)[0]
        rounding = 10 * jnp.finfo(theta.dtype).eps * jnp.diag(hessian)
        newton = _solve_positive(hessian + jnp.diag(objective.lam + rounding), gradient)
        fallback = preconditioner.solve(objective.lam, gradient)  # if rounding broke the factor
        newton = jnp.where(jnp.all(jnp.isfinite(newton)), newton, fallback)
        return -newton, jnp.abs(jnp.sum(gradient * newton))


@one_by_one_on_a_cpu
def _solve_positive(matrix: Matrix, vector: PerCenter) -> Array:
    return cho_solve((jnp.linalg.cholesky(matrix), True), vector)
