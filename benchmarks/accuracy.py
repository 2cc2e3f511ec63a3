"""The error of `estimate` beside its peers', on tasks with a known ratio, and with no shift."""

import numpy as np

import drrkhs as dr
from benchmarks import peers
from benchmarks.family import tasks
from benchmarks.report import geometric_mean, repetitions, table

PEERS = peers.constant, peers.linear, peers.nystroem, peers.boosting, peers.ulsif


def main():
    draws, summary = repetitions(__doc__, 3), []
    print("Excess logistic risk × 1000. The best peer is picked for each task, with hindsight.")
    headings = "best peer", "ratio"
    row = table("task", "1000 rows: drrkhs", *headings, "100 rows: drrkhs", *headings)
    for name, pair in tasks([200]):  # no constant was set on this variant
        cells = []
        for rows in (1000, 100):
            samples = [pair.sample(rows, seed=seed) for seed in range(draws)]
            ours, *theirs = (
                1000 * np.mean([pair.error(method(*x)) for x in samples])
                for method in (peers.drrkhs, *PEERS)
            )
            best = np.argmin(theirs)
            cells += [ours, f"{theirs[best]:.3g} {PEERS[best].__name__}", ours / theirs[best]]
        summary.append(cells[2::3])
        row(name, *cells)
    large, small = map(geometric_mean, np.transpose(summary))
    row("**geometric mean**", "", "", large, "", "", small)

    row = table("columns, with no shift", "draws with a root mean square log-ratio under 0.05")
    for columns in (1, 3, 10, 20, 50):
        pair, sizes = dr.datasets.gaussians(np.zeros(columns)), []
        for seed in range(10 * draws):
            log_ratios = peers.drrkhs(*pair.sample(1000, seed=seed))(pair.sample(2000, seed=999)[0])
            sizes.append(np.sqrt(np.mean(log_ratios**2)))
        row(columns, f"{np.sum(np.less(sizes, 0.05))} of {len(sizes)}")


if __name__ == "__main__":
    main()
