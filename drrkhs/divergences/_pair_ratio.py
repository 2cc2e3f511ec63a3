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
from drrkhs._estimate import Options, Tuned, regress
from drrkhs._learn import Ensemble
from drrkhs._util import Module, PerRow, Points, on_rows
from drrkhs.divergences._canonical import Canonical, copula_terms
from drrkhs.divergences._paired import Paired

NARROW = 8  # encoded columns of both sides, up to which the fit also sees them as they are
MOST_RESIDUALS = 4
MISMATCHES = 4  # for each matched row, until there are `ENOUGH`; then one
ENOUGH = 2000
BLOCK = 2048  # each row can be paired with about so many others


class Part(NamedTuple):
    """What is known of a pair from one side's row alone."""

    variates: Points
    own: Points
    place: Points  # of the second side: where the first side expects it, or where it is


class Description(Module):
    """`regressions` predict each column of the second side from the first, if there are any."""

    canonical: Canonical
    regressions: tuple[Model | Ensemble, ...]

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


class Pairings(NamedTuple):
    """Rows of each side, drawn in proportion to 1 + g; and the mean of that over all pairings."""

    left: np.ndarray
    right: np.ndarray
    mass: float


def pairings(
    canonical: Canonical, u: np.ndarray, v: np.ndarray, clusters: np.ndarray, count: int, seed: int
) -> Pairings:
    """By stratified draws. g is the variates' copula, and rows of one cluster are never paired."""
    rng = np.random.default_rng(seed)
    a, b, w = copula_terms(canonical.correlations, u.astype(float), v.astype(float))
    blocks = np.array_split(rng.permutation(len(u)), -(-len(u) // BLOCK))
    draws = -(-count // len(blocks))

    def within(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray, float]:
        log_g = canonical.information + a[rows, None] + b[rows] + w[rows] @ v[rows].T
        is_apart = clusters[rows, None] != clusters[rows]
        totals = np.cumsum((1 + np.exp(np.minimum(log_g, 300))) * is_apart)
        marks = (np.arange(draws) + rng.random(draws)) * totals[-1] / draws
        left, right = np.divmod(np.searchsorted(totals, marks), len(rows))
        return rows[left], rows[right], totals[-1] / is_apart.sum()

    left, right, masses = map(np.hstack, zip(*map(within, blocks), strict=True))
    return Pairings(left, right, float(masses.mean()))


class Described(NamedTuple):
    """The columns of matched rows and of drawn mismatches."""

    matched: np.ndarray
    boosts: np.ndarray  # log(1 + g) of each matched row
    mismatched: np.ndarray
    drawn: Pairings


def describe(description: Description, rows: Paired, count: int, seed: int) -> Described:
    first, second = on_rows(Description.parts, description, *rows.sides)
    drawn = pairings(
        description.canonical, first.variates, second.variates, rows.clusters, count, seed
    )
    pairs = (
        Part(*(np.r_[each, each[at]] for each in part))
        for part, at in ((first, drawn.left), (second, drawn.right))
    )
    columns, boosts = on_rows(Description.columns, description, *pairs)
    matched, mismatched = np.split(columns, [len(rows)])
    return Described(matched, boosts[: len(rows)], mismatched, drawn)


class PairRatio(Module):
    """log p(x, y)/(p(x) p(y)) on encoded rows. `model` is None where there was nothing to fit."""

    description: Description
    model: Model | None
    log_mass: float

    def __call__(self, x: Points, y: Points) -> PerRow:
        columns, boosts = self.description.columns(*self.description.parts(x, y))
        correction = 0 if self.model is None else unclipped_log_ratio(self.model, columns)
        return correction + boosts - self.log_mass


def fit_ratio(rows: Paired, options: Options, *, with_residuals: bool = False) -> PairRatio:
    """Residuals suit a second side that is a noisy function of the first, in its own units."""
    x, y = rows.sides
    groups = rows.clusters if len(np.unique(rows.clusters)) < len(rows) else None
    regressions: tuple[Model | Ensemble, ...] = ()
    if with_residuals and y.shape[1] <= MOST_RESIDUALS:
        seen = Sample.of(x, groups=groups)
        regressions = tuple(regress(seen, c, rows.encodings[0], options).model for c in y.T)
    description = Description(Canonical.of(rows, options.seed), regressions)
    count = max(min(MISMATCHES * len(rows), ENOUGH), len(rows))
    matched, _, mismatched, drawn = describe(description, rows, count, options.seed)
    model = None
    if np.ptp(matched, axis=0).any():
        fields = tuple(Field(j, "number") for j in range(matched.shape[1]))
        samples = Samples(
            Sample.of(matched, groups=groups),
            Sample.of(mismatched, groups=None if groups is None else groups[drawn.left]),
            Encoding(fields, False, matched.dtype.name),
            (),
        )
        model = Tuned.of(samples, options).model
    return PairRatio(description, model, float(np.log(drawn.mass)))
