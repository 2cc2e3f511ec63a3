"""Sets the kernel learner's constants, on tasks and tables whose figures are not published.

Each argument is one setting, such as `kind=2,steps=60`, of the fields of `Prior` and `Ascent`.
Without arguments, each constant is moved down and up in turn, which takes hours on two cores.
"""

import argparse
import ast
import dataclasses
import warnings
from functools import partial

import numpy as np

from benchmarks.family import narrow_tasks, size_without_shift
from benchmarks.public_tables import CALIBRATION, held_out_loss
from benchmarks.report import geometric_mean, table
from drrkhs.base.pytree import replace
from drrkhs.learning.ascent import Ascent
from drrkhs.learning.prior import Prior
from drrkhs.shell.estimation import estimate_prepared
from drrkhs.shell.options import checked_options
from drrkhs.shell.samples import prepare

DEFAULTS = {"prior": Prior(), "ascent": Ascent()}
ROWS = 1000, 100


def fitted(setting, x_p, x_q):
    parts = {
        name: replace(part, **{key: value for key, value in setting.items() if key in vars(part)})
        for name, part in DEFAULTS.items()
    }
    samples = prepare(x_p, x_q, (None, None), (None, None), None)
    return estimate_prepared(samples, dataclasses.replace(checked_options(), **parts)).log_ratio


def neighbours():
    for part in DEFAULTS.values():
        for name, value in vars(part).items():
            if isinstance(value, float):
                yield from ({name: round(value + s * (abs(value) or 3) / 3, 2)} for s in (-1, 1))


def parsed(text):
    setting = {k: ast.literal_eval(v) for k, v in (item.split("=") for item in text.split(","))}
    if unknown := set(setting).difference(*map(vars, DEFAULTS.values())):
        raise argparse.ArgumentTypeError(f"there is no constant {unknown.pop()}")
    return setting


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("settings", nargs="*", type=parsed)
    parser.add_argument("--tables", nargs="+", default=list(CALIBRATION), choices=CALIBRATION)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    pairs = [pair for _, pair in narrow_tasks([0, 1])]
    splits = [CALIBRATION[name]() for name in arguments.tables]
    row = table(
        "setting", "held-out loss × 1000", *(f"error × 1000, {rows} rows" for rows in ROWS),
        "flat fits with no shift",
    )  # fmt: skip
    for setting in [{}, *(arguments.settings or neighbours())]:
        method = partial(fitted, setting)
        losses = [held_out_loss(method(*split[:2]), *split[2:]) for split in splits]
        errors = [[pair.error(method(*pair.sample(rows))) for pair in pairs] for rows in ROWS]
        flat = [size_without_shift(method, 8, seed) < 0.05 for seed in range(1000, 1020)]
        means = (1000 * geometric_mean(each) for each in errors)
        row(setting or "defaults", f"{1000 * np.mean(losses):.1f}", *means, np.mean(flat))


if __name__ == "__main__":
    main()
