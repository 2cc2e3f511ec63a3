"""A small residual network from a row's inputs to a score."""

from typing import Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jaxtyping import Float, Int

from drrkhs._learn.inputs import Inputs, Lookup
from drrkhs._util import Module, Numbers, PerRow, matmul

# Set with benchmarks/long_tables.py, on its calibration tables.
MEMBERS = 8
UNITS = 32
BLOCKS = 2
ENTRY_SIZE = 4
RAMP_GAINS = 0.3, 1.0, 3.0, 3.0  # the members take turns, so that some are smooth and some rough
LOOKUP_GAIN = 5.0  # times the spread of a lookup's effects
LEAST_SPREAD = 0.2  # an entry may also matter together with other columns


class Network(Module):
    """One member. With a first axis on each array, it is all of them.

    Attributes:
        log_gates: The logarithms of the factors on the inputs, which select among the columns.
        entries: What a category, or a bin of a number, stands for.
        first, from_entries, bias: The linear map to the units.
        blocks, block_biases: For each block the maps G, V and O of z + O (silu(G ẑ) ⊙ V ẑ), a
            gated unit (Shazeer, 2020), where ẑ is z over its root mean square.
        last, intercept: The linear map from ẑ to the score.
    """

    log_gates: Float[Numbers, " gates"]
    entries: Float[Numbers, "entries size"]
    first: Float[Numbers, "units inputs"]
    from_entries: Float[Numbers, "units lookups*size"]
    bias: Float[Numbers, "units 1"]
    blocks: Float[Numbers, "blocks 3 units units"]
    block_biases: Float[Numbers, "blocks 2 units 1"]
    last: Float[Numbers, " units"]
    intercept: Float[Numbers, ""]

    @classmethod
    def members(cls, inputs: Inputs, is_ramp: np.ndarray, lookups: list[Lookup], seed: int) -> Self:
        """Before training, when each gives the score 0."""
        rng = np.random.default_rng(seed)

        def normal(spread: float | np.ndarray, *shape: int) -> np.ndarray:
            return (spread * rng.normal(size=(MEMBERS, *shape))).astype(inputs.scale.dtype)

        read = len(inputs.gates) - len(lookups)
        gains = np.where(is_ramp, np.resize(RAMP_GAINS, MEMBERS)[:, None], 1)
        gains[:, list(inputs.gates[read:])] = [
            LOOKUP_GAIN * max(a.spread, LEAST_SPREAD) for a in lookups
        ]
        spread = len(is_ramp) ** -0.5
        return cls(
            log_gates=np.log(gains).astype(inputs.scale.dtype),
            entries=normal(0.01, sum(len(each.edges) + 1 for each in lookups), ENTRY_SIZE),
            first=normal(spread, UNITS, read),
            from_entries=normal(spread, UNITS, len(lookups) * ENTRY_SIZE),
            bias=normal(0, UNITS, 1),
            blocks=normal(np.c_[[1, 1, 0.3]][..., None] / UNITS**0.5, BLOCKS, 3, UNITS, UNITS),
            block_biases=normal(0, BLOCKS, 2, UNITS, 1),
            last=normal(0, UNITS),
            intercept=normal(0),
        )

    def __call__(
        self,
        gates: tuple[int, ...],
        read: Float[Array, "inputs rows"],
        entries: Int[Array, "lookups rows"],
    ) -> PerRow:
        """The score at each row."""
        on_read, on_lookups = jnp.split(jnp.exp(self.log_gates)[np.array(gates)], [len(read)])
        z = self.bias + matmul(self.first * on_read, read)
        if len(entries):
            found = self.entries[entries] * on_lookups[:, None, None]
            z += matmul(self.from_entries, found.swapaxes(1, 2).reshape(-1, read.shape[1]))
        for (gate, value, out), biases in zip(self.blocks, self.block_biases, strict=True):
            unit = _normalized(z)
            opened = jax.nn.silu(matmul(gate, unit) + biases[0])
            z += matmul(out, opened * (matmul(value, unit) + biases[1]))
        return self.intercept + matmul(self.last, _normalized(z))


def _normalized(z: Array) -> Array:
    """Without it, the products in a block make an outlying row's score explode."""
    return z * lax.rsqrt(matmul(jnp.full(len(z), 1 / len(z), z.dtype), z**2) + 1e-3)
