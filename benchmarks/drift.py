"""What a drift report names in random parts of a real table, with and without a planted shift."""

import re

import numpy as np
import pandas as pd

import drrkhs as dr
from benchmarks.public_tables import CONFIRMATION
from benchmarks.report import repetitions, table

ROWS = 1200
TABLES = {  # a column, a quarter of its spread to add to it, and a subgroup to grow
    "wages": ("age", 3, "age > 48 and jobclass == '2. Information'"),
    "youth": ("weight", 4.54, "weight > 70 and physically_active_7d <= 3"),
}


def parts(frame, rng, weights=None):
    is_q = rng.permutation(len(frame)) < ROWS
    weights = np.ones(len(frame)) if weights is None else weights
    # The rows with the earliest exponential clocks are a weighted draw without replacement.
    clocks = np.where(is_q, np.inf, rng.exponential(size=len(frame)) / weights)
    return frame.iloc[np.argsort(clocks)[: ROWS // 2]].copy(), frame[is_q]


def named(report):
    return set(report.columns["column"][report.columns["drifted"]])


def outcomes(frame, column, step, subgroup, rng):
    x_p, x_q = parts(frame, rng)
    still = dr.drift.report(x_p, x_q)
    x_p[column] += step
    moved = named(dr.drift.report(x_p, x_q))
    grown = dr.drift.report(*parts(frame, rng, 1 + 4 * frame.eval(subgroup).to_numpy()))
    wanted = set(re.findall(r"(\w+) [<>=]", subgroup))
    found = [set(re.findall(r"(\w+) [≤>=≠]", each.condition)) for each in grown.subgroups]
    return [
        bool(named(still) or still.pairs or still.subgroups),
        column in moved,
        len(moved - {column}) > 0,
        wanted <= named(grown),
        any(wanted <= each for each in found),
    ]


def main():
    draws = repetitions(__doc__, 30)
    row = table(
        "table",
        "no shift: names anything",
        "one column: named",
        "another is named",
        "a subgroup: both of its columns",
        "a condition on both",
    )
    for name, (column, step, subgroup) in TABLES.items():
        frame = pd.concat(CONFIRMATION[name](), ignore_index=True)
        rng = np.random.default_rng(0)
        row(
            name,
            *np.mean([outcomes(frame, column, step, subgroup, rng) for _ in range(draws)], axis=0),
        )


if __name__ == "__main__":
    main()
