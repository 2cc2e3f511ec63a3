"""A divergence from two samples, with an interval that allows for the fit's own error."""

from collections.abc import Hashable
from typing import Any, Unpack

import jax
import jax.numpy as jnp
import numpy as np
import numpy.typing as npt
from scipy.special import expit

from drrkhs._data import Data, Samples, Units
from drrkhs._estimate import FEWEST_ROWS, Gaussians, Given, Options, Overlap, Strays, cross_fit
from drrkhs._learn import Prior
from drrkhs._util import Function, Measurement, checks, kish_size, padded, sum_of_means
from drrkhs.divergences._dual import LARGEST, Phi, as_generator, dual, terms

# Set with benchmarks/divergences.py.
TERM_LIMIT = 6.0  # times √rows and the size of φ: the most that one row's term may be
HIDDEN_PARAMETERS = 9.0, 4.0  # a + b √columns: a shift of this many noise units can be missed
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
BELOW_ZERO = (
    "A divergence cannot be negative. The estimate is a lower bound plus noise, so it falls below "
    "0 when the samples are too alike to tell apart; the interval is clipped"
)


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
    # Held-out rows judge the fit, so a doubtful shift is worth a try.
    settings, folds = (
        Options(options, Prior(no_shift=-np.inf)),
        checks.count("folds", folds, minimum=2),
    )
    confidence = checks.probability("confidence", confidence)
    samples = settings.prepare(
        x_p, x_q, (weights_p, weights_q), (counts_p, counts_q), (groups_p, groups_q), FEWEST_ROWS
    )
    if settings.bridges > 1:
        settings.prior = Prior()  # between the samples, no held-out row judges a step
    held_out = cross_fit(
        samples, settings, folds, lambda fit, x: fit.band.given_kernel(fit.model, x, 1.0)
    )
    rows, results = _Rows(samples, np.hstack(held_out), 1 - 1 / folds), {}
    for name, f in generators.items():
        if settings.bridges > 1 and named[name] in ("kl", "reverse_kl"):
            side = int(named[name] == "reverse_kl")
            results[name] = _plug_in(samples, side, held_out, rows.notes, confidence)
        else:
            results[name] = rows.measure(name, f, _largest(named[name], f), confidence)
    return results if is_several else results.popitem()[1]


def _plug_in(
    samples: Samples,
    side: int,
    held_out: tuple[np.ndarray, ...],
    notes: list[str],
    confidence: float,
) -> Measurement:
    """A KL divergence as one sample's mean log-ratio. `held_out` ends in each row's limits.

    The dual form's other mean rests on rows that samples so far apart do not have.
    """
    sample, codes = (samples.p, samples.q)[side], Units.of(samples.p, samples.q).of_row
    codes = np.unique(np.split(codes, [len(samples.p)])[side], return_inverse=True)[1]
    # A fold that holds a sample's only stray rows was fitted without them.
    strays = Strays.of(samples, *(each[1:].mean(axis=0) for each in held_out))
    low, high = held_out[side][1:]
    limits = strays.limits(low, high, 1.0)
    values = (-1) ** side * strays((low + high) / 2), sample.weights, codes
    sampled = sum_of_means(jax.tree.map(padded, values))
    error = np.average(limits[1] - limits[0], weights=sample.weights) / 2  # all rows share it
    result = sampled._replace(variance=sampled.variance + error**2).measured(confidence)
    low, high = (max(float(end), 0.0) for end in result.interval)
    notes, reach = [*notes, BRIDGED], np.log(Units.of(samples.p, samples.q).sizes[1 - side])
    if high > reach and not Gaussians.of(samples).fits_the_tails(samples, 1 - side):
        # The other sample's rows bear out no log-ratio beyond the logarithm of their number.
        borne_out = np.average(np.minimum(values[0], reach - 1), weights=sample.weights)
        low, high = min(low, float(borne_out)), np.inf
        notes.append(OTHER_TAILS.format(("x_q", "x_p")[side]))
        checks.warn(notes[-1] + ".")
    return Measurement(
        float(result.value), float(result.stderr), (max(low, 0.0), high), ". ".join(notes)
    )


def _terms(phi: Function, log_ratios: np.ndarray) -> np.ndarray:
    """`dual.terms` on the host, less their values at the ratio 1."""
    values = np.asarray(terms(phi, padded(np.exp(np.r_[0, log_ratios]), "edge")), float)
    return values[:, 1 : 1 + len(log_ratios)] - values[:, :1]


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


