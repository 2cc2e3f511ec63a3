import gc
import importlib.util
import os
import sys
import tempfile
from pathlib import Path

import jax
import numpy as np
import pytest

os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # workers share a GPU
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # or the workers' threads wait on each other
jax.config.update("jax_traceback_in_locations_limit", 0)  # a tenth of a compilation's time
os.environ.setdefault("JAX_TRACEBACK_IN_LOCATIONS_LIMIT", "0")  # and so in subprocesses
gc.set_threshold(50_000, 20, 100)  # tracing makes millions of objects, and few cycles

# test_hosts clears JAX's caches, so it comes before the files that fill them.
LONGEST = "notebooks", "hosts", "docs", "shapes", "sharding", "derivatives", "weights", "solvers"

if importlib.util.find_spec("hypothesis"):  # .ci/gpu runs without it
    from hypothesis import settings

    settings.register_profile(
        "seeded", derandomize=True, deadline=None, max_examples=25, database=None
    )
    settings.load_profile("seeded")


def pytest_configure(config):
    # The workers, notebooks and subprocesses of one run share the programs that they compile.
    if "JAX_COMPILATION_CACHE_DIR" not in os.environ:
        folder = tempfile.TemporaryDirectory()
        config.add_cleanup(folder.cleanup)
        os.environ["JAX_COMPILATION_CACHE_DIR"] = folder.name
        os.environ["JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS"] = "0.1"
    # Each worker keeps to its own cores. Otherwise XLA's threads spin on those of the others.
    if sys.platform == "linux" and (worker := getattr(config, "workerinput", None)):
        cores = sorted(os.sched_getaffinity(0))
        own = cores[int(worker["workerid"].removeprefix("gw")) :: worker["workercount"]]
        os.sched_setaffinity(0, own or cores)


def pytest_collection_modifyitems(items):
    """The longest files go first, so that no worker is left alone with one at the end."""
    ranks = {f"test_{name}": rank for rank, name in enumerate(LONGEST)}
    items.sort(key=lambda item: ranks.get(item.path.stem, len(ranks)))


@pytest.fixture
def float64():
    with jax.enable_x64(True):
        yield


@pytest.fixture(params=[np.float32, np.float64])
def dtype(request):
    with jax.enable_x64(request.param == np.float64):
        yield request.param


@pytest.fixture(params=["numpy", "jax"])
def run(request, float64):
    """Calls a function on NumPy arrays, in which it must stay; or else under `jit`."""

    def in_numpy(function, *arrays):
        result = function(*arrays)
        assert not any(isinstance(leaf, jax.Array) for leaf in jax.tree.leaves(result))
        return result

    def traced(function, *arrays):
        return jax.tree.map(np.asarray, jax.jit(function)(*arrays))

    return in_numpy if request.param == "numpy" else traced


@pytest.fixture(autouse=True)
def _release_compiled_programs():
    """Only near Linux's limit of 65,530 memory maps, since later tests must trace them again."""
    yield
    if sys.platform == "linux" and Path("/proc/self/maps").read_bytes().count(b"\n") > 45_000:
        jax.clear_caches()
