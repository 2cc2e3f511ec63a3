"""The cost of a gradient through a fit, beside an unrolled solver's; and of a warm start."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.linalg import solve_triangular

import drrkhs as dr
from benchmarks.report import best_time, table

LAM = 1e-5


def score_gap(score, x_p, x_q):
    return jnp.mean(score(x_p[:200])) - jnp.mean(score(x_q[:200]))


def implicit(x_p, scale, x_q, centers, init=None, solver=None):
    kernel = dr.kernels.Gaussian(scale)
    fit = dr.fit(x_p, x_q, lam=LAM, kernel=kernel, centers=centers, solver=solver, init=init)
    return score_gap(fit.model.score, x_p, x_q), fit


def unrolled(x_p, scale, x_q, centers, steps):
    """Newton's method on the same objective, differentiated step by step."""
    kernel, x, eye = dr.kernels.Gaussian(scale), jnp.concatenate([x_p, x_q]), jnp.eye(len(centers))
    jitter = (len(centers) + 30) * jnp.finfo(x.dtype).eps
    factor = jnp.linalg.cholesky(kernel(centers, centers) + jitter * eye)
    basis, labels = solve_triangular(factor, eye, lower=True).T, np.arange(len(x)) < len(x_p)
    features = kernel(x, centers) @ basis

    def step(theta, _):
        chances = jax.nn.sigmoid(features @ theta)
        hessian = features.T * (chances * (1 - chances)) @ features / len(x) + LAM * eye
        gradient = (chances - labels) @ features / len(x) + LAM * theta
        return theta - jnp.linalg.solve(hessian, gradient), None

    theta = jax.lax.scan(step, jnp.zeros(len(centers)), length=steps)[0]
    return score_gap(lambda at: kernel(at, centers) @ (basis @ theta), x_p, x_q), None


def programs(function, *arguments):
    """The compiled value, and value with its gradient in the sample and the length scale."""
    both = jax.value_and_grad(function, (0, 1), has_aux=True)
    return [jax.jit(f).lower(*arguments).compile() for f in (function, both)]


def problem(rows, centers):
    x_p, x_q = map(jnp.asarray, dr.datasets.gaussians(np.full(5, 0.6)).sample(rows // 2))
    return x_p, jnp.asarray(2.0), x_q, jnp.concatenate([x_p[: centers // 2], x_q[: centers // 2]])


def main():
    arguments = problem(10_000, 300)
    methods = {
        "drrkhs": implicit,
        "drrkhs, tolerance 0.01": partial(implicit, solver=dr.solvers.LBFGS(tolerance=1e-2)),
        "unrolled Newton, 8 steps": partial(unrolled, steps=8),
        "unrolled Newton, 24 steps": partial(unrolled, steps=24),
    }
    row = table(
        "method", "steps", "value, ms", "with gradient, ms", "ratio", "memory, MB", "d/d scale"
    )
    for label, method in methods.items():
        value, both = programs(method, *arguments)
        times = [1000 * best_time(partial(f, *arguments), 10) for f in (value, both)]
        (_, fit), (_, slope) = both(*arguments)
        memory = both.memory_analysis().temp_size_in_bytes / 1e6
        steps = "" if fit is None else fit.info.steps
        row(label, steps, *map(round, times), times[1] / times[0], round(memory), f"{slope:.4f}")

    row = table(
        "rows × centres", "steps: cold, warm", "cold fit, ms", "warm speed-up", "with gradient"
    )
    for rows, centers in (1000, 100), (2000, 500), (10_000, 300):
        x_p, scale, *rest = before = problem(rows, centers)
        earlier, moved = implicit(*before)[1], (x_p + 1e-3, scale * 1.001, *rest)
        cold, warm = (
            [best_time(partial(f, *moved, init), 20) for f in programs(implicit, *moved, init)]
            for init in (None, earlier)
        )
        steps = ", ".join(str(implicit(*moved, init)[1].info.steps) for init in (None, earlier))
        row(f"{rows} × {centers}", steps, 1000 * cold[0], *np.divide(cold, warm))


if __name__ == "__main__":
    main()
