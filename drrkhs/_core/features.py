"""Whitened features Φ = K_xc B, in which the RKHS norm is the Euclidean norm."""

from typing import NamedTuple, Self

import jax.numpy as jnp
from jax import Array, lax
from jax.scipy.linalg import solve_triangular
from jaxtyping import Float

from drrkhs._core.problem import Problem
from drrkhs._util import (
    Pytree,
    lower_times,
    matmul,
    one_by_one_on_a_cpu,
    replace,
    standard_rules,
    varying,
)
from drrkhs._util.shapes import Gram, Matrix, PerRow, Points, Scalar
from drrkhs.solvers._objective import Features

JITTER_RETRIES = 3  # each multiplies the jitter by 4
LEAST_KEPT = 1 / 3  # a smaller share of Φ saves too little time to be worth its memory


class Whitening(Pytree):
    """The matrix B with Bᵀ `penalty_matrix`(jitter) B = I. Coefficients are Bθ."""

    matrix: Matrix
    jitter: Scalar
    gram: Matrix  # K_cc, with padding centres cut off


def penalty_matrix(problem: Problem, jitter: Scalar) -> Matrix:
    """K_cc, with its diagonal raised by the factor 1 + jitter, and padding centres cut off."""
    gram = problem.kernel(problem.centers, problem.centers)
    return _jittered(gram * problem.active * problem.active[:, None], jitter)


def _jittered(gram: Matrix, jitter: Scalar) -> Matrix:
    diagonal = jnp.diag(gram)
    return gram + jnp.diag(jnp.where(diagonal == 0, 1, jitter * diagonal))


def whiten(problem: Problem) -> Whitening:
    """Factor K_cc. B is only a change of coordinates, so it carries no derivative."""
    gram = lax.stop_gradient(penalty_matrix(problem, jnp.zeros((), problem.x.dtype)))
    active = lax.stop_gradient(problem.active)
    inverse, jitter = inverse_factor(gram, (jnp.sum(active) + 30) * jnp.finfo(gram.dtype).eps)
    return Whitening(active[:, None] * inverse.T, jitter, active[:, None] * gram)


@one_by_one_on_a_cpu
@standard_rules()
def inverse_factor(gram: Matrix, least: Scalar) -> tuple[Array, Array]:
    """L⁻¹ for L Lᵀ = `gram` with a jitter of at least `least`, and that jitter."""

    def attempt(state: tuple[Array, Array]) -> tuple[Array, Array]:
        jitter = 4 * state[1]
        return jnp.linalg.cholesky(_jittered(gram, jitter)), jitter

    factor, jitter = lax.while_loop(
        lambda state: jnp.isnan(state[0][-1, -1]) & (state[1] < least * 4**JITTER_RETRIES),
        attempt,
        varying((jnp.full_like(gram, jnp.nan), least / 4), gram),
    )
    return solve_triangular(factor, jnp.eye(len(gram), dtype=gram.dtype), lower=True), jitter


class Stored(Features):
    """Φ, held in memory as the transposes of its blocks, on which both products are fastest."""

    stack: Float[Array, "blocks centers rows"]

    def block(self, index: Array | int) -> Gram:
        return lax.dynamic_index_in_dim(self.stack, index, keepdims=False).T


class Streamed(Features):
    """Φ, computed again for every use, but for the first blocks, if the memory holds any."""

    problem: Problem
    lower: Matrix  # Bᵀ, which is triangular
    kept: Stored | None = None

    def block(self, index: Array | int) -> Gram:
        if self.kept is None:
            return self._computed(index)
        return lax.cond(index < len(self.kept.stack), self.kept.block, self._computed, index)

    def _computed(self, index: Array | int) -> Gram:
        blocks, x = self.blocks, self.problem.x
        grid = x.reshape(blocks.devices, blocks.count, blocks.size, -1)
        rows = lax.dynamic_index_in_dim(grid, index, axis=1).reshape(-1, x.shape[1])
        gram = self.problem.kernel(rows, self.problem.centers)
        # Whitened row by row: whitening the gradient's sum would magnify its rounding.
        # Stopped here, since a kernel may close over values that are being differentiated.
        return lax.stop_gradient(lower_times(self.lower, gram).T)


def features_of(problem: Problem, basis: Matrix) -> Features:
    """K_xc · basis, stored as far as the problem's memory allows. It carries no derivative."""
    blocks, count = problem.blocks, problem.stored_blocks
    streamed = Streamed(blocks, problem, basis.T)
    if blocks.count == 1:
        return Stored(blocks, streamed.block(0).T[None])
    if count < max(2, LEAST_KEPT * blocks.count):  # the block in use takes the room of one
        return streamed
    kept = jnp.arange(blocks.count if count >= blocks.count else count - 1)
    stored = Stored(blocks, lax.map(lambda index: streamed.block(index).T, kept))
    return stored if len(kept) == blocks.count else replace(streamed, kept=stored)


class WhitenedMatrices(NamedTuple):
    """Matrices in a fit's whitened coordinates, with their derivatives."""

    basis: Matrix  # coefficients are basis · θ
    penalty: Matrix  # the identity, but with a derivative
    grams: list[Array]  # Φᵀ diag(w) Φ for each of some weightings w of the rows

    @classmethod
    def of(cls, problem: Problem, *weightings: PerRow) -> Self:
        whitening = whiten(problem)
        basis, penalty = whitening.matrix, penalty_matrix(problem, whitening.jitter)

        def grams(_: Array, x: Points, *parts: Array) -> list[Array]:
            features = matmul(problem.kernel(x, problem.centers), basis)
            return [matmul(features.T, weights[:, None] * features) for weights in parts]

        change = matmul(basis.T, matmul(penalty - lax.stop_gradient(penalty), basis))
        identity = jnp.eye(len(basis), dtype=basis.dtype) + change
        return cls(basis, identity, problem.blocks.sum(grams, problem.x, *weightings))
