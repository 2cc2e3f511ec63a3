"""The prior over the kernels of a table: each log-scale is a sum of normal effects."""

import math
from collections.abc import Callable
from typing import Self

import equinox as eqx
import jax
import numpy as np
from jax import Array
from jaxtyping import Int

from drrkhs._learn.ascent import Family, Theta
from drrkhs._learn.features import RowFeatures, Values
from drrkhs._learn.kernel import Scales, TableKernel
from drrkhs._learn.layout import Layout
from drrkhs._learn.scans import Signs, patterned_pair
from drrkhs._learn.vector_prior import EFFECTS, VectorPrior
from drrkhs._util import (
    Gram,
    PerRow,
    PlainModule,
    Points,
    RandomKey,
    Scalar,
    matmul,
    namespace,
    noise_like,
    segment_sum,
    special_for,
)
from drrkhs.solvers._objective import Risk, noise_level

DIRECTIONS = 2  # of the oblique part
RADIAL_PARTS = "smooth", "rough"
SHARPEST = 1e4  # of their metrics: beyond it, the r² between two copies would be float32's rounding
RESOLVED_PAIRS = 400  # of columns: about as many products as the ascent's centres can tell apart
TYPICAL_ROWS = 500
SLOW_ORDER = 2.5  # of the waves that suit a length scale of one standard deviation
WINDOW_CENTERS = 0.1  # the share of the ascent's centres that lie in each window
POLYNOMIAL = "slope", "rank slope", "flag", "square", "rank square"


class Prior(PlainModule):
    """Means and standard deviations of log-scales. They are set with benchmarks/learner.py.

    A variance starts from `variance` and a metric's scale from `metric`; both are then divided
    among the fields. The attributes from `shift` on are the spreads of the effects.
    """

    variance: float = -8.7  # so low that a term is off until the evidence lifts it
    by_size: float = 0.8  # more rows can see a smaller term, so "off" falls as this power of them
    polynomial: float = 1.55  # how much likelier the `POLYNOMIAL` kinds are
    window: float = -1.5  # the mean for one that its scan has kept, and so has paid its way
    metric: float = -0.65
    no_shift: float = 1.7  # the log-odds of the point mass at θ = 0
    shift: float = 1.5  # shared by all variances
    kind: float = 2.4  # shared by the variances of one kind of term
    field: float = 1.3  # shared by all that acts on one field
    kind_in_field: float = 1.05
    feature: float = 0.75
    part: float = 1.25  # shared by the scales of one metric
    part_in_field: float = 1.0
    part_feature: float = 1.3
    first_variance: float = -2.75  # where the ascent starts
    first_scatter: float = 1.0  # of the parts' fields, so that each finds its own interaction
    vectors: VectorPrior = eqx.field(default_factory=VectorPrior)
    smooth_parts: int = eqx.field(static=True, default=1)
    rough_parts: int = eqx.field(static=True, default=2)


def _shapes(layout: Layout, prior: Prior) -> dict[str, tuple[int, ...]]:
    smooth, rough = (len(layout.kinds[span]) for span in (layout.smooth, layout.rough))
    return {
        "additive": (len(layout.kinds),),
        "amplitudes": (2 + prior.smooth_parts + prior.rough_parts,),
        "products": (smooth,),
        "smooth": (prior.smooth_parts, smooth),
        "rough": (prior.rough_parts, rough),
    }


def _effects(layout: Layout, prior: Prior) -> dict[str, np.ndarray]:
    """For each kind of effect, a label for each scale. Equal labels share one; −1 has none."""
    (amplitudes,) = _shapes(layout, prior)["amplitudes"]
    spans = [layout.smooth] * (1 + prior.smooth_parts) + [layout.rough] * prior.rough_parts
    owners = [layout.owners, np.full(amplitudes, -1), *(layout.owners[span] for span in spans)]
    field = np.concatenate(owners)
    part = np.repeat(np.arange(len(owners)) - 2, list(map(len, owners)))
    kind = np.concatenate(
        [
            layout.kinds,
            len(layout.blocks) + np.arange(amplitudes),
            *(layout.kinds[span] for span in spans),
        ]
    )
    own = np.arange(len(field))
    is_variance = part < 0
    return {
        "shift": np.where(is_variance, 0, -1),
        "kind": np.where(is_variance, kind, -1),
        "field": field,
        "kind_in_field": np.where(
            is_variance & (field >= 0), kind * layout.field_count + field, -1
        ),
        "feature": np.where(part == -2, own, -1),
        "part": np.where(is_variance, -1, part),
        "part_in_field": np.where(is_variance, -1, part * layout.field_count + field),
        "part_feature": np.where(is_variance, -1, own),
    }


