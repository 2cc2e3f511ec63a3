"""Score tests that tell the learner where to look, in features that the pooled test has too.

No gradient leads to a narrow window, a cycle, one pair of many, or one column of thousands. So each
is searched for, and kept only if it beats what chance gives the best of so many. Whether it then
counts is left to the marginal likelihood.
"""

import math
from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jaxtyping import Float
from scipy import special

from drrkhs._features import (
    COLUMN_ORDERS,
    SURFACE_ORDERS,
    SURFACE_WAVES,
    cosines,
    inverse_root,
    octave,
    products,
    ramps,
    rough_ranks,
)
from drrkhs._learn.layout import HARMONICS, PICKED, WINDOWS
from drrkhs._util import Module, PerRow, Scalar, eigh, matmul
from drrkhs.solvers._objective import Risk, noise_level

NARROWEST = 12  # rows of a window
WIDEST = 1 / 20  # of the rows. Ramps and bumps find a wider one
FLANK = 2  # times a window's rows, on either side
SIDE_SCORE = 2.5  # by which it must stand out from each flank, as a step or a slope does not
STRENGTH = 2.0  # of a pattern's signal over the noise, in its main waves
BULK = 0.75  # the quantile of the columns' scores that stands for those of no special note
FREQUENCIES = np.arange(2.5, 25, 0.4)  # per standard deviation. Slower cycles are curves
PLACES = np.linspace(-4, 4, 321)  # in standard deviations, to which a periodogram rounds its rows
DOUBT = {"window": 6.2, "cycle": 5.0, "pattern": 4.0, "column": 3.0}  # nats, past log candidates


class Signs(NamedTuple):
    """Each row's weighted label, scaled so that its square estimates its share of the noise."""

    values: PerRow
    is_real: PerRow  # 0 for a row of no weight
    effect: Scalar

    @classmethod
    def of(cls, risk: Risk) -> Self:
        values = risk.labels * risk.weights
        effect = jnp.maximum(noise_level(*risk.sizes) / jnp.sum(risk.weights**2), 1)
        return cls(values, (risk.weights > 0).astype(values.dtype), effect)

    @property
    def moments(self) -> Float[Array, "3 rows"]:
        """Whose sums make a score and two estimates of its variance."""
        squares = self.effect * self.values**2
        pooled = self.is_real * jnp.sum(squares) / jnp.sum(self.is_real)
        return jnp.stack([self.values, squares, pooled])


class Scanned(Module):
    """What the scans of the numbers have found, and its features. Zeros stand for nothing."""

    corners: Float[Array, "columns windows 4"]
    frequencies: Float[Array, " columns"]

    @classmethod
    def of(cls, numbers: Array, plain: Array, signs: Signs) -> Self:
        """From the columns as they are, and standardised; each with the rows last."""
        return cls(_narrow_windows(numbers, signs), _frequencies(plain, signs))

    def windows(self, numbers: Array) -> Float[Array, "columns windows rows"]:
        sides = ramps(numbers[:, None], self.corners)
        return sides[:, :, 0] - sides[:, :, 2]

    def cycles(self, plain: Array) -> Float[Array, "columns waves rows"]:
        angles = self.frequencies[:, None] * plain
        waves = [
            size * wave
            for harmonic, size in enumerate(HARMONICS, 1)
            for wave in (jnp.cos(harmonic * angles) - 1, jnp.sin(harmonic * angles))
        ]
        return jnp.stack(waves, axis=1)


def _squared_scores(sums: Array, own: Array, pooled: Array) -> Array:
    """z². Either variance alone is too small where one sample has far fewer rows."""
    return sums**2 / (jnp.maximum(own, pooled) + 1e-20)


def _centred(features: Array, signs: Signs) -> Array:
    return features - matmul(features, signs.is_real / jnp.sum(signs.is_real))[..., None]


