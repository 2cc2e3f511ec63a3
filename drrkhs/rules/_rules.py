"""Rules that choose λ: by Lepskii's comparison of the fits, or by the lowest criterion."""

from collections.abc import Callable

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import Array, lax
from jaxtyping import Bool, Float

from drrkhs._core import (
    Comparison,
    Fit,
    Info,
    Model,
    Path,
    checked_path,
    features_and_scores,
    gram_diagonals,
    training_of,
    with_problem,
)
from drrkhs._stats import log_determinant_term
from drrkhs._util import (
    Function,
    Module,
    PerLam,
    ScalarLike,
    cast,
    checks,
    jit,
    nan_unless,
    replace,
)
from drrkhs.links import Identity
from drrkhs.rules._unseen import left_out_scores, out_of_fold_scores
from drrkhs.solvers._objective import Preconditioner

# Set with benchmarks/rules.py. A score that is the ratio itself turns noise into ratios below 0,
# so it needs more smoothing.
CALIBRATED = 1.0
CALIBRATED_FOR_IDENTITY_LINK = 1.3


class Verdict(Module):
    """A rule's choice, and its reasons.

    Attributes:
        index: The chosen grid point.
        distances: For Lepskii rules, entry [i, j] is ‖f_i − f_j‖² in the Hessian norm at fit j.
        thresholds: For Lepskii rules, entry [i, j] is the most that this distance may be, for
            j < i. The other entries are infinite.
        criterion: For rules that minimise something, its value at each grid point.
    """

    index: Array
    distances: Float[Array, "lams lams"] | None = None
    thresholds: Float[Array, "lams lams"] | None = None
    criterion: PerLam | None = None


class Rule(Module):
    """Base class of rules. A subclass maps a path to a `Verdict`, or just to an index."""

    def __call__(self, path: Path) -> Verdict:
        raise NotImplementedError(f"{type(self).__name__} must define __call__(path).")


def lowest(criterion: PerLam, valid: Bool[Array, " lams"]) -> Verdict:
    """The valid grid point with the lowest criterion; −1 if there is none."""
    criterion = jnp.where(valid & ~jnp.isnan(criterion), criterion, jnp.inf)
    index = jnp.where(jnp.min(criterion) < jnp.inf, jnp.argmin(criterion), -1)
    return Verdict(index, criterion=criterion)


def largest_in_agreement(
    distances: Float[Array, "lams lams"],
    thresholds: Float[Array, "lams lams"],
    valid: Bool[Array, " lams"],
) -> Verdict:
    """The largest valid λ_i whose fit is close to that of every smaller valid λ_j."""
    compared = jnp.tri(len(valid), k=-1, dtype=bool) & valid
    thresholds = jnp.where(compared, thresholds, jnp.inf)
    agrees = (distances <= thresholds) | ~compared
    accepted = agrees.all(axis=1) & valid & ~jnp.any(jnp.isnan(thresholds), where=valid[:, None])
    index = jnp.max(jnp.where(accepted, jnp.arange(len(valid)), -1))
    return Verdict(index, jnp.where(valid & valid[:, None], distances, jnp.nan), thresholds)


class Lepskii(Rule):
    """The Lepskii rule with thresholds estimated from the data. The default.

    Fit i agrees with fit j if their squared distance is at most `c` times what it would be, plus
    one standard deviation, if λ_i balanced signal and noise in every direction.

    Args:
        c: Larger values choose larger λ. By default 1, or 1.3 for the identity link.
    """

    c: ScalarLike | None

    def __init__(self, c: ScalarLike | None = None) -> None:
        self.c = None if c is None else checks.parameter("c", c)

    def __call__(self, path: Path) -> Verdict:
        c = self.c
        if c is None:
            is_identity = isinstance(training_of(path).problem.risk.loss.link, Identity)
            c = CALIBRATED_FOR_IDENTITY_LINK if is_identity else CALIBRATED
        return balanced_agreement(Comparison.of(path), path.lams, path.iterations, path.valid, c)


