"""Limited-memory BFGS."""

from typing import NamedTuple

import jax.numpy as jnp
import optax

from drrkhs._util import matmul
from drrkhs._util.shapes import PerCenter, PerRow, Scalar
from drrkhs.solvers._objective import Objective
from drrkhs.solvers._preconditioner import Preconditioner
from drrkhs.solvers._solver import Solver, descend


class LBFGSState(NamedTuple):
    scores: PerRow
    history: optax.ScaleByLBFGSState


class LBFGS(Solver[LBFGSState]):
    """Optax's L-BFGS directions, in coordinates where the preconditioner is the identity."""

    steps_per_round = 25

    def start(self, objective: Objective, theta: PerCenter) -> LBFGSState:
        return LBFGSState(objective.scores(theta), optax.scale_by_lbfgs().init(theta))

    def step(
        self,
        objective: Objective,
        preconditioner: Preconditioner,
        theta: PerCenter,
        memory: LBFGSState,
    ) -> tuple[PerCenter, Scalar, LBFGSState]:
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
        theta, scores, residual = descend(objective, theta, scores, direction, decrement)
        return theta, residual, LBFGSState(scores, history)
