"""What a solver minimises: R̂(offset + Φθ) + (λ/2)‖θ − anchor‖²."""

from collections.abc import Callable
from typing import Any, NamedTuple, Self

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import Array, lax
from jaxtyping import Float

from drrkhs._stats import kish_size
from drrkhs._util import (
    Blocks,
    Gram,
    Matrix,
    Module,
    PerCenter,
    PerRow,
    PlainModule,
    Scalar,
    ScalarLike,
    eigh,
    lower_square,
    matmul,
    namespace,
    replace,
    safe_sqrt,
)
from drrkhs.losses import Loss


def noise_level(m: ScalarLike, n: ScalarLike) -> Any:
    """The λ at which a kernel is the log-ratio's prior covariance, for these effective sizes."""
    return (1 / m + 1 / n) / 4


class Risk(PlainModule):
    """R̂ as a function of the rows' scores. The weights of each sample sum to ½."""

    loss: Loss
    labels: PerRow
    weights: PerRow
    sizes: Float[Array, "2"]  # the effective numbers of rows of P and of Q
    design_effect: Scalar  # by which dependent rows multiply the noise, and divide those numbers

    @classmethod
    def of(cls, loss: Loss, labels: PerRow, weights: PerRow, design_effect: ScalarLike = 1) -> Self:
        xp = namespace(labels, weights)
        sizes = xp.stack([kish_size(weights * (labels == label)) for label in (1, -1)])
        effect = xp.asarray(design_effect, sizes.dtype)
        return cls(loss, labels, weights, sizes / effect, effect)

    @classmethod
    def balanced(
        cls, loss: Loss, labels: PerRow, weights: PerRow, design_effect: ScalarLike
    ) -> Self:
        """For weights on any scale."""
        xp = namespace(labels, weights)
        total_p, total_q = (xp.sum(weights * (labels == label)) for label in (1, -1))
        halves = weights / xp.where(labels > 0, total_p, total_q) / 2
        return cls.of(loss, labels, halves, design_effect)

    def part(self, labels: PerRow, weights: PerRow) -> Self:
        """The terms of some of the rows."""
        return replace(self, labels=labels, weights=weights)

    def __call__(self, scores: PerRow) -> Scalar:
        return (self.weights * self.loss(self.labels, scores)).sum()

    def slopes(self, scores: PerRow) -> PerRow:
        """The gradient of R̂ in the scores."""
        return self.weights * self.loss.slope(self.labels, scores)

    def signed_curvatures(self, scores: PerRow) -> PerRow:
        """The Hessian of R̂ in the scores, which is diagonal."""
        return self.weights * self.loss.curvature(self.labels, scores)

    def curvatures(self, scores: PerRow) -> PerRow:
        """The same, or its expectation over the labels if either label would make it negative.

        Both labels are tried, so that a block with rows of one sample decides as the others do.
        """
        observed = self.signed_curvatures(scores)
        if self.loss.convex:
            return observed
        as_p, as_q = (self.loss.curvature(label, scores) for label in (1, -1))
        rounding = jnp.sqrt(jnp.finfo(scores.dtype).eps) * jnp.mean(jnp.abs(as_p) + jnp.abs(as_q))
        is_convex = jnp.all(jnp.minimum(as_p, as_q) >= -rounding)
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
        as_p = jax.nn.sigmoid(log_odds) * term(1, relative / m)
        return as_p + jax.nn.sigmoid(-log_odds) * term(-1, relative / n)


class Features(Module):
    """The rows × centres matrix Φ, seen through its blocks of rows."""

    blocks: Blocks = eqx.field(static=True)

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

    def gram(self, weigh: Callable[..., PerRow], *rows: Array) -> tuple[Matrix, Scalar]:
        """Φᵀ diag(w) Φ and Σw, for weights w = `weigh(Φ, *rows)` that are not negative."""

        def of_block(phi: Gram, *parts: Array) -> tuple[Matrix, Scalar]:
            weights = jnp.maximum(weigh(phi, *parts), 0)
            return lower_square(phi.T * safe_sqrt(weights)), jnp.sum(weights)

        lower, total = self.total(of_block, *rows)
        return jnp.where(jnp.tri(len(lower), dtype=bool), lower, lower.T), total


class Probe(NamedTuple):
    """What one pass over Φ tells about a θ."""

    value: Scalar
    gradient: PerCenter
    mass: Scalar  # the sum of the rows' curvatures
    size: Scalar  # of the fit, squared and in the Hessian norm. Residuals are relative to it


class Objective(Module):
    """One penalised risk. Each method is one pass over Φ, and keeps nothing for each row."""

    risk: Risk
    features: Features
    offset: Scalar
    lam: Scalar
    anchor: PerCenter

    def probe(self, theta: PerCenter) -> Probe:
        loss = self.risk.loss

        def of_block(phi: Gram, labels: PerRow, weights: PerRow) -> Probe:
            scores = self.offset + matmul(theta, phi.T)
            curvatures = jnp.abs(loss.curvature(labels, scores))
            # On a CPU a product is three times as fast as a sum.
            value, mass, moment = (
                matmul(terms, weights)
                for terms in (loss(labels, scores), curvatures, curvatures * scores**2)
            )
            gradient = matmul(phi.T, weights * loss.slope(labels, scores))
            return Probe(value, gradient, mass, mass + moment)

        rows = self.features.total(of_block, self.risk.labels, self.risk.weights)
        pull = theta - self.anchor
        return Probe(
            rows.value + self.lam / 2 * jnp.sum(pull**2),
            rows.gradient + self.lam * pull,
            rows.mass,
            rows.size + self.lam * jnp.sum(theta**2),
        )

    def ceiling(self) -> Scalar:
        """A value a little above that at θ = 0, where one row can stand for its whole sample."""
        dtype = self.anchor.dtype
        risk = self.risk.part(jnp.array([1, -1], dtype), jnp.full(2, 0.5, dtype))
        flat = jnp.full(2, self.offset)
        return risk(flat) + self.lam / 2 * jnp.sum(self.anchor**2) + jnp.sum(risk.curvatures(flat))

    def hessian(self, theta: PerCenter) -> tuple[Matrix, Scalar]:
        """That of R̂ alone, and the sum of the rows' curvatures."""

        def curvatures(phi: Gram, labels: PerRow, weights: PerRow) -> PerRow:
            return self.risk.part(labels, weights).curvatures(self.offset + matmul(theta, phi.T))

        return self.features.gram(curvatures, self.risk.labels, self.risk.weights)


class Preconditioner(Module):
    """The Hessian of R̂ at a reference fit, as `basis` diag(`spectrum`) `basis`ᵀ."""

    basis: Matrix
    spectrum: PerCenter
    mass: Scalar  # the sum of the reference fit's curvatures

    @classmethod
    def of(cls, hessian: Matrix, mass: Scalar) -> Self:
        spectrum, basis = eigh(lax.stop_gradient(hessian))
        return cls(basis, spectrum, mass)

    @classmethod
    def at(cls, features: Features, curvatures: PerRow) -> Self:
        return cls.of(*features.gram(lambda _, part: part, curvatures))

    def matched(self, mass: Scalar) -> Self:
        """Rescaled for a fit with another total curvature: a sharper fit has a flatter risk."""
        factor = jnp.where(self.mass > 0, mass / self.mass, 1)
        return replace(self, spectrum=self.spectrum * factor, mass=mass)

    def solve(self, lam: Scalar, vector: PerCenter) -> PerCenter:
        """(H + λ)⁻¹ vector."""
        return matmul(matmul(vector, self.basis) / (self.spectrum + lam), self.basis.T)
