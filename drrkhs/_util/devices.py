"""Rows spread over the devices of a mesh. The compiler partitions everything that follows."""

from typing import TypeVar

import jax
from jax import Array, lax
from jax.sharding import AbstractMesh, NamedSharding, PartitionSpec

T = TypeVar("T")
HOST_BUDGET, HOST_BLOCK = 2**30, 2**23
BLOCKS_PER_DEVICE = 64  # a kernel makes about ten arrays of a block's size on its way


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

    if not (axes := frozenset().union(*map(axes_of, jax.tree.leaves((tree, like))))):
        return tree
    return jax.tree.map(
        lambda leaf: lax.pcast(leaf, tuple(axes - axes_of(leaf)), to="varying"), tree
    )


def is_cpu() -> bool:
    return jax.default_backend() == "cpu"


def feature_budget() -> int:
    """The bytes that a rows × centres matrix may take on one device."""
    capacity = _capacity()
    return HOST_BUDGET if capacity is None else capacity // 2


def block_bytes() -> int:
    """A CPU wants a block to stay in its cache; an accelerator wants few, large launches."""
    capacity = _capacity()
    return HOST_BLOCK if capacity is None else capacity // BLOCKS_PER_DEVICE


def _capacity() -> int | None:
    """The memory that JAX may use on an accelerator. A CPU shares its own, and reports none."""
    return (jax.local_devices()[0].memory_stats() or {}).get("bytes_limit")
