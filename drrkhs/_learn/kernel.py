"""The kernel that is learnt for a table, and its features. None of those depends on the labels."""

from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple, Self

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jaxtyping import Float

from drrkhs._features import MASSES, Columns, bumps, contrast_axes, radial_profile, ramps
from drrkhs._util import Gram, Module, PerRow, Points, Scalar, cast, checks, map_rows, matmul
from drrkhs.kernels import Kernel

NARROW = 128  # numeric columns. Wider tables get coarser features, to bound the memory
BUMPS = {"curve": np.linspace(-2.4, 2.4, 5), "wave": np.linspace(-2.6, 2.6, 14)}  # normal scores
COLLINEAR = 3e-5  # a direction with less variance than this is rounding, and is not whitened
FLAG_VARIANCE = 0.25  # no block is scaled as if it had less, so that a rare flag stays small
SHOWN_SHARE = 0.02  # of the variance, for a term to be printed
SHOWN_TERMS = 8
SHOWN_FIELDS = 4
FLAT_VARIANCE = 1e-3


@dataclass(frozen=True)
class Layout:
    """Which columns are numbers and which are indicators (flags), and the variable of each.

    A variable (a field) is a column as the user knows it: a category's one-hot columns, or a number
    and the indicator of its missing values.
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


class RowFeatures(Module):
    """Centred features, scaled so that each kind has a variance of about 1 in each field."""

    layout: Layout = eqx.field(static=True)
    columns: Columns
    whitening: Array  # of the plain views; its features reveal a shift among collinear columns
    mean: Array
    scale: Array
    variance: Array  # after scaling

    @classmethod
    def of(cls, x: Points, weights: PerRow, layout: Layout) -> tuple[Self, Values]:
        """The features that suit these rows, and their values there. The weights sum to 1."""
        numbers = x[:, np.array(layout.numbers, int)]
        columns = Columns.of(numbers, weights, layout.ramps)
        whitening = numbers[:0].T
        if len(layout.blocks["contrast"]):
            plain = columns.views(numbers)[0]
            whitening = contrast_axes(matmul(plain * weights, plain.T), COLLINEAR)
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
    curves = {kind: bumps(normal, at) for kind, at in BUMPS.items()}
    ones = jnp.ones(len(plain), x.dtype)  # a product is faster than a sum
    values = {
        "slope": plain,
        "rank slope": normal,
        "flag": jnp.clip(flags, -1, 1).T,
        "point mass": columns.spikes(numbers),
        "step": ramps(numbers.T, columns.knots),
        "square": plain**2,
        "rank square": normal**2,
        **curves,
        "common slope": jnp.sum(views, axis=1),
        "common square": jnp.sum(views**2, axis=1),
        "common curve": jnp.tensordot(ones, curves["curve"], 1, precision=lax.Precision.HIGHEST),
        "contrast": matmul(whitening.T, plain),
    }
    kept = {kind: len(owners) for kind, owners in layout.blocks.items() if len(owners)}
    return jnp.vstack([values[kind].reshape(count, x.shape[0]) for kind, count in kept.items()])


def _radial(
    metrics: Array, amplitudes: Array, left: Array, left_squares: Array, right: Array
) -> list[Array]:
    """`radial_profile` for each metric, times its amplitude, as right × left.

    Every factor goes into the small operands, so that only a power is left for each entry.
    """

    def profile(metric: Array, amplitude: Scalar) -> Array:
        unit = lax.rsqrt(amplitude)
        scales = unit * metric / 4
        norms = _outer_sum(unit + matmul(scales, right**2), matmul(scales, left_squares))
        return (matmul(-2 * scales * right.T, left) + norms) ** -2

    return list(map(profile, metrics, amplitudes))


@jax.custom_jvp
def _outer_sum(first: Array, second: Array) -> Array:
    return first[:, None] + second


@_outer_sum.defjvp
def _(values: tuple[Array, Array], changes: tuple[Array, Array]) -> tuple[Array, Array]:
    """As products, since the gradient of a broadcast is a sum, which is slow on a CPU."""
    down = matmul(changes[0][:, None], jnp.ones_like(values[1])[None])
    across = matmul(jnp.ones_like(values[0])[:, None], changes[1][None])
    return _outer_sum(*values), down + across


class Scales(Module):
    """What is learnt. With the features z, the kernel is the sum of these terms and a constant.

    Attributes:
        additive: Σ_j additive_j z_j z′_j, which gives each field its own curve.
        products: (Σ_j products_j z_j z′_j)², over the smooth features.
        smooth: A row for each radial part over the smooth features: r² = Σ_j s_j (z_j − z′_j)².
        rough: The same over flags and ramps, where a radial part acts like an average of trees.
        rotation: A radial part over a few oblique directions of the plain columns.
        amplitudes: Of the products, then of each radial part in that order.
    """

    additive: Float[Array, " features"]
    products: Float[Array, " smooth"]
    smooth: Float[Array, "surfaces smooth"]
    rough: Float[Array, "rules rough"]
    rotation: Float[Array, "numbers directions"]
    amplitudes: Float[Array, " terms"]

    def gram(self, left: Values, right: Values) -> Gram:
        """Between two sets of features. The scales multiply `right`, which has fewer rows."""
        first, second = (matmul(self.rotation.T, side.plain) for side in (left, right))
        unit = jnp.ones_like(self.rotation, shape=(1, self.rotation.shape[1]))
        product, smooth, rough, oblique = jnp.split(
            self.amplitudes, np.cumsum([1, len(self.smooth), len(self.rough)])
        )
        terms = [
            matmul(self.additive * right.whole.T, left.whole),
            matmul(jnp.sqrt(product) * self.products * right.smooth.T, left.smooth) ** 2,
            *_radial(self.smooth, smooth, left.smooth, left.smooth_squares, right.smooth),
            *_radial(self.rough, rough, left.rough, left.rough_squares, right.rough),
            *_radial(unit, oblique, first, first**2, second),
        ]
        return (self.constant + sum(terms)).T

    def diagonal(self, features: Values) -> PerRow:
        """The variance at each row."""
        products = matmul(self.products, features.smooth_squares) ** 2
        interactions = self.amplitudes[0] * products + jnp.sum(self.amplitudes[1:])
        return self.constant + matmul(self.additive, features.whole**2) + interactions

    @property
    def constant(self) -> Scalar:
        """The score's mean is of the order of its spread, so it needs no scale of its own."""
        return jnp.sum(self.amplitudes) + jnp.max(self.additive)


