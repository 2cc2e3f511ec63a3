"""The kernel that is learnt for a table."""

from collections.abc import Callable
from itertools import pairwise
from typing import Any

import equinox as eqx
import jax
import numpy as np
from jax import Array
from jaxtyping import Float

from drrkhs._core import HostKernel
from drrkhs._features import LEADING, SUMMARIES, Rotated, radial_profile
from drrkhs._learn.features import RowFeatures, Values
from drrkhs._learn.layout import LONG
from drrkhs._learn.terms import LINEAR, QUADRATIC, RADIAL, Term, margins
from drrkhs._util import (
    Gram,
    PerRow,
    PlainModule,
    Points,
    Scalar,
    cast,
    checks,
    map_rows,
    matmul,
    namespace,
    replace,
)

SHOWN_SHARE = 0.02  # of the variance, for a term to be printed
SHOWN_TERMS = 8
SHOWN_FIELDS = 4
FLAT_VARIANCE = 1e-3
VECTOR_TERMS = "linear", "quadratic", "radial"


class Spectra(PlainModule):
    """The terms of one vector, none of which depends on how it is rotated.

    Each has a metric M, with a scale for each principal axis and one for the rest. They are zᵀMz′,
    (zᵀMz′)², and then radial parts with r² = (z − z′)ᵀM(z − z′).
    """

    metrics: Float[Array, "terms axes+1"]
    amplitudes: Float[Array, " terms"]

    def terms(self, left: Rotated, right: Rotated) -> list[Term]:
        """They share the one product that is as long as the vector."""
        rest = matmul(right.rest.T, left.rest)
        apart = (right.rest_squares[:, None] + left.rest_squares - 2 * rest).clip(min=0)
        sides = left.components, right.components, left.components**2
        powers = [LINEAR, QUADRATIC] + [RADIAL] * (len(self.amplitudes) - 2)
        return [
            Term(power, amplitude, metric, *sides, apart if power == RADIAL else rest)
            for power, amplitude, metric in zip(powers, self.amplitudes, self.metrics, strict=True)
        ]

    def diagonal(self, rows: Rotated) -> PerRow:
        squares = namespace(rows).vstack([rows.components**2, rows.rest_squares])
        linear, quadratic = matmul(self.metrics[:2], squares)
        polynomials = self.amplitudes[0] * linear + self.amplitudes[1] * quadratic**2
        return polynomials + self.amplitudes[2:].sum()


class Scales(PlainModule):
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
        return sum((term.at_rows()[0] for term in self._terms(left, right)), self.constant).T

    def linearized(
        self, left: Values, right: Values, signals: Values
    ) -> tuple[Gram, Callable[[Gram], "Scales"]]:
        """The same, and the map from a gradient in it to the gradient in these scales.

        NumPy leaves out the features that are too faint to matter, by their `signals`.
        """
        xp = namespace(self.additive, left)
        terms = self._terms(left, right)
        oblique = len(self.amplitudes)
        first_rough = oblique - len(self.rough)
        if xp is np:  # the other terms have few features, and faint products could not come back
            terms[0] = terms[0].thinned(signals.whole)
            for place in range(first_rough, oblique):
                terms[place] = terms[place].thinned(signals.rough)
        values, factors = zip(*map(Term.at_rows, terms), strict=True)

        def pull_back(gradient: Gram) -> Scales:
            pairs = zip(terms, factors, strict=True)
            of_terms = (term.gradient(gradient.T * factor) for term, factor in pairs)
            amplitudes, metrics = zip(*of_terms, strict=True)
            of_constant = margins(gradient.T)[1].sum()
            amplitudes = xp.stack(amplitudes) + of_constant
            is_largest = (self.additive == self.additive.max()).astype(gradient.dtype)
            first, second = terms[oblique].feature_gradients(gradient.T * factors[oblique])
            ends = np.cumsum([oblique + 1, *(len(each.amplitudes) for each in self.spectra)])
            return Scales(
                additive=metrics[0] + of_constant * is_largest / is_largest.sum(),
                products=metrics[1],
                smooth=xp.stack(metrics[2:first_rough]),
                rough=xp.stack(metrics[first_rough:oblique]),
                rotation=matmul(left.plain, first.T) + matmul(right.plain, second.T),
                amplitudes=amplitudes[1 : oblique + 1],
                spectra=tuple(
                    Spectra(xp.stack(metrics[a:b]), amplitudes[a:b]) for a, b in pairwise(ends)
                ),
            )

        return sum(values, self.constant).T, pull_back

    def _terms(self, left: Values, right: Values) -> list[Term]:
        """The additive one, then one for each amplitude, then those of the vectors."""
        first, second = (matmul(self.rotation.T, side.plain) for side in (left, right))
        smooth = left.smooth, right.smooth, left.smooth_squares
        rough = left.rough, right.rough, left.rough_squares
        radial: list[tuple[Any, ...]] = [
            *((metric, *smooth) for metric in self.smooth),
            *((metric, *rough) for metric in self.rough),
            (np.ones(len(first), first.dtype), first, second, first**2),
        ]
        terms = [
            Term(LINEAR, 1.0, self.additive, left.whole, right.whole),
            Term(QUADRATIC, self.amplitudes[0], self.products, *smooth),
            *(Term(RADIAL, a, *rest) for a, rest in zip(self.amplitudes[1:], radial, strict=True)),
        ]
        for spectra, *sides in zip(self.spectra, left.vectors, right.vectors, strict=True):
            terms += spectra.terms(*sides)
        return terms

    def diagonal(self, features: Values) -> PerRow:
        """The variance at each row."""
        products = matmul(self.products, features.smooth_squares) ** 2
        interactions = self.amplitudes[0] * products + self.amplitudes[1:].sum()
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
        amplitudes = self.amplitudes, *(each.amplitudes for each in self.spectra)
        return sum(each.sum() for each in amplitudes) + self.additive.max()


class TableKernel(HostKernel):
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

    def against(self, centers: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
        kernel: Any = cast(self, centers.dtype, np)
        right = kernel.features(centers)

        def table(x: np.ndarray) -> np.ndarray:
            left = kernel.features(x)
            return np.c_[kernel.scales.gram(left, right), kernel.scales.diagonal(left)]

        return table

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
        interactions = [
            ("products", layout.smooth, scales["products"]),
            *(("surface", layout.smooth, scale) for scale in scales["smooth"]),
            *(("rules", layout.rough, scale) for scale in scales["rough"]),
            ("oblique surface", layout.plain, np.sum(scales["rotation"] ** 2, axis=1)),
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
