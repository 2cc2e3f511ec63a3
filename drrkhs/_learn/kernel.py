"""The kernel that is learnt for a table."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jaxtyping import Float

from drrkhs._learn.features import RowFeatures, Values
from drrkhs._util import Pytree, cast, checks, map_rows, matmul, static
from drrkhs._util.shapes import Gram, PerRow, Points, Scalar
from drrkhs.kernels import Kernel

SHOWN_SHARE = 0.02  # of the variance, for a term to be printed
SHOWN_TERMS = 8
SHOWN_FIELDS = 4
FLAT_VARIANCE = 1e-3


def radial_profile(squared_distances: Any) -> Any:
    """The rational quadratic (1 + r²/4)⁻², a mixture of Gaussians that forgives a wrong scale."""
    return 16 / (4 + squared_distances) ** 2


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


class Scales(Pytree):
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
    names: tuple[str, ...] = static(default=())  # of the fields

    def gram(self, xs: Points, ys: Points) -> Gram:
        kernel, layout = cast(self, xs.dtype), self.features.layout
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
        layout, variance = self.features.layout, np.asarray(self.features.variance, float)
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
