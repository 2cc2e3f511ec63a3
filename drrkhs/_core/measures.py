"""What can be measured of a fit, and the statistics of a path that rules are made of."""

from functools import partial
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
from jax import Array, lax
from jaxtyping import Float

from drrkhs._core.features import Streamed, features_of, penalty_matrix, whiten, whitened_grams
from drrkhs._core.problem import pool
from drrkhs._core.results import Fit, Model, Path, checked_fit, training_of
from drrkhs._stats import normalized
from drrkhs._util import (
    CheckedSamples,
    Gram,
    Matrix,
    PerLam,
    PerRow,
    PerRowLike,
    PointsLike,
    Scalar,
    checks,
    elementwise_grad,
    float_dtype,
    jit,
    matmul,
    nan_unless,
    safe_sqrt,
    same_structure,
    two_samples,
)
from drrkhs.losses import Loss, as_loss, same_link
from drrkhs.solvers._objective import Features

PerFit = Float[Array, "lams centers"]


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
    samples = two_samples(x_p, x_q, weights_p, weights_q)
    on_scores = same_link(loss.link, model.link) or same_structure(loss, model.loss)
    return _risk(model, loss, samples, on_scores=on_scores)


@partial(jit, static_argnames=["on_scores"])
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
    true, fitted = map(checks.real_array, ("ratio", "estimate"), (ratio, estimate))
    if true.shape != fitted.shape or true.ndim > 1:
        raise ValueError(
            f"ratio has shape {true.shape} and estimate has shape {fitted.shape}. "
            "Pass two flat arrays of values on the same points."
        )
    generator = as_loss(loss).generator
    both = jnp.asarray([true, fitted], float_dtype(true, fitted)).reshape(2, -1)
    shares = normalized(checks.weights("weights", weights, true.size), both[0])
    true, fitted = (jnp.where(shares == 0, 1, each) for each in both)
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


@jit
def _hessian_norm(fit: Fit, other: Model) -> Scalar:
    problem = training_of(fit, "fit").problem
    own = fit.model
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


@jit
def _effective_dimension(fit: Fit) -> Scalar:
    problem = training_of(fit, "fit").problem
    empirical = problem.risk
    scores = fit.model.score(problem.x)
    squared_slopes = empirical.weights * empirical.loss.slope(empirical.labels, scores) ** 2
    _, penalty, (hessian, noise) = whitened_grams(
        problem, empirical.curvatures(scores), squared_slopes
    )
    return jnp.trace(jnp.linalg.solve(hessian + fit.lam * penalty, noise))


class Comparison(NamedTuple):
    """Sums over the rows. Three matrices of each fit are diagonals, along axes that all share.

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
    def of(cls, path: Path) -> Self:
        """In one pass. Where the rows are many, a subsample estimates the sums."""
        training = training_of(path)
        problem, own = training.problem.subsample()
        whitening, axes = training.axes
        thetas = training.iterates[:, -1]

        def of_block(phi: Gram, labels: PerRow, weights: PerRow, own: PerRow) -> tuple:
            scores = problem.offset + matmul(thetas, phi.T)
            part = problem.risk.part(labels, weights)
            # The noise is Σ w² ℓ′². Rows drawn by w, with the weights v, estimate it as Σ v w ℓ′².
            noisy = problem.risk.part(labels, jnp.sqrt(weights) * jnp.sqrt(own))
            kinds = part.curvatures, part.expected_curvatures, noisy.expected_squared_slopes
            terms = [jax.vmap(kind)(scores) for kind in kinds]
            on_rows = lax.map(
                lambda fit: matmul((scores - fit[0]) ** 2, fit[1]), (scores, terms[0])
            )
            return on_rows.T, gram_diagonals(phi, axes, jnp.vstack(terms))

        features = Streamed(problem.blocks, problem, whitening.T)
        on_rows, diagonals = features.total(
            of_block, problem.risk.labels, problem.risk.weights, own
        )
        in_rkhs = jnp.sum((thetas[:, None] - thetas) ** 2, axis=2)
        return cls(on_rows, in_rkhs, *jnp.split(jnp.abs(diagonals), 3))

    def distances(self, penalties: PerLam) -> Float[Array, "lams lams"]:
        """Entry [i, j] is ‖f_i − f_j‖² in the Hessian norm at f_j, with λ = penalties[j]."""
        return self.on_rows + penalties * self.in_rkhs


def gram_diagonals(phi: Gram, axes: Matrix, weightings: Float[Array, "kinds rows"]) -> Array:
    """For each w, the diagonal of Φᵀ diag(w) Φ along the axes, which costs less than the whole."""
    return matmul(matmul(axes.T, phi.T) ** 2, weightings.T).T


def features_and_scores(path: Path) -> tuple[Features, Float[Array, "lams rows"]]:
    """For rules that need each row: Φ, and each fit's scores."""
    training = training_of(path)
    features = features_of(training.problem, training.axes[0])
    return features, training.problem.offset + jax.vmap(features.push)(training.iterates[:, -1])
