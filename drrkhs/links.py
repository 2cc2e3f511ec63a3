"""Links: increasing maps g from a score f(x) to a ratio."""

import math
from collections.abc import Callable

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import Array, lax

from drrkhs._util import Function, Module, checks

__all__ = ["CAP", "FLOOR", "Exp", "Identity", "Link", "Odds", "Softplus"]

FLOOR = 1e-12  # every reported ratio lies between these two, so that its logarithm is finite
CAP = 1e12
STEEPEST = 100.0  # the slope of a root, which would be infinite at 0


class Link(Module):
    """Base class of links. A subclass needs only `__call__`, which acts on each entry."""

    def __call__(self, score: Array) -> Array:
        raise NotImplementedError(f"{type(self).__name__} must define __call__(score).")

    def inverse(self, ratio: Array) -> Array:
        """The score at which the link gives `ratio`."""
        return lax.custom_root(
            lambda score: self(score) - ratio,
            jnp.zeros_like(ratio * 1.0),
            _increasing_root,
            lambda slope, change: change / slope(jnp.ones_like(change)),
        )

    def ratio(self, score: Array) -> Array:
        """The ratio as it is reported: g(score), kept between `FLOOR` and `CAP`."""
        return jnp.clip(self(score), FLOOR, CAP)

    def log_ratio(self, score: Array) -> Array:
        """The logarithm of `ratio`."""
        return jnp.log(self.ratio(score))

    def _unclipped_log_ratio(self, score: Array) -> Array:
        """A link that can reach 0 has no such thing, and keeps its floor."""
        return self.log_ratio(score)

    def _reach(self, limit: float) -> float:
        """The log-ratio up to which the score stays of the order of exp(`limit`)."""
        return limit


class Identity(Link):
    """g(v) = v: the score is the ratio."""

    def __call__(self, score: Array) -> Array:
        return score

    def inverse(self, ratio: Array) -> Array:
        return ratio


class Exp(Link):
    """g(v) = exp(rate · v)."""

    rate: float = eqx.field(static=True, default=1.0)

    def __init__(self, rate: float = 1.0) -> None:
        self.rate = float(checks.positive("rate", rate))

    def __call__(self, score: Array) -> Array:
        return jnp.exp(self.rate * score)

    def inverse(self, ratio: Array) -> Array:
        return jnp.log(ratio) / self.rate

    def ratio(self, score: Array) -> Array:
        return jnp.exp(self.log_ratio(score))

    def log_ratio(self, score: Array) -> Array:
        return jnp.clip(self.rate * score, math.log(FLOOR), math.log(CAP))

    def _unclipped_log_ratio(self, score: Array) -> Array:
        return self.rate * score


class Softplus(Link):
    """g(v) = log(1 + exp v): positive, and linear for large scores."""

    def __call__(self, score: Array) -> Array:
        return jax.nn.softplus(score)

    def inverse(self, ratio: Array) -> Array:
        return ratio + jnp.log(-jnp.expm1(-ratio))


class Odds(Link):
    """g(v) = (1 + v)/(1 − v): the odds of P, when the score is the expected label.

    Fitted scores can pass the pole at 1, so the reported ratio is capped at 10,000.
    """

    def __call__(self, score: Array) -> Array:
        return (1 + score) / (1 - score)

    def inverse(self, ratio: Array) -> Array:
        return (ratio - 1) / (ratio + 1)

    def ratio(self, score: Array) -> Array:
        return super().ratio(jnp.minimum(score, 9_999 / 10_001))


class Root(Link):
    """g(v) = ((1 + k) v)^(1/(1 + k)). Below the point where it is `STEEPEST`, its tangent there."""

    k: float = eqx.field(static=True)

    @property
    def _joint(self) -> tuple[float, float]:
        """That point's score and ratio."""
        ratio = STEEPEST ** (-1 / max(self.k, 0.2))
        return ratio ** (1 + self.k) / (1 + self.k), ratio

    def __call__(self, score: Array) -> Array:
        least, ratio = self._joint
        root = ((1 + self.k) * jnp.where(score > least, score, 1)) ** (1 / (1 + self.k))
        return jnp.where(score > least, root, ratio + (score - least) / ratio**self.k)

    def inverse(self, ratio: Array) -> Array:
        score, least = self._joint
        power = jnp.where(ratio > least, ratio, 1) ** (1 + self.k) / (1 + self.k)
        return jnp.where(ratio > least, power, score + (ratio - least) * least**self.k)

    def _reach(self, limit: float) -> float:
        return limit / (1 + self.k)


class Logarithm(Link):
    """g(v) = log(2v)/2. Below the ratio 0, its tangent there."""

    def __call__(self, score: Array) -> Array:
        return jnp.where(score > 0.5, jnp.log(2 * jnp.maximum(score, 0.25)) / 2, score - 0.5)

    def inverse(self, ratio: Array) -> Array:
        return jnp.where(ratio > 0, jnp.exp(2 * ratio) / 2, ratio + 0.5)

    def _reach(self, limit: float) -> float:
        return math.log(1 + limit / 2)


class Unmixed(Link):
    """β = (1 − a) r/(1 − a r), from the `link` to r = β/(aβ + 1 − a). `share` is a."""

    link: Link
    share: float = eqx.field(static=True)

    def __call__(self, score: Array) -> Array:
        relative = self.link.ratio(score)
        return (1 - self.share) * relative / jnp.maximum(1 - self.share * relative, FLOOR)

    def inverse(self, ratio: Array) -> Array:
        return self.link.inverse(ratio / (self.share * ratio + 1 - self.share))

    def _reach(self, limit: float) -> float:
        return self.link._reach(limit)


class Nested(Link):
    """The ratio between a whole and its part, from the `link` between the rest and that part.

    `share` is the part's share of the whole, and `is_numerator` says whether the part is P.
    """

    link: Link
    share: float
    is_numerator: bool = eqx.field(static=True)

    def __call__(self, score: Array) -> Array:
        apart = self.link.ratio(score)
        if self.is_numerator:
            return apart / (self.share * apart + 1 - self.share)
        return self.share + (1 - self.share) * apart


class FunctionLink(Link):
    """A link that a user gave as a function of one score."""

    function: Function

    def __call__(self, score: Array) -> Array:
        return jnp.vectorize(self.function)(score)


def is_steep(link: Link) -> bool:
    """Whether its score grows faster than the ratio."""
    return link._reach(2.0) < 2.0


def as_link(link: object) -> Link:
    """A `Link`, from one or from a plain function."""
    if callable(link) and not isinstance(link, Link | type):
        return FunctionLink(Function.wrap(link))
    return checks.instance("link", link, Link, "links.Exp()")


def _increasing_root(function: Callable[[Array], Array], start: Array) -> Array:
    """Walk from `start` toward the root, with a stride that grows until it oversteps."""
    direction = -jnp.sign(function(start))

    def walk(_: int, state: tuple[Array, Array]) -> tuple[Array, Array]:
        point, stride = state
        trial = point + direction * stride
        before, after = (direction * function(each) for each in (point, trial))
        advances = (before <= after) & (after <= 0)  # the first test stops it at a pole
        return jnp.where(advances, trial, point), stride * jnp.where(advances, 2, 0.5)

    return lax.fori_loop(0, 250, walk, (start, jnp.full_like(start, 0.25)))[0]
