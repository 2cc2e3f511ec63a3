"""Type-II MAP: climb the log marginal likelihood plus the log-prior of a family of kernels."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import equinox as eqx
import jax
import numpy as np
from jax import Array
from jaxtyping import Float, Int

from drrkhs._core import Likelihood, laplace
from drrkhs._features import draw_by_odds
from drrkhs._util import Gram, PerRow, PlainModule, RandomKey, Scalar, namespace, repeated
from drrkhs.kernels import Kernel
from drrkhs.solvers._objective import Risk

Theta = Float[Array, " effects"]
DECAYS = 0.7, 0.9  # of Adam's two moments
LONGEST_MOVE = 2.0  # of a score in one step, since an undamped Newton step can overshoot
_fold_in = jax.jit(jax.random.fold_in)  # or it takes a twentieth of a step in NumPy


class Family(PlainModule):
    """Kernels on some rows, indexed by a flat vector θ, and a prior over θ."""

    def gram(self, theta: Theta, centers: Int[Array, " centers"]) -> Gram:
        """Between all rows and those with the indices `centers`."""
        raise NotImplementedError

    def linearized(
        self, theta: Theta, centers: Array, information: Scalar
    ) -> tuple[Gram, Callable[[Gram], Theta]]:
        """The same, and the map from a gradient in it to the gradient in θ.

        It may leave out what rows with this much `information` could not notice.
        """
        gram, pull_back = jax.vjp(lambda theta: self.gram(theta, centers), theta)
        return gram, lambda gradient: pull_back(gradient)[0]

    def kernel(self, theta: Theta) -> Kernel:
        raise NotImplementedError

    def attention(self) -> PerRow | float:
        """Log-odds for rows to be centres, so that a term that few rows have is not lost."""
        return 0.0

    def log_prior(self, theta: Theta, information: Scalar) -> tuple[Scalar, Theta]:
        """With its gradient. `information` is the likelihood's total curvature at the score 0."""
        return -(theta**2).sum() / 2, -theta


class Optimum(NamedTuple):
    """Where an ascent ended."""

    theta: Theta
    scores: PerRow
    evidence: Scalar  # the log marginal likelihood, against the score 0
    log_prior: Scalar  # against θ = 0
    likelihood: Likelihood


class Ascent(PlainModule):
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
        xp = namespace(scores)
        risk = likelihood.risk
        curvatures = risk.signed_curvatures(likelihood.offset + scores)
        odds = attention + self.focus * xp.log(curvatures + xp.mean(curvatures) / 20)
        return draw_by_odds(xp.where(risk.weights > 0, odds, -np.inf), self.centers, key)

    def __call__(
        self,
        family: Family,
        likelihood: Likelihood,
        start: Theta,
        key: RandomKey,
        judge: Risk | None = None,
        first: Any = 0,
        stop: int | None = None,
    ) -> Optimum:
        """A `judge` is a risk on rows that the likelihood lacks. It chooses among the steps.

        With `first` or `stop`, only that part of the schedule is run.
        """
        xp = namespace(start, family)
        attention = family.attention()
        flat = xp.zeros_like(likelihood.risk.weights)

        def step(index: Array, state: tuple) -> tuple:
            (theta, scores, _, _, likelihood), moments, best = state
            centers = self.draw(likelihood, scores, _fold_in(key, index), attention)
            gram, pull_back = family.linearized(theta, centers, likelihood.information)
            likelihood = likelihood.under(xp.mean(gram[centers, np.arange(self.centers)]))
            posterior = laplace(gram, centers, likelihood, scores)
            log_prior, prior_slope = family.log_prior(theta, likelihood.information)

            # A term gets time to find its columns before the prior can switch it off.
            progress = xp.asarray(index + 1, theta.dtype) / self.steps
            slope = xp.minimum(progress / self.warm_up, 1) * prior_slope
            done = xp.asarray(index + 1 - first, theta.dtype)
            move, moments = _adam(slope + pull_back(posterior.gradient), moments, done)
            if judge is not None:
                now = judge(posterior.scores), theta
                best = jax.tree.map(partial(xp.where, now[0] < best[0]), now, best)
            theta = theta + self.rate * xp.minimum(2 * (1 - progress), 1) * move
            scores = scores + xp.clip(posterior.scores - scores, -LONGEST_MOVE, LONGEST_MOVE)
            likelihood = likelihood.after(posterior.scores, posterior.freedom)
            return Optimum(theta, scores, posterior.evidence, log_prior, likelihood), moments, best

        zero = xp.zeros((), start.dtype)
        state = (
            Optimum(start, flat, zero, zero, likelihood),
            (xp.zeros_like(start),) * 2,
            (zero + np.inf, start),
        )
        last, _, best = repeated(step, state, first, stop or self.steps)
        return last if judge is None else last._replace(theta=best[1])


def _adam(slope: Theta, moments: tuple[Theta, ...], done: Scalar) -> tuple[Theta, tuple]:
    """The move of Kingma and Ba (2015): the slope's running mean over its root mean square."""
    pairs = list(zip(DECAYS, moments, (slope, slope**2), strict=True))
    moments = tuple(decay * old + (1 - decay) * new for decay, old, new in pairs)
    mean, square = (each / (1 - decay**done) for decay, each in zip(DECAYS, moments, strict=True))
    return mean / (square**0.5 + 1e-8), moments
