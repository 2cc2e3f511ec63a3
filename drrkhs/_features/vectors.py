"""Many columns as one vector, such as an embedding or an image, along its principal axes."""

from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jaxtyping import Float

from drrkhs._features.marginal import MARGIN
from drrkhs._util import (
    Module,
    PerRow,
    Points,
    as_key,
    eigh,
    matmul,
    namespace,
    noise_like,
    orthonormal,
    quantile_among,
    repeated,
)

SHORTEST = 32  # fewer columns are only looked at one by one
AXES = 64
SPARE_AXES = 16  # the iteration finds the leading ones sooner with more behind them
ROUNDS = 3
ROWS_PER_STRAY = 200  # at either end of a column, which do not count toward its range
SAME_UNIT = 0.7  # the median distance of the log-ranges from their median
WIDEST = 3.0  # times the typical range; a wider column is in a unit of its own
DEAD = 1e-4  # times the typical range; float16 keeps nothing of a narrower column
MOST_BIAS = 0.1  # the share by which the fitted rows may overstate the variance along an axis
COLUMN_ORDERS = np.arange(1, 5)  # of the cosines in which single coordinates are tested
LEADING = 4  # components among the summaries
SUMMARIES = "mean", "length of the components", "length of the rest"


class Rotated(NamedTuple):
    """Vectors as their components along the axes, and the rest. The rows are on the last axis."""

    components: Float[Array, "axes rows"]
    rest: Float[Array, "columns rows"]
    rest_squares: PerRow


class Vector(Module):
    """Coordinates that are centred, and have a total variance of 1.

    Columns whose ranges are alike are taken to share a unit, so none is scaled up: a faint pixel
    stays faint. Otherwise each is divided by its range.

    Attributes:
        low, high: A value beyond these counts as the bound.
        axes: The leading principal axes. One that the rows cannot tell from noise is 0.
        variances: Along each, and then that of the rest.
    """

    low: Float[Array, " columns"]
    high: Float[Array, " columns"]
    center: Float[Array, " columns"]
    gain: Float[Array, " columns"]
    axes: Float[Array, "axes columns"]
    variances: Float[Array, " axes+1"]

    @classmethod
    def of(cls, x: Points, weights: PerRow, units: Array, most_bias: float = MOST_BIAS) -> Self:
        """From weights that sum to 1. `x` times `units` is in the user's units."""
        xp = namespace(x, weights)
        low, high = (sign * _nearly_largest(sign * x, weights) for sign in (-1, 1))
        reach = _common_range(units * (high - low)) / units
        low -= MARGIN * reach
        high += MARGIN * reach
        inside = xp.clip(x, low, high)
        center = matmul(weights, inside)
        gain = xp.where(reach > 0, 1 / reach, 0)
        rooted = (inside - center) * gain * xp.sqrt(weights)[:, None]
        total = xp.sum(matmul(xp.ones_like(weights), rooted**2))
        to_unit = xp.where(total > 0, total**-0.5, 0)
        variances, axes = _principal(rooted * to_unit, min(AXES, x.shape[1] // 2))

        # An axis leans toward the rows that set it, by about what lies beyond it over their number.
        # New rows would then all look short along it, and long in the rest.
        bias = (1 - xp.cumsum(variances)) * xp.sum(weights**2)
        is_kept = variances > xp.maximum(bias / most_bias, 1e-6)
        variances *= is_kept
        rest = xp.maximum(1 - xp.sum(variances), 0)
        return cls(
            low, high, center, gain * to_unit, axes * is_kept[:, None], xp.append(variances, rest)
        )

    def coordinates(self, x: Points) -> Float[Array, "columns rows"]:
        return ((namespace(self, x).clip(x, self.low, self.high) - self.center) * self.gain).T

    def within_reach(self, x: Points) -> Points:
        """The nearest points at which the coordinates still have a slope."""
        inset = (self.high - self.low) / 200
        return jnp.clip(x, self.low + inset, self.high - inset)

    def rotated(self, coordinates: Array) -> Rotated:
        components = matmul(self.axes, coordinates)
        rest = coordinates - matmul(self.axes.T, components)
        return Rotated(components, rest, matmul(namespace(rest).ones_like(self.gain), rest**2))

    def summaries(self, coordinates: Array) -> Float[Array, "summaries rows"]:
        """A few numbers to treat as ordinary columns: the leading components, then `SUMMARIES`."""
        xp = namespace(coordinates)
        components, _, rest_squares = self.rotated(coordinates)
        total = matmul(xp.ones_like(self.gain), coordinates)
        lengths = xp.sqrt(xp.stack([xp.sum(components**2, axis=0), rest_squares]) + 1e-6)
        return xp.vstack([components[:LEADING], total, lengths])


def rough_ranks(centred: Any, spreads: Any) -> Any:
    """About what they would be in normal columns. Thousands would take long to sort."""
    return (1 + namespace(centred).tanh(0.85 * centred / (spreads + 1e-20))) / 2


def _nearly_largest(x: Points, weights: PerRow) -> Array:
    xp = namespace(x, weights)
    values = xp.where(weights > 0, x.T, -np.inf)
    count = 1 + len(x) // ROWS_PER_STRAY
    falling = np.sort(values)[:, ::-1] if xp is np else lax.top_k(values, count)[0]
    return falling[:, xp.sum(weights > 0) // ROWS_PER_STRAY]


def _common_range(ranges: Array) -> Array:
    """What to divide each column by; 0 for one that is left out."""
    xp = namespace(ranges)
    varies = ranges > 0
    logs = xp.log(xp.where(varies, ranges, 1))
    middle = quantile_among(logs, varies, 0.5)
    typical = xp.exp(middle)
    shared = xp.maximum(typical, ranges / WIDEST) * (ranges > DEAD * typical)
    return xp.where(quantile_among(abs(logs - middle), varies, 0.5) < SAME_UNIT, shared, ranges)


def _principal(x: Points, count: int) -> tuple[Array, Array]:
    """The largest eigenvalues of xᵀx and their axes, by subspace iteration (Halko et al., 2011)."""
    width = min(count + SPARE_AXES, x.shape[1])
    mixtures = noise_like(x, jax.random.normal, as_key(), len(x) * width).reshape(-1, width)

    def multiplied(_: Array, state: tuple[Array, Array]) -> tuple[Array, Array]:
        basis = orthonormal(matmul(state[1].T, x).T)
        return basis, matmul(x, basis)

    basis, scores = repeated(multiplied, (0 * matmul(x.T, mixtures), mixtures), 0, ROUNDS)
    spectrum, rotation = eigh(matmul(scores.T, scores))
    return spectrum[::-1][:count], matmul(basis, rotation).T[::-1][:count]
