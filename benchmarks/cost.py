"""The operations that a job needs, by the model of docs/scale.md, and the machine's own rate.

Padding, the zero half of a triangle, a λ that has converged and a kernel value that is computed
again all count for nothing. Nor does any work outside matrix products.
"""

import jax
import jax.numpy as jnp
import numpy as np

import drrkhs as dr
from benchmarks.report import best_time
from drrkhs._core import training_of
from drrkhs._learn.ascent import Ascent
from drrkhs._learn.learner import ascent_for, most_rows
from drrkhs._util import matmul

# The task of the timings: a shift in 3 of 10 columns.
PAIR = dr.datasets.gaussians(np.r_[0.5, 0.3, np.zeros(8)], cov_p=np.r_[1, 0.6, 0.7, np.ones(7)])


def matrix_rate():
    """Operations per second, in one large float32 product at full precision, on one device."""
    size = 2000 if jax.default_backend() == "cpu" else 8192
    square = jax.random.normal(jax.random.key(0), (size, size), jnp.float32)
    return 2 * size**3 / best_time(lambda: matmul(square, square), 10)


def path_operations(path, rows, products):
    """Features and steps, for a kernel that takes so many `products` for one value."""
    centers, steps = len(path[0].model.centers), int(np.sum(path.info.steps))
    return rows * centers * (2 * products + centers + 4 * steps)


def choice_operations(path):
    """The comparison of the fits, which a long path makes on its subsample."""
    problem = training_of(path).problem
    rows = problem.subsample_rows * problem.blocks.devices or len(problem.x)
    centers = len(problem.centers)
    return rows * centers * (2 * centers + 8 * len(path))


def estimate_operations(estimate, rows):
    kernel = estimate.model.kernel
    parts = (getattr(kernel.scales, name) for name in ("additive", "products", "smooth", "rough"))
    products, learnt = (
        sum(part.size for part in parts),
        min(rows, most_rows(kernel.features.layout)),
    )
    centers = ascent_for(learnt, kernel.features.layout).centers
    learning = Ascent().steps * learnt * centers * (4 * products + 4 * centers)
    path = estimate.path
    return learning + path_operations(path, rows, products) + choice_operations(path)
