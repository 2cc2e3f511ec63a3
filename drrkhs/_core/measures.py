"""The risk, the Bregman divergence, the Hessian norm and the effective dimension."""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from drrkhs._core.features import WhitenedMatrices, penalty_matrix, whiten
from drrkhs._core.model import Model
from drrkhs._core.pooling import pool
from drrkhs._core.results import Fit, checked_fit, training_of
from drrkhs._util import (
    checks,
    compiled,
    elementwise_grad,
    float_dtype,
    matmul,
    nan_unless,
    normalized,
    safe_sqrt,
    same_structure,
)
from drrkhs._util.shapes import CheckedSamples, PerRowLike, PointsLike, Scalar
from drrkhs.losses import Loss, as_loss, same_link


def risk(
    model: Model,
    x_p: PointsLike,
    x_q: PointsLike,
    *,
    loss: Loss | None = None,
    weights_p: PerRowLike | None = None,
    weights_q: PerRowLike | None = None,
) -> Scalar:
    """R̂ = ½ [mean_P ℓ(+1, f) + mean_Q ℓ(−1, f)], with no penalty.

    `loss` is by default the model's own. A loss with another link is applied to the model's ratio,
    so that models fitted with different losses can be compared.

    Examples:
        >>> x_p, x_q = dr.datasets.gaussians(1.0).sample(200)
        >>> risk = dr.risk(dr.fit(x_p, x_q, lam=0.01, centers=30).model, x_p, x_q)
    """
    checks.instance("model", model, Model, "fit(...).model")
    loss = model.loss if loss is None else as_loss(loss)
    samples = checks.samples(x_p, x_q, weights_p, weights_q)
    on_scores = same_link(loss.link, model.link) or same_structure(loss, model.loss)
    return _risk(model, loss, samples, on_scores=on_scores)


@partial(compiled, static_argnames=["on_scores"])
def _risk(model: Model, loss: Loss, samples: CheckedSamples, *, on_scores: bool) -> Scalar:
    x, empirical = pool(*samples, loss)
    return empirical(model.score(x) if on_scores else loss.link.inverse(model(x)))


def bregman_divergence(
    ratio: PerRowLike, estimate: PerRowLike, *, loss: Loss, weights: PerRowLike | None = None
) -> Scalar:
    """B_F(β, β̂) = E_Q[F(β) − F(β̂) − F′(β̂)(β − β̂)], which is twice the excess risk.

    Args:
        ratio: The values of β on points from Q.
        estimate: The values of β̂ on the same points.
        loss: The loss whose generator is F.
        weights: Weights of the points, such as those of a quadrature.

    Examples:
        >>> float(dr.bregman_divergence([1.0, 3.0], [1.0, 1.0], loss=dr.losses.KuLSIF()))
        1.0
    """
    true, fitted = checks.real_array("ratio", ratio), checks.real_array("estimate", estimate)
    if true.shape != fitted.shape or true.ndim > 1:
        raise ValueError(
            f"ratio has shape {true.shape} and estimate has shape {fitted.shape}. "
            "Pass two flat arrays of values on the same points."
        )
    dtype, generator = float_dtype(true, fitted), as_loss(loss).generator
    shares = normalized(checks.weights("weights", weights, true.size), true.size, dtype)
    true, fitted = (jnp.where(shares == 0, 1, jnp.asarray(a, dtype)) for a in (true, fitted))
    tangent = generator(fitted) + elementwise_grad(generator)(fitted) * (true - fitted)
    return jnp.sum(shares * (generator(true) - tangent))


def hessian_norm(fit: Fit, other: Fit | Model) -> Scalar:
    """‖d‖ for d = other − fit, where ‖d‖² = Σ_n w_n ℓ″(y_n, f(x_n)) d(x_n)² + λ‖d‖²_k.

    The score f, λ and the samples are those of `fit`. `other` is a fit or a model with the same
    kernel; its centres may differ.

    Examples:
        >>> path = dr.fit_path(*dr.datasets.gaussians(1.0).sample(200), centers=30)
        >>> distance = dr.hessian_norm(path[10], path[12])
    """
    checked_fit("fit", fit)
    model = checks.instance("other", getattr(other, "model", other), Model, "fit(...)")
    kernels = fit.model.kernel, model.kernel
    same: Any = same_structure(*kernels)
    if same:
        same = jnp.all(jnp.array([True, *jax.tree.leaves(jax.tree.map(_close, *kernels))]))
    if not checks.is_traced(same) and not same:
        raise ValueError("fit and other have different kernels. Fit both with the same `kernel`.")
    return nan_unless(same, _hessian_norm(fit, model))


def _close(first: Array, second: Array) -> Array:
    return jnp.allclose(first, second, rtol=1e-5, atol=0)


@compiled
def _hessian_norm(fit: Fit, other: Model) -> Scalar:
    problem, own = training_of(fit, "fit").problem, fit.model
    scores = own.score(problem.x)
    on_rows = jnp.sum(problem.risk.curvatures(scores) * (other.score(problem.x) - scores) ** 2)

    centers = jnp.concatenate([own.centers, other.centers])
    difference = jnp.concatenate([-own.coefficients, other.coefficients])
    in_rkhs = matmul(difference, matmul(own.kernel(centers, centers), difference))
    if own.centers.shape == other.centers.shape:
        # On shared centres subtract first, since the two functions' norms nearly cancel.
        difference = other.coefficients - own.coefficients
        penalty = penalty_matrix(problem, whiten(problem).jitter)
        shared = jnp.all(own.centers == other.centers)
        in_rkhs = jnp.where(shared, matmul(difference, matmul(penalty, difference)), in_rkhs)
    return safe_sqrt(on_rows + fit.lam * in_rkhs)


def effective_dimension(fit: Fit) -> Scalar:
    """df = Σ_n w_n ‖(Ĥ + λ)^(−½) ∇ℓ(y_n, f(x_n))‖², with the Hessian Ĥ at the fit.

    Examples:
        >>> fit = dr.fit(*dr.datasets.gaussians(1.0).sample(200), lam=0.01, centers=30)
        >>> dimension = dr.effective_dimension(fit)
    """
    return _effective_dimension(checked_fit("fit", fit))


@compiled
def _effective_dimension(fit: Fit) -> Scalar:
    problem = training_of(fit, "fit").problem
    empirical, scores = problem.risk, fit.model.score(problem.x)
    squared_slopes = empirical.weights * empirical.loss.slope(empirical.labels, scores) ** 2
    matrices = WhitenedMatrices.of(problem, empirical.curvatures(scores), squared_slopes)
    curvature, covariance = matrices.grams
    return jnp.trace(jnp.linalg.solve(curvature + fit.lam * matrices.penalty, covariance))
