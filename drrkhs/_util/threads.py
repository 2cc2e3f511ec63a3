"""Keep the thread pools of NumPy, SciPy and JAX from fighting over the cores."""

import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import wraps
from typing import Any

import jax
import scipy.linalg  # noqa: F401 (it brings a pool of its own, which the controller must see)
from threadpoolctl import ThreadpoolController

_POOLS, _LIMIT, _LOCK = ThreadpoolController(), ExitStack(), threading.Lock()
_callers = 0  # the limit is global, so the first one sets it and the last one lifts it


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """For work on small matrices. Also a decorator."""
    global _callers
    with _LOCK:
        if not _callers:
            _LIMIT.enter_context(_POOLS.limit(limits=1, user_api="blas"))
        _callers += 1
    try:
        yield
    finally:
        with _LOCK:
            _callers -= 1
            if not _callers:
                _LIMIT.close()


def with_serial_lapack(program: Callable[..., Any]) -> Callable[..., Any]:
    """For a compiled function that factors small matrices between its large products.

    After each call, LAPACK's idle threads would spin on the cores that those products need.
    """
    return wraps(program)(
        one_blas_thread()(
            lambda *args, **settings: jax.block_until_ready(program(*args, **settings))
        )
    )
