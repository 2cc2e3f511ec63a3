"""Student's quantile, which JAX lacks, in a form that it can differentiate."""

import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.scipy.special import gammaln, ndtri
from jax.typing import ArrayLike

from drrkhs._util.compilation import compiled

FEW_DEGREES = 16.0  # from here on the expansion is good to four digits
NODES, WEIGHTS = np.polynomial.legendre.leggauss(48)
NEWTON_STEPS = 10


@compiled
def student_quantile(tail: ArrayLike, freedom: Array) -> Array:
    """The t that is exceeded with the probability `tail` < 1/2, for 1 degree of freedom or more."""
    tail = jnp.asarray(tail, freedom.dtype)
    few = _by_quadrature(tail, jnp.minimum(freedom, FEW_DEGREES))
    return jnp.where(freedom < FEW_DEGREES, few, _by_expansion(tail, freedom))


def _by_expansion(tail: Array, freedom: Array) -> Array:
    """Fisher's, in powers of 1/ν."""
    z = -ndtri(tail)
    polynomials = [1, 1], [5, 16, 3], [3, 19, 17, -15], [79, 776, 1482, -1920, -945]
    terms = (
        jnp.polyval(jnp.array(polynomial, z.dtype), z**2) / divisor * (1 / freedom) ** power
        for power, (polynomial, divisor) in enumerate(
            zip(polynomials, (4, 96, 384, 92160), strict=True), 1
        )
    )
    return z * (1 + sum(terms))


def _by_quadrature(tail: Array, freedom: Array) -> Array:
    """With t = √ν cot φ, the tail is ∫₀^φ sin^(ν − 1) u du / B(ν/2, 1/2).

    Its logarithm is concave in log φ, so Newton's method rises to the root from sin u ≈ u.
    """
    log_beta = gammaln(freedom / 2) + gammaln(0.5) - gammaln((freedom + 1) / 2)
    wanted = jnp.log(tail) + log_beta
    nodes, weights = jnp.asarray([(1 + NODES) / 2, WEIGHTS / 2], freedom.dtype)

    def step(_: int, log_angle: Array) -> Array:
        angle = jnp.exp(log_angle)
        shape = jnp.sin(angle[..., None] * nodes) / jnp.sin(angle)[..., None]
        mean = jnp.sum(weights * shape ** (freedom[..., None] - 1), axis=-1)
        log_integral = log_angle + (freedom - 1) * jnp.log(jnp.sin(angle)) + jnp.log(mean)
        return log_angle + (wanted - log_integral) * mean

    start = (wanted + jnp.log(freedom)) / freedom
    return jnp.sqrt(freedom) / jnp.tan(jnp.exp(lax.fori_loop(0, NEWTON_STEPS, step, start)))
