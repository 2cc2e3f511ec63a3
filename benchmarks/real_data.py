"""`estimate` on real tables: natural splits by held-out loss, and known splits by their error."""

import numpy as np
from scipy.special import expit, logit
from scipy.stats import rankdata

from benchmarks import peers
from benchmarks.report import geometric_mean, repetitions, table
from benchmarks.tables import natural_splits
from drrkhs.datasets.pairs import excess_logistic_risk

METHODS = peers.drrkhs, peers.linear, peers.tuned_boosting
KNOWN_ROWS = 4000


def held_out_losses(method, x, is_p, folds=3):
    fold, losses = np.random.default_rng(0).permutation(len(x)) % folds, np.empty(len(x))
    for held in (fold == k for k in range(folds)):
        log_ratios = method(x[is_p & ~held], x[~is_p & ~held])(x[held])
        losses[held] = np.logaddexp(0, np.where(is_p[held], -1, 1) * log_ratios)
    return losses


def mean_and_error(losses, is_p):
    sides = losses[is_p], losses[~is_p]
    return sum(s.mean() for s in sides) / 2, np.sqrt(sum(s.var() / len(s) for s in sides)) / 2


def known_errors(x, seed):
    """Rows go to P by a slope, a bend, a step and an interaction, in four random columns."""
    rng = np.random.default_rng(seed)
    columns = rng.choice(np.flatnonzero(x.std(axis=0) > 0), 4, replace=False)
    a, b, c, d = (2 * rankdata(x[:, columns], axis=0) / len(x) - 1).T
    effect = rng.normal(size=4) @ np.array([a, b**2, c > 0, a * d])
    chances = expit((effect - effect.mean()) / effect.std())
    to_p, order = rng.random(len(x)) < chances, rng.permutation(len(x))
    fitted, tested = np.split(order, [min(KNOWN_ROWS, len(x) * 2 // 3)])
    true, samples = (
        logit(chances) - logit(chances.mean()),
        (fitted[to_p[fitted]], fitted[~to_p[fitted]]),
    )
    return [
        excess_logistic_risk(true[tested], m(*(x[s] for s in samples))(x[tested])) for m in METHODS
    ]


def main():
    draws, ratios = repetitions(__doc__, 2), []
    row = table(
        "table", "shape", "held-out loss: drrkhs", "linear", "boosting", "drrkhs − linear, in s.e.",
        "known split, error × 1000: drrkhs", "linear", "boosting",
    )  # fmt: skip
    for name, x, labels in natural_splits():
        is_p = np.asarray(labels)
        losses = [held_out_losses(method, x, is_p) for method in METHODS]
        gap, error = mean_and_error(losses[0] - losses[1], is_p)
        errors = 1000 * np.mean([known_errors(x, seed) for seed in range(draws)], axis=0)
        ratios.append(errors[0] / errors[2])
        means = (mean_and_error(each, is_p)[0] for each in losses)
        row(name, "{} × {}".format(*x.shape), *means, f"{gap / error:+.1f}", *errors)
    print(f"\nKnown splits, drrkhs ÷ tuned boosting, geometric mean: {geometric_mean(ratios):.2f}")


if __name__ == "__main__":
    main()
