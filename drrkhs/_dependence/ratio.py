"""Fit the ratio of matched to mismatched rows, on a few columns that describe a pair.

Under strong dependence nearly every mismatch is obvious, and teaches nothing. So mismatches are
drawn in proportion to 1 + g, for a Gaussian copula g, and the fit is multiplied by that again.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.special import ndtr

from drrkhs._core import Model, unclipped_log_ratio
from drrkhs._data import Encoding, Field, Sample, Samples
from drrkhs._dependence.basis import on_rows
from drrkhs._dependence.canonical import Canonical, copula_terms
from drrkhs._dependence.paired import Paired
from drrkhs._dependence.pairings import Pairings, pairings
from drrkhs._estimate import Options, estimate_prepared, layout_of, regress
from drrkhs._util import Pytree
from drrkhs._util.shapes import PerRow, Points

NARROW = 8  # encoded columns of both sides, up to which the fit also sees them as they are
MOST_RESIDUALS = 4
MISMATCHES = 4  # for each matched row, until there are `ENOUGH`; then one
ENOUGH = 2000


class Part(NamedTuple):
    """What is known of a pair from one side's row alone."""

    variates: Points
    own: Points
    place: Points  # of the second side: where the first side expects it, or where it is


class Description(Pytree):
    """`regressions` predict each column of the second side from the first, if there are any."""

    canonical: Canonical
    regressions: tuple[Model, ...]

    def parts(self, x: Points, y: Points) -> tuple[Part, Part]:
        u, v = (variates(rows) for variates, rows in zip(self.canonical.sides, (x, y), strict=True))
        shown = slice(None if x.shape[1] + y.shape[1] <= NARROW else 0)
        expected = jnp.column_stack([x[:, :0], *(model.score(x) for model in self.regressions)])
        return Part(u, x[:, shown], expected), Part(v, y[:, shown], y[:, : expected.shape[1]])

    def columns(self, first: Part, second: Part) -> tuple[Points, PerRow]:
        """Those of each pair, and its log(1 + g)."""
        a, b, w = copula_terms(self.canonical.correlations, first.variates, second.variates)
        log_g = self.canonical.information + a + b + jnp.sum(w * second.variates, axis=1)
        u, v = (part.variates[:, : self.canonical.curved] for part in (first, second))
        residuals = second.place - first.place
        gaps = jnp.hstack([u - v, (ndtr(u) - ndtr(v))[:, :1]])
        columns = [jax.nn.log_sigmoid(log_g), u, v, gaps, first.own, second.own, residuals]
        return jnp.column_stack(columns), jax.nn.softplus(log_g)


class Described(NamedTuple):
    """The columns of matched rows and of drawn mismatches."""

    matched: np.ndarray
    boosts: np.ndarray  # log(1 + g) of each matched row
    mismatched: np.ndarray
    drawn: Pairings


def describe(description: Description, rows: Paired, count: int, seed: int) -> Described:
    first, second = on_rows(Description.parts, description, *rows.sides)
    drawn = pairings(
        description.canonical, first.variates, second.variates, rows.units, count, seed
    )
    every, dtype = np.arange(len(rows)), rows.sides[0].dtype
    pairs = (
        Part(*(each[np.r_[every, at]].astype(dtype) for each in part))
        for part, at in ((first, drawn.left), (second, drawn.right))
    )
    columns, boosts = on_rows(Description.columns, description, *pairs)
    matched, mismatched = np.split(columns.astype(dtype), [len(rows)])
    return Described(matched, boosts[: len(rows)], mismatched, drawn)


class PairRatio(Pytree):
    """log p(x, y)/(p(x) p(y)) on encoded rows. `model` is None where there was nothing to fit."""

    description: Description
    model: Model | None
    log_mass: float

    def __call__(self, x: Points, y: Points) -> PerRow:
        columns, boosts = self.description.columns(*self.description.parts(x, y))
        return self.correction(columns) + boosts - self.log_mass

    def correction(self, columns: Points) -> PerRow:
        if self.model is None:
            return 0 * columns[:, 0]
        return unclipped_log_ratio(self.model, columns)


def fit_ratio(rows: Paired, options: Options, *, with_residuals: bool = False) -> PairRatio:
    """Residuals suit a second side that is a noisy function of the first, in its own units."""
    (x, y), groups = rows.sides, rows.units if len(np.unique(rows.units)) < len(rows) else None
    regressions: tuple[Model, ...] = ()
    if with_residuals and y.shape[1] <= MOST_RESIDUALS:
        seen, layout = Sample.of(x, groups=groups), layout_of(rows.encodings[0])
        regressions = tuple(regress(seen, column, layout, options).model for column in y.T)
    description = Description(Canonical.of(rows, options.seed), regressions)
    count = max(min(MISMATCHES * len(rows), ENOUGH), len(rows))
    described = describe(description, rows, count, options.seed)
    matched, mismatched, model = described.matched, described.mismatched, None
    if np.ptp(matched, axis=0).any():
        fields = tuple(Field(j, "number") for j in range(matched.shape[1]))
        samples = Samples(
            Sample.of(matched, groups=groups),
            Sample.of(mismatched, groups=None if groups is None else groups[described.drawn.left]),
            Encoding(fields, False, matched.dtype.name),
            (),
        )
        model = estimate_prepared(samples, options).model
    return PairRatio(description, model, float(np.log(described.drawn.mass)))
