"""The package leaves the process as it found it. Each test has a new one."""

import subprocess
import sys

import pytest

pytestmark = pytest.mark.slow

THREADS = """
import time
from concurrent.futures import ThreadPoolExecutor
from threadpoolctl import ThreadpoolController, threadpool_info
import numpy as np, drrkhs as dr
from drrkhs._util import one_blas_thread

def pools():
    return [pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"]

def work(seconds):
    with one_blas_thread(), one_blas_thread():
        time.sleep(seconds)
        return pools()

def fit(seed):
    x_p, x_q = dr.datasets.gaussians(0.7).sample(50, seed=seed)
    return dr.estimate(x_p, x_q, kernel=dr.kernels.Gaussian(), lams=0.1, centers=9)

for pool in ThreadpoolController().lib_controllers:  # by a thread that ends, and so lets go of it
    with ThreadPoolExecutor(1) as setter:
        setter.submit(pool.set_num_threads, 2).result()
before = pools()
assert set(before) == {2}
with ThreadPoolExecutor(3) as workers:
    assert np.all(np.array(list(workers.map(work, [0.02, 0.1, 0.05] * 4))) == 1)
    assert pools() == before
    list(workers.map(fit, range(9)))
    assert pools() == before
"""
IMPORT = """
import jax, numpy as np

@jax.jit
def total(x):
    import drrkhs as dr
    return dr.weights.from_ratios(x).sum()

assert abs(total(np.arange(1.0, 21)) - 20) < 1e-4
"""


def run(code):
    done = subprocess.run([sys.executable, "-c", code], capture_output=True)
    assert done.returncode == 0, done.stderr.decode()


def test_threads_leave_the_blas_pools_as_they_were():
    run(THREADS)


def test_the_first_import_may_be_inside_jit():
    run(IMPORT)
