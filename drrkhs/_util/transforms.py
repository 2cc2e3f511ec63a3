"""`jax.jit`, with one result whatever the caller's mesh and strictness."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import wraps
from typing import Any

import jax
import numpy as np
from jax import Array
from jax.sharding import AxisType, NamedSharding, PartitionSpec, reshard

from drrkhs._util import checks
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


def jit(function: Callable[..., Any], **options: Any) -> Callable[..., Any]:
    """`jax.jit`, under which a mesh with explicit axes is partitioned like any other."""

    @wraps(function)
    def on_any_mesh(*args: Any, **static: Any) -> Any:
        mesh = mesh_of(args)
        if mesh is None or not mesh.explicit_axes:
            return varying(function(*varying(args), **static), args)
        automatic = mesh.update_axis_types(dict.fromkeys(mesh.explicit_axes, AxisType.Auto))
        with jax.sharding.use_abstract_mesh(automatic):
            result = function(*reshard(args, PartitionSpec()), **static)
        leaves = jax.tree.leaves(args)
        longest = max((len(leaf) for leaf in leaves if leaf.ndim), default=0)
        is_spread = any(any(jax.typeof(leaf).sharding.spec) for leaf in leaves)

        def typed(leaf: Array) -> Array:
            has_rows = leaf.ndim and len(leaf) >= longest and len(leaf) % mesh.size == 0
            axes = [mesh.explicit_axes] if has_rows and is_spread else []
            return reshard(leaf, NamedSharding(mesh, PartitionSpec(*axes)))

        return jax.tree.map(typed, result)

    return standard_rules()(jax.jit(on_any_mesh, **options))


def numpy_or_jit(function: Callable[..., Any]) -> Callable[..., Any]:
    """For a function that is written for both: NumPy values stay in NumPy, and keep their digits.

    The first array of the arguments decides, unless any is traced.
    """
    program = jit(function)

    @wraps(function)
    def call(*args: Any) -> Any:
        if checks.is_traced(args) or isinstance(jax.tree.leaves(args)[0], jax.Array):
            return program(*args)
        with np.errstate(all="ignore"):  # as in JAX, whose `where` computes both branches
            return function(*jax.tree.map(np.asarray, args))

    return call
