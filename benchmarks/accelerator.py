"""A sweep, `estimate` and a gradient, beside the device's matrix rate and plain PyTorch.

On a CPU the sizes are small, and only show that the script works.
"""

import importlib.util
from functools import partial

import jax
import numpy as np

import drrkhs as dr
from benchmarks import cost
from benchmarks.cost import PAIR
from benchmarks.report import table, timed

IS_SMALL = jax.default_backend() == "cpu"
ROWS, CENTERS = (10_000, 128) if IS_SMALL else (1_000_000, 2048)
LAMS, LAM, SCALE, SHOWN = np.geomspace(1e-6, 1e-1, 64), 1e-4, 3.0, 1000

peer = None
if importlib.util.find_spec("torch"):
    from benchmarks import torch_nystroem as peer


def twice(work):
    """The seconds of a first and of a second call, and the result."""
    return timed(work)[0], *timed(work)


def inputs(rows, centers):
    """Both samples and the centres on the device; and the same as PyTorch takes them."""
    x = np.concatenate(PAIR.sample(rows // 2)).astype(np.float32)
    points = x[:: rows // centers][:centers]
    ours = jax.device_put((*np.split(x, 2), points))
    return ours, peer and (*peer.on_device(x, np.arange(rows) < rows // 2, points), SCALE)


def sweep(precision="highest"):
    (x_p, x_q, centers), theirs = inputs(ROWS, CENTERS)

    @jax.default_matmul_precision(precision)
    def run():
        path = dr.fit_path(x_p, x_q, kernel=dr.kernels.Gaussian(SCALE), centers=centers, lams=LAMS)
        return path, dr.select(path).index

    first, seconds, (path, _) = twice(run)
    assert path.valid.all()
    work = cost.path_operations(path, ROWS, x_p.shape[1]) + cost.choice_operations(path)
    name = f"{len(LAMS)} λ, {ROWS:,} rows, {CENTERS} centres"
    yield name if precision == "highest" else f"the same with `{precision}`", first, seconds, work
    _, seconds, scores = twice(partial(peer.sweep, *theirs, LAMS, SHOWN))
    gap = np.abs(scores - np.array([fit.model.score(x_p[:SHOWN]) for fit in path])).max()
    yield seconds, f"log-ratios differ by at most {gap:.2g}"


def estimate():
    first, seconds, ours = twice(partial(dr.estimate, *PAIR.sample(ROWS // 2), progress=False))
    yield f"`estimate`, {ROWS:,} rows", first, seconds, cost.estimate_operations(ours, ROWS)
    _, seconds, theirs = twice(partial(peer.tuned, *inputs(ROWS, CENTERS // 2)[1], LAMS[::6]))
    yield seconds, f"errors {PAIR.error(ours.log_ratio):.2g} and {PAIR.error(theirs):.2g}"


def gradient():
    rows, count = ROWS // 4, CENTERS // 2
    arrays, theirs = inputs(rows, count)

    @partial(jax.grad, has_aux=True)
    def slope(scale, x_p, x_q, centers):
        path = dr.fit_path(x_p, x_q, kernel=dr.kernels.Gaussian(scale), centers=centers, lams=[LAM])
        return path[0].model.score(x_p[:SHOWN]).mean(), path

    first, seconds, (ours, path) = twice(partial(jax.jit(slope), SCALE, *arrays))
    work = cost.path_operations(path, rows, arrays[0].shape[1])  # the fit's alone
    yield f"a gradient, {rows:,} rows, {count} centres", first, seconds, work
    _, seconds, found = twice(partial(peer.slope_in_scale, *theirs, LAM, SHOWN))
    yield seconds, f"slopes {ours:.4g} and {found:.4g}"


def main():
    rate = cost.matrix_rate()
    devices = jax.local_devices()
    print(f"{len(devices)} × {devices[0].device_kind}, jax {jax.__version__}")
    print(f"One device multiplies float32 matrices at {rate / 1e9:,.0f} GFLOP/s.")
    row = table(
        "work", "first call, s", "later, s", "share of that rate", "PyTorch, s",
        "drrkhs is faster by", "drrkhs and PyTorch",
    )  # fmt: skip
    for job in sweep(), sweep("BF16_BF16_F32_X6"), estimate(), gradient():
        name, first, seconds, work = next(job)
        try:
            theirs, agreement = next(job) if peer else (np.nan, "PyTorch is absent")
        except RuntimeError as error:  # such as a failed factorisation, or a lack of memory
            theirs, agreement = np.nan, f"PyTorch failed with {type(error).__name__}"
        row(
            name,
            first,
            seconds,
            f"{work / seconds / rate:.0%}",
            theirs,
            theirs / seconds,
            agreement,
        )


if __name__ == "__main__":
    main()
