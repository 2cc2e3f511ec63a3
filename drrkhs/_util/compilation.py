"""Run this package's arithmetic the same way, whatever its caller's settings and mesh."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import wraps
from typing import Any

import jax
from jax import Array
from jax.sharding import AxisType, NamedSharding, PartitionSpec, reshard

from drrkhs._util.devices import mesh_of, varying


@contextmanager
def standard_rules() -> Iterator[None]:
    """NumPy's rules of promotion, and infinity as a value like any other. Also a decorator.

    These settings only decide what raises an error, so no result depends on them.
    """
    with (
        jax.numpy_rank_promotion("allow"),
        jax.numpy_dtype_promotion("standard"),
        jax.debug_infs(False),
    ):
        yield


def compiled(function: Callable[..., Any], static_argnames: Sequence[str] = ()) -> Any:
    """`jax.jit`, under which a mesh with explicit axes is partitioned like any other.

    Static arguments are passed by keyword.
    """

    @wraps(function)
    def on_any_mesh(*args: Any, **settings: Any) -> Any:
        mesh = mesh_of(args)
        if mesh is None or not mesh.explicit_axes:
            return varying(function(*varying(args), **settings), args)
        automatic = mesh.update_axis_types(dict.fromkeys(mesh.explicit_axes, AxisType.Auto))
        with jax.sharding.use_abstract_mesh(automatic):
            result = function(*reshard(args, PartitionSpec()), **settings)
        leaves = jax.tree.leaves(args)
        longest = max((len(leaf) for leaf in leaves if leaf.ndim), default=0)
        is_spread = any(any(jax.typeof(leaf).sharding.spec) for leaf in leaves)

        def typed(leaf: Array) -> Array:
            has_rows = leaf.ndim and len(leaf) >= longest and len(leaf) % mesh.size == 0
            layout = PartitionSpec(*[mesh.explicit_axes] * bool(has_rows and is_spread))
            return reshard(leaf, NamedSharding(mesh, layout))

        return jax.tree.map(typed, result)

    return standard_rules()(jax.jit(on_any_mesh, static_argnames=static_argnames))
