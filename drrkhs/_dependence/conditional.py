"""`conditional`."""

from typing import Unpack

import jax.numpy as jnp
import numpy as np
import numpy.typing as npt

from drrkhs._data import Data, Encoding
from drrkhs._dependence.basis import on_rows
from drrkhs._dependence.paired import Paired, aligned, pair_options
from drrkhs._dependence.ratio import PairRatio, fit_ratio
from drrkhs._estimate import Given, Standardizer
from drrkhs._util import Pytree, compiled
from drrkhs._util.shapes import PerRow, Points, PointsLike


class ConditionalFunction(Pytree):
    """What `Conditional.function` returns."""

    standardizers: tuple[Standardizer, ...]
    ratio: PairRatio

    def __call__(self, theta: PointsLike, x: PointsLike) -> PerRow:
        """The log-ratio at each pair of rows. One row of either is paired with all of the other."""
        sides = self.standardizers[0]("theta", theta), self.standardizers[1]("x", x)
        _pairs(*map(len, sides))
        return _log_ratio(self.ratio, *sides)


@compiled
def _log_ratio(ratio: PairRatio, theta: Points, x: Points) -> PerRow:
    rows, dtype = _pairs(len(theta), len(x)), ratio.description.canonical.correlations.dtype
    return ratio(*(jnp.broadcast_to(s.astype(dtype), (rows, s.shape[1])) for s in (theta, x)))


def _pairs(thetas: int, xs: int) -> int:
    if thetas != xs and 1 not in (thetas, xs):
        raise ValueError(
            f"theta has {thetas:,} rows and x has {xs:,}. Pass equally many, or one row of either."
        )
    return xs if thetas == 1 else thetas


class Conditional:
    """The likelihood-to-evidence ratio p(x | θ)/p(x), which is also p(θ | x)/p(θ)."""

    def __init__(self, ratio: PairRatio, encodings: tuple[Encoding, ...]) -> None:
        self._ratio, self._encodings = ratio, encodings

    def log_ratio(self, theta: Data, x: Data) -> np.ndarray:
        """Its logarithm at each pair of rows. One row of either is paired with all of the other."""
        tables = {
            "theta": self._encodings[0].read("theta", theta),
            "x": self._encodings[1].read("x", x),
        }
        sides = [e(*item) for e, item in zip(self._encodings, tables.items(), strict=True)]
        if (rows := _pairs(*map(len, sides))) == 0:
            return np.zeros(0)
        if len(sides[0]) == len(sides[1]):
            aligned(tables)
        sides = [np.broadcast_to(side, (rows, side.shape[1])) for side in sides]
        return on_rows(PairRatio.__call__, self._ratio, *sides)

    def function(self) -> ConditionalFunction:
        """`log_ratio` as a pure pytree function of two numeric arrays, for `jit` and `grad`."""
        return ConditionalFunction(tuple(map(Standardizer.of, self._encodings)), self._ratio)

    def __repr__(self) -> str:
        theta, x = (len(encoding.fields) for encoding in self._encodings)
        return f"<Conditional: p(x | θ)/p(x), for {theta} columns of θ and {x} of x>"


def conditional(
    theta: Data, x: Data, *, groups: npt.ArrayLike | None = None, **options: Unpack[Given]
) -> Conditional:
    """Estimate p(x | θ)/p(x) from simulations. Times the prior, it is the posterior.

    Args:
        theta: Parameters drawn from the prior, one in each row. An array or a table.
        x: What was simulated from each.
        groups: A label for each row. Rows with one label, such as repeats of one θ, may depend on
            each other.
        **options: Those of `drrkhs.estimate`, for a fit on columns that describe a pair.

    Examples:
        >>> theta, noise = dr.datasets.gaussians(0.0).sample(200)
        >>> ratio = dr.conditional(theta, theta + noise)
        >>> log_ratios = ratio.log_ratio([-1.0, 0.0, 1.0], [0.5])
    """
    settings = pair_options(options)
    rows = Paired.of({"theta": theta, "x": x}, groups, ranked=False)
    return Conditional(fit_ratio(rows, settings, with_residuals=True), rows.encodings)
