"""The quantities of a path that rules are made of."""

from functools import cached_property

import jax
import jax.numpy as jnp
from jax import Array, lax

from drrkhs.base.arrays import map_blocks, matmul
from drrkhs.fitting.features import Streamed, features_of
from drrkhs.fitting.results import Path
from drrkhs.solvers.objective import Features
from drrkhs.solvers.preconditioner import Preconditioner


class Survey:
    """Each is computed when first used. The first axis runs over the grid."""

    def __init__(self, path: Path) -> None:
        self.path, self.problem, self.risk = path, path._problem, path._problem.risk

    @cached_property
    def features(self) -> Features:
        return features_of(self.problem, self.path._whitening)

    @cached_property
    def scores(self) -> Array:
        """f_j(x_n)."""
        problem, coefficients = self.problem, self.path._coefficients

        def of_block(x: Array) -> Array:
            return matmul(problem.kernel(x, problem.centers), coefficients.T)

        return problem.offset + map_blocks(of_block, problem.x, block=problem.block).T

    def distances(self, penalties: Array) -> Array:
        """Entry [i, j] is ‖f_i − f_j‖² in the Hessian norm at f_j, with λ = penalties[j]."""
        scores, thetas = self.scores, self.path._iterates[:, -1]

        def to_fit(j: Array) -> Array:
            on_rows = jnp.sum(self.risk.curvatures(scores[j]) * (scores - scores[j]) ** 2, axis=1)
            return on_rows + penalties[j] * jnp.sum((thetas - thetas[j]) ** 2, axis=1)

        return lax.map(to_fit, jnp.arange(len(scores))).T

    def diagonals(self) -> tuple[Array, Array, Array]:
        """Three matrices of each fit, by their diagonals in the path's shared eigenbasis.

        They are the Hessian of R̂, its expectation over the labels, and the covariance of the
        gradient of R̂. The last also averages over the labels, because an overfitted model sees no
        noise in the observed ones.
        """

        def of_block(phi: Array, labels: Array, weights: Array, scores: Array) -> tuple:
            part, squares = self.risk.part(labels, weights), phi**2
            terms = part.curvatures, part.expected_curvatures, part.expected_squared_slopes
            return tuple(jnp.abs(matmul(jax.vmap(term)(scores.T), squares)) for term in terms)

        rotated = Streamed(self.problem, matmul(self.path._whitening, self.path._eigenbasis))
        return rotated.total(of_block, self.risk.labels, self.risk.weights, self.scores.T)

    def hessian(self, scores: Array) -> Preconditioner:
        """The eigendecomposition of the Hessian of R̂ at one fit."""
        return Preconditioner.at(self.features, self.risk.curvatures(scores))
