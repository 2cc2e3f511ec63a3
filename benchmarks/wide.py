"""`estimate` on embeddings and pixels: its loss beside tuned peers, its cost, and no shift."""

import resource
import warnings
from functools import partial

import numpy as np
from threadpoolctl import threadpool_limits

import drrkhs as dr
from benchmarks import wide_peers
from benchmarks.public_tables import held_out_loss
from benchmarks.report import best_time, repetitions, table, timed
from benchmarks.wide_data import CONFIRMATION, Task, digits, sentences

PEERS = wide_peers.linear, wide_peers.rbf, wide_peers.neighbours, wide_peers.networks


def many_columns():
    """It comes first, so that the peak memory is its own."""
    row = table("columns, of 2000 rows", "first fit, s", "later fit, s", "peak memory, GB")
    rng = np.random.default_rng(0)
    for columns in 4096, 1024:
        factors = rng.standard_normal((2000, 30), "f4")
        factors[:1000, 0] += 0.7
        x = factors @ rng.standard_normal((30, columns), "f4")
        x += 3 * rng.standard_normal(x.shape, "f4")
        first, later = (timed(partial(dr.estimate, x[:1000], x[1000:]))[0] for _ in range(2))
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
        row(columns, first, later, peak if columns == 4096 else "")


def with_shift():
    row = table(
        "task", "fitted shape", "held-out loss: drrkhs", *(peer.__name__ for peer in PEERS),
        "behind the best, × 1000", "fit ÷ rbf's", "summary ÷ fit", "5000 predictions, s",
    )  # fmt: skip
    behind = []
    for name, task in CONFIRMATION.items():
        x_p, x_q, *held_out = task()
        with threadpool_limits(1):  # with more, they take several times as long
            seconds, fits = zip(*(timed(partial(peer, x_p, x_q)) for peer in PEERS), strict=True)
        dr.estimate(x_p, x_q).summary()  # to compile
        fitting, estimate = timed(partial(dr.estimate, x_p, x_q))
        summary = timed(estimate.summary)[0]
        predicting = best_time(partial(estimate, np.resize(x_q, (5000, x_q.shape[1]))), 2)
        losses = [held_out_loss(fit, *held_out) for fit in (estimate.log_ratio, *fits)]
        behind.append(1000 * (losses[0] - min(losses[1:])))
        row(
            name, f"{len(x_p) + len(x_q)} × {x_p.shape[1]}", *(f"{loss:.4f}" for loss in losses),
            f"{behind[-1]:+.1f}", *(f"{a:.1f}" for a in (fitting / seconds[1], summary / fitting)),
            f"{predicting:.2f}",
        )  # fmt: skip
    row("**mean**", *[""] * 6, f"{np.mean(behind):+.1f}", *[""] * 3)


def selection(draws):
    """Of the 100 rows of Q with the highest ratios, the share that are of P's class."""
    row = table("50 texts that are", "drrkhs", "logistic regression")
    x, classes = sentences()
    for name, wanted in ("popular tweets", 1), ("old films", 5), ("advanced courses", 7):
        shares = []
        for seed in range(draws):
            order = np.random.default_rng(seed).permutation(len(x))
            given = order[classes[order] == wanted][:50]
            pool = order[~np.isin(order, given)][-1950:]
            fits = dr.estimate(x[given], x[pool]).log_ratio, wide_peers.linear(x[given], x[pool])
            picks = [pool[np.argsort(-fit(x[pool]))[:100]] for fit in fits]
            shares.append(np.mean(classes[picks] == wanted, axis=1))
        row(name, *(f"{share:.2f}" for share in np.mean(shares, axis=0)))


def without_shift(draws):
    row = table("no shift", "root mean square of the log-ratio: median", "largest", "warnings")
    for name, data, chance in (
        ("texts", sentences, 0.5),
        ("50 texts", sentences, 0.025),
        ("digits", digits, 0.5),
    ):
        sizes = []
        with warnings.catch_warnings(record=True) as said:
            warnings.simplefilter("always", dr.FitWarning)
            for seed in range(2 * draws):
                x_p, x_q, _, new = Task(data, (chance,) * 10)(seed)
                sizes.append(np.mean(dr.estimate(x_p, x_q).log_ratio(new) ** 2) ** 0.5)
        row(name, f"{np.median(sizes):.3f}", f"{max(sizes):.3f}", f"{len(said)} in {len(sizes)}")


def main():
    draws = repetitions(__doc__, 3)
    many_columns()
    with_shift()
    selection(draws)
    without_shift(draws)


if __name__ == "__main__":
    main()
