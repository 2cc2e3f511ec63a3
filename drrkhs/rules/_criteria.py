"""Rules that minimise an estimate of the risk, or of the evidence against a fit."""

import jax
import jax.numpy as jnp
from jax import Array, lax

from drrkhs._core import Path, Survey, assign_folds, occam_cost, solve, training_of
from drrkhs._util import checks, matmul, static
from drrkhs.rules._verdict import Rule, Verdict, lowest


class Evidence(Rule):
    """The largest Laplace evidence. The criterion is minus its logarithm, in units of the risk.

    A loss that is no log-likelihood is scaled, in each direction, by the ratio of its gradient's
    noise to its curvature.
    """

    def __call__(self, path: Path) -> Verdict:
        survey, t = Survey(path), path.iterations
        risk, tiny = survey.risk, jnp.finfo(path.lams.dtype).tiny

        def criterion(entry: tuple[Array, Array]) -> Array:
            lam, scores = entry
            hessian = survey.hessian(scores)
            rows = jnp.stack(
                [risk.expected_squared_slopes(scores), risk.expected_curvatures(scores)], 1
            )
            noise, curvature = survey.features.total(
                lambda phi, part: matmul(part.T, matmul(phi, hessian.basis) ** 2), rows
            )
            dispersion = noise / (jnp.abs(curvature) + tiny)
            complexity = t * occam_cost(hessian.spectrum / lam, dispersion)
            # This is λ‖h‖² for one iteration, and the implied penalty for several.
            penalty = -jnp.sum(risk.slopes(scores) * (scores - survey.problem.offset))
            return risk(scores) + penalty / 2 + complexity

        return lowest(lax.map(criterion, (path.lams, survey.scores)), path.valid)


class LeaveOneOut(Rule):
    """The lowest risk when each row is scored by a fit that leaves out its term.

    No fit is repeated. The result is exact for KuLSIF and Square, with any number of iterations,
    and one Newton step from exact for other losses.
    """

    def __call__(self, path: Path) -> Verdict:
        survey, t = Survey(path), path.iterations
        risk, features = survey.risk, survey.features
        if survey.problem.places is not None:
            raise ValueError(
                "rule is LeaveOneOut, but a row's group would stay in the fit and give it away. "
                "With groups, use rules.CrossValidation() or the default."
            )

        def criterion(entry: tuple[Array, Array]) -> Array:
            lam, iterates = entry
            scores = survey.problem.offset + jax.vmap(features.push)(iterates)
            hessian, curvatures = survey.hessian(scores[-1]), risk.curvatures(scores[-1])
            # echoes[k] = λ^k φᵀ(H + λ)^(−k−1) φ: how a row's pull moves its score k steps later.
            shifted = hessian.spectrum[:, None] + lam
            filters = (lam / shifted) ** jnp.arange(t) / shifted
            echoes = features.rowwise(
                lambda phi: matmul(matmul(phi, hessian.basis) ** 2, filters)
            ).T
            slack = jnp.maximum(1 - curvatures * echoes[0], jnp.finfo(lam.dtype).eps)

            def iteration(pulls: Array, slopes: Array) -> tuple[Array, Array]:
                move = (echoes[0] * slopes + jnp.sum(echoes[1:] * pulls[:-1], axis=0)) / slack
                return jnp.concatenate([(slopes + curvatures * move)[None], pulls[:-1]]), move

            moves = lax.scan(iteration, jnp.zeros_like(scores), jax.vmap(risk.slopes)(scores))[1]
            return risk(scores[-1] + moves[-1])

        return lowest(lax.map(criterion, (path.lams, survey.iterates)), path.valid)


class CrossValidation(Rule):
    """The lowest held-out risk. The path is fitted again for each fold, on the same centres.

    The groups that were given to `estimate` stay whole.
    """

    folds: int = static()

    def __init__(self, folds: int = 5) -> None:
        self.folds = checks.count("folds", folds, minimum=2)

    def __call__(self, path: Path) -> Verdict:
        problem = training_of(path).problem
        risk, places = problem.risk, problem.places
        folds = assign_folds(risk, self.folds) if places is None else places % self.folds

        def held_out_risk(fold: Array) -> Array:
            refit = solve(problem.without(folds == fold), path.lams, differentiable=False)
            held_out = risk.part(risk.labels, jnp.where(folds == fold, risk.weights, 0))
            return jnp.where(refit.valid, jax.vmap(held_out)(Survey(refit).scores), jnp.inf)

        return lowest(lax.map(held_out_risk, jnp.arange(self.folds)).sum(axis=0), path.valid)
