"""Rows spread over the devices of a mesh. The compiler partitions everything that follows."""

from collections.abc import Callable, Sequence
from functools import wraps
from typing import Any

import jax
from jax import Array, lax
from jax.sharding import AbstractMesh, AxisType, NamedSharding, PartitionSpec, reshard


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


def compiled(function: Callable[..., Any], static_argnames: Sequence[str] = ()) -> Any:
    """`jax.jit`, under which a mesh with explicit axes is partitioned like any other."""

    @wraps(function)
    def on_any_mesh(*args: Any, **settings: Any) -> Any:
        mesh = mesh_of(args)
        if mesh is None or not mesh.explicit_axes:
            return function(*args, **settings)
        automatic = mesh.update_axis_types(dict.fromkeys(mesh.explicit_axes, AxisType.Auto))
        with jax.sharding.use_abstract_mesh(automatic):
            result = function(*reshard(args, PartitionSpec()), **settings)
        longest = max(len(leaf) for leaf in jax.tree.leaves(args) if leaf.ndim)

        def typed(leaf: Array) -> Array:
            has_rows = leaf.ndim and len(leaf) >= longest and len(leaf) % mesh.size == 0
            layout = PartitionSpec(mesh.explicit_axes) if has_rows else PartitionSpec()
            return reshard(leaf, NamedSharding(mesh, layout))

        return jax.tree.map(typed, result)

    return jax.jit(on_any_mesh, static_argnames=static_argnames)
