"""`estimate` beside its peers, and up to millions of rows. Each size gets a process of its own."""

import multiprocessing
import resource
import warnings
from functools import partial

import jax.numpy as jnp
import numpy as np

import drrkhs as dr
from benchmarks import peers
from benchmarks.report import best_time, table, timed
from drrkhs._core import training_of
from drrkhs._util.arrays import matmul

PAIR = dr.datasets.gaussians(np.r_[0.5, 0.3, np.zeros(8)], cov_p=np.r_[1, 0.6, 0.7, np.ones(7)])
STREAMED = 2**23  # bytes: one block, so that nothing is kept


def beside_peers():
    row = table("rows", "method", "seconds", "error × 1000", "drrkhs is faster by")
    for rows in (1000, 4000):
        samples, seconds = PAIR.sample(rows), {}
        for method in peers.drrkhs, peers.ulsif, peers.nystroem:
            name, run = method.__name__, partial(method, *samples)
            with warnings.catch_warnings(action="ignore"):
                error, seconds[name] = PAIR.error(run()), best_time(run, 3)
            row(
                f"{rows} + {rows}",
                name,
                seconds[name],
                1000 * error,
                seconds[name] / seconds["drrkhs"],
            )


def operations(estimate, streamed):
    """The multiplications and additions in matrix products, by the cost model of docs/scale.md."""
    rows, centers = len(training_of(estimate.path).problem.x), len(estimate.model.centers)
    steps, grid = int(estimate.path.info.steps.max()), len(estimate.path)
    scales = estimate.model.kernel.scales
    parts = scales.additive, scales.products, scales.smooth, scales.rough
    one_pass = sum(part.size for part in parts) + centers
    passes = 2 * steps + 4 if streamed else 2
    return 2 * rows * centers * (passes * one_pass + centers + (2 * steps + 5) * grid)


def measure(rows, memory):
    samples = PAIR.sample(rows // 2)
    run = partial(dr.estimate, *samples, memory=memory, progress=False)
    first, estimate = timed(run)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9
    work, error = operations(estimate, memory is not None), PAIR.error(estimate.log_ratio)
    del estimate
    seconds = best_time(run, 1 if rows > 100_000 else 3)
    square = jnp.ones((2000, 2000))
    rate = 2 * 2000**3 / best_time(lambda: matmul(square, square))
    return (
        first,
        seconds,
        peak,
        1000 * error,
        work / 1e9,
        f"{work / seconds / rate:.0%} of {rate / 1e9:.0f}",
    )


def at_scale():
    row = table(
        "rows in all", "Φ", "first call, s", "later, s", "peak memory, GB", "error × 1000",
        "GFLOP in the model", "share of the machine's GFLOP/s",
    )  # fmt: skip
    sizes = [(rows, None) for rows in (2000, 100_000, 1_000_000, 2_000_000)]
    for rows, memory in [*sizes, (100_000, STREAMED), (1_000_000, STREAMED)]:
        with multiprocessing.get_context("spawn").Pool(1) as process:
            figures = process.apply(measure, (rows, memory))
        row(f"{rows:,}", "streamed" if memory else "stored", *figures)


if __name__ == "__main__":
    at_scale()
    beside_peers()
