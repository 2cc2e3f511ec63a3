"""The kernel that is learnt for a table."""

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jaxtyping import Float

from drrkhs._features import LEADING, SUMMARIES, Rotated, radial_profile
from drrkhs._learn.features import RowFeatures, Values
from drrkhs._learn.layout import LONG
from drrkhs._util import (
    Gram,
    Module,
    PerRow,
    Points,
    Scalar,
    cast,
    checks,
    map_rows,
    matmul,
    replace,
)
from drrkhs.kernels import Kernel

SHOWN_SHARE = 0.02  # of the variance, for a term to be printed
SHOWN_TERMS = 8
SHOWN_FIELDS = 4
FLAT_VARIANCE = 1e-3
VECTOR_TERMS = "linear", "quadratic", "radial"


def _radial(
    metrics: Array,
    amplitudes: Array,
    left: Array,
    left_squares: Array,
    right: Array,
    apart: Array | None = None,
) -> list[Array]:
    """`radial_profile` for each metric, times its amplitude, as right × left.

    Every factor goes into the small operands, so that only a power is left for each entry. `apart`
    holds further squared distances, which a metric's last scale multiplies.
    """

    def profile(metric: Array, amplitude: Scalar) -> Array:
        unit = lax.rsqrt(amplitude)
        scales = unit * metric[: len(left)] / 4
        norms = _outer_sum(unit + matmul(scales, right**2), matmul(scales, left_squares))
        if apart is not None:
            norms += unit * metric[-1] / 4 * apart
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


class Spectra(Module):
    """The terms of one vector, none of which depends on how it is rotated.

    Each has a metric M, with a scale for each principal axis and one for the rest. They are zᵀMz′,
    (zᵀMz′)², and then radial parts with r² = (z − z′)ᵀM(z − z′).
    """

    metrics: Float[Array, "terms axes+1"]
    amplitudes: Float[Array, " terms"]

    def terms(self, left: Rotated, right: Rotated) -> list[Array]:
        """Each as right × left. They share the one product that is as long as the vector."""
        rest = matmul(right.rest.T, left.rest)
        apart = jnp.maximum(right.rest_squares[:, None] + left.rest_squares - 2 * rest, 0)

        def inner(metric: Array) -> Array:
            return matmul(metric[:-1] * right.components.T, left.components) + metric[-1] * rest

        sides = left.components, left.components**2, right.components
        return [
            inner(self.amplitudes[0] * self.metrics[0]),
            inner(jnp.sqrt(self.amplitudes[1]) * self.metrics[1]) ** 2,
            *_radial(self.metrics[2:], self.amplitudes[2:], *sides, apart),
        ]

    def diagonal(self, rows: Rotated) -> PerRow:
        linear, quadratic = matmul(
            self.metrics[:2], jnp.vstack([rows.components**2, rows.rest_squares])
        )
        polynomials = self.amplitudes[0] * linear + self.amplitudes[1] * quadratic**2
        return polynomials + jnp.sum(self.amplitudes[2:])


