"""Precision and recall of "generators" that drop classes of real rows, or add foreign ones."""

import numpy as np
from scipy.stats import spearmanr
from sklearn.metrics import pairwise_distances

import drrkhs as dr
from benchmarks.report import repetitions, table
from benchmarks.wide_data import digits, sentences

# The real classes, and for each generator its own classes.
CASES = {
    "digits": (digits, 1, range(5), [range(5), range(4), range(2), range(7), range(1, 10)]),
    "texts": (sentences, 2, range(3), [range(3), range(2), range(1), range(4), range(1, 5)]),
}


def by_neighbours(real, generated, k=3):
    """The share of each sample within the k-th neighbour of a row of the other (Kynkäänniemi)."""

    def covered(rows, by):
        radii = np.sort(pairwise_distances(by), axis=1)[:, k]
        return np.mean(np.any(pairwise_distances(rows, by) <= radii, axis=1))

    return covered(generated, real), covered(real, generated)


def draw(x, classes, real, generated, rng, rows=500):
    """Two samples with no row in common, each with equal shares of its classes."""
    members = [
        rng.permutation(np.flatnonzero(classes == each)) for each in range(classes.max() + 1)
    ]
    first = [members[each][: rows // len(real)] for each in real]
    second = [members[each][::-1][: rows // len(generated)] for each in generated]
    return x[np.concatenate(first)], x[np.concatenate(second)]


def main():
    draws = repetitions(__doc__, 1)
    row = table("data", "true precision, recall", "drrkhs", "its intervals", "nearest neighbours")
    results = []
    for name, (data, merged, real, generators) in CASES.items():
        x, classes = data()
        for seed in range(draws):
            for generated in generators:
                samples = draw(x, classes // merged, real, generated, np.random.default_rng(seed))
                common = len(set(real) & set(generated))
                truth = common / len(generated), common / len(real)
                judged = dr.divergences.precision_recall(*samples)
                both = judged.precision, judged.recall
                ours, theirs = [each.value for each in both], by_neighbours(*samples)
                held = [
                    m.interval[0] <= t <= m.interval[1] for m, t in zip(both, truth, strict=True)
                ]
                results += zip(truth, ours, theirs, held, strict=True)
                intervals = "; ".join("{:.2f} to {:.2f}".format(*each.interval) for each in both)
                cells = ["{:.2f}, {:.2f}".format(*pair) for pair in (truth, ours, theirs)]
                row(name, *cells[:2], intervals, cells[2])
    truth, ours, theirs, held = np.transpose(results)
    errors = [f"{np.mean(abs(each - truth)):.3f}" for each in (ours, theirs)]
    row("**mean error**", "", errors[0], f"{held.sum():.0f} of {len(held)} cover", errors[1])
    ranks = [f"{spearmanr(each, truth).statistic:.2f}" for each in (ours, theirs)]
    row("**rank correlation**", "", ranks[0], "", ranks[1])


if __name__ == "__main__":
    main()
