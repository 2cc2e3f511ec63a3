"""The marginal transform: from a column's values to their ranks, and on to normal scores.

`Marginal` is fitted on the host. `Columns`, for the learnt kernel, is also fitted under `jit`.
"""

from functools import partial
from typing import Any, Self

import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jaxtyping import Float
from scipy import special

from drrkhs._features.blocks import ramps
from drrkhs._util import (
    Module,
    Numbers,
    PerRow,
    Points,
    each_row,
    largest,
    matmul,
    namespace,
    running_max,
    special_for,
)

MASSES = 2  # of each column's most frequent values can have a flag
FEWEST_TIES = 5  # rows that make a value a point mass
LONGEST_STRETCH = 20.0  # how much sparser than the bulk the plain view lets a tail be
MARGIN = 0.4  # how far the views go on past the rows, as a share of their range
LAST_SCORE = 3.6  # the normal score of the outermost knots


def tied_masses(ordered: Any, masses: Any) -> tuple[Any, Any, Any]:
    """For each sorted value: where its ties begin, the mass below them, and their own mass."""
    xp = namespace(ordered, masses)
    rows = xp.arange(len(ordered))
    changes = ordered[1:] != ordered[:-1]
    first = running_max(xp.where(xp.r_[True, changes], rows, 0))
    last = -running_max(-xp.where(xp.r_[changes, True], rows, len(rows))[::-1])[::-1]
    totals = xp.cumsum(masses, axis=-1)
    below = (totals - masses)[..., first]
    return first, below, totals[..., last] - below


def mid_ranks(x: Any, weights: Any = None) -> Any:
    """F(x) less half of the mass at x, for the weighted distribution function F of each column."""
    xp = namespace(x, weights)

    def of_column(column: Any) -> Any:
        order = xp.argsort(column)
        masses = xp.ones(len(x), int) if weights is None else weights[order]
        _, below, own = tied_masses(column[order], masses)
        return ((below + own / 2) / masses.sum())[xp.argsort(order)]

    return each_row(of_column, x.T).T


def normal_scores(x: Any, weights: Any = None) -> Any:
    """Φ⁻¹ of `mid_ranks`. No increasing change of a column affects them."""
    ranks = mid_ranks(x, weights).clip(1e-7, 1 - 1e-7)
    return special_for(ranks).ndtri(ranks)


def interpolate(x: Any, knots: Any, values: Any) -> Any:
    """Each column through its own points, which increase, and on in a straight line beyond them."""

    def of_column(column: Any, at: Any, to: Any) -> Any:
        left = namespace(column, at).searchsorted(at[1:-1], column, "right")
        return to[left] + (column - at[left]) * (to[left + 1] - to[left]) / (
            at[left + 1] - at[left]
        )

    return each_row(of_column, x.T, knots, values).T


class Marginal(Module):
    """`normal_scores` for new rows too, by interpolation between some of the fitted ones."""

    knots: Float[Numbers, "columns knots"]
    scores: Float[Numbers, "columns knots"]

    @classmethod
    def of(cls, x: np.ndarray, count: int) -> Self:
        """With `count` knots, evenly spaced in normal score.

        One lies beyond each end, as do any that ties leave over. There the line has the column's
        mean slope, since that between its two outermost rows is mostly chance.
        """
        even = special.ndtri((np.arange(len(x)) + 0.5) / len(x))
        places = np.searchsorted(even[:-1], np.linspace(even[0], even[-1], count - 2))
        ordered = np.sort(x, axis=0)
        knots, scores = np.zeros((2, x.shape[1], count), x.dtype)
        for j, own in enumerate(normal_scores(ordered)[places].T):
            values, firsts = np.unique(ordered[places, j], return_index=True)
            beyond = np.arange(1, count - len(values))
            span = np.ptp(values) or 1 + abs(values[0])
            knots[j] = np.r_[values[0] - span, values, values[-1] + beyond * span]
            scores[j] = np.r_[own[0] - np.ptp(own), own[firsts], own[-1] + beyond * np.ptp(own)]
        return cls(knots, scores)

    def __call__(self, x: Any) -> Any:
        return interpolate(x, self.knots, self.scores)


