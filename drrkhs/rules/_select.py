"""`select`."""

from collections.abc import Callable

import jax.numpy as jnp
from jax import Array, lax
from jaxtyping import Float

from drrkhs._core import Fit, Info, Model, Path, checked_path, training_of, with_problem
from drrkhs._util import Function, Pytree, cast, checks, compiled, replace
from drrkhs._util.shapes import PerLam
from drrkhs.rules._lepskii import Lepskii
from drrkhs.rules._verdict import Rule, Verdict


class Selection(Pytree):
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


@compiled
def _select(path: Path, rule: Rule | Function) -> Selection:
    verdict = lax.stop_gradient(cast(rule, path.lams.dtype)(lax.stop_gradient(path)))
    if not isinstance(verdict, Verdict):
        verdict = Verdict(jnp.asarray(verdict))
    index, grid = verdict.index, jnp.arange(len(path))
    inside = jnp.any(path.valid & (grid < index)) & jnp.any(path.valid & (grid > index))
    fit = with_problem(path[jnp.where(index < 0, len(path), index)], None)
    index = jnp.where(fit.info.converged, index, -1)
    return Selection(fit, index, ~inside, verdict.distances, verdict.thresholds, verdict.criterion)
