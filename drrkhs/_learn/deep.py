"""The kernel that is learnt for a long table: a few networks' scores are its features."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Float

from drrkhs._core import Model
from drrkhs._learn.features import RowFeatures
from drrkhs._learn.inputs import Inputs
from drrkhs._learn.network import Network
from drrkhs._util import Gram, Module, Numbers, PerRow, Points, cast, map_rows, matmul
from drrkhs.kernels import Kernel
from drrkhs.links import Exp, Link

# The prior variances of a fit's departures from the ensemble's own log-ratio.
LEVEL = 0.1
MEMBER = 0.05
PILOT = 0.05
CURVE = 0.03
CURVE_WIDTH = 2.0  # in the log-ratio
LOG_CLIP = 7.0  # for a link under which the score grows as the ratio does


class Ensemble(Module):
    """Networks that each left out a fold of the rows, beside a `pilot` with the table's kernel.

    `together` holds a, b and c in the score a + b · (the members' mean) + c · (the pilot's score).
    `alone` holds the same for a single member, which is noisier.
    """

    pilot: Model
    inputs: Inputs
    networks: Network
    together: Float[Numbers, "3"]
    alone: Float[Numbers, "3"]

    @property
    def features(self) -> RowFeatures:
        return self.pilot.kernel.features  # type: ignore[attr-defined]

    def of_batch(self, x: Points) -> Float[Array, "members rows"]:
        """The members' own scores."""
        read = self.inputs(self.features, x)
        return jax.vmap(lambda network: network(self.inputs.gates, *read))(self.networks)

    def members(self, x: Points) -> Float[Array, "rows members"]:
        """The same for any number of rows."""
        own = cast(self, x.dtype)
        return map_rows(lambda rows: own.of_batch(rows).T, x, self.features.layout.width)

    def mixed(self, x: Points, mixture: Numbers) -> tuple[Float[Array, "rows members"], PerRow]:
        """The score with each member in the place of their mean; and the pilot's."""
        level, of_member, of_pilot = jnp.asarray(mixture, x.dtype)
        pilot = cast(self.pilot, x.dtype).score(x)
        return level + of_member * self.members(x) + of_pilot * pilot[:, None], pilot

    def score(self, x: Points) -> PerRow:
        return jnp.mean(self.mixed(x, self.together)[0], axis=1)

    def unseen(self, x: Points, folds: Array) -> PerRow:
        """At training rows, by the member that left out each one's fold; by all for the fold −1."""
        own = jnp.take_along_axis(self.mixed(x, self.alone)[0], folds[:, None], axis=1)[:, 0]
        return jnp.where(folds < 0, self.score(x), own)

    def disagreement(self, x: Points) -> PerRow:
        """The variance among the members, as if they made the pilot's part of the score too."""
        return jnp.sum(jnp.abs(self.together[1:])) ** 2 * jnp.var(self.members(x), axis=1)


class DeepKernel(Kernel):
    """k = f f′ + s s′ (const + ⟨d, d′⟩ + a Gaussian kernel of the log-ratio).

    f is the ensemble's log-ratio as a score under `link`, and s the slope of that. d holds how far
    each member and the pilot lie from it. A fit needs rows that the ensemble has not seen.
    """

    ensemble: Ensemble
    link: Link
    variances: Float[Numbers, "4"]

    @classmethod
    def of(cls, ensemble: Ensemble, link: Link) -> "DeepKernel":
        return cls(ensemble, link, np.array([LEVEL, MEMBER, PILOT, CURVE], ensemble.alone.dtype))

    @property
    def features(self) -> RowFeatures:
        return self.ensemble.features

    def gram(self, xs: Points, ys: Points) -> Gram:
        (left, first, slopes), (right, second, other_slopes) = (_parts(self, x) for x in (xs, ys))
        curve = jnp.exp(-(((first[:, None] - second) / CURVE_WIDTH) ** 2) / 2)
        variance = jnp.asarray(self.variances, xs.dtype)[-1]
        return matmul(left, right.T) + variance * slopes[:, None] * curve * other_slopes

    def __repr__(self) -> str:
        members, units = np.shape(self.ensemble.networks.last)[-2:]
        lookups = len(self.ensemble.inputs.columns)
        looked_up = f", with {lookups} lookup{'s' * (lookups > 1)}" * (lookups > 0)
        return (
            f"DeepKernel({members} networks of {units} units{looked_up}, beside "
            f"{self.ensemble.pilot.kernel!r})"
        )


@jax.jit  # so that it is traced once for each shape
def _parts(kernel: DeepKernel, x: Points) -> tuple[Array, PerRow, PerRow]:
    """The features of the linear terms, the log-ratio, and the score's slope in it."""
    members, pilot = kernel.ensemble.mixed(x, kernel.ensemble.together)
    log_ratio = jnp.mean(members, axis=1)
    to_score = _to_score(kernel.link)
    is_bounded = not isinstance(kernel.link, Exp)
    at = log_ratio.clip(-LOG_CLIP, kernel.link._reach(LOG_CLIP)) if is_bounded else log_ratio
    score, slope = jax.jvp(to_score, (at,), (jnp.ones_like(at),))
    of_level, of_member, of_pilot, _ = jnp.sqrt(jnp.asarray(kernel.variances, x.dtype))
    departures = jnp.column_stack([
        jnp.full_like(pilot, of_level),
        of_member * (members - log_ratio[:, None]),
        of_pilot * (pilot - log_ratio),
    ])  # fmt: skip
    return jnp.c_[score - to_score(0 * at), slope[:, None] * departures], log_ratio, slope


def _to_score(link: Link) -> Callable[[Array], Array]:
    if isinstance(link, Exp):
        return lambda log_ratio: log_ratio / link.rate
    return lambda log_ratio: link.inverse(jnp.exp(log_ratio))
