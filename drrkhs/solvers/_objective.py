"""What a solver minimises: R̂(offset + Φθ) + (λ/2)‖θ − anchor‖²."""

from collections.abc import Callable
from typing import Any, Self

import jax
import jax.numpy as jnp
from jax import Array
from jaxtyping import Float

from drrkhs._util import Blocks, Pytree, kish_size, matmul, replace, static
from drrkhs._util.shapes import Gram, Matrix, PerCenter, PerRow, Scalar, ScalarLike
from drrkhs.losses import Loss


def noise_level(m: ScalarLike, n: ScalarLike) -> Any:
    """The λ at which a kernel is the log-ratio's prior covariance, for these effective sizes."""
    return (1 / m + 1 / n) / 4


class Risk(Pytree):
    """R̂ as a function of the rows' scores. The weights of each sample sum to ½."""

    loss: Loss
    labels: PerRow
    weights: PerRow
    sizes: Float[Array, "2"]  # the effective numbers of rows of P and of Q
    design_effect: Scalar  # by which dependent rows multiply the noise, and divide those numbers

    @classmethod
    def of(cls, loss: Loss, labels: PerRow, weights: PerRow, design_effect: ScalarLike = 1) -> Self:
        sizes = jnp.stack([kish_size(weights * (labels == label)) for label in (1, -1)])
        effect = jnp.asarray(design_effect, sizes.dtype)
        return cls(loss, labels, weights, sizes / effect, effect)

    @classmethod
    def balanced(cls, loss: Loss, labels: PerRow, weights: PerRow, design_effect: Scalar) -> Self:
        """For weights on any scale."""
        total_p, total_q = (jnp.sum(weights, where=labels == label) for label in (1, -1))
        halves = weights / jnp.where(labels > 0, total_p, total_q) / 2
        return cls.of(loss, labels, halves, design_effect)

    def part(self, labels: PerRow, weights: PerRow) -> Self:
        """The terms of some of the rows."""
        return replace(self, labels=labels, weights=weights)

    def __call__(self, scores: PerRow) -> Scalar:
        return jnp.sum(self.weights * self.loss(self.labels, scores))

    def slopes(self, scores: PerRow) -> PerRow:
        """The gradient of R̂ in the scores."""
        return self.weights * self.loss.slope(self.labels, scores)

    def signed_curvatures(self, scores: PerRow) -> PerRow:
        """The Hessian of R̂ in the scores, which is diagonal."""
        return self.weights * self.loss.curvature(self.labels, scores)

    def total_curvature(
        self, scores: PerRow, factors: PerRow | int = 1, *, signed: bool = False
    ) -> Scalar:
        """Σ w |ℓ″| · factors. As a product it is three times as fast on a CPU as a sum."""
        curvatures = self.loss.curvature(self.labels, scores)
        return matmul(factors * (curvatures if signed else jnp.abs(curvatures)), self.weights)

    def curvatures(self, scores: PerRow) -> PerRow:
        """The same, or its expectation over the labels if it has negative entries."""
        observed = self.signed_curvatures(scores)
        if self.loss.convex:
            return observed
        rounding = jnp.sqrt(jnp.finfo(scores.dtype).eps) * jnp.mean(jnp.abs(observed))
        is_convex = jnp.all(observed >= -rounding)
        return jnp.maximum(jnp.where(is_convex, observed, self.expected_curvatures(scores)), 0)

    def expected_curvatures(self, scores: PerRow) -> PerRow:
        """The curvatures, with each label drawn from the fitted model."""
        return self._over_labels(lambda y, w: w * self.loss.curvature(y, scores), scores)

    def expected_squared_slopes(self, scores: PerRow) -> PerRow:
        """Each row's part of the gradient's noise, with its label drawn from the fitted model."""
        squares = self._over_labels(lambda y, w: (w * self.loss.slope(y, scores)) ** 2, scores)
        return self.design_effect * squares

    def _over_labels(self, term: Callable[[int, Array], Array], scores: PerRow) -> PerRow:
        """E term(label, the weight that the row would have with that label)."""
        m, n = self.sizes
        relative = self.weights * jnp.where(self.labels > 0, m, n)
        log_odds = self.loss.link.log_ratio(scores) + jnp.log(m / n)
        as_p, as_q = term(1, relative / m), term(-1, relative / n)
        return jax.nn.sigmoid(log_odds) * as_p + jax.nn.sigmoid(-log_odds) * as_q


class Features(Pytree):
    """The rows × centres matrix Φ, seen through its blocks of rows."""

    blocks: Blocks = static()

    def block(self, index: Array | int) -> Gram:
        raise NotImplementedError

    def rowwise(self, function: Callable[..., Array], *rows: Array) -> Array:
        """`function(Φ, *rows)`, for a function that treats each row separately."""
        return self.blocks.map(lambda index, *parts: function(self.block(index), *parts), *rows)

    def total(self, function: Callable[..., Any], *rows: Array) -> Any:
        """`function(Φ, *rows)`, for a function that sums over the rows."""
        return self.blocks.sum(lambda index, *parts: function(self.block(index), *parts), *rows)

    def push(self, theta: PerCenter) -> PerRow:
        """Φθ."""
        return self.rowwise(lambda phi: matmul(theta, phi.T))

    def pull(self, values: Array) -> PerCenter:
        """Φᵀv."""
        return self.total(lambda phi, part: matmul(phi.T, part), values)

    def gram(self, weights: PerRow) -> Matrix:
        """Φᵀ diag(w) Φ, for weights that are not negative."""

        def of_block(phi: Array, roots: Array) -> Array:
            scaled = phi.T * roots
            return matmul(scaled, scaled.T)

        return self.total(of_block, jnp.sqrt(jnp.maximum(weights, 0)))


class Objective(Pytree):
    """One penalised risk. Methods take θ with its scores, which solvers update without Φ."""

    risk: Risk
    features: Features
    offset: Scalar
    lam: Scalar
    anchor: PerCenter

    def scores(self, theta: PerCenter) -> PerRow:
        return self.offset + self.features.push(theta)

    def value(self, theta: PerCenter, scores: PerRow) -> Scalar:
        return self.risk(scores) + self.lam / 2 * jnp.sum((theta - self.anchor) ** 2)

    def gradient(self, theta: PerCenter, scores: PerRow) -> PerCenter:
        return self.features.pull(self.risk.slopes(scores)) + self.lam * (theta - self.anchor)

    def residual(self, decrement: Scalar, theta: PerCenter, scores: PerRow) -> Scalar:
        """The distance left to the minimum, relative to the fit's size, in the Hessian norm.

        `decrement` is gᵀH⁻¹g for the gradient g.
        """
        size = self.lam * jnp.sum(theta**2) + self.risk.total_curvature(scores, 1 + scores**2)
        return jnp.sqrt(jnp.abs(decrement) / size)
