"""A sweep, three kinds of `estimate` and a gradient, beside the device's matrix rate and PyTorch.

Each job is a generator, which yields drrkhs's figures and then, if it has a peer, PyTorch's. All of
the former come first, and a job that fails costs only its own row. On a CPU the sizes are small,
and only show that the script works.
"""

import importlib.util
import sys
import traceback
from functools import cache, partial

import jax
import numpy as np

import drrkhs as dr
from benchmarks import cost
from benchmarks.cost import PAIR
from benchmarks.report import table, timed
from drrkhs._learn import DeepKernel

IS_SMALL = jax.default_backend() == "cpu"
ROWS, CENTERS = (10_000, 128) if IS_SMALL else (1_000_000, 2048)
LONG_ROWS, EMBEDDED_ROWS, WIDTH = (30_000, 1000, 96) if IS_SMALL else (400_000, 20_000, 768)
LAMS, LAM, SCALE, SHOWN = np.geomspace(1e-6, 1e-1, 64), 1e-4, 3.0, 1000


def twice(work):
    """The seconds of a first and of a second call, and the result."""
    return timed(work)[0], *timed(work)


def inputs(rows, centers):
    """Both samples and the centres."""
    x = np.concatenate(PAIR.sample(rows // 2)).astype(np.float32)
    return *np.split(x, 2), x[:: rows // centers][:centers]


def in_torch(function, rows, centers, *arguments):
    """The seconds that this function of `torch_nystroem` takes on `inputs`, and its result."""
    peer = importlib.import_module("benchmarks.torch_nystroem")
    x_p, x_q, points = inputs(rows, centers)
    arrays = peer.on_device(np.r_[x_p, x_q], np.arange(rows) < len(x_p), points)
    return twice(partial(getattr(peer, function), *arrays, SCALE, *arguments))[1:]


@cache
def torch_sweep():
    return in_torch("sweep", ROWS, CENTERS, LAMS, SHOWN)


def sweep(precision="highest"):
    x_p, x_q, centers = jax.device_put(inputs(ROWS, CENTERS))

    @jax.default_matmul_precision(precision)
    def run():
        path = dr.fit_path(x_p, x_q, kernel=dr.kernels.Gaussian(SCALE), centers=centers, lams=LAMS)
        return path, dr.select(path).index

    first, seconds, (path, _) = twice(run)
    assert path.valid.all()
    ours = np.array([fit.model.score(x_p[:SHOWN]) for fit in path])
    work = cost.path_operations(path, ROWS, x_p.shape[1]) + cost.choice_operations(path)
    yield first, seconds, work
    seconds, theirs = torch_sweep()
    yield seconds, f"log-ratios differ by at most {np.abs(theirs - ours).max():.2g}"


def estimate():
    first, seconds, ours = twice(partial(dr.estimate, *PAIR.sample(ROWS // 2), progress=False))
    error = PAIR.error(ours.log_ratio)
    yield first, seconds, cost.estimate_operations(ours, ROWS)
    seconds, theirs = in_torch("tuned", ROWS, CENTERS // 2, LAMS[::6])
    yield seconds, f"errors {error:.2g} and {PAIR.error(theirs):.2g}"


def gradient():
    rows, count = ROWS // 4, CENTERS // 2
    arrays = jax.device_put(inputs(rows, count))

    @partial(jax.grad, has_aux=True)
    def slope(scale, x_p, x_q, centers):
        path = dr.fit_path(x_p, x_q, kernel=dr.kernels.Gaussian(scale), centers=centers, lams=[LAM])
        return path[0].model.score(x_p[:SHOWN]).mean(), path

    first, seconds, (ours, path) = twice(partial(jax.jit(slope), SCALE, *arrays))
    yield first, seconds, cost.path_operations(path, rows, arrays[0].shape[1])  # the fit's alone
    seconds, theirs = in_torch("slope_in_scale", rows, count, LAM, SHOWN)
    yield seconds, f"slopes {ours:.4g} and {theirs:.4g}"


def embedding():
    """Correlated columns with a decaying spectrum, and a shift along one direction."""
    rng = np.random.default_rng(0)
    latent = rng.normal(size=(2, EMBEDDED_ROWS // 2, WIDTH))
    latent[0, :, 3] += 0.7
    mixing = rng.normal(size=(WIDTH, WIDTH)) / np.arange(1, WIDTH + 1)[:, None] ** 0.5
    x_p, x_q = (latent @ mixing).astype(np.float32)
    first, seconds, ours = twice(partial(dr.estimate, x_p, x_q, progress=False))
    assert np.corrcoef(ours.log_ratio(x_q), latent[1, :, 3])[0, 1] > 0.7
    yield first, seconds, None


def deep():
    """Many three-way interactions, so that the networks are kept."""
    rng = np.random.default_rng(0)
    x = rng.normal(size=(LONG_ROWS, 10))
    a, b, c = np.tanh(2 * rng.normal(size=(3, 8, 10)) @ x.T / 10**0.5)
    is_p = 2 * np.sum(a * b * c, axis=0) > rng.logistic(size=len(x))
    first, seconds, ours = twice(partial(dr.estimate, x[is_p], x[~is_p], progress=False))
    assert isinstance(ours.model.kernel, DeepKernel)
    yield first, seconds, None


JOBS = {
    f"{len(LAMS)} λ, {ROWS:,} rows, {CENTERS} centres": sweep,
    "the same with `BF16_BF16_F32_X6`": partial(sweep, "BF16_BF16_F32_X6"),
    f"a gradient, {ROWS // 4:,} rows, {CENTERS // 2} centres": gradient,
    f"`estimate`, {ROWS:,} rows": estimate,
    f"`estimate`, {EMBEDDED_ROWS:,} embeddings of {WIDTH}": embedding,
    f"`estimate`, deep kernel, {LONG_ROWS:,} rows": deep,
}


def advanced(jobs, failed):
    """Each job's name with its next figures. One that raises is added to `failed`."""
    for name, job in jobs.items():
        try:
            figures = next(job, None)
        except Exception:
            traceback.print_exc()
            failed.append(name)
            continue
        if figures:
            yield name, figures


def compare(jobs, rate, with_peer):
    """Print the tables, and return the names of the jobs in which drrkhs failed."""
    jobs = {name: job() for name, job in jobs.items()}
    failed, later = [], {}
    row = table("work", "first call, s", "later, s", "share of that rate")
    for name, (first, later[name], work) in advanced(jobs, failed):
        row(name, first, later[name], f"{work / later[name] / rate:.0%}" if work else "")
    if with_peer:
        row = table("work", "PyTorch, s", "drrkhs is faster by", "drrkhs and PyTorch")
        for name, (seconds, agreement) in advanced(jobs, []):
            row(name, seconds, seconds / later[name], agreement)
    return failed


def main():
    rate = cost.matrix_rate()
    devices = jax.local_devices()
    print(f"{len(devices)} × {devices[0].device_kind}, jax {jax.__version__}")
    print(f"One device multiplies float32 matrices at {rate / 1e9:,.0f} GFLOP/s.")
    if failed := compare(JOBS, rate, bool(importlib.util.find_spec("torch"))):
        sys.exit(f"drrkhs failed in: {'; '.join(failed)}")


if __name__ == "__main__":
    main()
