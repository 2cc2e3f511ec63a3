"""The interface of a rule."""

import jax.numpy as jnp
from jax import Array
from jaxtyping import Bool, Float

from drrkhs._core import Path
from drrkhs._util import Pytree
from drrkhs._util.shapes import PerLam


class Verdict(Pytree):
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


class Rule(Pytree):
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
