"""The quantities of a path that rules are made of."""

import jax
import jax.numpy as jnp
from jax import Array, lax

from drrkhs._core.features import features_of
from drrkhs._core.results import Path
from drrkhs._util.arrays import matmul
from drrkhs.solvers._preconditioner import Preconditioner


class Survey:
    """The features in the path's shared eigenbasis, and `scores[j, n]` = f_j(x_n)."""

    def __init__(self, path: Path) -> None:
        self.problem, self.risk = path._problem, path._problem.risk
        self.features = features_of(self.problem, matmul(path._whitening, path._eigenbasis))
        self.iterates = matmul(path._iterates, path._eigenbasis)
        self.scores = self.problem.offset + jax.vmap(self.features.push)(self.iterates[:, -1])

    def distances(self, penalties: Array) -> Array:
        """Entry [i, j] is ‖f_i − f_j‖² in the Hessian norm at f_j, with λ = penalties[j]."""
        scores, thetas = self.scores, self.iterates[:, -1]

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

        return self.features.total(of_block, self.risk.labels, self.risk.weights, self.scores.T)

    def hessian(self, scores: Array) -> Preconditioner:
        """The eigendecomposition of the Hessian of R̂ at one fit."""
        return Preconditioner.at(self.features, self.risk.curvatures(scores))
