"""The error of `estimate` beside its peers', on tasks with a known ratio, and with no shift."""

import numpy as np

import drrkhs as dr
from benchmarks import peers
from benchmarks.family import size_without_shift, tasks
from benchmarks.report import geometric_mean, repetitions, table
from benchmarks.rules import log_ratios
from drrkhs.datasets._pairs import excess_logistic_risk

PEERS = peers.constant, peers.linear, peers.nystroem, peers.boosting, peers.ulsif


def rule_and_oracle(estimate, pair):
    """The rule's error over that of the path's best λ, and whether it chose the smallest λ."""
    x = np.concatenate(pair.sample(2000, seed=999))
    errors = excess_logistic_risk(
        pair.log_ratio(x), log_ratios(estimate.path, estimate.transform(x))
    )
    chosen = int(estimate.selection.index)
    return errors[chosen] / np.nanmin(errors), chosen == 0


def with_shift(draws):
    print("Excess logistic risk × 1000. The best peer is picked for each task, with hindsight.")
    headings, summary, choices = ("best peer", "ratio"), [], []
    row = table("task", "1000 rows: drrkhs", *headings, "100 rows: drrkhs", *headings)
    for name, pair in tasks([200]):  # no constant was set on this variant
        cells = []
        for rows in (1000, 100):
            samples = [pair.sample(rows, seed=seed) for seed in range(draws)]
            estimates = [dr.estimate(*x) for x in samples]
            ours = 1000 * np.mean([pair.error(estimate.log_ratio) for estimate in estimates])
            theirs = [1000 * np.mean([pair.error(peer(*x)) for x in samples]) for peer in PEERS]
            best = np.argmin(theirs)
            cells += [ours, f"{theirs[best]:.3g} {PEERS[best].__name__}", ours / theirs[best]]
            if rows == 1000 and name != "faint":
                choices += [rule_and_oracle(estimate, pair) for estimate in estimates]
        summary.append(cells[2::3])
        row(name, *cells)
    large, small = map(geometric_mean, np.transpose(summary))
    row("**geometric mean**", "", "", large, "", "", small)

    ratios, at_edge = np.transpose(choices)
    row = table("Lepskii's error ÷ the best λ's", "90th percentile", "share at the lower edge")
    row(geometric_mean(ratios), np.quantile(ratios, 0.9), np.mean(at_edge))


def without_shift(draws):
    row = table("columns", "flat fits: numbers", "with blanks and categories")
    for columns in (1, 10, 50):
        sizes = (
            [size_without_shift(peers.drrkhs, columns, seed, messy) for seed in range(draws)]
            for messy in (False, True)
        )
        row(columns, *(f"{np.sum(np.less(each, 0.05))} of {draws}" for each in sizes))


def main():
    draws = repetitions(__doc__, 3)
    with_shift(draws)
    without_shift(7 * draws)


if __name__ == "__main__":
    main()
