"""The features of a table's rows, on which its kernel is built."""

from typing import NamedTuple, Self

import equinox as eqx
import jax
import numpy as np
from jax import Array
from jaxtyping import Float

from drrkhs._features import Columns, Rotated, Vector, bumps, contrast_axes, ramps
from drrkhs._learn.layout import BUMPS, LONG, RAMPS, Layout
from drrkhs._learn.scans import Scanned, Signs, picked_columns
from drrkhs._util import PlainModule, Points, matmul, namespace, replace, segment_sum
from drrkhs.solvers._objective import Risk

COLLINEAR = 3e-5  # a direction with less variance than this is rounding, and is not whitened
FLAG_VARIANCE = 0.25  # no block is scaled as if it had less, so that a rare flag stays small


class Values(NamedTuple):
    """The features of some rows, and the pieces of them that the kernel's terms multiply.

    Each has the rows on its last axis. They are cut once, and not at each step of an ascent.
    """

    whole: Float[Array, "features rows"]
    vectors: tuple[Rotated, ...]
    plain: Array
    smooth: Array
    rough: Array
    smooth_squares: Array
    rough_squares: Array

    @classmethod
    def of(cls, whole: Array, vectors: tuple[Rotated, ...], layout: Layout) -> Self:
        plain, smooth, rough = (whole[span] for span in (layout.plain, layout.smooth, layout.rough))
        return cls(whole, vectors, plain, smooth, rough, smooth**2, rough**2)

    def at(self, rows: Array, layout: Layout) -> Self:
        vectors = jax.tree.map(lambda each: each[..., rows], self.vectors)
        return self.of(self.whole[:, rows], vectors, layout)


class RowFeatures(PlainModule):
    """Centred features, scaled so that each kind has a variance of about 1 in each field.

    Only `picks` and `scanned` depend on the labels.
    """

    layout: Layout = eqx.field(static=True)
    vectors: tuple[Vector, ...]
    picks: tuple[Array, ...]  # for each long vector
    columns: Columns
    whitening: Array  # of the plain views; its features reveal a shift among collinear columns
    scanned: Scanned
    mean: Array
    scale: Array
    variance: Array  # after scaling

    @classmethod
    def of(cls, x: Points, risk: Risk, layout: Layout, units: Array) -> tuple[Self, Values]:
        """The features that suit these rows, and their values there. `units` are the columns'."""
        xp = namespace(x)
        weights = risk.weights
        signs = Signs.of(risk)
        # Were both samples weighed alike, a vector's axes would point at the rows of the smaller.
        counts = weights * xp.where(risk.labels > 0, risk.sizes[0], risk.sizes[1])
        counts /= xp.sum(counts)
        vectors = tuple(Vector.of(_taken(x, a), counts, _taken(units, a)) for a in layout.vectors)
        picks = tuple(picked_columns(each, signs) for _, each in _long(layout, vectors, x))

        numbers = _numbers(layout, vectors, picks, x)
        columns = Columns.of(numbers, counts if vectors else weights, RAMPS)
        is_given = np.arange(numbers.shape[1]) < len(layout.numbers)  # stand-ins have no exact ties
        columns = replace(columns, has_mass=columns.has_mass * is_given[:, None])
        plain = columns.views(numbers)[0]
        whitening = numbers[:0].T
        if len(plain) > 1:
            whitening = contrast_axes(matmul(plain * weights, plain.T), COLLINEAR)
        scanned = Scanned.of(numbers.T, plain, signs)

        unset = xp.zeros(len(layout.kinds), x.dtype)
        features = cls(layout, vectors, picks, columns, whitening, scanned, unset, unset, unset)
        values = _unscaled(features, x)
        mean = matmul(values, weights)
        variance = matmul((values - mean[:, None]) ** 2, weights)
        block = layout.kinds * (layout.field_count + 1) + layout.owners + 1
        totals = segment_sum(variance, block, block.max() + 1)[block]
        scale = xp.maximum(totals, FLAG_VARIANCE) ** -0.5
        features = replace(features, mean=mean, scale=scale, variance=variance * scale**2)
        return features, features._scaled(values, x)

    def __call__(self, x: Points) -> Values:
        return self._scaled(
            (_unscaled if namespace(self.mean, x) is np else _traced_once)(self, x), x
        )

    def snapped(self, x: Points, origins: Array) -> Points:
        """`Columns.snapped`, for whole rows."""
        at = np.array(self.layout.numbers, int)
        return x.at[:, at].set(self._given.snapped(x[:, at], origins[at]))

    def within_reach(self, x: Points) -> Points:
        """The nearest points at which the features still have a slope."""
        for vector, columns in zip(self.vectors, self.layout.vectors, strict=True):
            x = x.at[:, np.array(columns)].set(vector.within_reach(_taken(x, columns)))
        at = np.array(self.layout.numbers, int)
        return x.at[:, at].set(self._given.within_reach(x[:, at]))

    @property
    def _given(self) -> Columns:
        """Without the stand-ins."""
        return self.columns.first(len(self.layout.numbers))

    def _scaled(self, values: Array, x: Points) -> Values:
        pairs = zip(self.vectors, self.layout.vectors, strict=True)
        rotated = tuple(vector.rotated(vector.coordinates(_taken(x, at))) for vector, at in pairs)
        values -= self.mean[:, None]
        values *= self.scale[:, None]
        return Values.of(values, rotated, self.layout)


