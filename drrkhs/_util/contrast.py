"""The difference of two weighted means, and its noise if both samples have one distribution."""

from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
from jax import Array
from jaxtyping import Float

from drrkhs._util.arrays import matmul
from drrkhs._util.shapes import PerRow
from drrkhs._util.weights import kish_size

HEAVIEST_UNSEEN = 5.0  # times the heaviest row seen. Checked with benchmarks/false_alarms.py


class Contrast(NamedTuple):
    """Numbers for the rows of both samples. Each multiplies a row's value, less the common mean.

    Attributes:
        signed: Gives the difference of the means.
        common: Gives the common mean itself, from the values as they are.
        flipped: `signed`, enlarged by what the common mean takes from each group's error. With a
            random sign for each group it gives a draw of the difference's noise.
        pooled: With a random sign for each row it gives another, in which any row might have come
            from either sample. A sample that happens to lack its heavy rows looks shifted and
            quiet at once, and only the other sample's rows show how much noise it should have.
    """

    signed: PerRow
    common: PerRow
    flipped: PerRow
    pooled: PerRow

    @classmethod
    def of(
        cls, shares: Float[Array, "2 rows"], groups: Array, features: Float[Array, "rows columns"]
    ) -> Self:
        """`shares` sum to 1 over each sample's rows. The weights may depend on `features`."""
        masses = jax.ops.segment_sum(shares.T, groups, len(groups)).T
        sizes = jax.vmap(kish_size)(masses)
        common, leverages = (matmul(sizes / sizes.sum(), each) for each in (shares, masses))
        signed = shares[0] - shares[1]
        expected = sum(_expected_shares(each, features) for each in shares)
        flipped = signed / jnp.sqrt(jnp.maximum(1 - leverages[groups], 0.25))
        return cls(signed, common, flipped, jnp.sqrt(common * expected))


def _expected_shares(shares: PerRow, features: Array) -> PerRow:
    """The share that each row would have in this sample, by a ridge regression of the logarithm."""
    own = shares > 0
    logs = jnp.log(jnp.where(own, shares, 1))
    features -= jnp.mean(features, axis=0, where=own[:, None])
    design, width = jnp.where(own[:, None], features, 0), features.shape[1]
    gram = matmul(design.T, design)
    ridge = (jnp.trace(gram) / own.sum() + 1e-6) * jnp.eye(width, dtype=gram.dtype)
    slopes = jnp.linalg.solve(gram + ridge, matmul(logs - jnp.mean(logs, where=own), design))
    trend = jnp.exp(jnp.clip(matmul(features, slopes), -30, 30))
    trend *= jnp.sum(shares**2) / jnp.sum(shares * trend)
    return jnp.minimum(trend, jnp.minimum(HEAVIEST_UNSEEN * jnp.max(shares), 1))
