"""Read and check the table, the treatment and the outcome of a study."""

from collections import Counter
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import numpy as np

from drrkhs._data import (
    Column,
    Data,
    Repeats,
    Sample,
    Samples,
    Table,
    common_kind,
    listed,
    read,
    read_cell,
    text_notes,
)
from drrkhs._estimate import Options
from drrkhs._util import checks, clean_label, group_codes, same_order

MOST_ARMS = 20
FEWEST_UNITS = 5  # in an arm
ROUNDING = 0.01  # of the outcome's standard deviation
WORDS = {
    "weights_p": "weights", "weights_q": "weights", "x_p": "the treatment group",
    "x_q": "the control group", "The samples": "The arms", "the samples": "the arms",
}  # fmt: skip


@dataclass(frozen=True)
class Records:
    """A study's arguments, at all of the user's rows.

    Attributes:
        table: It has no columns if `x` is None.
        y: NaN where the outcome is missing.
        codes: Of the groups, if any were given.
    """

    table: Table
    y: np.ndarray
    survey: np.ndarray
    codes: np.ndarray | None

    @classmethod
    def of(cls, x: Data | None, y: Any, weights: Any, groups: Any, **treatment: Any) -> Self:
        table = None if x is None else read("x", x)
        same_order(x=table, **treatment, y=y, weights=weights, groups=groups)
        outcomes = numbers("y", y, None if table is None else len(table))
        if table is None:
            table = Table("x", (len(outcomes), 0), None, {}, False)
        survey = table.weights("weights", weights)
        checks.finite("y", np.where(np.isnan(outcomes), 0, outcomes), survey)
        (codes,) = group_codes(("groups", groups, len(table), survey))
        records = cls(table, outcomes, survey, codes)
        records.refuse_leak("outcome", partial(is_rounded, outcomes[survey > 0]))
        return records

    def refuse_leak(self, what: str, is_it: Callable[[Column], bool]) -> None:
        """The whole table is easily passed as `x`, with the treatment or outcome still in it."""
        for name, whole in self.table.columns.items():
            column = whole.take(self.survey > 0)
            if column.kind != "vector" and is_it(common_kind(name, column, column)[0]):
                raise ValueError(
                    f"Column {name!r} of x is the {what} itself. Drop it: x is for what was known "
                    "before the treatment."
                )


def numbers(name: str, values: Any, rows: int | None) -> np.ndarray:
    """One for each row, in float64. A blank cell is NaN."""
    column = _one_column(name, values, rows, "number")
    if column.kind != "number":
        raise TypeError(f"{name} holds values of the kind {column.kind!r}. Convert it to numbers.")
    return np.where(column.missing, np.nan, column.values.astype(float))


def _one_column(name: str, values: Any, rows: int | None, what: str) -> Column:
    table = read(name, values)
    column, *more = table.columns.values()
    if more or len(table) != (rows or max(len(table), 1)):
        raise ValueError(
            f"{name} has shape {table.shape}. Pass one {what} for each "
            + (f"of the {rows} rows." if rows else "row.")
        )
    return common_kind(name, column, column)[0]


