"""Read and check the table, the arms and the outcome of a study."""

from collections import Counter
from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from drrkhs._data import (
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
class Study:
    """The rows of positive weight, with the controls last.

    Attributes:
        table: All of the user's rows.
        rows: Where in it each row here stands.
        samples: All other arms as P, and the controls as Q.
        labels: The arms' names, the control's first.
        arms: Each row's index into them.
        everyone: All rows as one sample, in which a row outside any group is a cluster of its own.
    """

    table: Table
    rows: np.ndarray
    samples: Samples
    labels: list[Hashable]
    arms: np.ndarray
    y: np.ndarray
    everyone: Sample

    @classmethod
    def of(
        cls,
        x: Data,
        treatment: Any,
        y: Any,
        control: Hashable,
        weights: Any,
        groups: Any,
        options: Options,
    ) -> Self:
        table = read("x", x)
        same_order(x=table, treatment=treatment, y=y, weights=weights, groups=groups)
        outcomes = np.asarray(checks.vector("y", y, len(table)), float)
        survey = table.weights("weights", weights)
        checks.finite("y", outcomes[:, None], survey)
        rows = np.flatnonzero(survey)
        labels, arms = _arms(treatment, control, survey > 0)
        _refuse_leaks(table, rows, arms, outcomes[rows])
        (codes,) = group_codes(("groups", groups, len(table), survey))
        _refuse_small_arms(labels, arms, None if codes is None else codes[rows])

        rows, arms = np.array([rows, arms])[:, np.argsort(arms == 0, kind="stable")]
        p, q = np.split(rows, [np.count_nonzero(arms)])
        samples = options.prepare(
            table.take("x", p), table.take("x", q), (survey[p], survey[q]),
            (np.ones(len(p)), np.ones(len(q))),  # equal covariates make no copy of a person
            (None, None) if codes is None else (codes[p], codes[q]), 2, warn=False,
        )  # fmt: skip
        if codes is None:
            cells = np.c_[samples.encoding.cells(samples.x), arms, outcomes[rows]]
            samples = samples.with_repeats(Repeats.of("x with treatment and y", "groups", cells))
            _refuse_small_arms(labels, arms, samples.clusters.of_row)
        everyone = Sample.of(samples.x, survey[rows] / survey.max(), samples.clusters.of_row)
        return cls(table, rows, samples, labels, arms, outcomes[rows], everyone)

    @property
    def notes(self) -> list[str]:
        """What was found in reading the samples, in the words of a study."""
        notes = list(self.samples.notes)
        for word, own in WORDS.items():
            notes = [note.replace(word, own) for note in notes]
        return notes


def _arms(treatment: Any, control: Hashable, used: np.ndarray) -> tuple[list[Hashable], np.ndarray]:
    """The arms' labels, the control's first, and the arm of each row that is `used`."""
    column, *more = read("treatment", treatment).columns.values()
    if more or len(column.values) != len(used):
        raise ValueError(f"treatment must hold one label for each of the {len(used)} rows of x.")
    column = common_kind("treatment", column, column)[0]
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
            "a dose into bands."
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


def _refuse_leaks(table: Table, rows: np.ndarray, arms: np.ndarray, y: np.ndarray) -> None:
    """The whole table is easily passed as `x`, with the treatment or the outcome still in it."""
    firsts = np.unique(arms, return_index=True)[1]
    for name, column in table.columns.items():
        column = common_kind(name, column.take(rows), column.take(rows))[0]
        if column.kind == "vector":
            continue
        values = column.values
        is_arm = len(set(values[firsts])) == len(firsts) and np.all(values == values[firsts][arms])
        if is_arm or (column.kind == "number" and _is_rounded(values, y)):
            raise ValueError(
                f"Column {name!r} of x is the {'treatment' if is_arm else 'outcome'} itself. Drop "
                "it: x is for what was known before the treatment."
            )


def _is_rounded(values: np.ndarray, y: np.ndarray) -> bool:
    """Whether `values` are `y`, but for the digits that a narrower type or a file drops."""
    grain = np.finfo(values.dtype if values.dtype.kind == "f" else float).eps * np.abs(y)
    return bool(np.ptp(y) > 0 and np.all(np.abs(values - y) <= grain + ROUNDING * y.std()))


def _refuse_small_arms(labels: list[Hashable], arms: np.ndarray, codes: np.ndarray | None) -> None:
    for arm, label in enumerate(labels):
        count = np.sum(arms == arm) if codes is None else len(np.unique(codes[arms == arm]))
        if count < FEWEST_UNITS:
            raise ValueError(
                f"treatment is {label!r} in only {count} {'rows' if codes is None else 'groups'}. "
                f"Each arm needs at least {FEWEST_UNITS}: drop that one, or merge it with another."
            )
