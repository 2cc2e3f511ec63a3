"""A solver is a direction of descent. All share the line search, and `sweep`, which runs them."""

from typing import ClassVar, NamedTuple

import equinox as eqx
import jax.numpy as jnp
from jax import Array, lax
from jax.scipy.linalg import cho_solve
from jax.typing import DTypeLike
from jaxtyping import Float

from drrkhs._util import Matrix, Module, PerCenter, Scalar, checks, matmul, one_by_one_on_a_cpu
from drrkhs.solvers._objective import Objective, Preconditioner


class Pairs(NamedTuple):
    """Moves s and the gradient's changes y over them, scaled to s·y = 1. The newest is last."""

    moves: Float[Array, "pairs centers"]
    changes: Float[Array, "pairs centers"]

    def after(self, move: PerCenter, change: PerCenter) -> "Pairs":
        """A pair that does not bend upward becomes zeros, which have no effect."""
        bend = jnp.sum(move * change)
        newest = jnp.where(bend > 0, lax.rsqrt(bend) * jnp.stack([move, change]), 0)
        return Pairs(*(jnp.vstack([old, new])[1:] for old, new in zip(self, newest, strict=True)))


class Solver(Module):
    """Options shared by the solvers.

    Args:
        tolerance: The distance from the minimum at which to stop, relative to the size of the fit,
            in the Hessian norm. By default 2e-5 in float32 and 1e-9 in float64.
        max_steps: The steps after which a solve counts as failed.
    """

    tolerance: float | None = eqx.field(static=True, default=None)
    max_steps: int = eqx.field(static=True, default=1000)
    pairs: ClassVar[int]  # how many it remembers
    steps_per_round: ClassVar[int] = 12  # between refreshes of the preconditioner
    batched: ClassVar[bool] = True  # whether a path runs it under vmap by default

    def __init__(self, *, tolerance: float | None = None, max_steps: int = 1000) -> None:
        self.tolerance = (
            None if tolerance is None else float(checks.positive("tolerance", tolerance))
        )
        self.max_steps = checks.count("max_steps", max_steps)

    def target(self, dtype: DTypeLike) -> float:
        """The residual that counts as converged."""
        return self.tolerance or (1e-9 if dtype == jnp.float64 else 2e-5)

    def direction(
        self,
        objective: Objective,
        preconditioner: Preconditioner,
        theta: PerCenter,
        gradient: PerCenter,
        history: Pairs,
    ) -> tuple[PerCenter, Scalar]:
        """Estimates of −H⁻¹g and of Newton's decrement gᵀH⁻¹g, for the gradient g and Hessian H.

        By the two-loop recursion of Nocedal (1980), which starts from the preconditioner.
        """

        def project(vector: PerCenter, pair: Pairs) -> tuple[PerCenter, Scalar]:
            share = jnp.sum(pair.moves * vector)
            return vector - share * pair.changes, share

        def restore(vector: PerCenter, entry: tuple[Pairs, Scalar]) -> tuple[PerCenter, None]:
            pair, share = entry
            return vector + (share - jnp.sum(pair.changes * vector)) * pair.moves, None

        rest, shares = lax.scan(project, gradient, history, reverse=True)
        curvatures = preconditioner.spectrum + objective.lam
        turned = matmul(jnp.stack([rest, gradient, history.changes[-1]]), preconditioner.basis)
        _, decrement, stiffness = jnp.sum(turned**2 / curvatures, axis=1)
        # The last move has measured by how much the preconditioner is too soft.
        scaled = turned[0] / curvatures / jnp.where(stiffness > 0, stiffness, 1)
        newton = lax.scan(restore, matmul(scaled, preconditioner.basis.T), (history, shares))[0]
        return -newton, jnp.maximum(decrement, jnp.sum(gradient * newton))


class LBFGS(Solver):
    """Preconditioned limited-memory BFGS. The default, and the fastest.

    A step is one pass over Φ, shared by the whole λ grid.
    """

    pairs = 8


class ConjugateGradient(Solver):
    """Preconditioned conjugate gradients, as BFGS on two moves, which needs no exact search."""

    pairs = 2


class Newton(Solver):
    """Damped Newton steps. They are few, but each builds and factors a Hessian."""

    pairs = 1  # unused, but `lax.map` cannot batch an empty array
    steps_per_round = 100
    batched = False  # each Hessian takes a weighted copy of a block of Φ

    def direction(
        self,
        objective: Objective,
        preconditioner: Preconditioner,
        theta: PerCenter,
        gradient: PerCenter,
        history: Pairs,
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


def as_solver(solver: object) -> Solver:
    """The `Solver` that the argument `solver=` stands for."""
    return (
        LBFGS() if solver is None else checks.instance("solver", solver, Solver, "solvers.Newton()")
    )
