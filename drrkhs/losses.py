"""Losses ℓ(label, score), with label +1 for the numerator P and −1 for the denominator Q.

Each has a link g and a generator F, for which B_F(β, g(f)) = 2 (R(f) − R*).
See Menon and Ong, "Linking losses for density ratio and class-probability estimation", 2016.
"""

import dataclasses
from collections.abc import Callable
from functools import partial
from typing import Any, ClassVar

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import Array
from jax.scipy.special import xlogy

from drrkhs import links
from drrkhs._util import Function, Module, checks, elementwise_grad, same_structure

__all__ = [
    "KLIEP",
    "Bregman",
    "Exponential",
    "ExponentialWeight",
    "KuLSIF",
    "Logistic",
    "Loss",
    "Polynomial",
    "Square",
]

LARGEST_POWER = 10  # float32 must hold the square of a ratio to that power


class _DefaultLink:
    """Unlike a property, this gives way to an attribute that a subclass sets."""

    def __get__(self, loss: "Loss | None", owner: type) -> Any:
        return self if loss is None else ImpliedLink(loss)


class Loss(Module):
    """Base class of losses. A subclass needs only `__call__`, which acts on each entry.

    Its link and its generator then follow by autodiff. `convex = True` promises that the loss is
    convex in the score, which saves a check of its curvature.
    """

    link: ClassVar[Any] = _DefaultLink()
    convex: ClassVar[bool] = False

    def __call__(self, label: Array, score: Array) -> Array:
        raise NotImplementedError(f"{type(self).__name__} must define __call__(label, score).")

    def generator(self, ratio: Array) -> Array:
        """The convex function F whose Bregman divergence this loss minimises."""
        score = self.link.inverse(ratio)
        one = jnp.ones_like(ratio)
        return -ratio * self(one, score) - self(-one, score)

    def slope(self, label: Array | int, score: Array) -> Array:
        """ℓ′, the derivative in the score."""
        return elementwise_grad(partial(self, label * jnp.ones_like(score)))(score)

    def curvature(self, label: Array | int, score: Array) -> Array:
        """ℓ″, the second derivative in the score."""
        return elementwise_grad(partial(self.slope, label))(score)


class KuLSIF(Loss):
    """Least squares on the ratio itself: −v on P and v²/2 on Q."""

    link = links.Identity()
    convex = True

    def __call__(self, label: Array, score: Array) -> Array:
        return jnp.where(label > 0, -score, score**2 / 2)

    def generator(self, ratio: Array) -> Array:
        return (ratio - 1) ** 2 / 2


class Logistic(Loss):
    """The logistic loss log(1 + exp(−y v)). Its score is the log-ratio."""

    link = links.Exp()
    convex = True

    def __call__(self, label: Array, score: Array) -> Array:
        return _softplus(-label * score)

    def generator(self, ratio: Array) -> Array:
        return xlogy(ratio, ratio) - (1 + ratio) * jnp.log1p(ratio)


class Exponential(Loss):
    """The boosting loss exp(−y v). Its score is half the log-ratio."""

    link = links.Exp(rate=2.0)
    convex = True

    def __call__(self, label: Array, score: Array) -> Array:
        return jnp.exp(-label * score)

    def generator(self, ratio: Array) -> Array:
        return -2 * jnp.sqrt(ratio)


class Square(Loss):
    """Least squares on the label, (1 − y v)². Its score is the expected label."""

    link = links.Odds()
    convex = True

    def __call__(self, label: Array, score: Array) -> Array:
        return (1 - label * score) ** 2

    def generator(self, ratio: Array) -> Array:
        return 4 / (1 + ratio)


class KLIEP(Loss):
    """The Kullback–Leibler loss: −v on P and exp v on Q. Its score is the log-ratio.

    See Sugiyama and others, "Direct importance estimation with model selection and its application
    to covariate shift adaptation", 2008.
    """

    link = links.Exp()
    convex = True

    def __call__(self, label: Array, score: Array) -> Array:
        return jnp.where(label > 0, -score, jnp.exp(jnp.where(label > 0, 0, score)))

    def generator(self, ratio: Array) -> Array:
        return xlogy(ratio, ratio) - ratio


class Polynomial(Loss):
    """The loss that weights an error at the ratio h by F″(h) = h^k. With k = 0 it is `KuLSIF`.

    Its generator is h^(k+2)/((k + 1)(k + 2)), and its score h^(k+1)/(k + 1). Where the weight would
    fall under 0.01 it stays there, which keeps the curvature finite. See Zellinger, "Binary losses
    for density ratio estimation", ICLR 2025.

    Args:
        k: From 0 to 10.
    """

    k: float = eqx.field(static=True)
    convex = True

    def __init__(self, k: float) -> None:
        self.k = float(checks.positive("k", k, or_zero=True))
        if self.k > LARGEST_POWER:
            raise ValueError(f"k is {k}, so scores would overflow. Pass {LARGEST_POWER} or less.")

    @property
    def link(self) -> links.Link:
        return links.Root(self.k) if self.k else links.Identity()

    def __call__(self, label: Array, score: Array) -> Array:
        return _canonical(self, label, score)

    def generator(self, ratio: Array) -> Array:
        k = self.k
        least = links.Root(k)._joint[1]
        at = jnp.where(ratio > least, ratio, least)
        below = ratio - at  # 0, or the step of a Taylor expansion
        return at**k * (at**2 / ((k + 1) * (k + 2)) + at * below / (k + 1) + below**2 / 2)


