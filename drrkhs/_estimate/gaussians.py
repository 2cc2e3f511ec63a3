"""A Gaussian beside each sample. Between the two, the ratio is known in closed form."""

from typing import Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Float
from scipy import linalg, special
from scipy.interpolate import make_interp_spline

from drrkhs._data import Sample, Samples
from drrkhs._estimate.tuning import layout_of
from drrkhs._util import (
    Pytree,
    compiled,
    interpolate,
    kish_size,
    map_rows,
    matmul,
    on_device,
    padded,
    static,
)
from drrkhs._util.shapes import Numbers, PerRow, Points

SCORES = np.linspace(-3, 3, 25)  # of the knots of a column's warp
WARP_ROWS = 2000  # of each sample
WARP_GAIN = 2.0  # how many times closer to normal a warp must bring a column


class Gaussians(Pytree):
    """The Gaussians of P and of Q, over the numeric columns after an increasing warp of each.

    Attributes:
        numbers: Those columns. The others have one distribution beside both samples.
        knots, warped: The warps, as points to interpolate.
        means, whitenings: (warped row − mean) @ whitening is standard normal. It is triangular.
        sizes: The effective number of rows behind each Gaussian.
    """

    numbers: tuple[int, ...] = static()
    knots: Float[Array, "numbers knots"]
    warped: Float[Array, "numbers knots"]
    means: Float[Array, "2 numbers"]
    whitenings: Float[Array, "2 numbers numbers"]
    sizes: Float[Array, "2"]

    @classmethod
    def of(cls, samples: Samples) -> Self:
        numbers, sides = layout_of(samples.encoding).numbers, (samples.p, samples.q)
        columns = [side.x[:, list(numbers)].astype(float) for side in sides]
        knots, warped = _warps([x[:: 1 + len(x) // WARP_ROWS] for x in columns])
        moments = [
            _moments(_on_host(x, knots, warped), side.weights)
            for x, side in zip(columns, sides, strict=True)
        ]
        arrays = knots, warped, *zip(*moments, strict=True)
        return cls(numbers, *on_device(samples.encoding.dtype, *arrays))

    def log_ratio(self, x: Points) -> PerRow:
        squares = _squared_radii(self, x)
        volumes = jnp.sum(jnp.log(jnp.diagonal(self.whitenings, axis1=1, axis2=2)), axis=1)
        return volumes[0] - volumes[1] + (squares[:, 1] - squares[:, 0]) / 2

    def variance(self, x: Numbers) -> PerRow:
        """Of `log_ratio`, from the noise in the means and the covariances."""
        return matmul(_squared_radii(self, x) ** 2 + len(self.numbers), 0.5 / self.sizes)

    def fits_the_tails(self, samples: Samples, side: int) -> bool:
        """Whether one sample has its Gaussian's kurtosis (Mardia, 1970), but for chance."""
        sample, width = (samples.p, samples.q)[side], len(self.numbers)
        squares = np.asarray(_squared_radii(self, padded(sample.x)), float)[: len(sample), side]
        second, fourth = np.average([squares, squares**2], axis=1, weights=sample.weights)
        excess = fourth / (second**2 + 1e-30) * width / (width + 2) - 1
        size = float(self.sizes[side])
        return bool(abs(excess + 2 / size) < 4 * np.sqrt(8 / (width * (width + 2) * size)))

    def blurred(self, samples: Samples, side: int, share: float, seed: int) -> Sample:
        """One sample, with that share of its variance replaced by its Gaussian's."""
        rng, sample = np.random.default_rng([seed, side]), (samples.p, samples.q)[side]
        pool = np.concatenate([samples.p.x, samples.q.x])
        x = np.where(rng.random((len(sample), 1)) < share, rng.choice(pool, len(sample)), sample.x)
        numbers, mean = list(self.numbers), np.asarray(self.means)[side]
        own = _on_host(sample.x[:, numbers], self.knots, self.warped) - mean
        noise = rng.normal(size=own.shape) @ np.linalg.inv(np.asarray(self.whitenings)[side])
        mixed = mean + np.sqrt(1 - share) * own + np.sqrt(share) * noise
        x[:, numbers] = _on_host(mixed, self.warped, self.knots)
        return Sample.of(x, sample.weights, sample.groups)


@compiled
def _squared_radii(gaussians: Gaussians, x: Points) -> Float[Array, "rows 2"]:
    def of_block(rows: Points) -> Array:
        z = interpolate(rows[:, np.array(gaussians.numbers)], gaussians.knots, gaussians.warped)
        white = jax.vmap(matmul)(z - gaussians.means[:, None], gaussians.whitenings)
        return jnp.sum(white**2, axis=2).T

    return map_rows(of_block, x, gaussians.knots.size)


def unseen_log_ratios(samples: Samples, folds: list[np.ndarray]) -> list[np.ndarray]:
    """At each row of P and of Q, from the Gaussians of the other folds. It compiles nothing."""
    x, fold_of = np.concatenate([samples.p.x, samples.q.x]), np.concatenate(folds)
    values = np.zeros(len(x))
    for fold in np.unique(fold_of):
        fitted = Gaussians.of(samples.take(*(each != fold for each in folds)))
        z = _on_host(x[fold_of == fold][:, list(fitted.numbers)], fitted.knots, fitted.warped)
        means, whitenings = np.asarray(fitted.means), np.asarray(fitted.whitenings)
        for sign, mean, whitening in zip((1, -1), means, whitenings, strict=True):
            squares = np.sum(((z - mean) @ whitening) ** 2, axis=1)
            values[fold_of == fold] += sign * (np.log(np.diag(whitening)).sum() - squares / 2)
    return np.split(values, [len(samples.p)])


def _on_host(x: np.ndarray, knots: np.ndarray | Array, values: np.ndarray | Array) -> np.ndarray:
    columns = zip(x.T, np.asarray(knots, float), np.asarray(values, float), strict=True)
    return np.transpose([make_interp_spline(at, to, k=1)(column) for column, at, to in columns])


def _warps(sides: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """Each column stays as it is, unless its pooled normal scores are far more normal."""

    def misfit(z: np.ndarray) -> np.ndarray:
        normal = special.ndtri((np.arange(len(z)) + 0.5) / len(z))
        z = np.sort(z - z.mean(axis=0), axis=0)
        return 1 + 4 / len(z) - (normal @ z) ** 2 / (normal @ normal * np.sum(z**2, axis=0) + 1e-30)

    quantiles = np.quantile(np.concatenate(sides), special.ndtr(SCORES), axis=0).T
    plain = np.broadcast_to(SCORES, quantiles.shape)
    is_smooth = np.all(np.diff(quantiles.astype(np.float32)) > 0, axis=1, keepdims=True)
    knots = np.where(is_smooth, quantiles, plain)
    before, after = (
        sum(map(misfit, each)) for each in (sides, [_on_host(x, knots, plain) for x in sides])
    )
    return np.where(np.c_[WARP_GAIN * after < before], knots, plain), plain


def _moments(z: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray, float]:
    """Correlations are shrunk, by half where there are as many columns as rows."""
    size, mean = float(kish_size(weights)), np.average(z, axis=0, weights=weights)
    covariance = (z - mean).T * (weights / weights.sum()) @ (z - mean)
    shrinkage = 1e-6 + 1 / (1 + (size / len(mean)) ** 2)
    variances = np.diag(covariance) + 1e-12 * (1 + mean**2)
    root = np.linalg.cholesky((1 - shrinkage) * covariance + np.diag(shrinkage * variances + 1e-12))
    return mean, linalg.solve_triangular(root, np.eye(len(mean)), lower=True).T, size
