"""Learn the parameters of a user's kernel, by gradient steps on the Laplace evidence."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array

from drrkhs.base.arrays import matmul, padded
from drrkhs.base.pytree import cast
from drrkhs.fitting.api import fit
from drrkhs.fitting.results import Fit
from drrkhs.kernels import Kernel
from drrkhs.learning.subsample import Subsample
from drrkhs.selection.measures import WhitenedMatrices

MAX_ROWS = 2000
CENTERS = 128
STEPS = 60
PRIOR_WIDTH = 3.0  # of the change in a positive parameter's logarithm
SIGNED_UNIT = 0.1  # how fast other parameters move, relative to that logarithm


def learn_parameters(kernel: Kernel, rows: Subsample, dtype: Any) -> Kernel:
    """`kernel` with each float parameter moved to a better value. Positive ones stay positive."""
    sides = [rows.labels == label for label in (1, -1)]
    data = [padded(array[side]).astype(dtype) for array in (rows.x, rows.counts) for side in sides]

    # The gradient vanishes at a length scale of the wrong magnitude, so try a ladder first.
    def rescaled(factor: float) -> Kernel:
        return jax.tree_util.tree_map_with_path(
            lambda path, leaf: leaf * factor if str(path[-1]) == ".scale" else leaf, kernel
        )

    ladder = [cast(rescaled(factor), dtype) for factor in 10 ** np.arange(-4, 4.1, 0.5)]
    changes = jax.tree.map(jnp.zeros_like, ladder[0]), jnp.zeros((), dtype)
    values = np.array([_objective(changes, start, data)[0] for start in ladder])
    values += 0.1 * np.abs(np.arange(len(ladder)) - len(ladder) // 2)  # ties go to the user's
    start = ladder[np.argmin(np.nan_to_num(values, nan=np.inf))]

    optimizer = optax.adam(optax.cosine_decay_schedule(0.25, STEPS, 0.1), b1=0.6, b2=0.9)
    state, best = optimizer.init(changes), (np.inf, changes)
    for _ in range(STEPS):
        value, gradient = _objective(changes, start, data)
        if not np.isfinite(value):
            break
        best = min(best, (float(value), changes), key=lambda pair: pair[0])
        updates, state = optimizer.update(gradient, state)
        changes = optax.apply_updates(changes, updates)
    return _changed(start, best[1][0])


def _changed(kernel: Kernel, changes: Any) -> Kernel:
    def move(leaf: Array, change: Array) -> Array:
        return jnp.where(jnp.all(leaf > 0), leaf * jnp.exp(change), leaf + SIGNED_UNIT * change)

    return jax.tree.map(move, kernel, changes)


@jax.jit
@jax.value_and_grad
def _objective(changes: Any, start: Kernel, data: list[Array]) -> Array:
    """Minus the log-evidence of the logistic fit, plus a weak prior. λ is learnt too."""
    x_p, x_q, weights_p, weights_q = data
    level = (1 / weights_p.sum() + 1 / weights_q.sum()) / 4
    kernel, lam = _changed(start, changes[0]), level * jnp.exp(changes[1])
    fitted = fit(
        x_p, x_q, lam=lam, kernel=kernel, centers=CENTERS, weights_p=weights_p, weights_q=weights_q
    )
    prior = optax.tree_utils.tree_vdot(changes, changes) / (2 * PRIOR_WIDTH**2)
    return _minus_log_evidence(fitted, level) + prior


def _minus_log_evidence(fitted: Fit, level: Array) -> Array:
    risk, scores = fitted._problem.risk, fitted.model.score(fitted._problem.x)
    matrices = WhitenedMatrices.of(fitted, risk.curvatures(scores))
    posterior = matrices.grams[0] / fitted.lam + matrices.penalty
    # The penalty is the identity, where the trace has the log-determinant's derivative.
    complexity = jnp.linalg.slogdet(posterior)[1] - jnp.trace(matrices.penalty) + len(posterior)
    penalty = -matmul(risk.slopes(scores), scores)  # λ‖f‖², at the minimum
    return (risk(scores) + penalty / 2) / level + complexity / 2