class TableKernel(Kernel):
    """A prior covariance of the score, as `learn_kernel` returns it."""

    features: RowFeatures
    scales: Scales
    names: tuple[str, ...] = eqx.field(static=True, default=())  # of the fields

    def gram(self, xs: Points, ys: Points) -> Gram:
        kernel = cast(self, xs.dtype)
        layout = self.features.layout
        if xs.shape[1] != len(layout.fields):
            raise ValueError(
                f"kernel was learnt on {len(layout.fields)} columns, but the points have "
                f"{xs.shape[1]}. Pass the same columns."
            )
        right = kernel.features(ys)
        return map_rows(
            lambda rows: kernel.scales.gram(kernel.features(rows), right),
            xs,
            len(layout.kinds),
        )

    def terms(self) -> dict[str, float]:
        """The variance that each term gives the score, by a name in words; the largest first."""
        layout = self.features.layout
        variance = np.asarray(self.features.variance, float)
        scales = {name: np.asarray(value, float) for name, value in vars(self.scales).items()}
        names = self.names or [f"column {field}" for field in range(layout.field_count)]
        terms: dict[str, float] = {}

        def add(kind: str, owners: np.ndarray, parts: np.ndarray, total: float) -> None:
            by_field = np.bincount(owners, parts, 1)
            main = np.argsort(-by_field)[: np.sum(by_field >= 0.1 * by_field.max())]
            more = [f"{len(main) - SHOWN_FIELDS} more"] * (len(main) > SHOWN_FIELDS)
            name = f"{kind}({', '.join([names[field] for field in main[:SHOWN_FIELDS]] + more)})"
            terms[name] = terms.get(name, 0.0) + total

        for index, (kind, owners) in enumerate(layout.blocks.items()):
            parts = (scales["additive"] * variance)[layout.kinds == index]
            for field, total in enumerate(np.bincount(owners + 1, parts), -1):
                terms[f"{kind}({names[field] if field >= 0 else 'all numbers'})"] = total
        plain = layout.span("slope", "slope")
        interactions = [
            ("products", layout.smooth, scales["products"]),
            *(("surface", layout.smooth, scale) for scale in scales["smooth"]),
            *(("rules", layout.rough, scale) for scale in scales["rough"]),
            ("oblique surface", plain, np.sum(scales["rotation"] ** 2, axis=1)),
        ]
        for (kind, span, scale), size in zip(interactions, scales["amplitudes"], strict=True):
            parts = scale * variance[span]
            spread = parts.sum() ** 2 if kind == "products" else 1 - radial_profile(2 * parts.sum())
            if spread > 0:
                add(kind, layout.owners[span], parts, size * spread)
        return dict(sorted(terms.items(), key=lambda term: -term[1]))

    def __repr__(self) -> str:
        if checks.is_traced(self) or np.ndim(self.scales.additive) != 1:
            return f"TableKernel({self.features.layout.field_count} columns)"
        terms = self.terms()
        total = sum(terms.values())
        if total < FLAT_VARIANCE:
            return "TableKernel(nearly flat)"
        shares = [(name, variance / total) for name, variance in terms.items()][:SHOWN_TERMS]
        shown = [f"{share:.0%} {name}" for name, share in shares if share >= SHOWN_SHARE]
        return f"TableKernel({' + '.join(shown) or 'many small terms'})"
