"""`report`: do two samples differ, by how much, and where?"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain
from typing import Any, Unpack

import jax
import numpy as np
import numpy.typing as npt

from drrkhs._data import Apart, Data, Samples, as_table
from drrkhs._estimate import Given, Options, Tuned, drivers, hold_out
from drrkhs._stats import Measurement
from drrkhs._util import Display, Section, checks, on_samples
from drrkhs.divergences import from_ratios
from drrkhs.drift._margins import LEGEND, Margin, picture
from drrkhs.drift._pairs import Pair, changed_pairs
from drrkhs.drift._subgroups import Subgroup, subgroups
from drrkhs.hypothesis._two_sample import MOST_COLUMNS, PooledTest, checked_resamples
from drrkhs.hypothesis._vectors import CHEAPER, hidden_columns, tested_width

SHOWN_COLUMNS = 15
EXAMPLES = 10
OWN_SHARE = 0.05  # of the fit, for one of very many numbers to be named by itself


@dataclass(frozen=True, eq=False)
class Examples:
    """The rows that are most typical of a shift, from the most. There are none without drift.

    Attributes:
        p: Positions in `x_p` of the rows with the highest ratios: what there is more of now.
        q: Positions in `x_q` of those with the lowest: what there is less of.
    """

    p: np.ndarray
    q: np.ndarray


@dataclass(frozen=True, repr=False, eq=False)
class Report:
    """The result of `report`. It prints as text, and a notebook shows it with pictures.

    Attributes:
        pvalue: Of the hypothesis P = Q, as from `two_sample_test`.
        drifted: Whether that is at most the level.
        size: A lower bound of the total variation distance: the share of either sample that would
            have to move to match the other.
        columns: A table, from the clearest shift down. It has each `column`, its adjusted `pvalue`,
            whether it `drifted`, its `share` of the fitted ratio's variation, and its values
            `in_p` and `in_q` in a few words.
        pairs: The pairs of columns whose dependence has changed.
        subgroups: Those that grew or shrank, from the clearest down.
        examples: The rows of each sample that are most typical of the shift.
        notes: What else was found, such as a category in one sample only.
    """

    pvalue: float
    drifted: bool
    size: Measurement
    columns: Any
    pairs: list[Pair]
    subgroups: list[Subgroup]
    examples: Examples
    notes: list[str]
    _rows: tuple[int, int]
    _shown: Section
    _has_vectors: bool

    def __repr__(self) -> str:
        return str(self._display())

    def _repr_html_(self) -> str:
        return self._display().html

    def _display(self) -> Display:
        return Display.of(*map(Section, self._paragraphs()), *self._sections())

    def _paragraphs(self) -> Iterator[str]:
        verdict = "The samples differ" if self.drifted else "No drift was found"
        rows = f"{self._rows[0]:,} rows of P (x_p) and {self._rows[1]:,} of Q (x_q)"
        yield f"{verdict}: p = {self.pvalue:.2g}, on {rows}."
        if not self.drifted:
            yield "A shift that is small for so many rows may still be there."
        elif (low := self.size.interval[0]) > 0:
            yield (
                f"About {self.size.value:.1%} of either would have to move to match the other, and "
                f"at least {low:.1%}."
            )
        else:
            yield "Half of the rows are too few to measure the shift's size."
        if self._has_vectors:
            kinds = ("x_p", "more", self.examples.p), ("x_q", "fewer", self.examples.q)
            for name, change, found in kinds:
                if places := ", ".join(map(str, found)):
                    yield f"P has {change} rows like those of {name} at the positions {places}."
        elif self.drifted and not self._sections():
            yield "No column, pair or subgroup stands out by itself."
        yield from self.notes

    def _sections(self) -> list[Section]:
        pairs = [
            [
                " × ".join(p.columns),
                f"{p.pvalue:.2g}",
                f"{p.correlation_p:.2f}",
                f"{p.correlation_q:.2f}",
            ]
            for p in self.pairs
        ]
        groups = [
            [
                g.condition,
                f"{g.share_p:.1%}",
                f"{g.share_q:.1%}",
                "{:.3g} ({:.3g} to {:.3g})".format(g.ratio, *g.interval),
            ]
            for g in self.subgroups
        ]
        sections = [
            self._shown,
            Section("Correlations that changed", [["columns", "p", "in P", "in Q"], *pairs]),
            Section(
                "Subgroups that grew or shrank, on rows that did not pick them",
                [["rows with", "of P", "of Q", "ratio (interval)"], *groups],
            ),
        ]
        return [section for section in sections if len(section.rows) > 1]


def report(
    x_p: Data,
    x_q: Data,
    *,
    weights_p: npt.ArrayLike | None = None,
    weights_q: npt.ArrayLike | None = None,
    counts_p: npt.ArrayLike | None = None,
    counts_q: npt.ArrayLike | None = None,
    groups_p: npt.ArrayLike | None = None,
    groups_q: npt.ArrayLike | None = None,
    level: float = 0.05,
    resamples: int = 999,
    **options: Unpack[Given],
) -> Report:
    """Test for drift, and say which columns, which pairs of them and which rows have changed.

    Nothing is named unless the overall test rejects. So if P = Q, anything at all is named with a
    probability of at most `level`.

    Args:
        x_p: The current rows. An array or a table; blanks and new categories count as drift.
        x_q: The reference rows.
        weights_p, weights_q, counts_p, counts_q, groups_p, groups_q: As in `drrkhs.estimate`.
        level: Of the test, and of each list of findings as a whole.
        resamples: The permutations or bootstrap draws, at most 20,000.
        **options: Those of `drrkhs.estimate`, for the fit that gives the size and the shares.

    Examples:
        >>> drift = dr.drift.report(*dr.datasets.gaussians([1.0, 0.0]).sample(200))
        >>> drift.columns["drifted"].tolist()
        [True, False]
    """
    settings = Options(options)
    level = checks.probability("level", level)
    if level * (1 + checked_resamples(resamples)) < 1:
        raise ValueError(
            f"level is {level:g}, and no p-value from {resamples} resamples is so small. Pass more "
            "resamples, or a larger level."
        )
    both = (weights_p, weights_q), (counts_p, counts_q), (groups_p, groups_q)
    samples = settings.prepare(x_p, x_q, *both, warn=False, coded=False)
    encoding = samples.encoding
    width = len(encoding.owners)
    if tested_width(encoding) > MOST_COLUMNS:
        raise ValueError(
            f"The samples have {width:,} encoded columns, and the limit is {MOST_COLUMNS:,}, "
            f"where {CHEAPER} columns of a long vector count as one. "
            "Report on fewer at a time, or reduce the dimension first."
        )
    notes = [note.finding if isinstance(note, Apart) else note for note in samples.notes]
    checks.warn(*(note for note in samples.notes if not isinstance(note, Apart)))

    test = PooledTest.of(samples, resamples, settings.seed)
    drifted = test.pvalue <= level
    tuned, held = hold_out(test.samples, settings)
    by_name = drivers(tuned)
    shares = np.array([by_name.get(name, 0.0) for name in encoding.names])
    # A coordinate means nothing to a reader, unless it carries the shift by itself.
    is_coordinate = np.isin(np.arange(width), list(chain(*encoding.vectors[1:])))
    hidden = np.isin(np.arange(width), hidden_columns(encoding))
    is_named = ~is_coordinate & ~(hidden & (shares[encoding.owners] < OWN_SHARE))
    is_listed = np.bincount(encoding.owners, is_named | is_coordinate) > 0
    columns, shown = _columns(test, shares, is_listed, level)
    promising = np.argsort(-shares - np.tanh(test.by_field[:, 0] / 20), kind="stable")
    return Report(
        pvalue=test.pvalue,
        drifted=drifted,
        size=_size(tuned, held, level),
        columns=as_table(columns, samples.encoding.library),
        pairs=changed_pairs(test, np.flatnonzero(is_named), level) if drifted else [],
        subgroups=subgroups(tuned.inputs.samples, held, promising[is_listed[promising]], level)
        if drifted
        else [],
        examples=_examples(tuned, samples, EXAMPLES if drifted else 0),
        notes=notes,
        _rows=(len(test.samples.p), len(test.samples.q)),
        _shown=shown,
        _has_vectors=bool(np.any(hidden | is_coordinate)),
    )


def _examples(tuned: Tuned, samples: Samples, count: int) -> Examples:
    found = []
    for side, sign in zip(samples.sides, (1, -1), strict=True):
        scores = sign * tuned.log_ratio(side.given_rows)
        best = np.argsort(-scores, kind="stable")[:count]
        found.append(np.flatnonzero(side.source >= 0)[best[scores[best] > 0]])
    return Examples(*found)


def _columns(
    test: PooledTest, shares: np.ndarray, is_listed: np.ndarray, level: float
) -> tuple[dict[str, Any], Section]:
    """The table of all columns, and what is shown of those that drifted."""
    encoding = test.samples.encoding
    names = encoding.names
    order = np.argsort(-test.by_field[:, 0], kind="stable")
    pvalues = np.maximum(test.labellings.step_down(test.by_field), test.pvalue)[order]
    margins = [Margin.of(test.samples, field) for field in order]
    columns = {
        "column": [encoding.fields[field].name for field in order],
        "pvalue": pvalues,
        "drifted": pvalues <= level,
        "share": shares[order],
        "in_p": [margin.words[0] for margin in margins],
        "in_q": [margin.words[1] for margin in margins],
    }
    places = np.flatnonzero((pvalues <= level) & is_listed[order])
    count = len(places)
    rows = [
        [names[order[at]], f"{pvalues[at]:.2g}", f"{shares[order[at]]:.0%}", *margins[at].words]
        for at in places[:SHOWN_COLUMNS]
    ]
    verb = "shifted" if is_listed.all() else "stand out"
    title = (
        f"Columns that {verb}: {count} of {len(order)}"
        + f", with the first {SHOWN_COLUMNS} shown" * bool(count > SHOWN_COLUMNS)
        + ". A number has its median and quartiles, and a category its most grown value"
    )
    head = ["column", "p", "share", "in P", "in Q"]
    return columns, Section(
        title,
        [head, *rows],
        pictures=[LEGEND, *(picture(margins[at]) for at in places[:SHOWN_COLUMNS])],
    )


def _size(tuned: Tuned, held: Samples, level: float) -> Measurement:
    sides = held.weighted(np.exp(tuned.log_ratio(held.x)))
    bound = jax.tree.map(float, on_samples(from_ratios, *sides, phi="tv", confidence=1 - level))
    # Rows that are separated perfectly show no noise, however few they are.
    unseen = np.log(2 / level) * np.mean(np.reciprocal(held.clusters.sizes))
    margin = np.hypot(bound.interval[1] - bound.value, unseen)
    value, low, high = np.clip(bound.value + margin * np.array([0, -1, 1]), 0, 1).tolist()
    return Measurement(value, bound.stderr, (low, high), "A lower bound")
