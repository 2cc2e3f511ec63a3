"""Score tests that tell the learner where to look, in features that the pooled test has too.

No gradient leads to a narrow window, a cycle, one pair of many, or one column of thousands. So each
is searched for, and kept only if it beats what chance gives the best of so many. Whether it then
counts is left to the marginal likelihood.
"""

import math
from typing import NamedTuple, Self

import numpy as np
from jax import Array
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
from drrkhs._util import (
    Module,
    PerRow,
    Scalar,
    each_row,
    eigh,
    largest,
    matmul,
    namespace,
    quantile_among,
    running_max,
    segment_sum,
)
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
        effect = (noise_level(*risk.sizes) / (risk.weights**2).sum()).clip(min=1)
        return cls(values, (risk.weights > 0).astype(values.dtype), effect)

    @property
    def moments(self) -> Float[Array, "3 rows"]:
        """Whose sums make a score and two estimates of its variance."""
        xp = namespace(self)
        squares = self.effect * self.values**2
        pooled = self.is_real * xp.sum(squares) / xp.sum(self.is_real)
        return xp.stack([self.values, squares, pooled])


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
        xp = namespace(self, plain)
        angles = self.frequencies[:, None] * plain
        waves = [
            size * wave
            for harmonic, size in enumerate(HARMONICS, 1)
            for wave in (xp.cos(harmonic * angles) - 1, xp.sin(harmonic * angles))
        ]
        return xp.stack(waves, axis=1)


def _squared_scores(sums: Array, own: Array, pooled: Array) -> Array:
    """z². Either variance alone is too small where one sample has far fewer rows."""
    return sums**2 / (namespace(own).maximum(own, pooled) + 1e-20)


def _centred(features: Array, signs: Signs) -> Array:
    return features - matmul(features, signs.is_real / signs.is_real.sum())[..., None]


def picked_columns(coordinates: Array, signs: Signs) -> Float[Array, "picked columns"]:
    """A row for each column whose shift stands out from the others', which picks it; or zeros."""
    xp = namespace(coordinates)
    spreads = xp.sqrt(matmul(coordinates**2, signs.is_real / xp.sum(signs.is_real)))
    ranks = rough_ranks(coordinates, spreads[:, None])

    def of_order(order: int) -> Array:
        wave = _centred(xp.cos(np.pi * order * ranks), signs)
        variances = matmul(signs.moments[1:], (wave**2).T)
        return _squared_scores(matmul(wave, signs.values), *variances)

    # A shift that is spread over all columns inflates all scores (Devlin and Roeder, 1999).
    scores = xp.stack([of_order(order) for order in COLUMN_ORDERS.tolist()])
    bulk = quantile_among(scores, spreads > 0, BULK)[:, None]
    scores *= (spreads > 0) / xp.fmax(bulk / float(special.chdtri(1, 1 - BULK)), 1)
    best, columns = largest(xp.max(scores, axis=0), PICKED)
    is_clear = best / 2 > np.log(len(COLUMN_ORDERS) * len(ranks)) + DOUBT["column"]
    return ((columns[:, None] == np.arange(len(ranks))) & is_clear[:, None]).astype(ranks.dtype)


def _contrast(inside: Array, outside: Array) -> Array:
    """z, for the difference of the mean label in two runs, from their sums of `Signs.moments`."""
    share = inside[2] / (outside[2] + 1e-12)
    variance = (inside + share**2 * outside)[1:].max(axis=0)
    return (inside[0] - share * outside[0]) / (variance + 1e-20) ** 0.5 * (outside[2] > 0)


