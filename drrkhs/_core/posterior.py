"""The Laplace posterior of the score: its evidence for a kernel, and its spread."""

from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
from jax import Array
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

    def under(self, variance: Scalar) -> Self:
        """As it is weighed against a prior that gives a score about this variance."""
        return self

    def after(self, scores: PerRow, freedom: Scalar) -> Self:
        """With any parameters of its own suited to a fit that has so many degrees of freedom."""
        return self


class Laplace(NamedTuple):
    """The posterior after one Newton step."""

    evidence: Scalar  # the log Bayes factor against the score 0
    scores: PerRow
    gradient: Gram  # of the evidence in the Gram matrix, with the curvatures held fixed
    freedom: Scalar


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
    whitening, jitter = inverse_factor(gram.T[:, centers], jnp.asarray(JITTER, gram.dtype))
    curvatures = risk.signed_curvatures(offset + scores)
    targets = curvatures * scores - risk.slopes(offset + scores)
    features = matmul(whitening, gram.T)  # the rows come last, as they do in the learnt kernel
    weighted = curvatures * features
    root = inverse_factor(identity + matmul(features, weighted.T), jnp.finfo(gram.dtype).eps)[0]
    covariance = matmul(root.T, root)
    mode = matmul(covariance, matmul(features, targets))
    scores = matmul(mode, features)
    fit = risk(offset + 0 * scores) - risk(offset + scores) - jnp.sum(mode**2) / 2

    residuals = targets - curvatures * scores
    on_rows = jnp.outer(matmul(mode, whitening), residuals)
    on_rows -= matmul(matmul(whitening.T, covariance), weighted)
    surprise = identity - covariance - jnp.outer(mode, mode)
    on_centers = matmul(whitening.T, matmul(surprise, whitening)) * (1 + jitter * identity) / 2
    evidence = fit + jnp.sum(jnp.log(jnp.diag(root)))
    return Laplace(
        evidence, scores, on_rows.at[:, centers].add(on_centers).T, jnp.trace(identity - covariance)
    )


def occam_cost(strengths: Numbers, dispersions: Numbers | float = 1.0) -> Any:
    """What `laplace` takes from the fit for its freedom, in an eigenbasis of the Hessian.

    `strengths` are the curvatures over the prior's precisions, along the last axis.
    """
    return (dispersions * strengths.__array_namespace__().log1p(strengths)).sum(axis=-1) / 2


class Spread(NamedTuple):
    """The posterior's spread around a fit."""

    root: Matrix  # S, for which S Sᵀ is the covariance of the coefficients
    prior_scale: Scalar  # the prior's covariance, over the kernel


@compiled
def spread_of(fit: Fit, bias_factor: Scalar) -> Spread:
    """The covariance is a sandwich H⁻¹ (noise + `bias_factor` · bias) H⁻¹.

    The bias is that which the penalty would cause if λ were right. With the factor 1, the logistic
    loss and equal samples, this is the Laplace posterior's covariance.
    """
    problem = training_of(fit).problem
    risk, scores = problem.risk, fit.model.score(problem.x)
    curvatures, noises = risk.expected_curvatures(scores), risk.expected_squared_slopes(scores)
    matrices = WhitenedMatrices.of(problem, jnp.abs(curvatures), noises)
    curvature, noise = matrices.grams
    lam, eps = fit.lam / problem.iterations, 100 * jnp.finfo(scores.dtype).eps
    penalty = lam * matrices.penalty
    dispersion = bias_factor * jnp.sum(noises) / jnp.sum(jnp.abs(curvatures))
    inverse = inverse_factor(curvature + penalty, eps)[0]
    middle = noise + dispersion * penalty
    factor = matmul(middle, inverse_factor(middle, eps)[0].T)
    root = matmul(matrices.basis, matmul(inverse.T, matmul(inverse, factor)))
    return Spread(root, dispersion / lam)


@compiled
def log_ratio_limits(model: Model, spread: Spread, x: Points, z: Scalar) -> tuple[Array, Array]:
    """The log-ratio at each point, when its score moves down and up by `z` standard errors.

    What the centres cannot express was never fitted, and so keeps its prior variance.
    """
    kernel, centers = model.kernel, model.centers
    least = (len(centers) + 30) * jnp.finfo(centers.dtype).eps
    whitening = inverse_factor(kernel(centers, centers), least)[0].T

    def of_block(rows: Array) -> Array:
        gram = kernel(rows, centers)
        diagonal = jax.vmap(lambda row: kernel(row, row)[0, 0])(rows[:, None])
        beyond = diagonal - jnp.sum(matmul(gram, whitening) ** 2, axis=1)
        beyond = jnp.where(beyond > 4 * least * diagonal, beyond, 0)  # not the jitter's doing
        return jnp.sum(matmul(gram, spread.root) ** 2, axis=1) + spread.prior_scale * beyond

    scores, margins = model.score(x), z * jnp.sqrt(map_rows(of_block, x, len(centers)))
    return model.link.log_ratio(scores - margins), model.link.log_ratio(scores + margins)
