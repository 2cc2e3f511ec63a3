"""For the eager calls: take rows from the host to the local devices, and results back."""

from collections.abc import Sequence
from typing import Any, TypeVar

import jax
import numpy as np
from jax import Array
from jax.sharding import Mesh, NamedSharding, PartitionSpec
from jax.typing import DTypeLike

from drrkhs._core.problem import Problem, all_rows
from drrkhs._util import mesh_of, padded

T = TypeVar("T")
SPREAD_ROWS = 2000  # with fewer rows in all, the devices would only wait for each other


def on_devices(samples: Sequence[np.ndarray], dtype: DTypeLike) -> tuple[Array, ...]:
    """The rows of P and of Q, and then their weights, padded with rows of no weight."""
    # A user who has set a device or a mesh has decided where work runs.
    is_chosen = jax.default_device.value or not jax.sharding.get_abstract_mesh().empty
    count = 1 if is_chosen or sum(map(len, samples[:2])) < SPREAD_ROWS else jax.local_device_count()
    mesh = Mesh(jax.local_devices(), "rows")
    layout = NamedSharding(mesh, PartitionSpec("rows")) if count > 1 else None

    def placed(array: np.ndarray) -> Array:
        whole = padded(array.astype(dtype, copy=False), multiple=count)
        return jax.device_put(whole, layout).block_until_ready()  # so that `whole` is freed

    return tuple(map(placed, samples))


def in_problem(problem: Problem, on_p: np.ndarray, on_q: np.ndarray) -> np.ndarray:
    """Values at the samples' rows, where those stand in a problem made from `on_devices`."""
    p, q = (padded(each, multiple=problem.blocks.devices) for each in (on_p, on_q))
    values = np.zeros(len(problem.x), on_p.dtype)
    values[all_rows(len(p), len(q), problem.blocks)] = np.r_[p, q]
    return values


def off_mesh(tree: T) -> T:
    """A copy that is tied to no device, so that users can take it to a mesh of their own.

    The rows stay where they are.
    """

    def free(leaf: Any) -> Any:
        stays = isinstance(leaf, Problem) or mesh_of(leaf) is None
        return leaf if stays else jax.device_put(np.asarray(leaf))

    return jax.tree.map(free, tree, is_leaf=lambda node: isinstance(node, Problem))