def balanced_agreement(
    comparison: Comparison, lams: PerLam, t: int, valid: Bool[Array, " lams"], c: ScalarLike
) -> Verdict:
    """The verdict of `Lepskii`, on fits of t iterations."""
    tiny = jnp.finfo(lams.dtype).tiny
    dispersion = comparison.noise / (comparison.expected_curvature + tiny)

    def threshold(i: Array, j: Array) -> Array:
        sigma = comparison.curvature[j]
        # The share of each direction that a fit leaves out is (λ/(σ + λ))^t.
        log_left_i, log_left_j = (-t * jnp.log1p(sigma / lams[k]) for k in (i, j))
        gap = jnp.exp(log_left_i / 2) * -jnp.expm1(log_left_j - log_left_i) / (sigma + tiny)
        variance = jnp.maximum(dispersion[i], dispersion[j]) * comparison.expected_curvature[j]
        terms = (sigma + lams[j] / t) * gap * (gap * variance)
        return jnp.sum(terms) + jnp.sqrt(2 * jnp.sum(terms**2))

    grid = jnp.arange(len(lams))
    thresholds = jax.vmap(lambda i: jax.vmap(lambda j: threshold(i, j))(grid))(grid)
    thresholds = nan_unless(jnp.asarray(c) > 0, thresholds * c)
    return largest_in_agreement(comparison.distances(lams / t), thresholds, valid)


class LepskiiTheorem(Rule):
    """The rule of Zellinger, Kindermann and Pereverzyev (JMLR, 2023), as the theorem states it.

    It takes the largest λ_i with ‖f_i − f_j‖² ≤ c log(2/δ)/(λ_j^(1/α) N) for all j < i, in the
    Hessian norm at f_j and λ_j. N counts the rows of positive weight.

    Args:
        c: The constant of the error bound.
        alpha: The capacity exponent: the effective dimension grows at most as λ^(−1/α).
        delta: The probability with which the bound may fail.
    """

    c: ScalarLike
    alpha: ScalarLike
    delta: ScalarLike

    def __init__(
        self, c: ScalarLike = 1.0, alpha: ScalarLike = 1.0, delta: ScalarLike = 0.05
    ) -> None:
        self.c = checks.parameter("c", c)
        self.alpha = checks.parameter("alpha", alpha)
        checks.probability("delta", delta)
        self.delta = checks.parameter("delta", delta)

    def __call__(self, path: Path) -> Verdict:
        c, alpha, delta = map(jnp.asarray, (self.c, self.alpha, self.delta))
        rows = jnp.sum(training_of(path).problem.risk.weights > 0)
        thresholds = c * jnp.log(2 / delta) / (path.lams ** (1 / alpha) * rows)
        thresholds = nan_unless((c > 0) & (alpha > 0) & (delta < 1), thresholds)
        distances = Comparison.of(path).distances(path.lams)
        return largest_in_agreement(distances, thresholds, path.valid)


class Evidence(Rule):
    """The largest Laplace evidence, which is the marginal likelihood.

    The criterion is minus its logarithm, in units of the risk. A loss that is no log-likelihood is
    scaled, in each direction, by the ratio of its gradient's noise to its curvature.
    """

    def __call__(self, path: Path) -> Verdict:
        problem = training_of(path).problem
        risk = problem.risk
        features, all_scores = features_and_scores(path)

        def criterion(entry: tuple[Array, Array]) -> Array:
            lam, scores = entry
            hessian = Preconditioner.at(features, risk.curvatures(scores))
            rows = jnp.c_[risk.expected_squared_slopes(scores), risk.expected_curvatures(scores)]
            noise, curvature = features.total(
                lambda phi, part: gram_diagonals(phi, hessian.basis, part.T), rows
            )
            dispersion = noise / (jnp.abs(curvature) + jnp.finfo(lam.dtype).tiny)
            complexity = path.iterations * log_determinant_term(hessian.spectrum / lam, dispersion)
            # This is λ‖h‖² for one iteration, and the implied penalty for several.
            penalty = -jnp.sum(risk.slopes(scores) * (scores - problem.offset))
            return risk(scores) + penalty / 2 + complexity

        return lowest(lax.map(criterion, (path.lams, all_scores)), path.valid)


