"""Average the evidence of all terms, and rank it among the relabellings'."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np

from drrkhs._data import Samples, Units
from drrkhs._pooled import one_field, several_fields
from drrkhs._pooled.clusters import clusters
from drrkhs._pooled.evidence import Products, average, mixture
from drrkhs._pooled.one_field import Term, polynomials
from drrkhs._pooled.radial_features import fit_columns, views_of
from drrkhs._pooled.relabelling import Relabellings
from drrkhs._pooled.sizes import thinned
from drrkhs._util import normal_scores

COMMON = 0.4  # the prior of a shift that all columns share, against one of their own for each
FEWEST_UNITS = 20  # of the smaller sample in a window, for an asymptotic test to hold


@dataclass(frozen=True)
class PooledTest:
    """The log Bayes factor of a shift for each labelling: overall, and in each field by itself.

    `order` lists the rows of `samples` as the labellings take them.
    """

    samples: Samples
    order: np.ndarray
    labellings: Relabellings
    overall: np.ndarray
    by_field: np.ndarray

    @classmethod
    def of(cls, samples: Samples, resamples: int, seed: int) -> Self:
        samples = thinned(samples, seed)
        rng, units = np.random.default_rng(seed), Units.of(samples.p, samples.q)
        order = rng.permutation(len(units.of_row))  # after this, the order says nothing of labels
        x = np.concatenate([samples.p.x, samples.q.x])[order].astype(float)
        views = views_of(fit_columns(x), x)
        varying = np.flatnonzero(np.ptp(views[1], axis=0) > 0)
        labellings = Relabellings.of(units, order, views[1][:, varying], resamples, rng)
        count = sum(labels.shape[1] for _, labels in labellings.parts)
        by_field = np.zeros((len(samples.encoding.fields), count))
        if len(varying) == 0:
            return cls(samples, order, labellings, np.zeros(count), by_field)

        rarest = 0.5 / len(x) if labellings.is_exact else FEWEST_UNITS / min(units.sizes)
        columns = _Columns(x[:, varying], views[:, :, varying], labellings, rarest)
        owners = samples.encoding.owners[varying]
        for field in (fields := np.unique(owners)):
            by_field[field] = columns.of_field(np.flatnonzero(owners == field))
        overall = mixture([(1.0, average(by_field[fields])), *columns.together()])
        return cls(samples, order, labellings, overall, by_field)

    @property
    def pvalue(self) -> float:
        return self.labellings.pvalue(self.overall)


class _Columns:
    """Encoded columns that vary, with their plain and normal views."""

    def __init__(
        self, x: np.ndarray, views: np.ndarray, labellings: Relabellings, rarest: float
    ) -> None:
        self.x, self.views, self.labellings, self.rarest = x, views, labellings, rarest
        self.is_number = ((x != x.min(axis=0)) & (x != x.max(axis=0))).any(axis=0)
        self.scores = normal_scores(x[:, self.is_number])
        self.powers = [Products.of(np.hstack([view, view**2]), labellings) for view in views]

    def of_field(self, own: np.ndarray) -> np.ndarray:
        terms: list[Term] = []
        if len(flags := own[~self.is_number[own]]):
            terms.append(
                (one_field.PRIOR["flag"], one_field.of_flags(self.x[:, flags], self.labellings))
            )
        for j in own[self.is_number[own]]:
            for powers in self.powers:
                both = powers.take(np.array([j, j + self.x.shape[1]]))
                terms += [(weight / 2, evidence) for weight, evidence in polynomials(both)]
            scores = self.scores[:, np.count_nonzero(self.is_number[:j])]
            terms += one_field.of_number(self.views[0, :, j], scores, self.labellings, self.rarest)
        return mixture(terms)

    def together(self) -> Iterator[Term]:
        (plain, normal), labellings = self.views, self.labellings
        if plain.shape[1] == 1:
            return
        if labellings.is_plain and len(plain) <= several_fields.NEIGHBOUR_ROWS:
            yield from several_fields.neighbours(plain, labellings)
        yield from clusters(plain, labellings, self.rarest)
        for view, powers in zip(self.views, self.powers, strict=True):
            yield from ((weight / 2, evidence) for weight, evidence in polynomials(powers))
            sums = Products.of(np.c_[view.sum(axis=1), np.sum(view**2, axis=1)], labellings)
            yield from ((COMMON * weight / 2, evidence) for weight, evidence in polynomials(sums))
        yield several_fields.contrasts(plain, labellings)
        yield from several_fields.products(normal, several_fields.likely_pairs(normal), labellings)
        yield from several_fields.radial(self.views, labellings)
        if self.scores.shape[1] > 1:
            pairs = several_fields.likely_pairs(self.scores)
            yield several_fields.surfaces(self.scores, pairs, labellings)
