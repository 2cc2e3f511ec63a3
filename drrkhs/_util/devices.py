"""Rows spread over the devices of a mesh, and taken a block at a time on each.

The compiler partitions everything that follows, and no rows × centres matrix has to exist at once.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self, TypeVar

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.sharding import AbstractMesh, NamedSharding, PartitionSpec
from jax.typing import DTypeLike

from drrkhs._util import checks

T = TypeVar("T")
HOST_BUDGET = 2**30
CACHED_BLOCK = 2**22
LEAST_ROW_BYTES = 2048  # even on few centres, a row has a kernel's features and a score for each λ
BUDGET_STEPS = 32
BLOCKS_PER_BUDGET = 32  # a kernel makes about ten arrays of a block's size on its way


def mesh_of(tree: object) -> AbstractMesh | None:
    """The mesh that any array of `tree` is on, unless a `shard_map` has already divided it."""
    meshes = (jax.typeof(leaf).sharding.mesh for leaf in jax.tree.leaves(tree))
    return next((mesh for mesh in meshes if not mesh.empty and not mesh.manual_axes), None)


def device_count(tree: object) -> int:
    mesh = mesh_of(tree)
    return 1 if mesh is None else mesh.size


def spread(rows: Array, mesh: AbstractMesh | None) -> Array:
    """`rows`, with its first axis divided among all devices of `mesh`."""
    if mesh is None:
        return rows
    return lax.with_sharding_constraint(rows, NamedSharding(mesh, PartitionSpec(mesh.axis_names)))


def varying(tree: T, like: object = ()) -> T:
    """`tree`, typed to vary over each axis of a `shard_map` on which it or `like` does.

    A loop needs this of its first state.
    """

    def axes_of(leaf: Array) -> frozenset:
        return jax.typeof(leaf).manual_axis_type.varying

    axes = frozenset().union(*map(axes_of, jax.tree.leaves((tree, like))))
    if not axes:
        return tree
    return jax.tree.map(
        lambda leaf: lax.pcast(leaf, tuple(axes - axes_of(leaf)), to="varying"), tree
    )


def device_of(tree: object) -> Any:
    """Where work on `tree` runs: the device that an array is committed to, or else the default."""
    arrays = (leaf for leaf in jax.tree.leaves(tree) if not checks.is_traced(leaf))
    placed = next((leaf for leaf in arrays if getattr(leaf, "committed", False)), None)
    if placed is not None:
        return min(placed.sharding.addressable_devices, key=lambda device: device.id)
    default = jax.default_device.value
    return default if isinstance(default, jax.Device) else jax.local_devices(backend=default)[0]


@dataclass(frozen=True)
class Budget:
    """The bytes that a rows × centres matrix may take on one device, and those of one block."""

    whole: int = HOST_BUDGET
    block: int = CACHED_BLOCK

    @classmethod
    def of(cls, arrays: object, memory: int | None = None) -> Self:
        """A CPU wants a block to stay in its cache; an accelerator wants few, large launches."""
        stats = device_of(arrays).memory_stats() or {}  # a CPU shares its memory, and reports none
        if "bytes_limit" not in stats:
            return cls(memory or HOST_BUDGET)
        # Each budget is a program of its own. So it moves in steps, and not at all on a cluster.
        in_use = stats["bytes_in_use"] if jax.process_count() == 1 else 0
        step = stats["bytes_limit"] // BUDGET_STEPS
        free_steps = (stats["bytes_limit"] - in_use) // step
        half = step * min(max(3 * free_steps // 4, 1), BUDGET_STEPS // 2)
        whole = memory or half
        return cls(whole, max(min(whole, half) // BLOCKS_PER_BUDGET, CACHED_BLOCK))


@dataclass(frozen=True)
class Blocks:
    """`count` blocks, each with `size` rows from every device, so that no row has to move."""

    devices: int
    count: int
    size: int

    @classmethod
    def of(cls, rows: int, width: int, dtype: DTypeLike, devices: int, budget: Budget) -> Self:
        """Equal blocks for a rows × width matrix. They may need a few rows of padding."""
        if jax.export.is_symbolic_dim(rows):
            return cls(1, 1, rows + 1)  # the idle row stands in for any centres that are lacking
        own = -(-rows // devices)
        row_bytes = width * jnp.dtype(dtype).itemsize
        largest = max(budget.block // max(row_bytes, LEAST_ROW_BYTES), min(width, 2048))
        largest = max(1, min(largest, budget.whole // row_bytes))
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
        parts = self._parts(rows)
        term = jax.checkpoint(function)
        zeros = jax.tree.map(jnp.zeros_like, jax.eval_shape(term, *(part[0] for part in parts)))
        return lax.scan(
            lambda total, part: (jax.tree.map(jnp.add, total, term(*part)), None),
            varying(zeros, rows),
            parts,
        )[0]

    def _parts(self, rows: tuple[Array, ...]) -> tuple[Array, ...]:
        return jnp.arange(self.count), *map(self.stack, rows)


def map_rows(function: Callable[[Array], Array], x: Array, width: int) -> Array:
    """`function(x)`, for a function that makes a rows × width matrix on its way.

    Its blocks are small on every device, so a prediction needs no budget and exports anywhere.
    """
    budget = Budget(block=2 * CACHED_BLOCK)  # so that a fit's block is seldom divided again
    blocks = Blocks.of(x.shape[0], width, x.dtype, device_count(x), budget)
    if blocks.count == 1:
        return function(x)
    # Each device pads its own rows, if they are divided evenly.
    groups = x.reshape(blocks.devices if x.shape[0] % blocks.devices == 0 else 1, -1, x.shape[1])
    own = groups.shape[1]
    filled = jnp.pad(groups, ((0, 0), (0, blocks.rows // len(groups) - own), (0, 0)), "edge")
    values = blocks.map(lambda _, rows: function(rows), filled.reshape(blocks.rows, -1))
    tail = values.shape[1:]
    return values.reshape(len(groups), -1, *tail)[:, :own].reshape(-1, *tail)
