"""Lepskii rules: the largest λ whose fit agrees with those of all smaller λ."""

import jax
import jax.numpy as jnp
from jax import Array

from drrkhs._core import Path, comparison_of, training_of
from drrkhs._util import checks, nan_unless
from drrkhs._util.shapes import ScalarLike
from drrkhs.links import Identity
from drrkhs.rules._verdict import Rule, Verdict, largest_in_agreement

# Set with benchmarks/rules.py. A score that is the ratio itself turns noise into ratios below 0,
# so it needs more smoothing.
CALIBRATED = 1.0
CALIBRATED_FOR_IDENTITY_LINK = 1.3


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
        comparison, t = comparison_of(path), path.iterations
        tiny = jnp.finfo(path.lams.dtype).tiny
        curvature, expected_curvature = comparison.curvature, comparison.expected_curvature
        dispersion = comparison.noise / (expected_curvature + tiny)

        def threshold(i: Array, j: Array) -> Array:
            sigma, lam_i, lam_j = curvature[j], path.lams[i], path.lams[j]
            # The share of each direction that a fit leaves out is (λ/(σ + λ))^t.
            log_left_i, log_left_j = (-t * jnp.log1p(sigma / lam) for lam in (lam_i, lam_j))
            gap = jnp.exp(log_left_i / 2) * -jnp.expm1(log_left_j - log_left_i) / (sigma + tiny)
            variance = jnp.maximum(dispersion[i], dispersion[j]) * expected_curvature[j]
            terms = (sigma + lam_j / t) * gap * (gap * variance)
            return jnp.sum(terms) + jnp.sqrt(2 * jnp.sum(terms**2))

        grid = jnp.arange(len(path))
        thresholds = jax.vmap(lambda i: jax.vmap(lambda j: threshold(i, j))(grid))(grid)
        c = self.c
        if c is None:
            is_identity = isinstance(training_of(path).problem.risk.loss.link, Identity)
            c = CALIBRATED_FOR_IDENTITY_LINK if is_identity else CALIBRATED
        thresholds = nan_unless(jnp.asarray(c) > 0, thresholds * c)
        return largest_in_agreement(comparison.distances(path.lams / t), thresholds, path.valid)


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
        distances = comparison_of(path).distances(path.lams)
        return largest_in_agreement(distances, thresholds, path.valid)