class _Rows:
    """The held-out rows of P, then of Q, with their log-ratios and those values' errors."""

    def __init__(self, samples: Samples, held_out: np.ndarray, fitted_share: float) -> None:
        self.p, self.q = samples.p, samples.q
        self.log_ratios, low, high = held_out
        units = Units.of(self.p, self.q)
        on_p, on_q = np.split(self.log_ratios, [len(self.p)])
        self.overlaps = [Overlap.of_side(samples, on_p, on_q, side) for side in (0, 1)]
        warnings = *samples.notes, *self.overlaps[0].warnings
        self.notes = [warning.removesuffix(".") for warning in warnings]
        self.codes = (
            (None, None) if self.p.groups is None else np.split(units.of_row, [len(self.p)])
        )
        self.sizes = m, n = (
            np.array([kish_size(s.weights) for s in (self.p, self.q)]) / units.design_effect()
        )
        hidden = HIDDEN_PARAMETERS[0] + HIDDEN_PARAMETERS[1] * np.sqrt(self.p.x.shape[1])
        unseen = np.sqrt(hidden * (1 / m + 1 / n) / fitted_share)
        self.errors = np.minimum(np.hypot((high - low) / 2, unseen), 1.5)
        # Both samples estimate a mean under either, each best where it has more rows.
        pooled = np.concatenate([s.weights / s.weights.sum() for s in (self.p, self.q)])
        self.shares = np.array([pooled * expit(sign * self.log_ratios) for sign in (1, -1)])
        self.shares /= self.shares.sum(axis=1, keepdims=True)

    def measure(self, name: Hashable, phi: Function, most: float, confidence: float) -> Measurement:
        least, above, below = (float(phi(jnp.asarray(t))) for t in (1.0, 2.0, 0.5))
        size = above + 2 * below - 3 * least  # unchanged if a line is added to φ
        log_ratios = np.clip(self.log_ratios, *self._limits(phi, size))
        ratios_p, ratios_q = np.split(np.exp(log_ratios), [len(self.p)])
        sides = (ratios_p, self.p.weights, self.codes[0]), (ratios_q, self.q.weights, self.codes[1])
        sampled, gap = dual(phi, *jax.tree.map(padded, sides)), self._gap(phi, log_ratios)
        result = sampled._replace(variance=sampled.variance + gap**2 / 4).measured(confidence)

        value, stderr = min(float(result.value), most), float(result.stderr)
        margin = float(result.interval[1] - result.value)
        high = max(value, least) + margin + gap / 2
        notes = self.notes + [BELOW_ZERO] * (value < least)
        for side, overlap in enumerate(self.overlaps):
            if overlap.is_poor and not _is_bounded(phi, side):
                high = np.inf
                notes.append(UNCOVERED.format(overlap.uncovered, *("pq", "qp")[side]))
        if (share := self._tail_share(phi, size)) > HEAVY_SHARE:
            high = np.inf
            notes.append(
                f"The terms of {name if isinstance(name, str) else phi!r} have a heavy tail: "
                f"{share:.0%} of their size lies in ratios that few rows reach. So the value is "
                "only a lower bound; 'js', 'hellinger' and 'tv' do not rest on the tails"
            )
            checks.warn(notes[-1] + ".")
        if high == np.inf:  # the gap lies above the value, so a bound from below need not count it
            margin = float(sampled.measured(confidence).interval[1] - sampled.value)
        return Measurement(
            value, stderr, (max(value - margin, least), min(high, most)), ". ".join(notes)
        )

    def _limits(self, phi: Function, size: float) -> tuple[float, float]:
        """The log-ratios within which no single row can swamp a mean. Any keeps a lower bound."""
        largest = TERM_LIMIT * size * np.sqrt(self.sizes)
        tame_p, tame_q = np.abs(_terms(phi, LOG_RATIOS)) <= largest[:, None] + 1e-3
        return LOG_RATIOS[tame_p].min(), LOG_RATIOS[tame_q].max()

    def _gap(self, phi: Function, log_ratios: np.ndarray) -> float:
        """How far the bound lies below the divergence, if each log-ratio is off by its error."""
        fitted = _terms(phi, log_ratios)

        def given(true: np.ndarray) -> float:
            gain, cost = _terms(phi, true) - fitted
            return self.shares.sum(axis=0) @ (expit(true) * gain - expit(-true) * cost)

        return max((given(log_ratios - self.errors) + given(log_ratios + self.errors)) / 2, 0.0)

    def _tail_share(self, phi: Function, size: float) -> float:
        """The share of either mean's absolute terms that lies beyond its last few rows."""
        magnitudes = np.abs(_terms(phi, np.clip(self.log_ratios, -12, 12)))
        shares = []
        for sign, magnitude, share, rows in zip(
            (-1, 1), magnitudes, self.shares, self.sizes, strict=True
        ):
            order = np.argsort(-sign * self.log_ratios)
            tail = order[np.cumsum(share[order]) <= min(TAIL_ROWS / rows, 0.02)]
            shares.append(share[tail] @ magnitude[tail] / (share @ magnitude + size + 1e-12))
        return max(shares)
