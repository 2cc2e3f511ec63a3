"""The uncertainty of a fit's score, from its Hessian."""

import jax.numpy as jnp
from jax import Array
from jax.scipy.linalg import solve_triangular

from drrkhs._core.measures import WhitenedMatrices
from drrkhs._core.model import Model
from drrkhs._core.results import Fit
from drrkhs._util.arrays import matmul
from drrkhs._util.blocks import map_rows
from drrkhs._util.devices import compiled


@compiled
def covariance_root(fit: Fit) -> Array:
    """A matrix S for which S Sᵀ is the covariance of the coefficients.

    The covariance is a sandwich H⁻¹ (noise + bias) H⁻¹, with the bias that the penalty would cause
    if λ were right. For the logistic loss on equal samples it is the Laplace posterior's.
    """
    risk, scores = fit._problem.risk, fit.model.score(fit._problem.x)
    curvatures, noises = risk.expected_curvatures(scores), risk.expected_squared_slopes(scores)
    matrices = WhitenedMatrices.of(fit, jnp.abs(curvatures), noises)
    curvature, noise = matrices.grams
    rounding = 100 * jnp.finfo(scores.dtype).eps * jnp.diag(jnp.diag(curvature))
    penalty = fit.lam / fit._problem.iterations * matrices.penalty + rounding
    dispersion = jnp.sum(noises) / jnp.sum(curvatures)
    factor = jnp.linalg.cholesky(curvature + penalty)
    half = solve_triangular(factor, jnp.linalg.cholesky(noise + dispersion * penalty), lower=True)
    return matmul(matrices.basis, solve_triangular(factor.T, half))


@compiled
def log_ratio_limits(model: Model, root: Array, x: Array, z: Array) -> tuple[Array, Array]:
    """The log-ratio at each point, when its score moves down and up by `z` standard errors."""

    def of_block(rows: Array) -> Array:
        return jnp.linalg.norm(matmul(model.kernel(rows, model.centers), root), axis=1)

    scores, margins = model.score(x), z * map_rows(of_block, x, len(root))
    return model.link.log_ratio(scores - margins), model.link.log_ratio(scores + margins)
