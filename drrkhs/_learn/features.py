"""The features of a row on which the learnt kernel acts. None depends on the labels."""

from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jaxtyping import Float

from drrkhs._learn.columns import MASSES, Columns
from drrkhs._util import Pytree, eigh, matmul, static
from drrkhs._util.shapes import PerRow, Points

NARROW = 128  # numeric columns. Wider tables get coarser features, to bound the memory
BUMPS = {"curve": np.linspace(-2.4, 2.4, 5), "wave": np.linspace(-2.6, 2.6, 14)}  # normal scores
COLLINEAR = 3e-5  # a direction with less variance than this is rounding, and is not whitened
FLAG_VARIANCE = 0.25  # no block is scaled as if it had less, so that a rare flag stays small


@dataclass(frozen=True)
class Layout:
    """Which columns are numbers and which are 0/1 flags, and the field that each belongs to.

    A field is a column as the user knows it: a category's flags, or a number and its blanks.
    """

    numbers: tuple[int, ...]
    flags: tuple[int, ...]
    fields: tuple[int, ...]

    @classmethod
    def numeric(cls, columns: int) -> Self:
        return cls(tuple(range(columns)), (), tuple(range(columns)))

    @property
    def field_count(self) -> int:
        return max(self.fields) + 1

    @property
    def is_narrow(self) -> bool:
        return len(self.numbers) <= NARROW

    @property
    def ramps(self) -> int:
        return 20 if self.is_narrow else 6

    @cached_property
    def blocks(self) -> dict[str, np.ndarray]:
        """For each kind of feature, in order, the field of each feature; −1 for several fields."""
        numbers, flags = (np.array(self.fields)[list(part)] for part in (self.numbers, self.flags))
        several = np.full(int(len(numbers) > 1), -1)
        return {
            "slope": numbers,
            "rank slope": numbers,
            "flag": flags,
            "point mass": numbers.repeat(MASSES),
            "step": numbers.repeat(self.ramps),
            "square": numbers,
            "rank square": numbers,
            **{kind: numbers.repeat(len(at) * self.is_narrow) for kind, at in BUMPS.items()},
            "common slope": several.repeat(2),
            "common square": several.repeat(2),
            "common curve": several.repeat(len(BUMPS["curve"]) * self.is_narrow),
            "contrast": several.repeat(len(numbers) * self.is_narrow),
        }

    @cached_property
    def kinds(self) -> np.ndarray:
        """Each feature's kind, as an index into `blocks`."""
        return np.repeat(np.arange(len(self.blocks)), list(map(len, self.blocks.values())))

    @cached_property
    def owners(self) -> np.ndarray:
        """Each feature's field."""
        return np.concatenate(list(self.blocks.values()))

    def span(self, first: str, last: str) -> slice:
        """The features from one kind to another, both included."""
        start, stop = (list(self.blocks).index(kind) for kind in (first, last))
        return slice(*np.searchsorted(self.kinds, [start, stop + 1]).tolist())

    @property
    def smooth(self) -> slice:
        return self.span("slope", "flag")

    @property
    def rough(self) -> slice:
        return self.span("flag", "step")


class Values(NamedTuple):
    """The features of some rows, and the pieces of them that the kernel's terms multiply.

    Each has the rows on its last axis. They are cut once, and not at each step of an ascent.
    """

    whole: Float[Array, "features rows"]
    plain: Array
    smooth: Array
    rough: Array
    smooth_squares: Array
    rough_squares: Array

    @classmethod
    def of(cls, whole: Array, layout: Layout) -> Self:
        spans = layout.span("slope", "slope"), layout.smooth, layout.rough
        plain, smooth, rough = (whole[span] for span in spans)
        return cls(whole, plain, smooth, rough, smooth**2, rough**2)

    def at(self, rows: Array, layout: Layout) -> Self:
        return self.of(self.whole[:, rows], layout)


class RowFeatures(Pytree):
    """Centred features, scaled so that each kind has a variance of about 1 in each field."""

    layout: Layout = static()
    columns: Columns
    whitening: Array  # of the plain views; its features reveal a shift among collinear columns
    mean: Array
    scale: Array
    variance: Array  # after scaling

    @classmethod
    def of(cls, x: Points, weights: PerRow, layout: Layout) -> tuple[Self, Values]:
        """The features that suit these rows, and their values there. The weights sum to 1."""
        numbers = x[:, np.array(layout.numbers, int)]
        columns, whitening = Columns.of(numbers, weights, layout.ramps), numbers[:0].T
        if len(layout.blocks["contrast"]):
            plain = columns.views(numbers)[0]
            spectrum, axes = eigh(matmul(plain * weights, plain.T))
            whitening = axes * jnp.abs(spectrum) / (jnp.abs(spectrum) + COLLINEAR) ** 1.5
        values = _unscaled(columns, whitening, x, layout)
        mean = matmul(values, weights)
        variance = matmul((values - mean[:, None]) ** 2, weights)
        block = layout.kinds * (layout.field_count + 1) + layout.owners + 1
        totals = jax.ops.segment_sum(variance, block, block.max() + 1)[block]
        scale = lax.rsqrt(jnp.maximum(totals, FLAG_VARIANCE))
        features = cls(layout, columns, whitening, mean, scale, variance * scale**2)
        return features, features(x)

    def __call__(self, x: Points) -> Values:
        values = _unscaled(self.columns, self.whitening, x, self.layout)
        return Values.of((values - self.mean[:, None]) * self.scale[:, None], self.layout)


@partial(jax.jit, static_argnames=["layout"])  # so that it is traced once for each shape
def _unscaled(columns: Columns, whitening: Array, x: Points, layout: Layout) -> Array:
    numbers, flags = (x[:, np.array(part, int)] for part in (layout.numbers, layout.flags))
    plain, normal = views = columns.views(numbers)
    bumps = {kind: _bumps(normal, at) for kind, at in BUMPS.items()}
    ones = jnp.ones(len(plain), x.dtype)  # a product is faster than a sum
    values = {
        "slope": plain,
        "rank slope": normal,
        "flag": jnp.clip(flags, -1, 1).T,
        "point mass": columns.spikes(numbers),
        "step": columns.ramps(numbers),
        "square": plain**2,
        "rank square": normal**2,
        **bumps,
        "common slope": jnp.sum(views, axis=1),
        "common square": jnp.sum(views**2, axis=1),
        "common curve": jnp.tensordot(ones, bumps["curve"], 1, precision=lax.Precision.HIGHEST),
        "contrast": matmul(whitening.T, plain),
    }
    kept = {kind: len(owners) for kind, owners in layout.blocks.items() if len(owners)}
    return jnp.vstack([values[kind].reshape(count, x.shape[0]) for kind, count in kept.items()])


def _bumps(scores: Float[Array, "columns rows"], centers: np.ndarray) -> Array:
    distances = scores[:, None] - centers.astype(scores.dtype)[:, None]
    return jnp.exp(-((distances / float(centers[1] - centers[0])) ** 2))
