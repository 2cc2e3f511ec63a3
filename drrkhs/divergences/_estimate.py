"""A divergence in its dual form, which is a difference of two means: from ratios or from rows."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import Any, Self, Unpack

import jax
import jax.numpy as jnp
import numpy as np
import numpy.typing as npt
from jax import Array
from scipy import special

from drrkhs import links
from drrkhs._data import Data, Samples
from drrkhs._estimate import Gaussians, Given, Options, Overlap, Strays, cross_fitted
from drrkhs._learn import Prior
from drrkhs._stats import Measurement, above_bound, sum_of_means
from drrkhs._util import (
    Function,
    PerRow,
    PerRowLike,
    Scalar,
    Weighted,
    checks,
    elementwise_grad,
    float_dtype,
    jit,
    nan_unless,
    on_rows,
    on_samples,
    weighted_samples,
)

Phi = str | Callable[[Array], Array]
GENERATORS = {
    "kl": lambda t: t * jnp.log(t),
    "reverse_kl": lambda t: -jnp.log(t),
    "chi2": lambda t: (t - 1) ** 2,
    "hellinger": lambda t: (jnp.sqrt(t) - 1) ** 2 / 2,
    "js": lambda t: (t * (np.log(2) - jnp.log1p(1 / t)) + np.log(2) - jnp.log1p(t)) / 2,
    "tv": lambda t: jnp.maximum(1 - t, 0),  # |t − 1|/2, less a line that cancels
}
LARGEST = {"hellinger": 1.0, "js": float(np.log(2)), "tv": 1.0}  # those of disjoint samples
# Set with benchmarks/divergences.py.
TERM_LIMIT = 6.0  # times √rows and the size of φ: the most that one row's term may be
TAIL_ROWS = 20
HEAVY_SHARE = 0.15  # of a mean, carried by the ratios beyond that many rows
LOG_RATIOS = np.linspace(-12, 12, 481)
BRIDGED = (
    "The samples were bridged. Where only one has rows, the value is an extrapolation, which takes "
    "the other to have Gaussian tails"
)
OTHER_TAILS = (
    "The samples are far apart, and {}'s tails are not Gaussian, so the divergence can be many "
    "times smaller or larger than its estimate. 'js', 'hellinger' and 'tv' do not depend on them"
)
UNCOVERED = "The value is only a lower bound, since {:.0%} of x_{} lies where x_{} has no rows"
HEAVY_TAIL = (
    "The terms of {!r} have a heavy tail: {:.0%} of their size lies in ratios that few rows reach. "
    "So the value is only a lower bound; 'js', 'hellinger' and 'tv' do not rest on the tails"
)
BELOW_ZERO = (
    "A divergence cannot be negative. The estimate is a lower bound plus noise, so it falls below "
    "0 when the samples are too alike to tell apart; the interval is clipped"
)


def as_generator(phi: Any) -> Function:
    """The function that the argument `phi=` stands for."""
    if isinstance(phi, str) and phi in GENERATORS:
        return Function.wrap(GENERATORS[phi])
    try:
        jax.eval_shape(lambda ratio: phi(ratio), 1.0)
    except TypeError as error:
        raise ValueError(
            f"phi is {phi!r}. Pass one of {', '.join(map(repr, GENERATORS))}, or a convex "
            "function of one ratio that is written with jax.numpy."
        ) from error
    return Function.wrap(phi)


def terms(phi: Function, ratios: PerRow) -> tuple[Array, Array]:
    """What a row adds if it is from P, φ′(β), and what it takes away if from Q, β φ′(β) − φ(β).

    Both are given less φ′(1), which cancels.
    """
    function = jnp.vectorize(phi)
    slope = elementwise_grad(function)
    level = slope(jnp.ones((), ratios.dtype))
    return slope(ratios) - level, ratios * slope(ratios) - function(ratios) - level


def from_ratios(
    ratios_p: PerRowLike,
    ratios_q: PerRowLike,
    *,
    phi: Phi = "kl",
    weights_p: PerRowLike | None = None,
    weights_q: PerRowLike | None = None,
    groups_p: Any = None,
    groups_q: Any = None,
    confidence: float = 0.95,
) -> Measurement:
    """mean_P[φ′(β̂)] − mean_Q[β̂ φ′(β̂) − φ(β̂)], from a ratio's values on both samples.

    A pure function. On rows that the fit has not seen it is, in expectation, a lower bound of the
    divergence. The interval is for that bound; `estimate` also allows for the gap.

    Examples:
        >>> float(dr.divergences.from_ratios([2, 2], [1, 1], phi="chi2").value)
        2.0
    """
    p, q = weighted_samples(
        {"ratios_p": ratios_p, "weights_p": weights_p, "groups_p": groups_p},
        {"ratios_q": ratios_q, "weights_q": weights_q, "groups_q": groups_q},
        signed=True,
    )
    checks.ratios("ratios_p", *p[:2])
    checks.ratios("ratios_q", *q[:2])
    return _dual(as_generator(phi), p, q, checks.probability("confidence", confidence))


@jit
def _dual(phi: Function, p: Weighted, q: Weighted, confidence: Scalar) -> Measurement:
    """Nguyen, Wainwright and Jordan (2010)."""

    def side(index: int, sample: Weighted) -> Weighted:
        ratios = jnp.asarray(sample.values, float_dtype(p.values, q.values))
        ratios = ratios if sample.weights is None else jnp.where(sample.weights == 0, 1, ratios)
        ratios = nan_unless(ratios >= 0, jnp.maximum(ratios, links.FLOOR))
        return sample._replace(values=(-1) ** index * terms(phi, ratios)[index])

    return sum_of_means(side(0, p), side(1, q)).measured(confidence)


def estimate(
    x_p: Data,
    x_q: Data,
    *,
    phi: Phi | list[Phi] | tuple[Phi, ...] | dict[Hashable, Phi] = "kl",
    weights_p: npt.ArrayLike | None = None,
    weights_q: npt.ArrayLike | None = None,
    counts_p: npt.ArrayLike | None = None,
    counts_q: npt.ArrayLike | None = None,
    groups_p: npt.ArrayLike | None = None,
    groups_q: npt.ArrayLike | None = None,
    folds: int = 5,
    confidence: float = 0.95,
    **options: Unpack[Given],
) -> Any:
    """Estimate D_φ(P‖Q) = E_Q[φ(dP/dQ)], in nats, by the dual form on cross-fitted ratios.

    Args:
        x_p: The sample of P.
        x_q: The sample of Q.
        phi: "kl", "reverse_kl", "chi2", "hellinger", "js", "tv", or a convex JAX function of one
            ratio. A list or a dict of these shares one fit.
        weights_p, weights_q, counts_p, counts_q, groups_p, groups_q: As in `drrkhs.estimate`.
        folds: The folds of cross-fitting.
        confidence: The interval's level.
        **options: Those of `drrkhs.estimate`.

    Returns:
        A `Measurement`. Where the rows give only a lower bound, its interval is open above, and it
        prints as "at least". For several φ, a dict of them: by the list's items or the dict's keys.

    Warns:
        FitWarning: If a few extreme ratios decide the result, or the samples overlap too little.

    Examples:
        >>> js = dr.divergences.estimate(*dr.datasets.gaussians(1.0).sample(200), phi="js")
    """
    is_several = isinstance(phi, list | tuple | dict)
    several: Any = phi if is_several else [phi]
    named = several if isinstance(several, dict) else {each: each for each in several}
    generators = {name: _convex(as_generator(function)) for name, function in named.items()}
    confidence = checks.probability("confidence", confidence)
    settings = Options(options)
    samples = settings.prepare(
        x_p, x_q, (weights_p, weights_q), (counts_p, counts_q), (groups_p, groups_q),
        signed=settings.bridges == 1,
    )  # fmt: skip
    rows = HeldOut.of(samples, settings, folds, confidence)
    checks.warn(*rows.overlaps[0].warnings)
    results = {
        name: rows.plug_in(int(named[name] == "reverse_kl"))
        if settings.bridges > 1 and named[name] in ("kl", "reverse_kl")
        else rows.dual(name, generator, _largest(named[name], generator))
        for name, generator in generators.items()
    }
    return results if is_several else results.popitem()[1]


def _terms(phi: Function, log_ratios: Any) -> np.ndarray:
    """`terms` on the host, less their values at the ratio 1."""
    values = np.array(on_rows(terms, phi, np.exp(np.r_[0, log_ratios])), float)
    return values[:, 1:] - values[:, :1]


def _convex(phi: Function) -> Function:
    slopes = _terms(phi, LOG_RATIOS[np.abs(LOG_RATIOS) < 4])[0]
    if not np.all(np.diff(slopes) >= -1e-4 * (1 + np.abs(slopes[1:]))):
        raise ValueError(
            f"phi, {phi!r}, is not convex and finite on positive ratios. Check its sign."
        )
    return phi


def _largest(given: Phi, phi: Function) -> float:
    """The divergence of disjoint samples, φ(0) + φ′(∞), or infinity."""
    if isinstance(given, str):
        return LARGEST.get(given, np.inf)
    if not (_is_bounded(phi, 0) and _is_bounded(phi, 1)):
        return np.inf
    gains, costs = _terms(phi, np.array([27.0, -27.0]))
    return float(gains[0] - costs[1] + phi(jnp.ones(())))


def _is_bounded(phi: Function, side: int) -> bool:
    """Whether a row of P (side 0) or of Q adds a finite term where the other sample has no mass."""
    near, far = _terms(phi, (-1) ** side * np.array([20.0, 27.0]))[side]
    return bool(abs(far - near) <= 1e-3 * abs(far))


@dataclass
class HeldOut:
    """The out-of-fold log-ratios of P and then of Q, with their limits at one standard error."""

    samples: Samples
    confidence: float
    log_ratios: np.ndarray
    low: np.ndarray
    high: np.ndarray

    @classmethod
    def of(cls, samples: Samples, options: Options, folds: int, confidence: float) -> Self:
        if options.bridges == 1:  # held-out rows judge the fit, so a doubtful shift is worth a try
            options.prior = Prior(no_shift=-np.inf)
        values = cross_fitted(
            samples, options, folds, lambda fit, x: np.c_[fit.log_ratio(x), fit.limits(x, 1.0).T]
        )
        return cls(samples, confidence, *values.T)

    def __post_init__(self) -> None:
        self.overlaps = Overlap.of_both(self.samples, self.log_ratios)
        warnings = *self.samples.notes, *self.overlaps[0].warnings
        self.notes = [warning.removesuffix(".") for warning in warnings]
        # Both samples estimate a mean under either, each best where it has more rows.
        shares = self.samples.shares * special.expit([self.log_ratios, -self.log_ratios])
        self.shares = shares / shares.sum(axis=1, keepdims=True)

    def dual(self, name: Hashable, phi: Function, most: float) -> Measurement:
        least, above, below = (float(phi(jnp.asarray(t))) for t in (1.0, 2.0, 0.5))
        size = above + 2 * below - 3 * least  # unchanged if a line is added to φ
        log_ratios = np.clip(self.log_ratios, *self._truncation(phi, size))
        sides = self.samples.weighted(np.exp(log_ratios))
        bound = on_samples(from_ratios, *sides, phi=phi, confidence=self.confidence)
        low, high = above_bound(bound, self.gap(phi, log_ratios), self.confidence, least)

        notes = self.notes + ([BELOW_ZERO] if float(bound.value) < least else [])
        for side, overlap in enumerate(self.overlaps):
            if overlap.is_poor and not _is_bounded(phi, side):
                high = np.inf
                notes.append(UNCOVERED.format(overlap.uncovered, *("pq", "qp")[side]))
        share = self._tail_share(phi, size)
        if share > HEAVY_SHARE:
            high = np.inf
            notes.append(HEAVY_TAIL.format(name if isinstance(name, str) else phi, share))
            checks.warn(notes[-1] + ".")
        value, low, high = np.minimum([float(bound.value), low, high], most).tolist()
        return Measurement(value, float(bound.stderr), (low, high), ". ".join(notes))

    def plug_in(self, side: int) -> Measurement:
        """A bridged KL divergence, as one sample's mean log-ratio.

        The dual form's other mean rests on rows that samples so far apart do not have.
        """
        # A fold that holds a sample's only stray rows was fitted without them.
        middle = (self.low + self.high) / 2
        strays = Strays.of(self.samples, middle)
        own = self.samples.weighted((-1) ** side * strays(middle))[side]
        errors = np.diff(strays.limits(self.low, self.high, 1.0), axis=0)[0] / 2
        shared = np.average(self.samples.split(errors)[side], weights=own.weights)
        sampled = sum_of_means(own)
        result = sampled._replace(variance=sampled.variance + shared**2).measured(self.confidence)

        low, high = result.interval
        notes = [*self.notes, BRIDGED]
        reach = np.log(self.samples.clusters.sizes[1 - side])
        if high > reach and not Gaussians.of(self.samples).fits_the_tails(self.samples, 1 - side):
            # The other sample's rows bear out no log-ratio beyond the logarithm of their number.
            low = min(low, np.average(np.minimum(own.values, reach - 1), weights=own.weights))
            high = np.inf
            notes.append(OTHER_TAILS.format(("x_q", "x_p")[side]))
            checks.warn(notes[-1] + ".")
        low, high = np.maximum([low, high], 0).tolist()
        return Measurement(float(result.value), float(result.stderr), (low, high), ". ".join(notes))

    def _truncation(self, phi: Function, size: float) -> tuple[float, float]:
        """The log-ratios within which no single row can swamp a mean. Any keeps a lower bound."""
        largest = TERM_LIMIT * size * np.sqrt(self.samples.sizes)
        tame_p, tame_q = np.abs(_terms(phi, LOG_RATIOS)) <= largest[:, None] + 1e-3
        return LOG_RATIOS[tame_p].min(), LOG_RATIOS[tame_q].max()

    def gap(self, phi: Function, log_ratios: np.ndarray) -> float:
        """D − bound = E_Q[B_φ(β, β̂)], if each log-ratio is off by its error, up or down."""
        errors = np.sqrt(np.mean(np.square([self.low, self.high] - self.log_ratios), axis=0))
        fitted = _terms(phi, log_ratios)

        def given(true: np.ndarray) -> float:
            gain, cost = _terms(phi, true) - fitted
            return self.shares.sum(axis=0) @ (
                special.expit(true) * gain - special.expit(-true) * cost
            )

        moved = np.clip([log_ratios - errors, log_ratios + errors], LOG_RATIOS[0], LOG_RATIOS[-1])
        return max(sum(map(given, moved)) / 2, 0.0)

    def _tail_share(self, phi: Function, size: float) -> float:
        """The share of either mean's absolute terms that lies beyond its last few rows."""
        magnitudes = np.abs(_terms(phi, np.clip(self.log_ratios, LOG_RATIOS[0], LOG_RATIOS[-1])))
        shares = []
        for sign, magnitude, share, rows in zip(
            (-1, 1), magnitudes, self.shares, self.samples.sizes, strict=True
        ):
            order = np.argsort(-sign * self.log_ratios)
            tail = order[np.cumsum(share[order]) <= min(TAIL_ROWS / rows, 0.02)]
            shares.append(share[tail] @ magnitude[tail] / (share @ magnitude + size + 1e-12))
        return max(shares)
