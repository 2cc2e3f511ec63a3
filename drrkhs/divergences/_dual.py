"""The dual form of a Csiszár divergence, which is a difference of two means."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from drrkhs import links
from drrkhs._util import (
    Function,
    Measurement,
    Sampled,
    checks,
    compiled,
    elementwise_grad,
    float_dtype,
    group_codes,
    nan_unless,
    same_order,
    sum_of_means,
)
from drrkhs._util.shapes import PerRow, PerRowLike

Phi = str | Callable[[Array], Array]
GENERATORS = {
    "kl": lambda t: t * jnp.log(t),
    "reverse_kl": lambda t: -jnp.log(t),
    "chi2": lambda t: (t - 1) ** 2,
    "hellinger": lambda t: (jnp.sqrt(t) - 1) ** 2 / 2,
    "js": lambda t: (t * (np.log(2) - jnp.log1p(1 / t)) + np.log(2) - jnp.log1p(t)) / 2,
    "tv": lambda t: jnp.maximum(1 - t, 0),  # |t − 1|/2, less a line that cancels
}

LARGEST = {"hellinger": 1.0, "js": float(np.log(2)), "tv": 1.0}  # those of disjoint samples


def as_generator(phi: Any) -> Function:
    """The function that the argument `phi=` stands for."""
    if isinstance(phi, str) and phi in GENERATORS:
        return Function.wrap(GENERATORS[phi])
    try:
        jax.eval_shape(lambda ratio: phi(ratio), 1.0)
    except TypeError as error:
        raise ValueError(
            f"phi is {phi!r}. Pass one of {', '.join(map(repr, GENERATORS))}, or a convex "
            "function of one ratio that is written with jax.numpy."
        ) from error
    return Function.wrap(phi)


@compiled
def terms(phi: Function, ratios: PerRow) -> tuple[Array, Array]:
    """What a row adds if it is from P, φ′(β), and what it takes away if from Q, β φ′(β) − φ(β).

    Both are given less φ′(1), which cancels.
    """
    function = jnp.vectorize(phi)
    slope = elementwise_grad(function)
    slopes, level = slope(ratios), slope(jnp.ones((), ratios.dtype))
    return slopes - level, ratios * slopes - function(ratios) - level


def from_ratios(
    ratios_p: PerRowLike,
    ratios_q: PerRowLike,
    *,
    phi: Phi = "kl",
    weights_p: PerRowLike | None = None,
    weights_q: PerRowLike | None = None,
    groups_p: Any = None,
    groups_q: Any = None,
    confidence: float = 0.95,
) -> Measurement:
    """mean_P[φ′(β̂)] − mean_Q[β̂ φ′(β̂) − φ(β̂)], from a ratio's values on both samples.

    A pure function. On rows that the fit has not seen it is, in expectation, a lower bound of the
    divergence. The interval is for that bound; `estimate` also allows for the gap.

    Examples:
        >>> float(dr.divergences.from_ratios([2, 2], [1, 1], phi="chi2").value)
        2.0
    """
    same_order(ratios_p=ratios_p, weights_p=weights_p, groups_p=groups_p)
    same_order(ratios_q=ratios_q, weights_q=weights_q, groups_q=groups_q)
    ratios_p, weights_p = checks.ratios("ratios_p", ratios_p, "weights_p", weights_p)
    ratios_q, weights_q = checks.ratios("ratios_q", ratios_q, "weights_q", weights_q)
    confidence = checks.probability("confidence", confidence)
    codes_p, codes_q = group_codes(
        ("groups_p", groups_p, len(ratios_p), weights_p),
        ("groups_q", groups_q, len(ratios_q), weights_q),
    )
    p, q = (ratios_p, weights_p, codes_p), (ratios_q, weights_q, codes_q)
    return dual(as_generator(phi), p, q).measured(confidence)


@compiled
def dual(phi: Function, p: tuple, q: tuple) -> Sampled:
    """Each sample is (ratios, weights, codes of groups)."""

    def side(index: int, ratios: PerRow, weights: PerRow | None, groups: Array | None) -> tuple:
        ratios = jnp.asarray(ratios, float_dtype(p[0], q[0]))
        if weights is not None:
            ratios = jnp.where(weights == 0, 1, ratios)
        ratios = nan_unless(ratios >= 0, jnp.maximum(ratios, links.FLOOR))
        return (-1) ** index * terms(phi, ratios)[index], weights, groups

    return sum_of_means(side(0, *p), side(1, *q))
