"""Type-II MAP: climb the log marginal likelihood plus the log-prior of a family of kernels."""

from functools import partial
from typing import NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import optax
from jax import Array, lax
from jaxtyping import Float, Int

from drrkhs._core import Likelihood, laplace
from drrkhs._features import draw_by_odds
from drrkhs._util import Gram, Module, PerRow, RandomKey, Scalar, varying
from drrkhs.kernels import Kernel
from drrkhs.solvers._objective import Risk

Theta = Float[Array, " effects"]
LONGEST_MOVE = 2.0  # of a score in one step, since an undamped Newton step can overshoot


class Family(Module):
    """Kernels on some rows, indexed by a flat vector θ, and a prior over θ."""

    def gram(self, theta: Theta, centers: Int[Array, " centers"]) -> Gram:
        """Between all rows and those with the indices `centers`."""
        raise NotImplementedError

    def kernel(self, theta: Theta) -> Kernel:
        raise NotImplementedError

    def attention(self) -> PerRow | float:
        """Log-odds for rows to be centres, so that a term that few rows have is not lost."""
        return 0.0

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

    def draw(
        self,
        likelihood: Likelihood,
        scores: PerRow,
        key: RandomKey,
        attention: PerRow | float = 0.0,
    ) -> Array:
        """Rows as centres, mostly where the label is in doubt."""
        risk = likelihood.risk
        curvatures = risk.signed_curvatures(likelihood.offset + scores)
        odds = attention + self.focus * jnp.log(curvatures + jnp.mean(curvatures) / 20)
        return draw_by_odds(jnp.where(risk.weights > 0, odds, -jnp.inf), self.centers, key)

    def __call__(
        self,
        family: Family,
        likelihood: Likelihood,
        start: Theta,
        key: RandomKey,
        judge: Risk | None = None,
    ) -> Optimum:
        """A `judge` is a risk on rows that the likelihood lacks. It chooses among the steps."""
        adam = optax.scale_by_adam(b1=0.7, b2=0.9)
        attention = family.attention()
        flat = jnp.zeros_like(likelihood.risk.weights)

        def step(index: Array, state: tuple) -> tuple:
            (theta, scores, _, _, likelihood), moments, best = state
            centers = self.draw(likelihood, scores, jax.random.fold_in(key, index), attention)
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
            if judge is not None:
                now = judge(posterior.scores), theta
                best = jax.tree.map(partial(jnp.where, now[0] < best[0]), now, best)
            theta += self.rate * jnp.minimum(2 * (1 - progress), 1) * move
            scores += jnp.clip(posterior.scores - scores, -LONGEST_MOVE, LONGEST_MOVE)
            likelihood = likelihood.after(posterior.scores, posterior.freedom)
            return Optimum(theta, scores, posterior.evidence, log_prior, likelihood), moments, best

        first = Optimum(
            start, flat, jnp.zeros((), start.dtype), jnp.zeros((), start.dtype), likelihood
        )
        state = first, adam.init(start), (jnp.full((), jnp.inf, start.dtype), start)
        last, _, best = lax.fori_loop(0, self.steps, step, varying(state))
        return last if judge is None else last._replace(theta=best[1])