def _narrow_windows(numbers: Array, signs: Signs) -> Float[Array, "columns windows 4"]:
    """The corners of trapezoids over runs of values that differ from those on either side."""
    xp = namespace(numbers)
    rows = numbers.shape[1]
    count = xp.sum(signs.is_real)
    widths = np.round(
        NARROWEST * 2 ** np.arange(0, np.log2(max(WIDEST * rows / NARROWEST, 1.1)), 0.5)
    )
    starts = [np.arange(0, rows, width // 6, dtype=int) for width in widths]
    width = np.repeat(widths.astype(int), list(map(len, starts)))
    start = np.concatenate(starts)
    # There are more narrow windows, so each needs more (Dümbgen and Spokoiny, 2001).
    least = xp.log(count * len(numbers) / width.astype(numbers.dtype)) + DOUBT["window"]
    moments = xp.asarray(signs.moments)

    def of_column(column: Array) -> Array:
        order = xp.argsort(xp.where(signs.is_real > 0, column, np.inf))
        values = column[order]
        last = count.astype(int) - 1
        is_new = xp.r_[True, values[1:] != values[:-1]] | (np.arange(rows) > last)
        # Ties stay together, so each end moves out to the end of its own.
        below = running_max(xp.where(is_new, np.arange(rows), 0))
        above = (
            rows - running_max(xp.where(xp.r_[is_new[1:], True][::-1], np.arange(rows), 0))[::-1]
        )
        low = below[start]
        high = above[xp.minimum(start + width - 1, last)]
        left = below[xp.maximum(low - FLANK * width, 0)]
        right = above[xp.minimum(high - 1 + FLANK * width, last)]
        totals = xp.pad(xp.cumsum(moments[:, order], axis=1), ((0, 0), (1, 0)))
        inside = totals[:, high] - totals[:, low]
        before = totals[:, low] - totals[:, left]
        after = totals[:, right] - totals[:, high]
        both, *sides = (_contrast(inside, flank) for flank in (before + after, before, after))
        scores = both**2 * (xp.minimum(*(side * xp.sign(both) for side in sides)) > SIDE_SCORE)
        scores = xp.maximum(scores / 2 - least, 0)
        scores *= (start + width <= last + 1) & (high - low <= WIDEST * count)

        corners = []
        for _ in range(WINDOWS):
            best = xp.argmax(scores)
            first, end = low[best], high[best]
            inset = (end - first) // 4
            places = xp.stack([first - 2, first + inset, end - 1 - inset, end + 1])
            corners.append(values[xp.clip(places, 0, last)] * (scores[best] > 0))
            scores *= (right <= first) | (left >= end)
        return xp.stack(corners)

    return each_row(of_column, numbers)


def _frequencies(plain: Float[Array, "columns rows"], signs: Signs) -> Float[Array, " columns"]:
    """The peak of each column's periodogram of the labels; or 0."""
    xp = namespace(plain)
    step = PLACES[1] - PLACES[0]
    bins = xp.round((plain - PLACES[0]) / step).astype(int)  # rows beyond them are dropped
    sums = each_row(lambda own: segment_sum(signs.values, own, len(PLACES)), bins)
    angles = np.outer(PLACES, FREQUENCIES).astype(plain.dtype)
    powers = matmul(sums, np.cos(angles)) ** 2 + matmul(sums, np.sin(angles)) ** 2
    powers /= xp.sum(signs.moments[1])

    at = 1 + xp.argmax(powers[:, 1:-1], axis=1, keepdims=True)
    before, top, after = xp.take_along_axis(powers, at + np.array([-1, 0, 1]), axis=1).T
    vertex = at[:, 0] + (before - after) / (before - 2 * top + after) / 2  # of a parabola
    # Ties and steps raise the whole periodogram, whose geometric mean is 0.56 by chance.
    inflation = xp.maximum(xp.exp(xp.mean(xp.log(powers + 1e-9), axis=1)) / 0.56, 1)
    is_clear = top / inflation > math.log(len(FREQUENCIES) * max(len(plain), 1)) + DOUBT["cycle"]
    is_clear &= top > xp.maximum(before, after)
    frequencies = FREQUENCIES[0] + vertex * (FREQUENCIES[1] - FREQUENCIES[0])
    return xp.where(is_clear, frequencies, 0).astype(plain.dtype)


def patterned_pair(ranks: Float[Array, "columns rows"], signs: Signs) -> Float[Array, " columns"]:
    """For the two columns with the clearest joint pattern, the order of its waves; or else 0."""
    xp = namespace(ranks)
    columns, orders = len(ranks), len(SURFACE_ORDERS)
    waves = _centred(cosines(ranks, SURFACE_ORDERS), signs).reshape(columns * orders, -1)
    values, own, _ = signs.moments
    sums = matmul(waves * values, waves.T)
    variances = matmul(waves**2 * own, (waves**2).T)
    scores = _squared_scores(sums, variances, 1e-2 * xp.sum(own))
    scores = scores.reshape(columns, orders, columns, orders).swapaxes(1, 2)

    # The log Bayes factor of independent waves, under each octave's variances.
    octaves = [octave(SURFACE_ORDERS, middle) for middle in SURFACE_WAVES]
    shapes = np.array([np.kron(each, each) for each in octaves], ranks.dtype)
    kept = STRENGTH * shapes / (1 + STRENGTH * shapes)
    evidence = matmul(scores.reshape(columns, columns, -1), kept.T / 2)
    evidence += np.log1p(-kept).sum(axis=1) / 2
    evidence = xp.where(np.tri(columns, k=-1, dtype=bool)[..., None], evidence, -np.inf)
    *pair, shape = xp.unravel_index(xp.argmax(evidence), evidence.shape)
    picks = (xp.stack(pair)[:, None] == np.arange(columns)).astype(ranks.dtype)
    sizes = xp.sqrt(xp.asarray(shapes))[shape]

    # Ties and correlation make the waves alike, and like each column's own. So the best pair's
    # is then taken exactly, on what its columns cannot do alone.
    both = matmul(picks, waves.reshape(columns, -1)).reshape(2, orders, -1)
    surface = _centred(products(*both).reshape(orders**2, -1), signs) * sizes[:, None]
    margins = both.reshape(2 * orders, -1) * signs.is_real
    margins = matmul(inverse_root(matmul(margins, margins.T), 1.0).T, margins)
    surface -= matmul(matmul(surface, margins.T), margins)
    noise, axes = eigh(matmul(surface * own, surface.T))
    strength = STRENGTH / (xp.sum(own) / 4)
    fit = matmul(matmul(surface, values), axes) ** 2 * strength / (1 + strength * noise)
    exact = xp.sum(fit - xp.log1p(strength * noise)) / 2
    is_clear = exact > np.log(math.comb(columns, 2)) + DOUBT["pattern"]
    return xp.sum(picks, axis=0) * xp.asarray(SURFACE_WAVES, ranks.dtype)[shape] * is_clear
