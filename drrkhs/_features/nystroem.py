"""Nyström features Φ = K_xc L⁻ᵀ, for L Lᵀ = K_cc (Williams and Seeger, 2001).

Then Φ Φᵀ approximates the kernel, and a function's RKHS norm is the Euclidean norm of its
coefficients. The centres c are what is elsewhere called inducing points or landmarks.
"""

from typing import Any, Self

import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.scipy.linalg import solve_triangular
from jax.typing import DTypeLike
from scipy.linalg import get_lapack_funcs

from drrkhs._features.blocks import radial_profile
from drrkhs._util import (
    Matrix,
    Module,
    Numbers,
    Scalar,
    by_products,
    matmul,
    namespace,
    one_by_one_on_a_cpu,
    standard_rules,
    varying,
)

JITTER_RETRIES = 3  # each multiplies the jitter by 4
COARSE_JITTER = 1e-4  # for features that only weigh kernels or labellings against each other


def rounding_jitter(centers: Any, dtype: DTypeLike) -> Any:
    """The least that lets so many centres be factored, duplicates among them."""
    return (centers + 30) * np.finfo(dtype).eps


def jittered(gram: Any, jitter: Any) -> Any:
    """With the diagonal raised by the factor 1 + jitter, and from 0 to 1."""
    xp = namespace(gram)
    return gram + xp.diag(xp.where(xp.diag(gram) == 0, 1, jitter * xp.diag(gram)))


def inverse_factor(gram: Any, least: Any) -> tuple[Any, Any]:
    """L⁻¹ for L Lᵀ = `gram` with a jitter of at least `least`, and that jitter.

    A factorisation that fails is tried again with more, and gives NaN in the end.
    """
    if namespace(gram) is jnp:
        return _traced_inverse_factor(gram, jnp.asarray(least, gram.dtype))
    cholesky, inverse = get_lapack_funcs(("potrf", "trtri"), [gram])
    for retries in range(JITTER_RETRIES + 1):
        jitter = least * 4**retries
        factor, failed = cholesky(jittered(gram, jitter), lower=True)
        if not failed:
            return inverse(factor, lower=True)[0], jitter
    return np.full_like(gram, np.nan), jitter


@one_by_one_on_a_cpu
@standard_rules()
def _traced_inverse_factor(gram: Matrix, least: Scalar) -> tuple[Array, Array]:
    factor, jitter = lax.while_loop(
        lambda state: jnp.isnan(state[0][-1, -1]) & (state[1] < least * 4**JITTER_RETRIES),
        lambda state: (jnp.linalg.cholesky(jittered(gram, 4 * state[1])), 4 * state[1]),
        varying((jnp.full_like(gram, jnp.nan), least / 4), gram),
    )
    return solve_triangular(factor, jnp.eye(len(gram), dtype=gram.dtype), lower=True), jitter


def nystroem_whitening(among_centers: Any) -> Any:
    """L⁻ᵀ, with no more jitter than rounding needs."""
    least = rounding_jitter(len(among_centers), among_centers.dtype)
    return inverse_factor(among_centers, least)[0].T


class RadialFeatures(Module):
    """Those of `radial_profile`, at `sharpness` times the distances between standardised rows."""

    centers: Numbers
    sharpness: float
    whitening: Numbers

    @classmethod
    def of(cls, centers: Any, sharpness: float, dtype: DTypeLike = np.float32) -> Self:
        among = radial_profile(sharpness**2 * by_products(centers, centers)[0])
        return cls(
            centers, float(sharpness), inverse_factor(among, COARSE_JITTER)[0].T.astype(dtype)
        )

    def __call__(self, x: Any) -> Any:
        squares = self.sharpness**2 * by_products(x, self.centers)[0]
        return matmul(radial_profile(squares.astype(self.whitening.dtype)), self.whitening)