@dataclass(frozen=True)
class Study:
    """The rows of positive weight, with the controls last.

    Attributes:
        table: All of the user's rows.
        rows: Where in it each row here stands.
        samples: All other arms as P, and the controls as Q. None if there are no covariates.
        labels: The arms' names, the control's first.
        arms: Each row's index into them.
        y: The outcomes, with 0 where `is_seen` is false.
        everyone: All rows as one sample, in which a row outside any group is a cluster of its own.
    """

    table: Table
    rows: np.ndarray
    samples: Samples | None
    labels: list[Hashable]
    arms: np.ndarray
    y: np.ndarray
    is_seen: np.ndarray
    everyone: Sample

    @classmethod
    def of(
        cls,
        x: Data | None,
        treatment: Any,
        y: Any,
        control: Hashable,
        weights: Any,
        groups: Any,
        options: Options,
    ) -> Self:
        records = Records.of(x, y, weights, groups, treatment=treatment)
        table = records.table
        survey = records.survey
        labels, arms = _arms(treatment, control, survey > 0)
        records.refuse_leak("treatment", partial(_is_arm, arms))
        rows, arms = np.array([np.flatnonzero(survey), arms])[:, np.argsort(arms == 0, stable=True)]
        is_seen = ~np.isnan(records.y[rows])
        outcomes = np.where(is_seen, records.y[rows], 0)
        codes = None if records.codes is None else records.codes[rows]
        _refuse_small_arms(labels, arms, is_seen, codes)
        shares = survey[rows] / survey.max()
        if x is None:
            everyone = Sample.of(np.zeros((len(rows), 0)), shares, rows if codes is None else codes)
            return cls(table, rows, None, labels, arms, outcomes, is_seen, everyone)

        treated = [np.count_nonzero(arms)]
        p, q = np.split(rows, treated)
        groups_p, groups_q = (None, None) if codes is None else np.split(codes, treated)
        samples = options.prepare(
            table.take("x", p), table.take("x", q), (survey[p], survey[q]),
            (np.ones(len(p)), np.ones(len(q))),  # equal covariates make no copy of a person
            (groups_p, groups_q), 2, warn=False,
        )  # fmt: skip
        if codes is None:
            blanks_apart = np.where(is_seen, outcomes, np.inf)
            cells = np.c_[samples.encoding.cells(samples.x), arms, blanks_apart]
            samples = samples.with_repeats(Repeats.of("x with treatment and y", "groups", cells))
            _refuse_small_arms(labels, arms, is_seen, samples.clusters.of_row)
        everyone = Sample.of(samples.x, shares, samples.clusters.of_row)
        return cls(table, rows, samples, labels, arms, outcomes, is_seen, everyone)

    @property
    def notes(self) -> list[str]:
        """What was found in reading the samples, in the words of a study."""
        notes = [] if self.samples is None else list(self.samples.notes)
        for word, own in WORDS.items():
            notes = [note.replace(word, own) for note in notes]
        return notes


def _arms(treatment: Any, control: Hashable, used: np.ndarray) -> tuple[list[Hashable], np.ndarray]:
    """The arms' labels, the control's first, and the arm of each row that is `used`."""
    column = _one_column("treatment", treatment, len(used), "label")
    blanks = np.flatnonzero(column.missing & used)
    if blanks.size:
        raise ValueError(
            f"treatment is blank in {len(blanks)} of its rows (first at row {blanks[0]}). "
            "Drop them."
        )
    values, firsts, arms = np.unique(column.values[used], return_index=True, return_inverse=True)
    if not 2 <= len(values) <= MOST_ARMS:
        raise ValueError(
            f"treatment has {len(values):,} different values. Pass from 2 to {MOST_ARMS} arms; cut "
            "a dose into bands, or use effects.dose."
        )
    if column.kind == "category":
        checks.warn(*text_notes("treatment", [column.take(used)], [Counter(column.values[used])]))
    given = np.asarray(treatment).ravel()[used][firsts].tolist()
    labels = [clean_label(label) if isinstance(label, str) else label for label in given]
    if control is None and column.kind == "number":
        control = 0 if 0 in values else values[0]
    wanted = read_cell("control", control, column.kind)
    if control is None or wanted.values[0] not in values.tolist():
        raise ValueError(
            f"control is {control!r}, and the arms are {listed(labels)}. Pass the one that the "
            "others are to be compared with."
        )
    order = np.argsort(values != wanted.values[0], kind="stable")
    return [labels[arm] for arm in order], np.argsort(order)[arms]


def _is_arm(arms: np.ndarray, column: Column) -> bool:
    firsts = column.values[np.unique(arms, return_index=True)[1]]
    return len(set(firsts)) == len(firsts) and bool(np.all(column.values == firsts[arms]))


def is_rounded(given: np.ndarray, column: Column) -> bool:
    """Whether the column is `given`, but for the digits that a narrower type or a file drops."""
    y = given[~np.isnan(given)]
    if column.kind != "number" or len(np.unique(y)) < 2:
        return False
    values = column.values[~np.isnan(given)]
    grain = np.finfo(values.dtype if values.dtype.kind == "f" else float).eps * np.abs(y)
    return bool(np.all(np.abs(values - y) <= grain + ROUNDING * y.std()))


def _refuse_small_arms(
    labels: list[Hashable], arms: np.ndarray, is_seen: np.ndarray, codes: np.ndarray | None
) -> None:
    for arm, label in enumerate(labels):
        own = (arms == arm) & is_seen
        count = np.sum(own) if codes is None else len(np.unique(codes[own]))
        if count < FEWEST_UNITS:
            seen = "" if is_seen[arms == arm].all() else " that have an outcome"
            raise ValueError(
                f"treatment is {label!r} in only {count} {'rows' if codes is None else 'groups'}"
                f"{seen}. Each arm needs at least {FEWEST_UNITS}: drop that one, or merge it with "
                "another."
            )
