"""The sums over the rows, or over a long problem's sketch, by which fits are compared."""

from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
from jax import Array, lax
from jaxtyping import Float

from drrkhs._core.problem import Problem
from drrkhs._util import matmul
from drrkhs._util.shapes import Gram, Matrix, PerLam, PerRow
from drrkhs.solvers._objective import Features

PerFit = Float[Array, "lams centers"]


class Comparison(NamedTuple):
    """Three matrices of each fit are given by their diagonals, in one eigenbasis that all share.

    Attributes:
        on_rows: Entry [i, j] is the rows' part of ‖f_i − f_j‖², in the Hessian norm at f_j.
        in_rkhs: ‖f_i − f_j‖² in the kernel's norm.
        curvature: The Hessian of R̂.
        expected_curvature: Its expectation over the labels.
        noise: The covariance of the gradient of R̂. It also averages over the labels, because an
            overfitted model sees no noise in the observed ones.
    """

    on_rows: Float[Array, "lams lams"]
    in_rkhs: Float[Array, "lams lams"]
    curvature: PerFit
    expected_curvature: PerFit
    noise: PerFit

    @classmethod
    def of(
        cls, problem: Problem, features: Features, axes: Matrix, thetas: PerFit, own: PerRow
    ) -> Self:
        """`problem` may be a sketch, whose rows have the weights `own` in the whole."""

        def of_block(phi: Gram, labels: PerRow, weights: PerRow, own: PerRow) -> tuple:
            scores = problem.offset + matmul(thetas, phi.T)
            part = problem.risk.part(labels, weights)
            # Noise goes with a squared weight, and a drawn row stands for weights/own like it.
            noisy = problem.risk.part(labels, jnp.sqrt(weights) * jnp.sqrt(own))
            kinds = part.curvatures, part.expected_curvatures, noisy.expected_squared_slopes
            terms = [jax.vmap(kind)(scores) for kind in kinds]
            on_rows = lax.map(
                lambda fit: matmul((scores - fit[0]) ** 2, fit[1]), (scores, terms[0])
            )
            return on_rows.T, matmul(matmul(axes.T, phi.T) ** 2, jnp.vstack(terms).T)

        rows = problem.risk.labels, problem.risk.weights, own
        on_rows, diagonals = features.total(of_block, *rows)
        in_rkhs = jnp.sum((thetas[:, None] - thetas) ** 2, axis=2)
        return cls(on_rows, in_rkhs, *jnp.split(jnp.abs(diagonals.T), 3))

    def distances(self, penalties: PerLam) -> Float[Array, "lams lams"]:
        """Entry [i, j] is ‖f_i − f_j‖² in the Hessian norm at f_j, with λ = penalties[j]."""
        return self.on_rows + penalties * self.in_rkhs