class ExponentialWeight(Loss):
    """The loss that weights an error at the ratio h by exp 2h. Its score is exp(2h)/2.

    So it suits ratios up to about 4, and does not reach much larger ones. See Zellinger, "Binary
    losses for density ratio estimation", ICLR 2025.
    """

    link = links.Logarithm()
    convex = True

    def __call__(self, label: Array, score: Array) -> Array:
        return _canonical(self, label, score)

    def generator(self, ratio: Array) -> Array:
        return jnp.where(ratio > 0, jnp.exp(2 * ratio) / 4, (1 + 2 * ratio + 2 * ratio**2) / 4)


def _canonical(loss: Loss, label: Array, score: Array) -> Array:
    """For a score that is F′(h): −v on P, and on Q the convex conjugate v h − F(h)."""
    ratio = loss.link(score)
    return jnp.where(label > 0, -score, score * ratio - loss.generator(ratio))


class Bregman(Loss):
    """The loss of any convex generator F and increasing link g.

    With h = g(v), it is −F′(h) on P and F′(h) h − F(h) on Q.
    """

    function: Function
    link: links.Link = dataclasses.field()  # type: ignore[misc]

    def __init__(self, generator: Callable[[Array], Array], link: links.Link) -> None:
        if not callable(generator):
            raise TypeError(f"generator is {generator!r}. Pass a convex function of one ratio.")
        self.function = Function.wrap(generator)
        self.link = links.as_link(link)

    def __call__(self, label: Array, score: Array) -> Array:
        ratio = self.link(score)
        slope = elementwise_grad(self.generator)(ratio)
        return jnp.where(label > 0, -slope, slope * ratio - self.generator(ratio))

    def generator(self, ratio: Array) -> Array:
        return jnp.vectorize(self.function)(ratio)


class Relinked(Loss):
    """A loss's generator, recomposed with another link."""

    loss: Loss
    link: links.Link = dataclasses.field()  # type: ignore[misc]

    def __call__(self, label: Array, score: Array) -> Array:
        return self.loss(label, self.loss.link.inverse(self.link(score)))

    def generator(self, ratio: Array) -> Array:
        return self.loss.generator(ratio)


class Relative(Loss):
    """A loss between P and the mixture aP + (1 − a)Q, whose `share` a of P has both labels.

    Its score is that of β/(aβ + 1 − a). With `KuLSIF` it is RuLSIF (Yamada and others, 2013).
    """

    loss: Loss
    share: float = eqx.field(static=True)

    @property
    def link(self) -> links.Link:
        return links.Unmixed(self.loss.link, self.share)

    @property
    def convex(self) -> bool:  # type: ignore[override]
        return self.loss.convex

    def __call__(self, label: Array, score: Array) -> Array:
        in_mixture = self.loss(-jnp.ones_like(label), score)
        on_p = self.loss(jnp.ones_like(label), score) + self.share * in_mixture
        return jnp.where(label > 0, on_p, (1 - self.share) * in_mixture)


class FunctionLoss(Loss):
    """A loss that a user gave as a function of one label and one score."""

    function: Function

    def __call__(self, label: Array, score: Array) -> Array:
        return jnp.vectorize(self.function)(label, score)


class ImpliedLink(links.Link):
    """g(v) = −ℓ′(−1, v)/ℓ′(+1, v), the ratio at which v minimises the risk."""

    loss: Loss

    def __call__(self, score: Array) -> Array:
        return -self.loss.slope(-1, score) / self.loss.slope(1, score)


def as_loss(loss: object, link: object = None) -> Loss:
    """The `Loss` that the arguments `loss=` and `link=` stand for."""
    if loss is None:
        loss = Logistic()
    elif callable(loss) and not isinstance(loss, Loss | type):
        loss = FunctionLoss(Function.wrap(loss))
    loss = checks.instance("loss", loss, Loss, "losses.Logistic()")
    if link is None or same_link(links.as_link(link), loss.link):
        return loss
    return Relinked(loss=loss, link=links.as_link(link))


def same_link(first: links.Link, second: links.Link) -> bool:
    """Whether two links are known to be equal, without looking at any traced value."""
    return first is second or (not jax.tree.leaves(first) and same_structure(first, second))


@jax.custom_jvp
def _sigmoid(x: Array) -> Array:
    small = jnp.exp(-jnp.abs(x))  # the one exponential of the loss and all its derivatives
    return jnp.where(x > 0, 1, small) / (1 + small)


@jax.custom_jvp
def _softplus(x: Array) -> Array:
    return jnp.maximum(x, 0) + jnp.log1p(jnp.exp(-jnp.abs(x)))


# Not s (1 − s), which rounds to 0 in float32 from x = 17.
_sigmoid.defjvps(lambda tangent, value, x: tangent * value * _sigmoid(-x))
# The slope costs one exponential and no logarithm, and the solvers need little else.
_softplus.defjvps(lambda tangent, _, x: tangent * _sigmoid(x))
