"""`estimate` on long tables: beside boosting and RealMLP, by rows, and with a known ratio."""

import argparse
import warnings
from functools import partial

import numpy as np
import pandas as pd
from scipy.special import expit

import drrkhs as dr
from benchmarks import peers
from benchmarks.public_tables import LONG_CALIBRATION, LONG_CONFIRMATION, held_out_loss
from benchmarks.report import name, table, timed

BOOSTERS = partial(peers.stopped_lightgbm, 15, 0.08), partial(peers.stopped_lightgbm, 127, 0.05)
KNOWN_ROWS = 40_000


def scored(method, x_p, x_q, *held_out):
    """The seconds to fit and predict, and the loss."""
    return timed(lambda: held_out_loss(method(x_p, x_q), *held_out))


def losses(tables):
    row = table(
        "table", "fitted shape", "held-out loss: drrkhs", "the better LightGBM", "behind, × 1000",
        "seconds", "÷ both LightGBMs'",
    )  # fmt: skip
    behind = []
    for label, split in tables.items():
        parts = split.long()
        seconds, ours = scored(peers.drrkhs, *parts)
        times, theirs = np.transpose([scored(booster, *parts) for booster in BOOSTERS])
        behind.append(1000 * (ours - theirs.min()))
        shape = f"{len(parts[0]) + len(parts[1]):,} × {parts[0].shape[1]}"
        figures = f"{ours:.4f}", f"{theirs.min():.4f}", f"{behind[-1]:+.1f}"
        row(label, shape, *figures, f"{seconds:.0f}", f"{seconds / times.sum():.1f}")
    row("**mean**", "", "", "", f"{np.mean(behind):+.1f}", "", "")


def realmlp(tables):
    """It needs `--with pytabkit --with torch==2.7.1`."""
    row = table("table", "held-out loss: RealMLP", "seconds")
    for label, split in tables.items():
        seconds, loss = scored(peers.realmlp, *split.long())
        row(label, f"{loss:.4f}", f"{seconds:.0f}")


def by_rows(tables):
    row = table("table", "rows", "held-out loss: drrkhs", "the better LightGBM")
    for label, split in tables.items():
        for rows in 2000, 20_000:
            ours, *theirs = (scored(m, *split.long(rows))[1] for m in (peers.drrkhs, *BOOSTERS))
            row(label, f"{rows:,}", f"{ours:.4f}", f"{min(theirs):.4f}")


def known_split(split):
    """Real rows, which go to P by the odds of a booster that was fitted to the real split."""
    x_p, x_q, *held_out = split.long(KNOWN_ROWS)
    log_odds = peers.stopped_lightgbm(31, 0.1, x_p, x_q)
    x, new = pd.concat([x_p, x_q]), pd.concat(held_out)
    chances = expit(log_odds(x))
    is_p = np.random.default_rng(0).random(len(x)) < chances
    return x[is_p], x[~is_p], new, log_odds(new) - np.log(chances.sum() / (1 - chances).sum())


def bands(tables):
    row = table("table", "kernel", "the 95 % band covers", "median width ÷ (4 × RMS error)")
    for label, split in tables.items():
        x_p, x_q, new, truth = known_split(split)
        estimate = dr.estimate(x_p, x_q)
        low, high = estimate.band(new)
        error = np.sqrt(np.mean((estimate.log_ratio(new) - truth) ** 2))
        covered = np.mean((low <= truth) & (truth <= high))
        row(label, name(estimate.model.kernel), covered, np.median(high - low) / (4 * error))


if __name__ == "__main__":
    parts = {part.__name__: part for part in (losses, realmlp, by_rows, bands)}
    every = LONG_CONFIRMATION | LONG_CALIBRATION
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=parts, nargs="?", default="losses")
    parser.add_argument("--tables", nargs="+", choices=every, default=LONG_CONFIRMATION)
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    parts[args.part]({label: every[label] for label in args.tables})
