"""Take samples from the host to every local device, and results back from them."""

from typing import Any, TypeVar

import jax
import numpy as np
from jax import Array
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from drrkhs._core import Problem, all_rows
from drrkhs._data import Samples
from drrkhs._util import bucket, mesh_of

T = TypeVar("T")
SPREAD_ROWS = 2000  # with fewer rows in all, the devices would only wait for each other


def on_devices(samples: Samples) -> list[Array]:
    """The rows of P and of Q, and then their weights, padded with rows of no weight."""
    sides, devices = (samples.p, samples.q), jax.local_devices()
    # A user who has set a device or a mesh has decided where work runs.
    is_chosen = jax.default_device.value or not jax.sharding.get_abstract_mesh().empty
    count = 1 if is_chosen or sum(map(len, sides)) < SPREAD_ROWS else len(devices)
    layout = NamedSharding(Mesh(devices, "rows"), PartitionSpec("rows")) if count > 1 else None

    def placed(array: np.ndarray) -> Array:
        whole = np.zeros((_rows(len(array), count), *array.shape[1:]), samples.encoding.dtype)
        whole[: len(array)] = array
        return jax.device_put(whole, layout).block_until_ready()  # so that `whole` is freed

    return [*(placed(side.x) for side in sides), *(placed(side.weights) for side in sides)]


def in_problem(problem: Problem, on_p: np.ndarray, on_q: np.ndarray) -> np.ndarray:
    """Values at the samples' rows, where those stand in a problem made from `on_devices`."""
    m, n = (_rows(len(each), problem.blocks.devices) for each in (on_p, on_q))
    places, values = all_rows(m, n, problem.blocks), np.zeros(len(problem.x), on_p.dtype)
    values[places[: len(on_p)]], values[places[m : m + len(on_q)]] = on_p, on_q
    return values


def off_mesh(tree: T) -> T:
    """A copy that is tied to no device, so that users can take it to a mesh of their own.

    The rows stay where they are.
    """

    def free(leaf: Any) -> Any:
        stays = isinstance(leaf, Problem) or mesh_of(leaf) is None
        return leaf if stays else jax.device_put(np.asarray(leaf))

    return jax.tree.map(free, tree, is_leaf=lambda node: isinstance(node, Problem))


def _rows(rows: int, devices: int) -> int:
    return bucket(rows) + -bucket(rows) % devices
