"""The speed of `fit_path` and `fit`, beside scikit-learn's solvers on the same Nyström features.

Each side gets the loosest tolerance at which its objective is within a fixed share of the minimum
at every λ. A peer is stopped once it cannot be the fastest.
"""

import time
import warnings
from functools import partial

import jax
import numpy as np
from scipy.linalg import cholesky, solve_triangular
from sklearn.linear_model import LogisticRegression
from sklearn.metrics.pairwise import rbf_kernel

import drrkhs as dr
from benchmarks.report import best_time, table, timed

ROWS, COLUMNS, CENTERS, SCALE = 20_000, 10, 500, 4.0
WORKS = {
    "path": (0.3, np.geomspace(1e-6, 1e-1, 20)),
    "path, little overlap": (1.5, np.geomspace(1e-7, 1e-1, 20)),
    "one fit, little overlap": (1.5, np.array([1e-7])),
}
SAME_OBJECTIVE = {np.float32: 1e-5, np.float64: 1e-10}  # relative; float32's features allow no less
LABELS = np.repeat([1, -1], ROWS // 2)


def nystroem_features(x, centers):
    """As scikit-learn's Nystroem, but by the faster Cholesky factor, with drrkhs's jitter."""
    gram = partial(rbf_kernel, Y=centers, gamma=0.5 / SCALE**2)
    jitter = (CENTERS + 30) * np.finfo(x.dtype).eps
    factor = cholesky(gram(centers) + jitter * np.eye(CENTERS, dtype=x.dtype), lower=True)
    return gram(x) @ solve_triangular(factor, np.eye(CENTERS, dtype=x.dtype), lower=True).T


def peer_path(x, centers, lams, solver, tolerance, patience, dtype=None):
    """The features and the weights at each λ, warm-started from the largest; None if too slow."""
    deadline, weights = time.perf_counter() + patience, []
    features = np.asarray(nystroem_features(x, centers), dtype)
    model = LogisticRegression(
        solver=solver, tol=tolerance, fit_intercept=False, warm_start=True, max_iter=2000
    )
    for lam in lams[::-1]:
        with warnings.catch_warnings(action="ignore"):  # the objective says whether it converged
            model.set_params(C=1 / (lam * ROWS)).fit(features, LABELS)
        weights.insert(0, model.coef_[0].copy())
        if time.perf_counter() > deadline:
            return None
    return features, np.array(weights, float)


def objectives(features, weights, lams):
    risks = np.logaddexp(0, -LABELS * (weights @ features.T.astype(float))).mean(axis=1)
    return risks + lams / 2 * np.sum(weights**2, axis=1)


def fastest_peer(x, centers, lams, allowed):
    """The fastest solver with its tolerance, and the lowest objectives."""
    exact = partial(peer_path, x, centers, lams, "newton-cg", 1e-12, np.inf, np.float64)
    lowest, best = objectives(*exact(), lams), (np.inf, None, None)
    for solver in ("newton-cg", "newton-cholesky", "lbfgs"):
        for tolerance in 10.0 ** -np.arange(4, 11):
            run = partial(peer_path, x, centers, lams, solver, tolerance, 1.3 * min(best[0], 40))
            seconds, result = timed(run)
            if result is None:
                break
            if np.max(objectives(*result, lams) / lowest - 1) <= allowed:
                best = min(best, (min(seconds, timed(run)[0]), solver, tolerance))
                break
    if best[1] is None:
        raise RuntimeError("No solver of scikit-learn reached the lowest objective in time.")
    return best[1:], lowest


def compare(dtype, shift, lams):
    x = np.concatenate(dr.datasets.gaussians(np.full(COLUMNS, shift)).sample(ROWS // 2)).astype(
        dtype
    )
    centers = x[:: ROWS // CENTERS]
    peer, lowest = fastest_peer(x, centers, lams, SAME_OBJECTIVE[dtype])

    gram = rbf_kernel(x.astype(float), centers.astype(float), gamma=0.5 / SCALE**2)
    penalty = gram[:: ROWS // CENTERS] + (CENTERS + 30) * np.finfo(dtype).eps * np.eye(CENTERS)

    def excess(path):
        weights = np.array([fit.model.coefficients for fit in path], float)
        found = objectives(gram, weights, 0) + lams / 2 * np.sum(
            weights @ penalty * weights, axis=1
        )
        return np.max(found / lowest - 1)  # NaN, if any fit failed

    kernel = dr.kernels.Gaussian(SCALE)
    default = partial(dr.fit_path, *np.split(x, 2), kernel=kernel, centers=centers, lams=lams)
    jax.clear_caches()
    compiling = timed(default)[0] - timed(default)[0]
    for tolerance in 10.0 ** -np.arange(2, 10):
        matched = partial(default, solver=dr.solvers.LBFGS(tolerance=tolerance))
        if excess(matched()) <= SAME_OBJECTIVE[dtype]:
            break
    else:
        raise RuntimeError("drrkhs did not reach the peer's objective.")

    # In turns, so that a busy spell of the machine cannot fall on one side alone.
    theirs = partial(peer_path, x, centers, lams, *peer, np.inf)
    turns = [(timed(theirs)[0], best_time(matched, 3), best_time(default, 3)) for _ in range(3)]
    seconds = np.min(turns, axis=0)
    return seconds[0], "{}, tol {:g}".format(*peer), seconds[1], tolerance, seconds[2], compiling


def main():
    """Print the table, and return each speed-up at the default tolerance by its name."""
    row = table(
        "work", "dtype", "scikit-learn, s", "its fastest solver", "drrkhs, s", "its tolerance",
        "at the default, s", "compiling, s", "speed-up", "at the default",
    )  # fmt: skip
    speedups = {}
    for work, (shift, lams) in WORKS.items():
        for dtype in SAME_OBJECTIVE:
            with jax.enable_x64(dtype == np.float64):
                theirs, _, ours, _, default, _ = figures = compare(dtype, shift, lams)
            speedups[f"{work}, {dtype.__name__}"] = theirs / default
            row(work, dtype.__name__, *figures, theirs / ours, theirs / default)
    return speedups


if __name__ == "__main__":
    main()
