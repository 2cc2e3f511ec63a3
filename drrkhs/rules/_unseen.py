"""Each row's score at each λ of a path, from a fit that has not seen it."""

import jax
import jax.numpy as jnp
from jax import Array, lax
from jaxtyping import Float

from drrkhs._core import Path, features_and_scores, features_of, solve, training_of, with_problem
from drrkhs._stats import traced_folds
from drrkhs._util import matmul, nan_unless
from drrkhs.solvers._objective import Preconditioner

Scores = Float[Array, "lams rows"]


def left_out_scores(path: Path) -> Scores:
    """By one Newton step from each fit, which is exact for a quadratic loss."""
    training = training_of(path)
    risk = training.problem.risk
    features = features_of(training.problem, training.axes[0])

    def of_fit(entry: tuple[Array, Array]) -> Array:
        lam, iterates = entry
        scores = training.problem.offset + jax.vmap(features.push)(iterates)
        curvatures = risk.curvatures(scores[-1])
        hessian = Preconditioner.at(features, curvatures)
        # echoes[k] = λ^k φᵀ(H + λ)^(−k−1) φ: how a row's pull moves its score k steps later.
        shifted = hessian.spectrum[:, None] + lam
        filters = (lam / shifted) ** jnp.arange(path.iterations) / shifted
        echoes = features.rowwise(lambda phi: matmul(matmul(phi, hessian.basis) ** 2, filters)).T
        slack = jnp.maximum(1 - curvatures * echoes[0], jnp.finfo(lam.dtype).eps)

        def iteration(pulls: Array, slopes: Array) -> tuple[Array, Array]:
            move = (echoes[0] * slopes + jnp.sum(echoes[1:] * pulls[:-1], axis=0)) / slack
            return jnp.concatenate([(slopes + curvatures * move)[None], pulls[:-1]]), move

        moves = lax.scan(iteration, jnp.zeros_like(scores), jax.vmap(risk.slopes)(scores))[1]
        return scores[-1] + moves[-1]

    return lax.map(of_fit, (path.lams, training.iterates))


def out_of_fold_scores(path: Path, count: int) -> Scores:
    """By fitting the path again for each of so many folds. NaN where one of those fits failed."""
    problem = training_of(path).problem
    folds = traced_folds(problem.risk.labels, problem.risk.weights, count)
    folds = folds if problem.places is None else problem.places % count

    def of_fold(fold: Array) -> Scores:
        others = problem.without(folds == fold)
        refit = with_problem(solve(others, path.lams, differentiable=False), others)
        scores = jnp.where(folds == fold, features_and_scores(refit)[1], 0)
        return nan_unless(refit.valid[:, None], scores)

    return lax.map(of_fold, jnp.arange(count)).sum(axis=0)