def _long(layout: Layout, vectors: tuple[Vector, ...], x: Points) -> list[tuple[Vector, Array]]:
    """Each long vector with its coordinates."""
    pairs = zip(vectors, layout.vectors, strict=True)
    return [(vector, vector.coordinates(_taken(x, at))) for vector, at in pairs if len(at) > LONG]


def _numbers(
    layout: Layout, vectors: tuple[Vector, ...], picks: tuple[Array, ...], x: Points
) -> Points:
    """The columns that have features of their own: the plain numbers, and the stand-ins."""
    numbers = [_taken(x, layout.numbers)]
    for (vector, coordinates), own in zip(_long(layout, vectors, x), picks, strict=True):
        numbers += [vector.summaries(coordinates).T, matmul(own, coordinates).T]
    return namespace(x).hstack(numbers)


def _taken(x: Array, columns: tuple[int, ...]) -> Array:
    """Neighbouring columns are sliced, which is far faster than a gather."""
    is_run = len(columns) > 0 and columns[-1] - columns[0] == len(columns) - 1
    return x[..., columns[0] : columns[-1] + 1] if is_run else x[..., np.array(columns, int)]


def _unscaled(features: RowFeatures, x: Points) -> Array:
    xp = namespace(features.mean, x)
    numbers = _numbers(features.layout, features.vectors, features.picks, x)
    columns = features.columns
    plain, normal = views = columns.views(numbers)
    curves = {kind: bumps(normal, at) for kind, at in BUMPS.items()}
    ones = xp.ones(len(plain), x.dtype)  # a product is faster than a sum

    # Each is made only if the layout has it.
    makers = {
        "slope": lambda: plain,
        "rank slope": lambda: normal,
        "flag": lambda: xp.clip(_taken(x, features.layout.flags), -1, 1).T,
        "point mass": lambda: columns.spikes(numbers),
        "step": lambda: ramps(numbers.T, columns.knots),
        "square": lambda: plain**2,
        "rank square": lambda: normal**2,
        "curve": lambda: curves["curve"],
        "wave": lambda: curves["wave"],
        "common slope": lambda: xp.sum(views, axis=1),
        "common square": lambda: xp.sum(views**2, axis=1),
        "common curve": lambda: matmul(ones, curves["curve"].reshape(len(ones), -1)),
        "contrast": lambda: matmul(features.whitening.T, plain),
        "window": lambda: features.scanned.windows(numbers.T),
        "cycle": lambda: features.scanned.cycles(plain),
    }
    kept = {kind: len(owners) for kind, owners in features.layout.blocks.items() if len(owners)}
    return xp.vstack([makers[kind]().reshape(count, x.shape[0]) for kind, count in kept.items()])


_traced_once = jax.jit(_unscaled)  # for each shape