def picked_columns(coordinates: Array, signs: Signs) -> Float[Array, "picked columns"]:
    """A row for each column whose shift stands out from the others', which picks it; or zeros."""
    spreads = jnp.sqrt(matmul(coordinates**2, signs.is_real / jnp.sum(signs.is_real)))
    ranks = rough_ranks(coordinates, spreads[:, None])

    def of_order(order: Array) -> Array:
        wave = _centred(jnp.cos(np.pi * order * ranks), signs)
        variances = matmul(signs.moments[1:], (wave**2).T)
        return _squared_scores(matmul(wave, signs.values), *variances)

    # A shift that is spread over all columns inflates all scores (Devlin and Roeder, 1999).
    scores = lax.map(of_order, COLUMN_ORDERS.astype(ranks.dtype))
    bulk = jnp.nanquantile(jnp.where(spreads > 0, scores, jnp.nan), BULK, axis=1, keepdims=True)
    scores *= (spreads > 0) / jnp.fmax(bulk / special.chdtri(1, 1 - BULK), 1)
    best, columns = lax.top_k(jnp.max(scores, axis=0), PICKED)
    is_clear = best / 2 > np.log(len(COLUMN_ORDERS) * len(ranks)) + DOUBT["column"]
    return jax.nn.one_hot(columns, len(ranks), dtype=ranks.dtype) * is_clear[:, None]


def _contrast(inside: Array, outside: Array) -> Array:
    """z, for the difference of the mean label in two runs, from their sums of `Signs.moments`."""
    share = inside[2] / (outside[2] + 1e-12)
    variance = jnp.max((inside + share**2 * outside)[1:], axis=0)
    return (inside[0] - share * outside[0]) * lax.rsqrt(variance + 1e-20) * (outside[2] > 0)


