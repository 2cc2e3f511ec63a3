"""The family of a user's kernel, whose float parameters are learnt: a few scales, or a network."""

from typing import Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.flatten_util import ravel_pytree
from jaxtyping import Int

from drrkhs._core import Likelihood, laplace
from drrkhs._learn.ascent import Family, Theta
from drrkhs._util import Gram, Points, Scalar, cast
from drrkhs.kernels import Kernel

SPREAD = 3.0  # of the change in a positive parameter's logarithm, and in the amplitude's
SIGNED_SPREAD = 0.3  # of the change in any other parameter
MOST_PARAMETERS = 64  # more could memorise the rows, and are taken to be a network's
NETWORK_SPREAD = 0.5  # of the change in its weights, over the root mean square of their array
LEAST_SIZE = 0.03  # that which stands in for it in an array that starts at 0
LADDER = np.linspace(-4, 4, 17)  # powers of ten by which length scales may be wrong
RUNG_COST = 0.2  # nats for each power, so that ties go to the user's value


def is_network(kernel: Kernel) -> bool:
    return sum(map(np.size, jax.tree.leaves(kernel))) > MOST_PARAMETERS


class UserFamily(Family):
    """A user's kernel, whose float parameters θ moves. Positive ones stay positive.

    θ[0] is an amplitude, which is left to λ in the end.
    """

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
            gram = rescaled(power)(x, x[centers])
            return laplace(
                gram, centers, likelihood, jnp.zeros_like(x[:, 0])
            ).evidence - RUNG_COST * jnp.abs(power)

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
            if leaf.size > 1 and is_network(self.origin):
                size = jnp.sqrt(jnp.mean(leaf**2))
                factor = jnp.exp(NETWORK_SPREAD * change)
                shift = NETWORK_SPREAD * jnp.where(size > 0, size, LEAST_SIZE) * change
                return jnp.where(is_positive, leaf * factor, leaf + shift)
            return jnp.where(
                is_positive, leaf * jnp.exp(SPREAD * change), leaf + SIGNED_SPREAD * change
            )

        return jax.tree.map(moved, self.origin, ravel_pytree(self.origin)[1](theta[1:]))
