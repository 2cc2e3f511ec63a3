"""Describe each numeric column by its knots, its point masses and two smooth views."""

from functools import partial
from typing import Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.scipy.special import ndtri
from jaxtyping import Float
from scipy import special

from drrkhs._util import Pytree, matmul
from drrkhs._util.shapes import PerRow, Points

MASSES = 2  # of each column's most frequent values can have a flag
FEWEST_TIES = 5  # rows that make a value a point mass
LONGEST_STRETCH = 20.0  # how much sparser than the bulk the plain view lets a tail be
MARGIN = 0.4  # how far the views go on past the rows, as a share of their range
LAST_SCORE = 3.6  # the normal score of the outermost knots


class Columns(Pytree):
    """Functions of single columns. All are constant beyond a margin around the knots.

    Their values have the rows on the last axis, along which a CPU works fastest.

    Attributes:
        knots: Observed values. Two equal ones bound an idle ramp.
        rises: How far each view rises over each ramp.
        origins: Each view's value at the first knot.
        masses: Frequent values.
        has_mass: 1 for each of those that is frequent enough, or else 0.
    """

    knots: Float[Array, "columns ramps+1"]
    rises: Float[Array, "2 columns ramps"]
    origins: Float[Array, "2 columns"]
    masses: Float[Array, "columns masses"]
    has_mass: Float[Array, "columns masses"]

    @classmethod
    def of(cls, x: Points, weights: PerRow, ramps: int) -> Self:
        """From rows with weights that sum to 1. A row of weight 0 must copy another row."""
        describe = partial(_describe, weights=weights, levels=_levels(ramps))
        return cls(*jax.vmap(describe, 1, (0, 1, 1, 0, 0))(x))

    def ramps(self, x: Points) -> Float[Array, "columns ramps rows"]:
        """How far each value is from each knot to the next, from 0 to 1."""
        return _ramps(x.T, self.knots)

    def views(self, x: Points) -> Float[Array, "2 columns rows"]:
        """The standardised columns: as they are, and as normal scores."""
        # New rows fall just outside the old ones, where collinear columns must stay in step.
        low, high = self.knots[:, 0], self.knots[:, -1]
        beyond = (x - jnp.clip(x, low, high)) / jnp.where(high > low, high - low, jnp.inf)
        outside = jnp.clip(beyond, -MARGIN, MARGIN).T * self.rises.sum(axis=2, keepdims=True)
        inside = matmul(self.rises.swapaxes(0, 1), self.ramps(x)).swapaxes(0, 1)
        return self.origins[..., None] + inside + outside

    def within_reach(self, x: Points) -> Points:
        """The nearest points at which the views still have a slope."""
        low, high = self.knots[:, 0], self.knots[:, -1]
        margin = 0.99 * MARGIN * (high - low)
        return jnp.clip(x, low - margin, high + margin)

    def snapped(self, x: Points, origins: Array) -> Points:
        """Values that are point masses but for rounding, made exact. They keep their gradient."""
        fixed = lax.stop_gradient(x)
        for masses, has_mass in zip(self.masses.T, self.has_mass.T, strict=True):
            rounding = 4 * jnp.finfo(x.dtype).eps * (origins + jnp.abs(masses))
            fixed = jnp.where((has_mass > 0) & (jnp.abs(fixed - masses) <= rounding), masses, fixed)
        return fixed + (x - lax.stop_gradient(x))

    def spikes(self, x: Points) -> Float[Array, "columns masses rows"]:
        """A flag for each point mass."""
        return (x.T[:, None] == self.masses[..., None]) * self.has_mass[..., None]


def _ramps(values: Float[Array, "*columns rows"], knots: Array) -> Array:
    gaps = jnp.diff(knots)[..., None]
    rise = values[..., None, :] - knots[..., :-1, None]
    return jnp.clip(rise / jnp.where(gaps > 0, gaps, jnp.inf), 0, 1)


def _levels(ramps: int) -> np.ndarray:
    """Quantile levels that are half way between even in rank and even in normal score."""
    scores = np.linspace(-LAST_SCORE, LAST_SCORE, 1001)
    spacing = special.ndtr(scores) + scores / (2 * LAST_SCORE)
    inner = np.interp(np.linspace(spacing[0], spacing[-1], ramps + 1)[1:-1], spacing, scores)
    return np.r_[0, special.ndtr(inner), 2]


def _describe(values: Array, weights: PerRow, levels: np.ndarray) -> tuple[Array, ...]:
    values, weights = lax.sort((values, weights), num_keys=1)
    rows, changes = jnp.arange(len(values)), values[1:] != values[:-1]
    first = lax.cummax(jnp.where(jnp.r_[True, changes], rows, 0))
    last = lax.cummin(jnp.where(jnp.r_[changes, True], rows, len(rows)), reverse=True)
    own = jnp.stack([weights, weights > 0])
    totals = jnp.cumsum(own, axis=1)
    below = (totals - own)[:, first]
    mass, ties = totals[:, last] - below

    # A frequent value counts as one ramp's worth of rows, which leaves the knots to the others.
    progress = jnp.cumsum(weights / jnp.maximum(mass * len(levels), 1))
    passed = progress[:, None] < (levels * (1 - 1e-4)).astype(values.dtype) * progress[-1]
    at = jnp.minimum(jnp.sum(passed, axis=0), len(rows) - 1)
    edge = float(special.ndtr(-LAST_SCORE))
    knots, ranks = values[at], jnp.clip((below[0] + mass / 2)[at], edge, 1 - edge)

    gaps, normal, shares = jnp.diff(knots), jnp.diff(ndtri(ranks)), jnp.diff(ranks)
    normal = jnp.where(gaps > 0, jnp.maximum(normal, 1e-3), 0)
    stretch = jnp.log(jnp.where(gaps > 0, gaps / normal, 1))
    stretch -= jnp.sum(shares * stretch) / (jnp.sum(shares) + 1e-9)
    rises = normal * jnp.stack(
        [jnp.minimum(jnp.exp(stretch), LONGEST_STRETCH), jnp.ones_like(gaps)]
    )

    views = matmul(rises, _ramps(values, knots))
    means = jnp.sum(weights * views, axis=1, keepdims=True)
    scales = lax.rsqrt(jnp.sum(weights * (views - means) ** 2, axis=1, keepdims=True) + 1e-9)

    counts, places = lax.top_k(jnp.where(rows == first, ties, 0), MASSES)
    has_mass = (counts >= FEWEST_TIES).astype(values.dtype)
    return knots, scales * rises, -(scales * means)[:, 0], values[places], has_mass
