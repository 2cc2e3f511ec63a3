"""The Laplace posterior of the score: the marginal likelihood of a kernel, and its spread."""

from typing import NamedTuple, Self

import jax.numpy as jnp
from jax import Array
from jaxtyping import Float, Int

from drrkhs._core.features import whitened_grams
from drrkhs._core.results import Fit, Model, training_of
from drrkhs._features import COARSE_JITTER, inverse_factor, nystroem_whitening, rounding_jitter
from drrkhs._util import (
    Gram,
    Numbers,
    PerRow,
    PlainModule,
    Points,
    Scalar,
    ScalarLike,
    add_to_columns,
    jit,
    map_rows,
    matmul,
    namespace,
)
from drrkhs.solvers._objective import Risk


class Likelihood(PlainModule):
    """Minus the log-likelihood of scores f is `risk(offset + f)`."""

    risk: Risk
    offset: Scalar

    @property
    def information(self) -> Scalar:
        """The total curvature at the score 0. At a fit it would vanish if that overfits."""
        return self.risk.signed_curvatures(self.offset + 0 * self.risk.weights).sum()

    def under(self, variance: Scalar) -> Self:
        """As it is weighed against a prior that gives a score about this variance."""
        return self

    def after(self, scores: PerRow, freedom: Scalar) -> Self:
        """With any parameters of its own suited to a fit that has so many degrees of freedom."""
        return self


class Laplace(NamedTuple):
    """The posterior after one Newton step."""

    evidence: Scalar  # the log marginal likelihood, less that of the score 0
    scores: PerRow
    gradient: Gram  # of the evidence in the Gram matrix, with the curvatures held fixed
    freedom: Scalar  # the effective degrees of freedom


def laplace(
    gram: Gram, centers: Int[Array, " centers"], likelihood: Likelihood, scores: PerRow
) -> Laplace:
    """One Newton step from `scores`, for the prior whose Nyström approximation is given.

    With the mode θ and the Hessian H of the negative log-likelihood L, the log marginal likelihood
    is −L(θ) − ‖θ‖²/2 − log det(I + H)/2 (Rasmussen and Williams, 2006, section 3.4).

    Args:
        gram: The kernel between all rows and the centres.
        centers: The centres, as indices of rows.
        likelihood: That of the rows' scores.
        scores: A guess at the mode. At the mode itself the evidence is Laplace's.
    """
    xp = namespace(gram)
    risk = likelihood.risk
    offset = likelihood.offset
    identity = xp.eye(len(centers), dtype=gram.dtype)
    whitening, jitter = inverse_factor(gram.T[:, centers], COARSE_JITTER)
    curvatures = risk.signed_curvatures(offset + scores)
    targets = curvatures * scores - risk.slopes(offset + scores)
    features = matmul(whitening, gram.T)  # the rows come last, as they do in the learnt kernel
    rooted = xp.sqrt(curvatures) * features
    root = inverse_factor(identity + matmul(rooted, rooted.T), xp.finfo(gram.dtype).eps)[0]
    covariance = matmul(root.T, root)
    mode = matmul(covariance, matmul(features, targets))
    scores = matmul(mode, features)
    fit = risk(offset + 0 * scores) - risk(offset + scores) - xp.sum(mode**2) / 2

    residuals = targets - curvatures * scores
    on_rows = matmul(mode, whitening)[:, None] * residuals
    on_rows -= matmul(matmul(whitening.T, covariance), curvatures * features)
    surprise = identity - covariance - xp.outer(mode, mode)
    on_centers = matmul(whitening.T, matmul(surprise, whitening)) * (1 + jitter * identity) / 2
    evidence = fit + xp.sum(xp.log(xp.diag(root)))
    return Laplace(
        evidence,
        scores,
        add_to_columns(on_rows, centers, on_centers).T,
        xp.trace(identity - covariance),
    )


class Spread(NamedTuple):
    """The posterior's spread around a fit."""

    root: Numbers  # S, for which S Sᵀ is the covariance of the coefficients
    prior_scale: Numbers  # the prior's covariance, over the kernel


@jit
def spread_of(fit: Fit, bias_factor: ScalarLike) -> Spread:
    """The covariance is a sandwich H⁻¹ (noise + `bias_factor` · bias) H⁻¹.

    The bias is that which the penalty would cause if λ were right. With the factor 1, the logistic
    loss and equal samples, this is the Laplace posterior's covariance.
    """
    problem = training_of(fit).problem
    scores = fit.model.score(problem.x)
    curvatures = jnp.abs(problem.risk.expected_curvatures(scores))
    noises = problem.risk.expected_squared_slopes(scores)
    basis, identity, (curvature, noise) = whitened_grams(problem, curvatures, noises)
    lam = fit.lam / problem.iterations
    jitter = 100 * jnp.finfo(scores.dtype).eps
    dispersion = bias_factor * jnp.sum(noises) / jnp.sum(curvatures)
    inverse = inverse_factor(curvature + lam * identity, jitter)[0]
    middle = noise + dispersion * lam * identity
    factor = matmul(middle, inverse_factor(middle, jitter)[0].T)
    return Spread(matmul(basis, matmul(inverse.T, matmul(inverse, factor))), dispersion / lam)


def log_ratio_margins(
    model: Model, x: Points, spread: Spread, z: ScalarLike
) -> Float[Array, "rows 2"]:
    """How far the log-ratio moves when the score goes down and up by z standard errors.

    What the centres cannot express was never fitted, and so keeps its prior variance.
    """
    whitening = nystroem_whitening(model.kernel(model.centers, model.centers))
    jitter = rounding_jitter(len(whitening), whitening.dtype)

    def of_block(rows: Array) -> Array:
        gram = model.kernel(rows, model.centers)
        diagonal = model.kernel._diagonal(rows)
        beyond = diagonal - jnp.sum(matmul(gram, whitening) ** 2, axis=1)
        beyond = jnp.where(beyond > 4 * jitter * diagonal, beyond, 0)
        variances = jnp.sum(matmul(gram, spread.root) ** 2, axis=1) + spread.prior_scale * beyond
        scores = model.offset + matmul(gram, model.coefficients)
        moves = z * jnp.sqrt(variances)[:, None] * jnp.array([0, -1, 1], x.dtype)
        limits = model.link.log_ratio(scores[:, None] + moves)
        return limits[:, 1:] - limits[:, :1]

    return map_rows(of_block, x, len(whitening))