def winsorized(x: Any, tail: float) -> Any:
    """Standardised columns, in which the share `tail` at either end counts as less extreme."""
    xp = namespace(x)
    low, high = xp.quantile(x, xp.array([tail, 1 - tail]), axis=0).astype(x.dtype)
    clipped = xp.where(low < high, xp.clip(x, low, high), x)
    return (clipped - clipped.mean(axis=0)) / xp.maximum(clipped.std(axis=0), 1e-20)


class Columns(Module):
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
    def of(cls, x: Points, weights: PerRow, count: int) -> Self:
        """With `count` ramps, from weights that sum to 1. A row of weight 0 must copy another."""
        describe = partial(_describe, weights=weights, levels=_levels(count))
        knots, rises, origins, *masses = each_row(describe, x.T)
        return cls(knots, rises.swapaxes(0, 1), origins.T, *masses)

    @property
    def ends(self) -> tuple[Array, Array]:
        return self.knots[:, 0], self.knots[:, -1]

    def first(self, count: int) -> Self:
        knots, masses, has_mass = (a[:count] for a in (self.knots, self.masses, self.has_mass))
        return type(self)(knots, self.rises[:, :count], self.origins[:, :count], masses, has_mass)

    def views(self, x: Points) -> Float[Array, "2 columns rows"]:
        """The standardised columns: as they are, and as normal scores."""
        # New rows fall just outside the old ones, where collinear columns must stay in step.
        xp = namespace(self, x)
        low, high = self.ends
        beyond = (x - xp.clip(x, low, high)) / xp.where(high > low, high - low, np.inf)
        outside = xp.clip(beyond, -MARGIN, MARGIN).T * self.rises.sum(axis=2, keepdims=True)
        inside = matmul(self.rises.swapaxes(0, 1), ramps(x.T, self.knots)).swapaxes(0, 1)
        return self.origins[..., None] + inside + outside

    def within_reach(self, x: Points) -> Points:
        """The nearest points at which the views still have a slope."""
        low, high = self.ends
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


def _levels(count: int) -> np.ndarray:
    """Quantile levels that are half way between even in rank and even in normal score."""
    scores = np.linspace(-LAST_SCORE, LAST_SCORE, 1001)
    spacing = special.ndtr(scores) + scores / (2 * LAST_SCORE)
    inner = np.interp(np.linspace(spacing[0], spacing[-1], count + 1)[1:-1], spacing, scores)
    return np.r_[0, special.ndtr(inner), 2]


def _describe(values: Array, weights: PerRow, levels: np.ndarray) -> tuple[Array, ...]:
    xp = namespace(values, weights)
    order = xp.argsort(values)
    values = values[order]
    weights = xp.asarray(weights)[order]
    first, (below, _), (mass, ties) = tied_masses(values, xp.stack([weights, weights > 0]))

    # A frequent value counts as one ramp's worth of rows, which leaves the knots to the others.
    progress = xp.cumsum(weights / xp.maximum(mass * len(levels), 1))
    passed = progress[:, None] < (levels * (1 - 1e-4)).astype(values.dtype) * progress[-1]
    at = xp.minimum(xp.sum(passed, axis=0), len(values) - 1)
    edge = float(special.ndtr(-LAST_SCORE))
    knots = values[at]
    ranks = xp.clip((below + mass / 2)[at], edge, 1 - edge)

    gaps, normal, shares = map(xp.diff, (knots, special_for(ranks).ndtri(ranks), ranks))
    normal = xp.where(gaps > 0, xp.maximum(normal, 1e-3), 0)
    stretch = xp.log(xp.where(gaps > 0, gaps / normal, 1))
    stretch -= xp.sum(shares * stretch) / (xp.sum(shares) + 1e-9)
    rises = normal * xp.stack([xp.minimum(xp.exp(stretch), LONGEST_STRETCH), xp.ones_like(gaps)])

    views = matmul(rises, ramps(values, knots))
    means = xp.sum(weights * views, axis=1, keepdims=True)
    scales = (xp.sum(weights * (views - means) ** 2, axis=1, keepdims=True) + 1e-9) ** -0.5

    counts, places = largest(xp.where(first == xp.arange(len(values)), ties, 0), MASSES)
    has_mass = (counts >= FEWEST_TIES).astype(values.dtype)
    return knots, scales * rises, -(scales * means)[:, 0], values[places], has_mass
