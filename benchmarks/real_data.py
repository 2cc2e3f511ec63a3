"""`estimate` beside tuned classifiers, on public tables as they come."""

from functools import partial

import numpy as np

from benchmarks import peers
from benchmarks.public_tables import CONFIRMATION, held_out_loss
from benchmarks.report import repetitions, table, timed

METHODS = peers.drrkhs, peers.table_linear, peers.lightgbm, peers.catboost


def main():
    repeats, behind = repetitions(__doc__, 1), []
    row = table(
        "table", "fitted shape", "held-out loss: drrkhs", "linear", "LightGBM", "CatBoost",
        "behind the best, × 1000", "time ÷ both boosters'",
    )  # fmt: skip
    for name, split in CONFIRMATION.items():
        x_p, x_q, *held_out = split()
        seconds, fits = zip(*(timed(partial(method, x_p, x_q)) for method in METHODS), strict=True)
        compiled = min(timed(partial(peers.drrkhs, x_p, x_q))[0] for _ in range(repeats))
        losses = [held_out_loss(fit, *held_out) for fit in fits]
        behind.append(1000 * (losses[0] - min(losses[1:])))
        shape, cost = f"{len(x_p) + len(x_q)} × {x_p.shape[1]}", compiled / sum(seconds[2:])
        row(name, shape, *(f"{loss:.4f}" for loss in losses), f"{behind[-1]:+.1f}", f"{cost:.2f}")
    row("**mean**", *[""] * 5, f"{np.mean(behind):+.1f}", "")


if __name__ == "__main__":
    main()
