"""Type-II MAP: climb the log marginal likelihood plus the log-prior of a family of kernels."""

from typing import NamedTuple, Self

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array, lax
from jax.flatten_util import ravel_pytree
from jaxtyping import Float, Int

from drrkhs._core import Likelihood, laplace
from drrkhs._features import draw_by_odds
from drrkhs._util import Gram, Module, PerRow, Points, RandomKey, Scalar, cast, varying
from drrkhs.kernels import Kernel

Theta = Float[Array, " effects"]
LONGEST_MOVE = 2.0  # of a score in one step, since an undamped Newton step can overshoot


SPREAD = 3.0  # of the change in a positive parameter's logarithm, and in the amplitude's
SIGNED_SPREAD = 0.3  # of the change in any other parameter
LADDER = np.linspace(-4, 4, 17)  # powers of ten by which length scales may be wrong
RUNG_COST = 0.2  # nats for each power, so that ties go to the user's value


class Family(Module):
    """Kernels on some rows, indexed by a flat vector θ, and a prior over θ."""

    def gram(self, theta: Theta, centers: Int[Array, " centers"]) -> Gram:
        """Between all rows and those with the indices `centers`."""
        raise NotImplementedError

    def kernel(self, theta: Theta) -> Kernel:
        raise NotImplementedError

    def log_prior(self, theta: Theta, information: Scalar) -> Scalar:
        """`information` is the likelihood's total curvature at the score 0."""
        return -jnp.sum(theta**2) / 2


class Optimum(NamedTuple):
    """Where an ascent ended."""

    theta: Theta
    scores: PerRow
    evidence: Scalar  # the log marginal likelihood, against the score 0
    log_prior: Scalar  # against θ = 0
    likelihood: Likelihood


class Ascent(Module):
    """Adam on θ. Each step draws new centres, and makes one Newton step on the scores.

    The defaults are set with benchmarks/learner.py.
    """

    steps: int = eqx.field(static=True, default=40)
    rate: float = 0.5  # in standard deviations of the prior
    warm_up: float = 0.4  # the share of the steps over which the prior gains its full weight
    focus: float = 0.5  # centres are drawn in proportion to this power of a row's curvature
    centers: int = eqx.field(static=True, default=128)

    def draw(self, likelihood: Likelihood, scores: PerRow, key: RandomKey) -> Array:
        """Rows as centres, mostly where the label is in doubt."""
        risk = likelihood.risk
        curvatures = risk.signed_curvatures(likelihood.offset + scores)
        odds = self.focus * jnp.log(curvatures + jnp.mean(curvatures) / 20)
        return draw_by_odds(jnp.where(risk.weights > 0, odds, -jnp.inf), self.centers, key)

    def __call__(
        self, family: Family, likelihood: Likelihood, start: Theta, key: RandomKey
    ) -> Optimum:
        adam = optax.scale_by_adam(b1=0.7, b2=0.9)
        flat = jnp.zeros_like(likelihood.risk.weights)

        def step(index: Array, state: tuple) -> tuple:
            (theta, scores, _, _, likelihood), moments = state
            centers = self.draw(likelihood, scores, jax.random.fold_in(key, index))
            gram, pull_back = jax.vjp(lambda theta: family.gram(theta, centers), theta)
            likelihood = likelihood.under(jnp.mean(gram[centers, jnp.arange(self.centers)]))
            posterior = laplace(gram, centers, likelihood, scores)
            # At the fitted scores it would vanish for a term that overfits, and so excuse it.
            information = jnp.sum(likelihood.risk.signed_curvatures(likelihood.offset + flat))
            log_prior, prior_slope = jax.value_and_grad(family.log_prior)(theta, information)

            # A term gets time to find its columns before the prior can switch it off.
            progress = ((index + 1) / self.steps).astype(theta.dtype)
            slope = jnp.minimum(progress / self.warm_up, 1) * prior_slope
            move, moments = adam.update(slope + pull_back(posterior.gradient)[0], moments)
            theta += self.rate * jnp.minimum(2 * (1 - progress), 1) * move
            scores += jnp.clip(posterior.scores - scores, -LONGEST_MOVE, LONGEST_MOVE)
            likelihood = likelihood.after(posterior.scores, posterior.freedom)
            return Optimum(theta, scores, posterior.evidence, log_prior, likelihood), moments

        first = Optimum(
            start, flat, jnp.zeros((), start.dtype), jnp.zeros((), start.dtype), likelihood
        )
        return lax.fori_loop(0, self.steps, step, varying((first, adam.init(start))))[0]


class UserFamily(Family):
    """A user's kernel, whose float parameters θ moves. Positive ones stay positive.

    θ[0] is an amplitude, which is left to λ in the end.
    """

    origin: Kernel
    rows: Array

    @classmethod
    def of(
        cls, kernel: Kernel, x: Points, likelihood: Likelihood, centers: Int[Array, " centers"]
    ) -> tuple[Self, Array]:
        """The family, and the θ to start from.

        The gradient vanishes at a length scale of the wrong magnitude, so the family is centred
        on the best of a ladder of them.
        """

        def rescaled(power: Scalar) -> Kernel:
            return jax.tree_util.tree_map_with_path(
                lambda path, leaf: leaf * 10**power if str(path[-1]) == ".scale" else leaf,
                cast(kernel, x.dtype),
            )

        def merit(power: Scalar) -> Array:
            gram = rescaled(power)(x, x[centers])
            return laplace(
                gram, centers, likelihood, jnp.zeros_like(x[:, 0])
            ).evidence - RUNG_COST * jnp.abs(power)

        powers = jnp.asarray(LADDER, x.dtype)
        origin = rescaled(powers[jnp.nanargmax(lax.map(merit, powers))])
        return cls(origin, x), jnp.zeros(1 + len(ravel_pytree(origin)[0]), x.dtype)

    def gram(self, theta: Theta, centers: Int[Array, " centers"]) -> Gram:
        return jnp.exp(SPREAD * theta[0]) * self.kernel(theta)(self.rows, self.rows[centers])

    def kernel(self, theta: Theta) -> Kernel:
        def moved(leaf: Array, change: Array) -> Array:
            if not jnp.issubdtype(leaf.dtype, jnp.floating):
                return leaf
            is_positive = jnp.all(leaf > 0)
            return jnp.where(
                is_positive, leaf * jnp.exp(SPREAD * change), leaf + SIGNED_SPREAD * change
            )

        return jax.tree.map(moved, self.origin, ravel_pytree(self.origin)[1](theta[1:]))
