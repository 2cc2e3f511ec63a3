"""Work on rows a block at a time, so that no rows × centres matrix has to exist at once."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.typing import DTypeLike

from drrkhs._util.devices import block_bytes, device_count, varying
from drrkhs._util.shapes import Points

LEAST_ROW_BYTES = 2048  # even on few centres, a row has a kernel's features and a score for each λ


@dataclass(frozen=True)
class Blocks:
    """`count` blocks, each with `size` rows from every device, so that no row has to move."""

    devices: int
    count: int
    size: int

    @classmethod
    def of(
        cls, rows: int, width: int, dtype: DTypeLike, devices: int, memory: int | None = None
    ) -> Self:
        """Equal blocks for a rows × width matrix. They may need a few rows of padding."""
        if jax.export.is_symbolic_dim(rows):
            return cls(1, 1, rows + 1)  # the idle row stands in for any centres that are lacking
        own, row_bytes = -(-rows // devices), width * jnp.dtype(dtype).itemsize
        largest = max(block_bytes() // max(row_bytes, LEAST_ROW_BYTES), min(width, 2048))
        if memory is not None:
            largest = max(1, min(largest, memory // row_bytes))
        count = max(1, -(-own // largest))
        return cls(devices, count, -(-own // count))

    @property
    def rows(self) -> int:
        return self.devices * self.count * self.size

    def stack(self, rows: Array) -> Array:
        """The rows, with a new first axis over the blocks."""
        grid = rows.reshape(self.devices, self.count, self.size, *rows.shape[1:])
        return grid.swapaxes(0, 1).reshape(self.count, -1, *rows.shape[1:])

    def unstack(self, blocks: Array) -> Array:
        grid = blocks.reshape(self.count, self.devices, self.size, *blocks.shape[2:])
        return grid.swapaxes(0, 1).reshape(self.rows, *blocks.shape[2:])

    def map(self, function: Callable[..., Array], *rows: Array) -> Array:
        """`function(index of the block, *rows)`, for one that treats each row separately."""
        if self.count == 1:
            return function(0, *rows)
        # Without the checkpoint, a gradient would keep every block.
        return self.unstack(
            lax.map(jax.checkpoint(lambda part: function(*part)), self._parts(rows))
        )

    def sum(self, function: Callable[..., Any], *rows: Array) -> Any:
        """`function(index of the block, *rows)`, for one that sums over the rows."""
        if self.count == 1:
            return function(0, *rows)
        parts, term = self._parts(rows), jax.checkpoint(function)
        shapes = jax.eval_shape(term, *(part[0] for part in parts))
        zeros = jax.tree.map(lambda like: jnp.zeros(like.shape, like.dtype), shapes)
        return lax.scan(
            lambda total, part: (jax.tree.map(jnp.add, total, term(*part)), None),
            varying(zeros, rows),
            parts,
        )[0]

    def _parts(self, rows: tuple[Array, ...]) -> tuple[Array, ...]:
        return jnp.arange(self.count), *map(self.stack, rows)


def map_rows(function: Callable[[Array], Array], x: Points, width: int) -> Array:
    """`function(x)`, for a function that makes a rows × width matrix on its way."""
    blocks = Blocks.of(x.shape[0], width, x.dtype, device_count(x))
    if blocks.count == 1:
        return function(x)
    # Each device pads its own rows, if they are divided evenly.
    groups = x.reshape(blocks.devices if x.shape[0] % blocks.devices == 0 else 1, -1, x.shape[1])
    own = groups.shape[1]
    filled = jnp.pad(groups, ((0, 0), (0, blocks.rows // len(groups) - own), (0, 0)), "edge")
    values = blocks.map(lambda _, rows: function(rows), filled.reshape(blocks.rows, -1))
    tail = values.shape[1:]
    return values.reshape(len(groups), -1, *tail)[:, :own].reshape(-1, *tail)
