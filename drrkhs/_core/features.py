"""Whitened features Φ = K_xc B, in which the RKHS norm is the Euclidean norm."""

from functools import partial

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import Array, lax
from jaxtyping import Float

from drrkhs._core.problem import Problem
from drrkhs._features import inverse_factor, jittered, rounding_jitter
from drrkhs._util import Gram, Matrix, Module, PerRow, Scalar, lower_times, matmul, replace
from drrkhs.solvers._objective import Features

LEAST_KEPT = 1 / 3  # a smaller share of Φ saves too little time to be worth its memory


class Whitening(Module):
    """The matrix B with Bᵀ `penalty_matrix`(jitter) B = I. Coefficients are Bθ."""

    matrix: Matrix
    jitter: Scalar
    gram: Matrix  # K_cc, with padding centres cut off


def penalty_matrix(problem: Problem, jitter: Scalar) -> Matrix:
    """K_cc, with its diagonal raised by the factor 1 + jitter, and padding centres cut off."""
    gram = problem.kernel(problem.centers, problem.centers)
    return jittered(gram * problem.active * problem.active[:, None], jitter)


def whiten(problem: Problem) -> Whitening:
    """Factor K_cc. B is only a change of coordinates, so it carries no derivative."""
    gram = lax.stop_gradient(penalty_matrix(problem, jnp.zeros((), problem.x.dtype)))
    active = lax.stop_gradient(problem.active)
    inverse, jitter = inverse_factor(gram, rounding_jitter(jnp.sum(active), gram.dtype))
    return Whitening(active[:, None] * inverse.T, jitter, active[:, None] * gram)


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
    is_constant: bool = eqx.field(static=True, default=True)  # whether it hides its derivative

    def block(self, index: Array | int) -> Gram:
        if self.kept is None:
            return self._computed(index)
        return lax.cond(index < len(self.kept.stack), self.kept.block, self._computed, index)

    def _computed(self, index: Array | int) -> Gram:
        grid = self.problem.x.reshape(self.blocks.devices, self.blocks.count, self.blocks.size, -1)
        rows = lax.dynamic_index_in_dim(grid, index, axis=1).reshape(-1, grid.shape[-1])
        # Whitened row by row: whitening the gradient's sum would magnify its rounding.
        phi = lower_times(self.lower, self.problem.kernel(rows, self.problem.centers)).T
        # Stopped here, since a kernel may close over values that are being differentiated.
        return lax.stop_gradient(phi) if self.is_constant else phi


def features_of(problem: Problem, basis: Matrix) -> Features:
    """K_xc · basis, stored as far as the problem's memory allows. It carries no derivative."""
    blocks = problem.blocks
    count = problem.stored_blocks
    streamed = Streamed(blocks, problem, basis.T)
    if blocks.count == 1:
        return Stored(blocks, streamed.block(0).T[None])
    if count < max(2, LEAST_KEPT * blocks.count):  # the block in use takes the room of one
        return streamed
    kept = jnp.arange(blocks.count if count >= blocks.count else count - 1)
    stored = Stored(blocks, lax.map(lambda index: streamed.block(index).T, kept))
    return stored if len(kept) == blocks.count else replace(streamed, kept=stored)


def whitened_grams(problem: Problem, *weightings: PerRow) -> tuple[Matrix, Matrix, Array]:
    """B, the penalty's matrix, and Φᵀ diag(w) Φ for each w. The last two have their derivatives."""
    whitening = whiten(problem)
    basis = whitening.matrix
    features = Streamed(problem.blocks, problem, basis.T, is_constant=False)
    grams, _ = jax.vmap(partial(features.gram, lambda _, weights: weights))(jnp.stack(weightings))
    penalty = penalty_matrix(problem, whitening.jitter)
    change = matmul(basis.T, matmul(penalty - lax.stop_gradient(penalty), basis))
    return basis, jnp.eye(len(basis), dtype=basis.dtype) + change, grams
