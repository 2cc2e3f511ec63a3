"""Whitened features Φ = K_xc B, in which the RKHS norm is the Euclidean norm."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.scipy.linalg import solve_triangular

from drrkhs.base.arrays import map_blocks, matmul, sum_blocks
from drrkhs.base.pytree import Pytree
from drrkhs.fitting.problem import Problem
from drrkhs.solvers.objective import Features

JITTER_RETRIES = 3  # each multiplies the jitter by 4


class Whitening(Pytree):
    """The matrix B with Bᵀ `penalty_matrix`(jitter) B = I. Coefficients are Bθ."""

    matrix: Array
    jitter: Array


def penalty_matrix(problem: Problem, jitter: Array) -> Array:
    """K_cc, with its diagonal raised by the factor 1 + jitter, and padding centres cut off."""
    gram = problem.kernel(problem.centers, problem.centers)
    return _jittered(gram * problem.active * problem.active[:, None], jitter)


def _jittered(gram: Array, jitter: Array) -> Array:
    diagonal = jnp.diag(gram)
    return gram + jnp.diag(jnp.where(diagonal == 0, 1, jitter * diagonal))


def whiten(problem: Problem) -> Whitening:
    """Factor K_cc. B is only a change of coordinates, so it carries no derivative."""
    gram = lax.stop_gradient(penalty_matrix(problem, jnp.zeros((), problem.x.dtype)))
    active = lax.stop_gradient(problem.active)
    inverse, jitter = _inverse_factor(gram, (jnp.sum(active) + 30) * jnp.finfo(gram.dtype).eps)
    return Whitening(active[:, None] * inverse.T, jitter)


@jax.custom_batching.sequential_vmap  # batched LAPACK calls can deadlock on a CPU
def _inverse_factor(gram: Array, least: Array) -> tuple[Array, Array]:
    def attempt(state: tuple[Array, Array]) -> tuple[Array, Array]:
        jitter = 4 * state[1]
        return jnp.linalg.cholesky(_jittered(gram, jitter)), jitter

    factor, jitter = lax.while_loop(
        lambda state: jnp.isnan(state[0][-1, -1]) & (state[1] < least * 4**JITTER_RETRIES),
        attempt,
        (jnp.full_like(gram, jnp.nan), least / 4),
    )
    return solve_triangular(factor, jnp.eye(len(gram), dtype=gram.dtype), lower=True), jitter


class Stored(Features):
    """Φ, held in memory."""

    matrix: Array

    def rowwise(self, function: Callable[..., Array], *rows: Any) -> Array:
        return function(self.matrix, *rows)

    def total(self, function: Callable[..., Any], *rows: Any) -> Any:
        return function(self.matrix, *rows)


class Streamed(Features):
    """Φ, computed again for every use, a block of rows at a time."""

    problem: Problem
    basis: Array

    def rowwise(self, function: Callable[..., Array], *rows: Any) -> Array:
        return map_blocks(self._on_rows(function), self.problem.x, *rows, block=self.problem.block)

    def total(self, function: Callable[..., Any], *rows: Any) -> Any:
        return sum_blocks(self._on_rows(function), self.problem.x, *rows, block=self.problem.block)

    def _on_rows(self, function: Callable[..., Any]) -> Callable[..., Any]:
        return lambda x, *rows: function(_features_at(x, self.problem, self.basis), *rows)


def features_of(problem: Problem, basis: Array) -> Features:
    """K_xc · basis, stored if the problem's memory allows it. It carries no derivative."""
    if problem.block is None:
        return Stored(_features_at(problem.x, problem, basis))
    return Streamed(problem, basis)


def _features_at(x: Array, problem: Problem, basis: Array) -> Array:
    # Stopped here, since a kernel may close over values that are being differentiated.
    return lax.stop_gradient(matmul(problem.kernel(x, problem.centers), basis))
