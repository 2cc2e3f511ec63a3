"""Keep the thread pools of NumPy, SciPy and JAX from fighting over the cores."""

import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import wraps
from typing import Any

import jax
import scipy.linalg  # noqa: F401 (it brings a pool of its own, which the controller must see)
from threadpoolctl import ThreadpoolController

_POOLS, _CHANGE = ThreadpoolController(), threading.Condition()
_callers: list[int] = []  # the threads inside `one_blas_thread`, once for each nested call
_owners: set[int] = set()  # the one that set the limit, if any


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """For work on small matrices. Also a decorator.

    The limit holds for the process, and only the thread that set it can lift it. So others may join
    while that one works, and it waits for them, so that no result depends on the timing.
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


def with_serial_lapack(program: Callable[..., Any]) -> Callable[..., Any]:
    """For a compiled function that factors small matrices between its large products.

    After each call, LAPACK's idle threads would spin on the cores that those products need.
    """
    return wraps(program)(
        one_blas_thread()(
            lambda *args, **settings: jax.block_until_ready(program(*args, **settings))
        )
    )
