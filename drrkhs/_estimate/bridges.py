"""A ratio as a product of steps: from P to its Gaussian, to Q's Gaussian, and on to Q.

The middle step has a closed form. Telescoping is from Rhodes, Xu and Gutmann,
"Telescoping density-ratio estimation", 2020.
"""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any, Self

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jaxtyping import Float
from scipy import optimize

from drrkhs._core import Model, evaluate, unclipped_log_ratio
from drrkhs._data import Sample, Samples
from drrkhs._features import Marginal, interpolate, inverse_factor, normal_scores
from drrkhs._stats import kish_size, moments
from drrkhs._util import Module, Numbers, PerRow, Points, matmul, namespace, replace
from drrkhs.links import Exp, Link

KNOTS = 25  # of a column's warp
WARP_ROWS = 2000  # of each sample
WARP_GAIN = 2.0  # how many times closer to normal a warp must bring a column
MOST_STEPS = 32
MOST_COLUMNS = 1000
PARTS = "kernel", "centers", "coefficients", "offset", "loss"
NONE = -1e30  # the logarithm of the share 0, kept finite for the sake of gradients
LOG_SHARES = np.log([1e-12, 0.5])


class Gaussians(Module):
    """The Gaussians of P and of Q, over the numeric columns after an increasing warp of each.

    Attributes:
        numbers: Those columns. The others have one distribution beside both samples.
        knots, warped: The warps, as points to interpolate.
        means, whitenings: (warped row − mean) @ whitening is standard normal. It is triangular.
        sizes: The effective number of rows behind each Gaussian.
    """

    numbers: tuple[int, ...] = eqx.field(static=True)
    knots: Float[Numbers, "numbers knots"]
    warped: Float[Numbers, "numbers knots"]
    means: Float[Numbers, "2 numbers"]
    whitenings: Float[Numbers, "2 numbers numbers"]
    sizes: Float[Numbers, "2"]

    @classmethod
    def of(cls, samples: Samples) -> Self:
        numbers = tuple(samples.encoding.numbers)
        columns = [side.x[:, list(numbers)] for side in samples.sides]
        warps = _warps([x[:: 1 + len(x) // WARP_ROWS] for x in columns])
        fits = [
            _gaussian(interpolate(x.astype(float), *warps), side.weights)
            for x, side in zip(columns, samples.sides, strict=True)
        ]
        arrays = *warps, *zip(*fits, strict=True)
        return cls(numbers, *(np.asarray(each, samples.encoding.dtype) for each in arrays))

    def squared_radii(self, x: Any) -> Float[Any, "2 rows"]:
        z = interpolate(x[:, np.array(self.numbers)], self.knots, self.warped)
        return (matmul(z - self.means[:, None], self.whitenings) ** 2).sum(axis=2)

    def log_ratio(self, x: Any) -> Any:
        xp = namespace(self.whitenings)
        volumes = xp.log(xp.diagonal(self.whitenings, axis1=1, axis2=2)).sum(axis=1)
        log_densities = volumes[:, None] - self.squared_radii(x) / 2
        return log_densities[0] - log_densities[1]

    def variance(self, x: np.ndarray) -> np.ndarray:
        """Of `log_ratio`, from the noise in the means and the covariances."""
        return np.asarray(matmul(0.5 / self.sizes, self.squared_radii(x) ** 2 + len(self.numbers)))

    def fits_the_tails(self, samples: Samples, side: int) -> bool:
        """Whether one sample has its Gaussian's kurtosis (Mardia, 1970), but for chance."""
        sample = samples.sides[side]
        width = len(self.numbers)
        squares = self.squared_radii(sample.x.astype(float))[side]
        second, fourth = np.average([squares, squares**2], axis=1, weights=sample.weights)
        excess = fourth / (second**2 + 1e-30) * width / (width + 2) - 1
        size = float(self.sizes[side])
        return bool(abs(excess + 2 / size) < 4 * np.sqrt(8 / (width * (width + 2) * size)))

    def blurred(self, samples: Samples, side: int, share: float, seed: int) -> Sample:
        """One sample, with that share of its variance replaced by its Gaussian's."""
        rng = np.random.default_rng([seed, side])
        sample = samples.sides[side]
        is_swapped = rng.random((len(sample), 1)) < share
        x = np.where(is_swapped, rng.choice(samples.x, len(sample)), sample.x)
        numbers = list(self.numbers)
        own = interpolate(sample.x[:, numbers].astype(float), self.knots, self.warped)
        noise = rng.normal(size=own.shape) @ np.linalg.inv(self.whitenings[side])
        mixed = np.sqrt(1 - share) * (own - self.means[side]) + np.sqrt(share) * noise
        x[:, numbers] = interpolate(self.means[side] + mixed, self.warped, self.knots)
        return Sample.of(x, sample.weights, sample.groups)


def _warps(sides: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """Each column stays as it is, unless its pooled normal scores are far more normal."""

    def misfit(z: np.ndarray) -> np.ndarray:
        """One less the statistic of Shapiro and Francia, and a little for its noise."""
        z = np.sort(z - z.mean(axis=0, dtype=float), axis=0)
        normal = normal_scores(np.arange(len(z))[:, None])[:, 0]
        return 1 + 4 / len(z) - (normal @ z) ** 2 / (normal @ normal * np.sum(z**2, axis=0) + 1e-30)

    marginal = Marginal.of(np.concatenate(sides), KNOTS)
    is_warped = WARP_GAIN * sum(misfit(marginal(x)) for x in sides) < sum(map(misfit, sides))
    plain = np.linspace(-3, 3, KNOTS)
    knots, warped = np.where(np.c_[is_warped], [marginal.knots, marginal.scores], plain)
    return knots, warped


def _gaussian(z: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray, float]:
    """Correlations are shrunk, by half where there are as many columns as rows."""
    size = float(kish_size(weights))
    mean, variances = moments(z, weights)
    covariance = (z - mean).T * (weights / weights.sum()) @ (z - mean)
    shrinkage = 1e-6 + 1 / (1 + (size / len(mean)) ** 2)
    floor = shrinkage * (variances + 1e-12 * (1 + mean**2)) + 1e-12
    return mean, inverse_factor((1 - shrinkage) * covariance + np.diag(floor), 0)[0].T, size


def chain(samples: Samples, steps: int, seed: int) -> tuple[list[Samples], Gaussians | None]:
    """The pair of samples of each step, from P's end to Q's. A direct fit has no Gaussians."""
    if steps == 1:
        return [samples], None
    if steps > MOST_STEPS:
        raise ValueError(f"bridges is {steps}. Pass at most {MOST_STEPS}; 2 is usually best.")
    if not 0 < len(samples.encoding.numbers) <= MOST_COLUMNS:
        raise ValueError(
            f"bridges is {steps}, which needs from 1 to {MOST_COLUMNS} numeric columns with more "
            "than two values. Leave it out."
        )
    if samples.p.shared is not None:
        raise ValueError(f"bridges is {steps}, but one sample is part of the other. Leave it out.")
    gaussians = Gaussians.of(samples)
    ends = []
    for side, count in enumerate([(steps + 1) // 2, steps // 2]):
        # Noise hides fine detail quickly, so the first steps add the least.
        shares = (np.arange(1, count + 1) / count) ** 2
        blurred = [gaussians.blurred(samples, side, share, seed) for share in shares]
        ends.append([samples.sides[side], *blurred])
    pairs = [*pairwise(ends[0]), *pairwise(ends[1][::-1])]
    return [Samples(p, q, samples.encoding, ()) for p, q in pairs], gaussians


class Strays(Module):
    """A share δ of P is drawn from Q's side of the bridge, and a share ε of Q from P's side.

    A bridged ratio b then becomes β = ((1 − δ) b + δ)/(1 − ε + ε b), which is below 1/ε. At the
    most likely ε its mean on the rows of Q is at most 1, as that of a true ratio is.

    Attributes:
        log_shares: log δ and log ε.
        sizes: The effective numbers of rows of P and of Q.
    """

    log_shares: Numbers
    sizes: Numbers

    @classmethod
    def of(cls, samples: Samples, log_b: np.ndarray) -> Self:
        """By maximum likelihood, from log b at the rows of each sample."""
        on_p, on_q = samples.split(log_b)
        log_shares = _log_share(-on_p, samples.p.weights), _log_share(on_q, samples.q.weights)
        sizes = kish_size(samples.p.weights), kish_size(samples.q.weights)
        return cls(*np.array([log_shares, sizes], samples.encoding.dtype))

    def __call__(self, log_b: Any) -> Any:
        """log β, on the host or under a transformation."""
        return _mixed(log_b, self.log_shares[0], self.log_shares[1])

    def limits(self, low: np.ndarray, high: np.ndarray, z: float) -> np.ndarray:
        """Of log β, from those of log b. The stray rows are Poisson counts: √count ± z/2."""
        sizes = np.asarray(self.sizes, float)
        roots = np.sqrt(sizes * np.exp(np.asarray(self.log_shares, float)))
        counts = np.maximum(roots + np.array([[-z], [z]]) / 2, 0) ** 2 * (roots > 0)
        shares = np.minimum(counts / sizes, np.exp(LOG_SHARES[1]))
        fewest, most = np.log(shares, out=np.full((2, 2), NONE), where=shares > 0)
        return np.array([_mixed(low, fewest[0], most[1]), _mixed(high, most[0], fewest[1])])


def _mixed(log_b: Any, log_delta: Any, log_epsilon: Any) -> Any:
    xp = namespace(log_b, log_delta)
    numerator = xp.logaddexp(xp.log1p(-xp.exp(log_delta)) + log_b, log_delta)
    return numerator - xp.logaddexp(xp.log1p(-xp.exp(log_epsilon)), log_epsilon + log_b)


def _log_share(log_b: np.ndarray, weights: np.ndarray) -> float:
    """The log ε that maximises Σ w log(1 − ε + ε b), which is concave in ε."""
    excess = np.expm1(np.minimum(log_b.astype(float), 50))

    def slope(log_share: float) -> float:
        return float(weights @ (excess / (1 + np.exp(log_share) * excess)))

    if slope(LOG_SHARES[0]) <= 0:
        return NONE
    return LOG_SHARES[1] if slope(LOG_SHARES[1]) >= 0 else optimize.brentq(slope, *LOG_SHARES)


class Bridged(Model):
    """The first step's model, times the others. Its score is the log-ratio, and is not clipped."""

    later: tuple[Model, ...]
    gaussians: Gaussians
    strays: Strays | None = None

    @classmethod
    def of(cls, steps: Sequence[Model], gaussians: Gaussians, strays: Strays | None = None) -> Self:
        first = {name: getattr(steps[0], name) for name in PARTS}
        return cls(**first, later=tuple(steps[1:]), gaussians=gaussians, strays=strays)

    @property
    def link(self) -> Link:
        return Exp()

    @property
    def steps(self) -> tuple[Model, ...]:
        return Model(*(getattr(self, name) for name in PARTS)), *self.later

    def _values(self, x: Points, method: str | None) -> PerRow:
        total = self.gaussians.log_ratio(x) + sum(unclipped_log_ratio(s, x) for s in self.steps)
        total = total if self.strays is None else self.strays(total)
        return self.link.ratio(total) if method == "ratio" else jnp.asarray(total)

    def limits(self, x: np.ndarray, margins: list[np.ndarray], z: float) -> np.ndarray:
        """From those of the steps. Their errors add up with the Gaussians', as if independent."""
        squares = z**2 * self.gaussians.variance(x) + np.sum(np.square(margins), axis=0)
        ends = evaluate(replace(self, strays=None), x) + np.array([[-1], [1]]) * np.sqrt(squares)
        return ends if self.strays is None else self.strays.limits(ends[0], ends[1], z)

    def __repr__(self) -> str:
        return f"<{len(self.steps)} bridged steps, of which the first is {self.steps[0]!r}>"