class Scales(Module):
    """What is learnt. With the features z, the kernel is the sum of these terms and a constant.

    Attributes:
        additive: Σ_j additive_j z_j z′_j, which gives each field its own curve.
        products: (Σ_j products_j z_j z′_j)², over the smooth features.
        smooth: A row for each radial part over the smooth features: r² = Σ_j s_j (z_j − z′_j)².
        rough: The same over flags and ramps, where a radial part acts like an average of trees.
        rotation: A radial part over a few oblique directions of the plain columns.
        amplitudes: Of the products, then of each radial part in that order.
        spectra: The terms of each vector.
    """

    additive: Float[Array, " features"]
    products: Float[Array, " smooth"]
    smooth: Float[Array, "surfaces smooth"]
    rough: Float[Array, "rules rough"]
    rotation: Float[Array, "numbers directions"]
    amplitudes: Float[Array, " terms"]
    spectra: tuple[Spectra, ...] = ()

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
        for spectra, *sides in zip(self.spectra, left.vectors, right.vectors, strict=True):
            terms += spectra.terms(*sides)
        return (self.constant + sum(terms)).T

    def diagonal(self, features: Values) -> PerRow:
        """The variance at each row."""
        products = matmul(self.products, features.smooth_squares) ** 2
        interactions = self.amplitudes[0] * products + jnp.sum(self.amplitudes[1:])
        interactions += sum(map(Spectra.diagonal, self.spectra, features.vectors))
        return self.constant + matmul(self.additive, features.whole**2) + interactions

    def times(self, factor: Scalar) -> "Scales":
        """Those of the kernel times a factor."""
        spectra = tuple(Spectra(each.metrics, factor * each.amplitudes) for each in self.spectra)
        variances = {name: factor * getattr(self, name) for name in ("additive", "amplitudes")}
        return replace(self, spectra=spectra, **variances)

    @property
    def constant(self) -> Scalar:
        """The score's mean is of the order of its spread, so it needs no scale of its own."""
        amplitudes = jnp.concat([self.amplitudes, *(each.amplitudes for each in self.spectra)])
        return jnp.sum(amplitudes) + jnp.max(self.additive)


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
            layout.width,
        )

    def terms(self) -> dict[str, float]:
        """The variance that each term gives the score, by a name in words; the largest first."""
        layout = self.features.layout
        variance = np.asarray(self.features.variance, float)
        scales = vars(jax.tree.map(lambda leaf: np.asarray(leaf, float), self.scales))
        names, vectors = self._names()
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
                name = f"{kind}({names[field] if field >= 0 else 'all numbers'})"
                terms[name] = terms.get(name, 0.0) + total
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
        for name, vector, spectra in zip(
            vectors, self.features.vectors, scales["spectra"], strict=True
        ):
            sizes = spectra.metrics * np.asarray(vector.variances, float)
            linear, quadratic, *radii = sizes.sum(axis=1)
            parts = spectra.amplitudes * [
                linear,
                quadratic**2,
                *1 - radial_profile(2 * np.r_[radii]),
            ]
            for kind, total in zip(VECTOR_TERMS, np.add.reduceat(parts, [0, 1, 2]), strict=True):
                terms[f"{kind}({name})"] = total
        return dict(sorted(terms.items(), key=lambda term: -term[1]))

    def _names(self) -> tuple[list[str], list[str]]:
        """Of the fields that have features, and of the vectors."""
        layout = self.features.layout
        given = self.names or [f"column {field}" for field in range(max(layout.fields) + 1)]
        names = [given[field] for field in layout.own_fields]
        vectors = []
        picks = iter(self.features.picks)
        for columns in layout.vectors:
            fields = [layout.fields[column] for column in columns]
            is_one = fields[0] == fields[-1]
            vectors.append(given[fields[0]] if is_one else "all numbers")
            if len(columns) > LONG:
                summaries = [*(f"component {k + 1}" for k in range(LEADING)), *SUMMARIES]
                names += [f"{summary} of {vectors[-1]}" for summary in summaries]
                picked = np.argmax(np.asarray(next(picks)), axis=1)
                names += [given[fields[at]] + f"[{at}]" * is_one for at in picked]
        return names, vectors

    def __repr__(self) -> str:
        if checks.is_traced(self) or np.ndim(self.scales.additive) != 1:
            return f"TableKernel({max(self.features.layout.fields) + 1} columns)"
        terms = self.terms()
        total = sum(terms.values())
        if total < FLAT_VARIANCE:
            return "TableKernel(nearly flat)"
        shares = [(name, variance / total) for name, variance in terms.items()][:SHOWN_TERMS]
        shown = [f"{share:.0%} {name}" for name, share in shares if share >= SHOWN_SHARE]
        return f"TableKernel({' + '.join(shown) or 'many small terms'})"
