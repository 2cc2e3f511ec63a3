"""The default solver."""

from typing import NamedTuple

import jax.numpy as jnp

from drrkhs._util.shapes import PerCenter, PerRow, Scalar
from drrkhs.solvers._objective import Objective
from drrkhs.solvers._preconditioner import Preconditioner
from drrkhs.solvers._solver import Solver, descend


class ConjugateGradientState(NamedTuple):
    scores: PerRow
    direction: PerCenter
    gradient: PerCenter
    decrement: Scalar


class ConjugateGradient(Solver[ConjugateGradientState]):
    """Preconditioned nonlinear conjugate gradients (Polak–Ribière). The default, and the fastest.

    A step is two products with Φ, shared by the whole λ grid.
    """

    steps_per_round = 12

    def start(self, objective: Objective, theta: PerCenter) -> ConjugateGradientState:
        zeros, one = jnp.zeros_like(theta), jnp.ones((), theta.dtype)
        return ConjugateGradientState(objective.scores(theta), zeros, zeros, one)

    def step(
        self,
        objective: Objective,
        preconditioner: Preconditioner,
        theta: PerCenter,
        memory: ConjugateGradientState,
    ) -> tuple[PerCenter, Scalar, ConjugateGradientState]:
        gradient = objective.gradient(theta, memory.scores)
        preconditioner = preconditioner.matched(objective.risk.total_curvature(memory.scores))
        newton = preconditioner.solve(objective.lam, gradient)
        decrement = jnp.sum(gradient * newton)
        momentum = jnp.maximum(jnp.sum((gradient - memory.gradient) * newton) / memory.decrement, 0)
        direction = momentum * memory.direction - newton
        direction = jnp.where(jnp.sum(direction * gradient) < 0, direction, -newton)
        theta, scores, residual = descend(objective, theta, memory.scores, direction, decrement)
        return theta, residual, ConjugateGradientState(scores, direction, gradient, decrement)
