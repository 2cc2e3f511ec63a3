"""What solvers share. Each takes a few steps on one objective; `sweep` runs them to convergence."""

from typing import Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.typing import DTypeLike

from drrkhs._util import Pytree, checks, nan_unless, static, varying
from drrkhs._util.shapes import PerCenter, Scalar
from drrkhs.solvers._line_search import judge, probe_after, stretch_for
from drrkhs.solvers._objective import Objective, Probe
from drrkhs.solvers._preconditioner import Preconditioner


class Search(NamedTuple):
    """What one step leaves for the next."""

    here: Probe  # at θ. Until that is probed its mass is −1, and its value a ceiling
    move: PerCenter  # to try next
    length: Scalar  # of that move, as a multiple of the solver's direction
    stretch: Scalar
    history: Any  # what the solver remembers of earlier moves


class Progress(NamedTuple):
    """Where a solve stands."""

    theta: PerCenter
    residual: Scalar
    steps: Array
    memory: Search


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

        def step(progress: Progress) -> Progress:
            theta, _, steps, memory = progress
            theta, residual, memory = self.step(objective, preconditioner, theta, memory)
            return Progress(theta, residual, steps + 1, memory)

        return lax.while_loop(
            lambda progress: self.unfinished(progress) & (progress.steps < last_step),
            step,
            varying(progress),
        )

    def start(self, objective: Objective, theta: PerCenter) -> Search:
        """The first step stays at θ and probes it, so that a pass is compiled only once."""
        zeros, one = jnp.zeros_like(theta), jnp.ones((), theta.dtype)
        # At θ = 0 all rows of a sample have one score, so one row can stand for them.
        risk = objective.risk.part(jnp.array([1, -1], theta.dtype), jnp.full(2, 0.5, theta.dtype))
        flat = jnp.full(2, objective.offset)
        at_zero = risk(flat) + objective.lam / 2 * jnp.sum(objective.anchor**2)
        unknown = Probe(at_zero + jnp.sum(risk.curvatures(flat)), zeros, -one, one)
        return Search(unknown, zeros, one, one, self._no_history(theta))

    def step(
        self, objective: Objective, preconditioner: Preconditioner, theta: PerCenter, memory: Search
    ) -> tuple[PerCenter, Scalar, Search]:
        """One pass over Φ: the next θ, its residual, and the next state."""
        here, move, length, stretch, history = memory
        there, is_first = probe_after(objective, theta, here, move, stretch), here.mass < 0
        is_taken, length = judge(here, there, move, length)
        # A guess can be far worse than θ = 0, and even overflow. Then the search starts from there.
        is_wild = is_first & ~(there.value <= here.value) & jnp.any(theta != 0)
        theta, here, history = jax.tree.map(
            lambda new, old: jnp.where(jnp.where(is_first, ~is_wild, is_taken), new, old),
            (theta + move, there, self._remember(history, move, there.gradient - here.gradient)),
            (jnp.where(is_wild, 0, theta), here, history),
        )
        preconditioner = preconditioner.matched(here.mass)
        direction, decrement = self._direction(
            objective, preconditioner, theta, here.gradient, history
        )
        residual = nan_unless(jnp.isfinite(here.value), jnp.sqrt(decrement / here.size))
        residual = jnp.where(is_wild, jnp.inf, residual)
        stretch = stretch_for(residual, objective.lam, preconditioner)
        residual = jnp.maximum(residual, jnp.finfo(theta.dtype).eps)
        length = jnp.where(is_first, 1, length)
        move = jnp.where(is_wild, 0, length * direction)
        # The last move is shorter than the tolerance, so it needs no probe.
        theta = jnp.where(residual <= self.target(theta.dtype), theta + move, theta)
        return theta, residual, Search(here, move, length, stretch, history)

    def _no_history(self, theta: PerCenter) -> Any:
        return None

    def _remember(self, history: Any, move: PerCenter, change: PerCenter) -> Any:
        """`change` is that of the gradient over `move`."""
        return history

    def _direction(
        self,
        objective: Objective,
        preconditioner: Preconditioner,
        theta: PerCenter,
        gradient: PerCenter,
        history: Any,
    ) -> tuple[PerCenter, Scalar]:
        """Estimates of −H⁻¹g and of gᵀH⁻¹g, for the gradient g and the Hessian H."""
        raise NotImplementedError