class LeaveOneOut(Rule):
    """The lowest risk when each row is scored by a fit that leaves out its term.

    No fit is repeated. The result is exact for KuLSIF and Square, with any number of iterations,
    and one Newton step from exact for other losses.
    """

    def __call__(self, path: Path) -> Verdict:
        problem = training_of(path).problem
        if problem.places is not None:
            raise ValueError(
                "rule is LeaveOneOut, but a row's group would stay in the fit and give it away. "
                "With groups, use rules.CrossValidation() or the default."
            )
        return lowest(jax.vmap(problem.risk)(left_out_scores(path)), path.valid)


class CrossValidation(Rule):
    """The lowest held-out risk. The path is fitted again for each fold, on the same centres.

    The groups that were given to `estimate` stay whole.
    """

    folds: int = eqx.field(static=True)

    def __init__(self, folds: int = 5) -> None:
        self.folds = checks.count("folds", folds, minimum=2)

    def __call__(self, path: Path) -> Verdict:
        risk = training_of(path).problem.risk
        return lowest(jax.vmap(risk)(out_of_fold_scores(path, self.folds)), path.valid)


class Selection(Module):
    """The fit that a rule chose, and its reasons.

    Attributes:
        fit: The chosen fit. Its `model`, `lam` and `info` are also attributes here.
        index: Its place on the path; −1, with a model that predicts NaN, if there is no choice.
        at_boundary: Whether it is the first or last valid grid point, so that a wider grid
            might hold a better one.
        distances, thresholds, criterion: The reasons, as in `rules.Verdict`.
    """

    fit: Fit
    index: Array
    at_boundary: Array
    distances: Float[Array, "lams lams"] | None
    thresholds: Float[Array, "lams lams"] | None
    criterion: PerLam | None

    @property
    def model(self) -> Model:
        return self.fit.model

    @property
    def lam(self) -> Array:
        return self.fit.lam

    @property
    def info(self) -> Info:
        return self.fit.info

    def __repr__(self) -> str:
        return f"Selection(lam={self.lam}, index={self.index}, at_boundary={self.at_boundary})"


def select(path: Path, *, rule: Rule | Callable[[Path], Array] | None = None) -> Selection:
    """Choose a fit from a path. Failed grid points are skipped.

    The choice is piecewise constant, so derivatives are those of the fit at the chosen λ.

    Args:
        path: The result of `fit_path`.
        rule: By default `rules.Lepskii()`. A function from a path to an index also serves; it is
            compiled, so it must be written in JAX.

    Examples:
        >>> path = dr.fit_path(*dr.datasets.gaussians(1.0).sample(200), centers=30)
        >>> lam = dr.select(path).lam
    """
    problem = training_of(checked_path(path)).problem
    chosen = _select(path, as_rule(rule))
    if not checks.is_traced(chosen.index) and int(chosen.index) < 0:
        checks.warn("The rule found no valid fit, so the model predicts NaN. See path.info.")
    return replace(chosen, fit=with_problem(chosen.fit, problem))


def as_rule(rule: object) -> Rule | Function:
    """The callable pytree that the argument `rule=` stands for."""
    if callable(rule) and not isinstance(rule, Rule | type):
        return Function.wrap(rule)
    return Lepskii() if rule is None else checks.instance("rule", rule, Rule, "rules.Lepskii()")


@jit
def _select(path: Path, rule: Rule | Function) -> Selection:
    verdict = lax.stop_gradient(cast(rule, path.lams.dtype)(lax.stop_gradient(path)))
    if not isinstance(verdict, Verdict):
        verdict = Verdict(jnp.asarray(verdict))
    index = verdict.index
    grid = jnp.arange(len(path))
    inside = jnp.any(path.valid & (grid < index)) & jnp.any(path.valid & (grid > index))
    fit = with_problem(path[jnp.where(index < 0, len(path), index)], None)
    index = jnp.where(fit.info.converged, index, -1)
    return Selection(fit, index, ~inside, verdict.distances, verdict.thresholds, verdict.criterion)
