"""The Laplace posterior of the score: its evidence for a kernel, and its spread."""

from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array
from jax.scipy.linalg import solve_triangular
from jaxtyping import Int

from drrkhs._core.features import WhitenedMatrices, inverse_factor
from drrkhs._core.model import Model
from drrkhs._core.results import Fit, training_of
from drrkhs._util import Pytree, compiled, map_rows, matmul
from drrkhs._util.shapes import Gram, Matrix, Numbers, PerRow, Points, Scalar
from drrkhs.solvers._objective import Risk

JITTER = 1e-4


class Likelihood(Pytree):
    """Minus the log-likelihood of scores f is `risk(offset + f)`."""

    risk: Risk
    offset: Scalar


class Laplace(NamedTuple):
    """The posterior after one Newton step."""

    evidence: Scalar  # the log Bayes factor against the score 0
    scores: PerRow
    gradient: Gram  # of the evidence in the Gram matrix, with the curvatures held fixed


def laplace(
    gram: Gram, centers: Int[Array, " centers"], likelihood: Likelihood, scores: PerRow
) -> Laplace:
    """One Newton step from `scores`, for the prior whose Nyström approximation is given.

    Args:
        gram: The kernel between all rows and the centres.
        centers: The centres, as indices of rows.
        likelihood: That of the rows' scores.
        scores: A guess at the mode. At the mode itself the evidence is Laplace's.
    """
    risk, offset = likelihood.risk, likelihood.offset
    identity = jnp.eye(len(centers), dtype=gram.dtype)
    whitening, jitter = inverse_factor(gram[centers], jnp.asarray(JITTER, gram.dtype))
    curvatures = risk.signed_curvatures(offset + scores)
    targets = curvatures * scores - risk.slopes(offset + scores)
    features = matmul(gram, whitening.T)
    weighted = curvatures[:, None] * features
    root = inverse_factor(identity + matmul(features.T, weighted), jnp.finfo(gram.dtype).eps)[0]
    covariance = matmul(root.T, root)
    mode = matmul(covariance, matmul(targets, features))
    scores = matmul(features, mode)
    fit = risk(offset + 0 * scores) - risk(offset + scores) - jnp.sum(mode**2) / 2

    residuals = targets - curvatures * scores
    on_rows = jnp.outer(residuals, matmul(mode, whitening))
    on_rows -= matmul(weighted, matmul(covariance, whitening))
    surprise = identity - covariance - jnp.outer(mode, mode)
    on_centers = matmul(whitening.T, matmul(surprise, whitening)) * (1 + jitter * identity) / 2
    evidence = fit + jnp.sum(jnp.log(jnp.diag(root)))
    return Laplace(evidence, scores, on_rows.at[centers].add(on_centers))


def occam_cost(strengths: Numbers, dispersions: Numbers | float = 1.0) -> Any:
    """What `laplace` takes from the fit for its freedom, in an eigenbasis of the Hessian.

    `strengths` are the curvatures over the prior's precisions, along the last axis.
    """
    return (dispersions * strengths.__array_namespace__().log1p(strengths)).sum(axis=-1) / 2


@compiled
def covariance_root(fit: Fit) -> Matrix:
    """A matrix S for which S Sᵀ is the covariance of the coefficients.

    The covariance is a sandwich H⁻¹ (noise + bias) H⁻¹, with the bias that the penalty would cause
    if λ were right. For the logistic loss on equal samples it is the Laplace posterior's.
    """
    problem = training_of(fit).problem
    risk, scores = problem.risk, fit.model.score(problem.x)
    curvatures, noises = risk.expected_curvatures(scores), risk.expected_squared_slopes(scores)
    matrices = WhitenedMatrices.of(problem, jnp.abs(curvatures), noises)
    curvature, noise = matrices.grams
    rounding = 100 * jnp.finfo(scores.dtype).eps * jnp.diag(jnp.diag(curvature))
    penalty = fit.lam / problem.iterations * matrices.penalty + rounding
    dispersion = jnp.sum(noises) / jnp.sum(curvatures)
    factor = jnp.linalg.cholesky(curvature + penalty)
    half = solve_triangular(factor, jnp.linalg.cholesky(noise + dispersion * penalty), lower=True)
    return matmul(matrices.basis, solve_triangular(factor.T, half))


@compiled
def log_ratio_limits(model: Model, root: Matrix, x: Points, z: Scalar) -> tuple[Array, Array]:
    """The log-ratio at each point, when its score moves down and up by `z` standard errors."""

    def of_block(rows: Array) -> Array:
        return jnp.linalg.norm(matmul(model.kernel(rows, model.centers), root), axis=1)

    scores, margins = model.score(x), z * map_rows(of_block, x, len(root))
    return model.link.log_ratio(scores - margins), model.link.log_ratio(scores + margins)