def _narrow_windows(numbers: Array, signs: Signs) -> Float[Array, "columns windows 4"]:
    """The corners of trapezoids over runs of values that differ from those on either side."""
    rows = numbers.shape[1]
    count = jnp.sum(signs.is_real)
    widths = np.round(
        NARROWEST * 2 ** np.arange(0, np.log2(max(WIDEST * rows / NARROWEST, 1.1)), 0.5)
    )
    starts = [np.arange(0, rows, width // 6, dtype=int) for width in widths]
    width = np.repeat(widths.astype(int), list(map(len, starts)))
    start = np.concatenate(starts)
    # There are more narrow windows, so each needs more (Dümbgen and Spokoiny, 2001).
    least = jnp.log(count * len(numbers) / width.astype(numbers.dtype)) + DOUBT["window"]

    def of_column(column: Array) -> Array:
        order = jnp.argsort(jnp.where(signs.is_real > 0, column, jnp.inf))
        values = column[order]
        last = count.astype(int) - 1
        is_new = jnp.r_[True, values[1:] != values[:-1]] | (np.arange(rows) > last)
        # Ties stay together, so each end moves out to the end of its own.
        below = lax.cummax(jnp.where(is_new, np.arange(rows), 0))
        above = lax.cummin(
            jnp.where(jnp.r_[is_new[1:], True], np.arange(rows) + 1, rows), reverse=True
        )
        low = below[start]
        high = above[jnp.minimum(start + width - 1, last)]
        left = below[jnp.maximum(low - FLANK * width, 0)]
        right = above[jnp.minimum(high - 1 + FLANK * width, last)]
        totals = jnp.pad(jnp.cumsum(signs.moments[:, order], axis=1), ((0, 0), (1, 0)))
        inside = totals[:, high] - totals[:, low]
        before = totals[:, low] - totals[:, left]
        after = totals[:, right] - totals[:, high]
        both, *sides = (_contrast(inside, flank) for flank in (before + after, before, after))
        scores = both**2 * (jnp.minimum(*(side * jnp.sign(both) for side in sides)) > SIDE_SCORE)
        scores = jnp.maximum(scores / 2 - least, 0)
        scores *= (start + width <= last + 1) & (high - low <= WIDEST * count)

        def best_left(scores: Array, _: None) -> tuple[Array, Array]:
            best = jnp.argmax(scores)
            inset = (high[best] - low[best]) // 4
            places = jnp.repeat(jnp.stack([low[best], high[best] - 1]), 2)
            places += jnp.stack([-2, inset, -inset, 2])
            corners = values[jnp.clip(places, 0, last)] * (scores[best] > 0)
            return scores * ((right <= low[best]) | (left >= high[best])), corners

        return lax.scan(best_left, scores, length=WINDOWS)[1]

    return jax.vmap(of_column)(numbers)


def _frequencies(plain: Float[Array, "columns rows"], signs: Signs) -> Float[Array, " columns"]:
    """The peak of each column's periodogram of the labels; or 0."""
    step = PLACES[1] - PLACES[0]
    bins = jnp.round((plain - PLACES[0]) / step).astype(int)  # rows beyond them are dropped
    sums = jax.vmap(lambda own: jax.ops.segment_sum(signs.values, own, len(PLACES)))(bins)
    angles = np.outer(PLACES, FREQUENCIES).astype(plain.dtype)
    powers = matmul(sums, np.cos(angles)) ** 2 + matmul(sums, np.sin(angles)) ** 2
    powers /= jnp.sum(signs.moments[1])

    at = 1 + jnp.argmax(powers[:, 1:-1], axis=1, keepdims=True)
    before, top, after = jnp.take_along_axis(powers, at + np.array([-1, 0, 1]), axis=1).T
    vertex = at[:, 0] + (before - after) / (before - 2 * top + after) / 2  # of a parabola
    # Ties and steps raise the whole periodogram, whose geometric mean is 0.56 by chance.
    inflation = jnp.maximum(jnp.exp(jnp.mean(jnp.log(powers + 1e-9), axis=1)) / 0.56, 1)
    is_clear = top / inflation > math.log(len(FREQUENCIES) * max(len(plain), 1)) + DOUBT["cycle"]
    is_clear &= top > jnp.maximum(before, after)
    frequencies = FREQUENCIES[0] + vertex * (FREQUENCIES[1] - FREQUENCIES[0])
    return jnp.where(is_clear, frequencies, 0).astype(plain.dtype)


def patterned_pair(ranks: Float[Array, "columns rows"], signs: Signs) -> Float[Array, " columns"]:
    """For the two columns with the clearest joint pattern, the order of its waves; or else 0."""
    columns, orders = len(ranks), len(SURFACE_ORDERS)
    waves = _centred(cosines(ranks, SURFACE_ORDERS), signs).reshape(columns * orders, -1)
    values, own, _ = signs.moments
    sums = matmul(waves * values, waves.T)
    variances = matmul(waves**2 * own, (waves**2).T)
    scores = _squared_scores(sums, variances, 1e-2 * jnp.sum(own))
    scores = scores.reshape(columns, orders, columns, orders).swapaxes(1, 2)

    # The log Bayes factor of independent waves, under each octave's variances.
    octaves = [octave(SURFACE_ORDERS, middle) for middle in SURFACE_WAVES]
    shapes = np.array([np.kron(each, each) for each in octaves], ranks.dtype)
    kept = STRENGTH * shapes / (1 + STRENGTH * shapes)
    evidence = matmul(scores.reshape(columns, columns, -1), kept.T / 2)
    evidence += np.log1p(-kept).sum(axis=1) / 2
    evidence = jnp.where(np.tri(columns, k=-1, dtype=bool)[..., None], evidence, -jnp.inf)
    *pair, shape = jnp.unravel_index(jnp.argmax(evidence), evidence.shape)
    picks = jax.nn.one_hot(jnp.stack(pair), columns, dtype=ranks.dtype)
    sizes = jnp.sqrt(jnp.asarray(shapes))[shape]

    # Ties and correlation make the waves alike, and like each column's own. So the best pair's
    # is then taken exactly, on what its columns cannot do alone.
    both = matmul(picks, waves.reshape(columns, -1)).reshape(2, orders, -1)
    surface = _centred(products(*both).reshape(orders**2, -1), signs) * sizes[:, None]
    margins = both.reshape(2 * orders, -1) * signs.is_real
    margins = matmul(inverse_root(matmul(margins, margins.T), 1.0).T, margins)
    surface -= matmul(matmul(surface, margins.T), margins)
    noise, axes = eigh(matmul(surface * own, surface.T))
    strength = STRENGTH / (jnp.sum(own) / 4)
    fit = matmul(matmul(surface, values), axes) ** 2 * strength / (1 + strength * noise)
    exact = jnp.sum(fit - jnp.log1p(strength * noise)) / 2
    is_clear = exact > np.log(math.comb(columns, 2)) + DOUBT["pattern"]
    return jnp.sum(picks, axis=0) * jnp.asarray(SURFACE_WAVES, ranks.dtype)[shape] * is_clear
