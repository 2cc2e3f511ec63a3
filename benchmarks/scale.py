"""`estimate` beside its peers, and up to millions of rows. Each size gets a process of its own."""

import multiprocessing
import resource
import warnings
from functools import partial

import lightgbm
import numpy as np

import drrkhs as dr
from benchmarks import cost, peers
from benchmarks.cost import PAIR
from benchmarks.report import best_time, table, timed

STREAMED = 2**21  # bytes: one block, so that nothing is kept


def beside_peers():
    row = table("method", "seconds", "error × 1000", "drrkhs is faster by")
    samples, seconds = PAIR.sample(1000), {}
    for method in peers.drrkhs, peers.ulsif, peers.nystroem:
        name, run = method.__name__, partial(method, *samples)
        with warnings.catch_warnings(action="ignore"):
            error, seconds[name] = PAIR.error(run()), best_time(run, 3)
        row(name, seconds[name], 1000 * error, seconds[name] / seconds["drrkhs"])


def measure(rows, memory):
    """The figures of one row of the table."""
    samples = PAIR.sample(rows // 2)
    run = partial(dr.estimate, *samples, memory=memory, progress=False)
    first, estimate = timed(run)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9
    work, error = cost.estimate_operations(estimate, rows), PAIR.error(estimate.log_ratio)
    del estimate
    if rows > 1_000_000:
        return first, "", peak, 1000 * error, "", ""
    booster = lightgbm.LGBMClassifier(n_estimators=500, verbose=-1)
    boost = partial(booster.fit, np.concatenate(samples), np.arange(rows) < rows // 2)
    # In turns, so that a busy spell of the machine falls on all three.
    turns = [(timed(run)[0], timed(boost)[0], 1 / cost.matrix_rate()) for _ in range(2)]
    seconds, boosting, slowness = np.min(turns, axis=0)
    share = f"{work * slowness / seconds:.0%} of {1e-9 / slowness:.0f}"
    return first, seconds, peak, 1000 * error, share, seconds / boosting


def at_scale():
    row = table(
        "rows in all", "`memory`", "first call, s", "later, s", "peak memory, GB", "error × 1000",
        "share of the machine's GFLOP/s", "time over LightGBM's",
    )  # fmt: skip
    sizes = [(100_000, None), (1_000_000, None), (1_000_000, STREAMED), (10_000_000, None)]
    for rows, memory in sizes:
        with multiprocessing.get_context("spawn").Pool(1) as process:
            figures = process.apply(measure, (rows, memory))
        row(f"{rows:,}", "one block" if memory else "default", *figures)


if __name__ == "__main__":
    at_scale()
    beside_peers()
