"""A divergence to descend."""

import jax
import jax.numpy as jnp
from jax import Array, lax

from drrkhs._core import assemble, pool, solve
from drrkhs._util import (
    Budget,
    CheckedSamples,
    Function,
    Gram,
    PerRow,
    PerRowLike,
    Points,
    PointsLike,
    RandomKey,
    Scalar,
    as_key,
    jit,
    matmul,
    squared_distances,
    two_samples,
)
from drrkhs.divergences._estimate import Phi, as_generator, terms
from drrkhs.kernels import Kernel
from drrkhs.losses import Logistic
from drrkhs.solvers._objective import Risk, noise_level

# Set with benchmarks/generators.py, on targets other than those that it reports.
CENTERS = 64
WIDTH = 0.25  # as a share of the samples' own size
PENALTY = 64.0  # times the noise level
DIRECTIONS = 8
TRANSPORT = 0.1


def loss(
    x_p: PointsLike,
    x_q: PointsLike,
    *,
    phi: Phi = "js",
    weights_p: PerRowLike | None = None,
    weights_q: PerRowLike | None = None,
    key: RandomKey | None = None,
) -> Scalar:
    """A scalar whose descent, in either sample, brings the two together. A pure function.

    It is the logarithm of the divergence at a ratio fitted to these rows, in units of their noise,
    plus a sliced energy distance. The first sees fine detail, and the second any gap. The
    kernel's width and λ follow the samples' spreads and sizes, and carry no derivative. To
    measure a divergence, call `estimate`.

    Args:
        x_p: The numerator's sample, of shape (rows, columns) or (rows,).
        x_q: The denominator's sample, with the same columns.
        phi: As in `estimate`.
        weights_p: Weights of the rows of `x_p`, on any scale. A weight of 0 removes a row.
        weights_q: The same for `x_q`.
        key: Draws the centres and the slices. By default the draw is fixed; in many columns, a
            new key at each step sees more.

    Returns:
        The loss, or NaN if the fit failed.

    Examples:
        >>> import jax
        >>> x_p, x_q = dr.datasets.gaussians(0.0).sample(100)
        >>> bool(jax.grad(lambda shift: dr.divergences.loss(x_p + shift, x_q))(1000.0) > 0)
        True
    """
    return _loss(two_samples(x_p, x_q, weights_p, weights_q), as_generator(phi), as_key(key))


class _Cauchy(Kernel):
    """Its long tail reaches rows that have strayed. A constant is added."""

    def gram(self, xs: Points, ys: Points) -> Gram:
        return 1 + 1 / (1 + squared_distances(xs, ys) / WIDTH**2)


@jit
def _loss(samples: CheckedSamples, phi: Function, key: RandomKey) -> Scalar:
    x, risk = pool(*samples, Logistic())
    origin, unit = lax.stop_gradient(_origin_and_unit(x, risk))
    x_p, x_q = ((side.astype(x.dtype) - origin) / unit for side in samples[:2])
    x = (x - origin) / unit
    keys = jax.random.split(key)
    problem = assemble(
        (x_p, x_q, *samples[2:]), _Cauchy(), Logistic(), key=keys[0], count=min(CENTERS, len(x)),
        budget=Budget.of(samples),
    )  # fmt: skip
    noise = lax.stop_gradient(noise_level(*risk.sizes))
    gain, cost = terms(phi, solve(problem, PENALTY * noise[None])[0].model(x))
    divergence = 2 * matmul(risk.weights, jnp.where(risk.labels > 0, gain, -cost))
    energy = _sliced_energy(x, 2 * risk.weights * risk.labels, keys[1])
    # The logarithm keeps the gradient's size as the samples close in. Without it, an optimiser
    # that remembers its first, large gradients all but stops.
    return jnp.log1p(jnp.maximum(divergence + TRANSPORT * energy, 0) / noise) + energy


def _origin_and_unit(x: Points, risk: Risk) -> tuple[Array, Array]:
    """Coordinates in which the columns count alike, and a sample's radius is about 1.

    Each sample is measured about its own mean, so that a gap does not set the unit.
    """
    shares = 2 * risk.weights * jnp.stack([risk.labels > 0, risk.labels < 0])
    means = x[0] + matmul(shares, x - x[0])
    variances = matmul(
        risk.weights, (x - jnp.where(risk.labels[:, None] > 0, means[0], means[1])) ** 2
    )
    # A column that hardly varies must not be blown up to the size of the others.
    variances += 1e-4 * jnp.median(variances) + 1e-10 * (means[0] - means[1]) ** 2
    return means.mean(axis=0), jnp.sqrt(jnp.where(variances > 0, variances, 1) * x.shape[1])


def _sliced_energy(x: Points, signed_shares: PerRow, key: RandomKey) -> Scalar:
    """∫ (F_P − F_Q)², along random directions and along the gap between the means."""
    directions = jax.random.normal(key, (DIRECTIONS, x.shape[1]), x.dtype)
    directions = directions.at[0].add(1e6 * lax.stop_gradient(matmul(signed_shares, x)))
    slices = matmul(directions / jnp.linalg.norm(directions, axis=1, keepdims=True), x.T)
    order = jnp.argsort(lax.stop_gradient(slices), axis=1)
    gaps = jnp.diff(jnp.take_along_axis(slices, order, axis=1), axis=1)
    return jnp.sum(gaps * jnp.cumsum(signed_shares[order], axis=1)[:, :-1] ** 2) / DIRECTIONS
