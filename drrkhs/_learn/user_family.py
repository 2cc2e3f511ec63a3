"""A user's kernel as a family, whose θ moves each of its float parameters."""

from typing import Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.flatten_util import ravel_pytree
from jaxtyping import Int

from drrkhs._core import Likelihood, laplace
from drrkhs._learn.ascent import Family, Theta
from drrkhs._util import cast
from drrkhs._util.shapes import Gram, Points, Scalar
from drrkhs.kernels import Kernel

SPREAD = 3.0  # of the change in a positive parameter's logarithm, and in the amplitude's
SIGNED_SPREAD = 0.3  # of the change in any other parameter
LADDER = np.linspace(-4, 4, 17)  # powers of ten by which length scales may be wrong
RUNG_COST = 0.2  # nats for each power, so that ties go to the user's value


class UserFamily(Family):
    """θ[0] is an amplitude, which is left to λ in the end. Positive parameters stay positive."""

    origin: Kernel
    rows: Array

    @classmethod
    def of(
        cls, kernel: Kernel, x: Points, likelihood: Likelihood, centers: Int[Array, " centers"]
    ) -> tuple[Self, Array]:
        """The family, and the θ to start from.

        The gradient vanishes at a length scale of the wrong magnitude, so the family is centred
        on the best of a ladder of them.
        """

        def rescaled(power: Scalar) -> Kernel:
            return jax.tree_util.tree_map_with_path(
                lambda path, leaf: leaf * 10**power if str(path[-1]) == ".scale" else leaf,
                cast(kernel, x.dtype),
            )

        def merit(power: Scalar) -> Array:
            gram, flat = rescaled(power)(x, x[centers]), jnp.zeros(len(x), x.dtype)
            return laplace(gram, centers, likelihood, flat).evidence - RUNG_COST * jnp.abs(power)

        powers = jnp.asarray(LADDER, x.dtype)
        origin = rescaled(powers[jnp.nanargmax(lax.map(merit, powers))])
        return cls(origin, x), jnp.zeros(1 + len(ravel_pytree(origin)[0]), x.dtype)

    def gram(self, theta: Theta, centers: Int[Array, " centers"]) -> Gram:
        return jnp.exp(SPREAD * theta[0]) * self.kernel(theta)(self.rows, self.rows[centers])

    def kernel(self, theta: Theta) -> Kernel:
        def moved(leaf: Array, change: Array) -> Array:
            if not jnp.issubdtype(leaf.dtype, jnp.floating):
                return leaf
            is_positive = jnp.all(leaf > 0)
            return jnp.where(
                is_positive, leaf * jnp.exp(SPREAD * change), leaf + SIGNED_SPREAD * change
            )

        return jax.tree.map(moved, self.origin, ravel_pytree(self.origin)[1](theta[1:]))
