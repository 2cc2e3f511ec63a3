"""Keep the thread pools of NumPy, SciPy and JAX from fighting over the cores."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

import scipy.linalg  # noqa: F401 (it brings a pool of its own, which the controller must see)
from threadpoolctl import ThreadpoolController

_POOLS = ThreadpoolController()
_TURN = threading.RLock()  # the limit is global, so two callers would restore each other's


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """For work on small matrices. Also a decorator."""
    with _TURN, _POOLS.limit(limits=1, user_api="blas"):
        yield