def _toward_a_pattern(rows: Values, risk: Risk, layout: Layout, prior: Prior) -> Array:
    """The fields' effects that start a smooth part on a patterned pair, as sharp as its waves."""
    xp = namespace(rows)
    if len(layout.blocks["slope"]) < 2:
        return xp.zeros(layout.field_count, rows.whole.dtype)
    ranks = special_for(rows).ndtr(rows.whole[layout.span("rank slope", "rank slope")])
    orders = patterned_pair(ranks, Signs.of(risk))
    orders = segment_sum(orders, layout.blocks["slope"], layout.field_count)
    lift = xp.log(layout.field_count * (orders / SLOW_ORDER) ** 2) - prior.metric
    return xp.where(orders > 0, lift / prior.part_in_field, 0)


class TableFamily(Family):
    """Kernels of a table. θ holds the standardised effects, each vector's, and the directions."""

    prior: Prior
    features: RowFeatures
    rows: Values  # their features
    by_size: Scalar  # what the number of rows adds to each log-variance
    means: Array  # of the log-scales
    places: Array  # of shape (kinds of effect, scales): where each effect stands in θ
    spreads: Array  # of the same shape; 0 where a scale has no such effect
    findings: Array  # of the scans, as far as they change what θ means or where it starts

    @classmethod
    def of(
        cls, x: Points, risk: Risk, layout: Layout, prior: Prior, key: RandomKey, units: Array
    ) -> tuple[Self, Array]:
        """The family for these rows, and the θ to start from."""
        xp = namespace(x)
        features, rows = RowFeatures.of(x, risk, layout, units)
        effects = _effects(layout, prior)
        fields = layout.field_count
        is_variance = effects["shift"] == 0
        by_size = prior.by_size * xp.log(TYPICAL_ROWS * noise_level(*risk.sizes))
        level = prior.variance + by_size
        polynomials = [list(layout.blocks).index(kind) for kind in POLYNOMIAL]
        bonus = prior.polynomial * np.isin(effects["kind"], polynomials)
        varying = xp.sum(segment_sum(features.variance, layout.owners, fields) > 1e-9)
        means = xp.where(is_variance, level + bonus, prior.metric - np.log(2))
        means -= xp.log(xp.maximum(varying, 1)) * (effects["field"] >= 0)
        is_window = effects["kind"] == list(layout.blocks).index("window")
        is_found = xp.pad(features.variance > 0, (0, len(means) - len(layout.kinds)))
        means = xp.where(is_window & is_found, prior.window, means)
        means += prior.vectors.summary * (is_variance & layout.rests_on_summaries(effects["field"]))

        # Noise goes to the fields in order of their shift, so that their order cannot matter.
        shifts = matmul(rows.whole, risk.labels * risk.weights) ** 2
        by_field = segment_sum(shifts, layout.owners, fields)
        parts = 1 + prior.smooth_parts + prior.rough_parts
        noise = noise_like(x, jax.random.normal, key, (parts + DIRECTIONS) * fields)
        noise = noise.reshape(-1, fields)[:, xp.argsort(xp.argsort(-by_field, stable=True))]
        is_rough = np.arange(parts)[:, None] > prior.smooth_parts
        scatter = prior.first_scatter * noise[:parts] * is_rough
        pattern = _toward_a_pattern(rows, risk, layout, prior)
        scatter += (np.arange(parts)[:, None] == 1) * pattern
        findings = pattern, features.scanned.frequencies > 0, *map(xp.ravel, features.picks)
        # Every term starts switched on, by the likeliest effects that do so.
        lift = (prior.first_variance - level) / (prior.shift**2 + prior.kind**2)
        firsts = {"shift": lift * prior.shift, "kind": lift * prior.kind}

        # With more pairs, a few centres would favour any few columns, so their products stay alike.
        pairs = max(math.comb(len(layout.blocks["slope"]), 2), RESOLVED_PAIRS)
        freedom = np.where(effects["part"] == 0, RESOLVED_PAIRS / pairs, 1)
        freedom = np.where(is_window, 0, freedom)

        places = []
        spreads = []
        start: list[Array] = []
        for name, labelled in effects.items():
            used, place = np.unique(labelled, return_inverse=True)
            places.append(place + sum(map(len, start)))
            spreads.append(
                getattr(prior, name) * (labelled >= 0) * (1 if name == "part" else freedom)
            )
            first = scatter.ravel()[used] if name == "part_in_field" else firsts.get(name, 0)
            start.append(xp.asarray(first * (used >= 0), x.dtype))
        start += [prior.vectors.start(by_size)] * len(layout.vectors)
        start.append(noise[parts:, layout.blocks["slope"]].T.ravel())
        arrays = means.astype(x.dtype), xp.asarray(np.array(places)), xp.asarray(spreads, x.dtype)
        return cls(prior, features, rows, by_size, *arrays, xp.concat(findings)), xp.concatenate(
            start
        )

    def scales(self, theta: Theta) -> Scales:
        xp = namespace(self.means, theta)
        values = xp.exp(self.means + xp.sum(self.spreads * theta[self.places], axis=0))
        shapes = _shapes(self.features.layout, self.prior)
        numbers = len(self.features.layout.blocks["slope"])
        pieces = xp.split(values, np.cumsum([math.prod(shape) for shape in shapes.values()])[:-1])
        vectors = self.features.vectors
        ends = len(theta) - numbers * DIRECTIONS - EFFECTS * np.arange(len(vectors), -1, -1)
        _, *of_vectors, directions = xp.split(theta, ends)
        rotation = directions.reshape(numbers, DIRECTIONS)
        named = {
            name: each.reshape(shapes[name]) for name, each in zip(shapes, pieces, strict=True)
        }
        return Scales(
            **named | {name: named[name].clip(max=SHARPEST) for name in RADIAL_PARTS},
            rotation=rotation * (numbers > 1) / max(numbers, 1) ** 0.5,
            spectra=tuple(
                self.prior.vectors.spectra(effects, vector.variances, self.by_size)
                for effects, vector in zip(of_vectors, vectors, strict=True)
            ),
        )

    def gram(self, theta: Theta, centers: Int[Array, " centers"]) -> Gram:
        return self.scales(theta).gram(self.rows, self.rows.at(centers, self.features.layout))

    def linearized(
        self, theta: Theta, centers: Array, information: Scalar
    ) -> tuple[Gram, Callable[[Gram], Theta]]:
        layout = self.features.layout
        scales = self.scales(theta)
        signals = Values.of(information * self.features.variance, (), layout)
        gram, pull_back = scales.linearized(self.rows, self.rows.at(centers, layout), signals)
        return gram, lambda gradient: self._in_theta(theta, scales, pull_back(gradient))

    def _in_theta(self, theta: Theta, scales: Scales, gradient: Scales) -> Theta:
        """The chain rule through `scales`."""
        xp = namespace(theta, gradient.additive)
        in_logs = jax.tree.map(xp.multiply, scales, gradient)
        named = {name: getattr(in_logs, name) for name in _shapes(self.features.layout, self.prior)}
        named |= {name: named[name] * (getattr(scales, name) < SHARPEST) for name in RADIAL_PARTS}
        terms = self.spreads * xp.concat([each.ravel() for each in named.values()])
        numbers = len(scales.rotation)
        directions = gradient.rotation.ravel() * (numbers > 1) / max(numbers, 1) ** 0.5
        others = xp.concat([*map(self.prior.vectors.gradient, in_logs.spectra), directions])
        effects = segment_sum(terms.ravel(), self.places.ravel(), len(theta) - len(others))
        return xp.concat([effects, others])

    def kernel(self, theta: Theta) -> TableKernel:
        return TableKernel(self.features, self.scales(theta))

    def attention(self) -> PerRow:
        """Each window gets its share of the centres, however few rows it has."""
        span = self.features.layout.span("window", "window")
        shares = WINDOW_CENTERS / self.features.variance[span].clip(min=1e-9)
        return namespace(shares).log1p(matmul(shares, self.rows.whole[span] ** 2))

    def log_prior(self, theta: Theta, information: Scalar) -> tuple[Scalar, Theta]:
        """The directions are fitted and not integrated over, so they pay their Occam factor here.

        It is that of a linear model with as many slopes, under the prior variance that suits them.
        """
        xp = namespace(theta)
        layout = self.features.layout
        numbers = len(layout.blocks["slope"])
        normal, slope = super().log_prior(theta, information)
        if numbers < 2:
            return normal, slope
        at = len(layout.kinds) + _shapes(layout, self.prior)["amplitudes"][0] - 1
        spreads, places = self.spreads[:, at], self.places[:, at]
        strength = (
            information * xp.exp(self.means[at] + xp.sum(spreads * theta[places])) / numbers**2
        )
        directions = theta[-numbers * DIRECTIONS :].reshape(numbers, DIRECTIONS)
        signal = strength * xp.sum(directions**2, axis=0)
        root = xp.sqrt(signal**2 + 4 * signal + 1e-12)
        variance = (signal + root) / 2  # over the noise's
        occam = (numbers - 1) / 2 * xp.sum(variance / (1 + variance) + xp.log1p(variance))

        in_variance = (numbers - 1) / 2 * (2 + variance) / (1 + variance) ** 2
        in_signal = in_variance * (1 + (signal + 2) / root) / 2
        of_amplitude = spreads * xp.sum(in_signal * signal)
        effects = segment_sum(of_amplitude, places, len(theta) - directions.size)
        gradient = xp.concat([effects, (2 * strength * in_signal * directions).ravel()])
        return normal - occam, slope - gradient
