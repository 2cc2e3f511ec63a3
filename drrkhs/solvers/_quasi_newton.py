"""Solvers that correct the preconditioner by their last few moves."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax
from jaxtyping import Float

from drrkhs._util import matmul
from drrkhs._util.shapes import PerCenter, Scalar
from drrkhs.solvers._objective import Objective
from drrkhs.solvers._preconditioner import Preconditioner
from drrkhs.solvers._solver import Solver


class Pairs(NamedTuple):
    """Moves and the gradient's changes over them, scaled to a product of 1. The newest is last."""

    moves: Float[Array, "pairs centers"]
    changes: Float[Array, "pairs centers"]


class QuasiNewton(Solver):
    """The two-loop recursion of Nocedal (1980), which starts from the preconditioner."""

    steps_per_round = 12
    _pairs = 0  # how many it remembers

    def _no_history(self, theta: PerCenter) -> Pairs:
        zeros = jnp.zeros_like(theta, shape=(self._pairs, len(theta)))
        return Pairs(zeros, zeros)

    def _remember(self, history: Pairs, move: PerCenter, change: PerCenter) -> Pairs:
        bend = jnp.sum(move * change)
        scale = jnp.where(bend > 0, lax.rsqrt(bend), 0)  # a pair of zeros has no effect
        newest = Pairs(scale * move, scale * change)
        return jax.tree.map(lambda old, new: jnp.vstack([old[1:], new]), history, newest)

    def _direction(
        self,
        objective: Objective,
        preconditioner: Preconditioner,
        theta: PerCenter,
        gradient: PerCenter,
        history: Pairs,
    ) -> tuple[PerCenter, Scalar]:
        def project(vector: PerCenter, pair: Pairs) -> tuple[PerCenter, Scalar]:
            share = jnp.sum(pair.moves * vector)
            return vector - share * pair.changes, share

        def restore(vector: PerCenter, entry: tuple[Pairs, Scalar]) -> tuple[PerCenter, None]:
            pair, share = entry
            return vector + (share - jnp.sum(pair.changes * vector)) * pair.moves, None

        rest, shares = lax.scan(project, gradient, history, reverse=True)
        basis, curvatures = preconditioner.basis, preconditioner.spectrum + objective.lam
        turned = matmul(jnp.stack([rest, gradient, history.changes[-1]]), basis)
        _, decrement, stiffness = jnp.sum(turned**2 / curvatures, axis=1)
        # The last move has measured by how much the preconditioner is too soft.
        newton = matmul(turned[0] / curvatures / jnp.where(stiffness > 0, stiffness, 1), basis.T)
        newton = lax.scan(restore, newton, (history, shares))[0]
        return -newton, jnp.maximum(decrement, jnp.sum(gradient * newton))


class LBFGS(QuasiNewton):
    """Preconditioned limited-memory BFGS. The default, and the fastest.

    A step is one pass over Φ, shared by the whole λ grid.
    """

    _pairs = 8


class ConjugateGradient(QuasiNewton):
    """Preconditioned conjugate gradients, as BFGS on two moves, which needs no exact search."""

    _pairs = 2
