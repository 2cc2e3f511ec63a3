"""What the networks read of a row: some features of the table's kernel, and entries to look up."""

from collections.abc import Iterator
from typing import NamedTuple, Self

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Float, Int

from drrkhs._learn.features import RowFeatures
from drrkhs._learn.layout import LONG, RAMPS
from drrkhs._util import Module, Numbers, Points

KINDS = "slope", "rank slope", "flag", "point mass", "step", "contrast"
FARTHEST = 5.0  # of an input, whose variance is about 1
COMPONENT_GAIN = 4.0  # a long vector's components have a variance of 1 in all
BINS = 512
BINNED_COLUMNS = 8
LEAST_EVIDENCE = 4.0  # the log Bayes factor for which a number gets bins
VARIANCES = np.geomspace(1e-3, 1, 16)[:, None]  # of an effect of each bin


class Lookup(NamedTuple):
    """A column's values in bins, of which each has an entry of its own."""

    column: int
    edges: np.ndarray
    spread: float  # the likeliest standard deviation of the bins' effects on the score
    evidence: float  # the log Bayes factor for them

    @classmethod
    def of(
        cls, column: int, edges: np.ndarray, x: np.ndarray, slopes: np.ndarray,
        curvatures: np.ndarray,
    ) -> Self:  # fmt: skip
        """From the derivatives of minus the log-likelihood at a fit.

        Normal effects of variance t have the log Bayes factor Σ (g²t/(1 + th) − log(1 + th))/2,
        for the sums g and h of those derivatives in each bin.
        """
        bins = np.searchsorted(edges, x[:, column])
        g, h = (np.bincount(bins, a, len(edges) + 1) for a in (slopes, curvatures))
        evidence = np.sum(g**2 * VARIANCES / (1 + VARIANCES * h) - np.log1p(VARIANCES * h), 1) / 2
        return cls(column, edges, VARIANCES[evidence.argmax(), 0] ** 0.5, evidence.max())


def telling_numbers(
    columns: tuple[int, ...], x: np.ndarray, slopes: np.ndarray, curvatures: np.ndarray
) -> Iterator[Lookup]:
    """Those with more detail than ramps can follow, such as a district's number."""
    found = []
    for column in columns:
        values = np.unique(x[:, column])
        if len(values) > RAMPS:
            places = np.linspace(1, len(values) - 1, min(len(values), BINS) - 1).round().astype(int)
            edges = (values[places - 1] + values[places]) / 2  # so that rounding changes no bin
            found.append(Lookup.of(column, edges, x, slopes, curvatures))
    found.sort(key=lambda lookup: -lookup.evidence)
    return (lookup for lookup in found[:BINNED_COLUMNS] if lookup.evidence > LEAST_EVIDENCE)


class Inputs(Module):
    """All members share them.

    Attributes:
        kept: The features that are read, each times its `scale`.
        columns: Those that are looked up, each between its `edges`, in one table of entries.
        gates: For each value that is read, and then for each lookup, the gate that scales it.
    """

    kept: tuple[int, ...] = eqx.field(static=True)
    scale: Float[Numbers, " features"]
    columns: tuple[int, ...] = eqx.field(static=True)
    edges: tuple[Numbers, ...]
    gates: tuple[int, ...] = eqx.field(static=True)

    @classmethod
    def of(cls, features: RowFeatures, lookups: list[Lookup]) -> tuple[Self, np.ndarray]:
        """The inputs; and for each gate, whether it is that of a column's ramps."""
        layout = features.layout
        kinds = np.array(list(layout.blocks))[layout.kinds]
        variance = np.asarray(features.variance)
        # A category that is looked up needs no flags.
        coded = [
            layout.fields[each.column] for each in lookups if each.column not in layout.numbers
        ]
        is_coded = np.isin(layout.owners, np.flatnonzero(np.isin(layout.own_fields, coded)))
        is_used = np.isin(kinds, KINDS) & ((variance > 1e-8) | (kinds == "flag"))
        kept = np.flatnonzero(is_used & ~is_coded)
        is_contrast = kinds[kept] == "contrast"
        scale = np.where(is_contrast, is_contrast.sum() ** 0.5, 1).astype(variance.dtype)

        others = len(lookups) + sum(
            len(vector.axes) for vector in features.vectors if len(vector.gain) > LONG
        )
        ramps = np.where(kinds[kept] == "step", -1 - layout.owners[kept], kept)
        labels, gates = np.unique(np.r_[ramps, len(kinds) + np.arange(others)], return_inverse=True)
        columns = tuple(each.column for each in lookups)
        edges = tuple(each.edges.astype(variance.dtype) for each in lookups)
        return cls(tuple(kept.tolist()), scale, columns, edges, tuple(gates.tolist())), labels < 0

    def __call__(
        self, features: RowFeatures, x: Points
    ) -> tuple[Float[Array, "inputs rows"], Int[Array, "lookups rows"]]:
        values = features(x)
        long = [
            COMPONENT_GAIN * each.components for each in values.vectors if len(each.rest) > LONG
        ]
        read = jnp.vstack([values.whole[np.array(self.kept, int)] * self.scale[:, None], *long])
        starts = np.cumsum([0, *(len(edges) + 1 for edges in self.edges)]).tolist()
        entries = [
            start + jnp.searchsorted(edges, x[:, column])
            for start, edges, column in zip(starts, self.edges, self.columns, strict=False)
        ]
        return read.clip(-FARTHEST, FARTHEST), jnp.array(entries, int).reshape(-1, x.shape[0])
