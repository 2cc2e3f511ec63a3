"""The quantities of a path that rules are made of."""

import jax
import jax.numpy as jnp
from jax import Array, lax

from drrkhs._core.features import features_of
from drrkhs._core.results import Path, training_of
from drrkhs._util import matmul
from drrkhs._util.shapes import PerLam, PerRow
from drrkhs.solvers._preconditioner import Preconditioner


class Survey:
    """The features in the path's shared eigenbasis, and `scores[j, n]` = f_j(x_n)."""

    def __init__(self, path: Path) -> None:
        training = training_of(path)
        assert training.axes is not None
        self.problem, self.risk = training.problem, training.problem.risk
        self.features = features_of(self.problem, matmul(*training.axes))
        self.iterates = matmul(training.iterates, training.axes[1])
        self.scores = self.problem.offset + jax.vmap(self.features.push)(self.iterates[:, -1])

    def distances(self, penalties: PerLam) -> Array:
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

        def of_block(phi: Array, labels: PerRow, weights: PerRow, scores: PerRow) -> tuple:
            part, squares = self.risk.part(labels, weights), phi**2
            terms = part.curvatures, part.expected_curvatures, part.expected_squared_slopes
            return tuple(jnp.abs(matmul(jax.vmap(term)(scores.T), squares)) for term in terms)

        return self.features.total(of_block, self.risk.labels, self.risk.weights, self.scores.T)

    def hessian(self, scores: PerRow) -> Preconditioner:
        """The eigendecomposition of the Hessian of R̂ at one fit."""
        return Preconditioner.at(self.features, self.risk.curvatures(scores))
