"""How the eager calls run pure functions. No pure function calls anything here."""

import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cache, lru_cache
from typing import Any

import jax
import numpy as np
import scipy.linalg  # noqa: F401 (it brings a pool of its own, which the controller must see)
from jax import Array
from jax.typing import DTypeLike
from threadpoolctl import ThreadpoolController

from drrkhs._util.devices import device_of, mesh_of
from drrkhs._util.module import Function
from drrkhs._util.rows import Weighted
from drrkhs._util.transforms import jit

# Of each function. Linux allows a process 65,530 memory maps, and a long table's programs take
# thousands of them.
KEPT_PROGRAMS = 10
# A GPU would add scattered values in any order, and so learn a slightly different kernel each time.
OPTIONS = {"gpu": {"xla_gpu_exclude_nondeterministic_ops": True}}
_POOLS = ThreadpoolController()
_CHANGE = threading.Condition()
_callers: list[int] = []  # the threads inside `one_blas_thread`, once for each nested call
_owners: set[int] = set()  # the one that set the limit, if any


def eagerly(function: Callable[..., Any], *args: Any, **options: Any) -> Any:
    """`function(*args, **options)` as one program, in which arrays and floats are traced."""
    call = Function.wrap(jax.tree_util.Partial(function, *args, **options))
    leaves, structure = jax.tree.flatten(call)
    program = _programs_of(function)(device_of(leaves).platform, structure, *map(np.shape, leaves))
    return jax.block_until_ready(program(call))


@cache
def _programs_of(function: Callable[..., Any]) -> Callable[..., Any]:
    """JAX keeps a program as long as its function lives, so each gets a function of its own."""
    return lru_cache(KEPT_PROGRAMS)(
        lambda platform, *_: jit(lambda call: call(), compiler_options=OPTIONS.get(platform))
    )


def on_host(tree: object = ()) -> bool:
    """Whether work on `tree` would run on one CPU, where NumPy does it without compiling."""
    return device_of(tree).platform == "cpu" and mesh_of(tree) is None


@contextmanager
def in_numpy() -> Iterator[None]:
    """For code that is written for JAX too, whose `where` computes both branches."""
    with one_blas_thread(), np.errstate(all="ignore"):
        yield


def on_rows(method: Callable[..., Any], owner: object, *rows: Any, shared: tuple = ()) -> Any:
    """`method(owner, *rows, *shared)` in NumPy, for one that treats each row separately.

    The rows are padded, so that similar counts share a program.
    """
    count = len(jax.tree.leaves(rows)[0])
    values = eagerly(method, owner, *jax.tree.map(padded, rows), *shared)
    return jax.tree.map(lambda each: np.array(each)[:count], values)


def on_samples(function: Callable[..., Any], p: Weighted, q: Weighted, **options: Any) -> Any:
    """A public pure function of two samples, which rows of no weight pad to share a program."""
    p, q = jax.tree.map(padded, (p, q))
    return eagerly(
        function, p.values, q.values, weights_p=p.weights, weights_q=q.weights,
        groups_p=p.clusters, groups_q=q.clusters, **options,
    )  # fmt: skip


def bucket(rows: int) -> int:
    """A row count to pad to, so that similar counts share a compiled program.

    The steps avoid round numbers, and get finer where padding would cost more than compiling.
    """
    size = 280
    while size < rows:
        size += size if size < 2000 else size // 4 if size < 30_000 else size // 12
    return size


def padded(array: np.ndarray, mode: Any = "constant", multiple: int = 1) -> np.ndarray:
    """`array`, with rows added up to the next bucket, and on to a multiple."""
    rows = bucket(len(array)) + -bucket(len(array)) % multiple
    return np.pad(array, [(0, rows - len(array))] + [(0, 0)] * (array.ndim - 1), mode)


def on_device(dtype: DTypeLike, *arrays: Any) -> list[Array]:
    """Arrays from the host. They are cast there, which compiles nothing."""
    return [jax.device_put(np.asarray(array, dtype)) for array in arrays]


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """For small factorisations between large products. Also a decorator.

    After each one, LAPACK's idle threads would spin on the cores that the products need. The limit
    holds for the process, and only the thread that set it can lift it. So others may join while
    that one works, and it waits for them, so that no result depends on the timing.
    """
    thread = threading.get_ident()
    with ExitStack() as on_exit:
        with _CHANGE:
            _CHANGE.wait_for(lambda: thread in _callers or _owners <= set(_callers))
            if not _owners:
                on_exit.callback(_lift, _POOLS.limit(limits=1, user_api="blas"))
                _owners.add(thread)
            _callers.append(thread)
            on_exit.callback(_leave, thread)
        yield


def _leave(thread: int) -> None:
    with _CHANGE:
        _callers.remove(thread)
        _CHANGE.notify_all()


def _lift(limit: Any) -> None:
    with _CHANGE, ExitStack() as even_if_interrupted:
        even_if_interrupted.callback(_CHANGE.notify_all)
        even_if_interrupted.callback(_owners.clear)
        even_if_interrupted.push(limit)
        _CHANGE.wait_for(lambda: not _callers)
