"""Run this package's arithmetic the same way, whatever its caller's settings and mesh."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import lru_cache, partial, wraps
from typing import Any

import jax
import numpy as np
from jax import Array
from jax.extend.core import get_opaque_trace_state
from jax.sharding import AxisType, NamedSharding, PartitionSpec, reshard

from drrkhs._util.devices import is_cpu, mesh_of, varying

SMALL_WORK = 2**21
# Of each function. Linux allows a process 65,530 memory maps, and one table's programs take up to
# 2000 of them, or 5000 with the newer compiler.
KEPT_PROGRAMS = 24 if jax.__version_info__ < (0, 11) else 10
QUICK_BUILD = {
    "xla_backend_optimization_level": 0,
    "xla_llvm_disable_expensive_passes": True,
    "xla_cpu_parallel_codegen_split_count": 2,
    **({"xla_cpu_use_fusion_emitters": False} if jax.__version_info__ < (0, 11) else {}),
}
with ThreadPoolExecutor(1) as _fresh:  # this thread may be importing inside a `jit`
    _UNTRACED = _fresh.submit(get_opaque_trace_state).result()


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


def _numbers_in(*args: Any) -> int:
    return sum(map(np.size, jax.tree.leaves(args)))


def compiled(
    function: Callable[..., Any],
    static_argnames: Sequence[str] = (),
    work: Callable[..., int] = _numbers_in,
) -> Any:
    """`jax.jit`, under which a mesh with explicit axes is partitioned like any other.

    Static arguments are passed by keyword. `work` maps the others to the size of the largest array
    that the function goes through. If that is small, a CPU gets a program that is quick to build.
    The choice rests on shapes alone, so that the same call always gives the same bits.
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

    def jitted(is_quick: bool) -> Any:
        own = wraps(function)(partial(on_any_mesh))  # JAX keeps a program while its function lives
        options = QUICK_BUILD if is_quick else None
        return jax.jit(own, static_argnames=static_argnames, compiler_options=options)

    inlined = jitted(False)
    program_for = lru_cache(KEPT_PROGRAMS)(lambda is_quick, *_: jitted(is_quick))

    @standard_rules()
    @wraps(function)
    def call(*args: Any, **settings: Any) -> Any:
        # Inside a transformation the function is a part of the caller's program.
        if get_opaque_trace_state() != _UNTRACED:
            return inlined(*args, **settings)
        leaves, structure = jax.tree.flatten(args)
        is_quick = is_cpu() and work(*args) <= SMALL_WORK
        program = program_for(is_quick, structure, *map(np.shape, leaves), *settings.items())
        return program(*args, **settings)

    return call
