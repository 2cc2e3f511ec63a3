"""Each rule's error over that of the best λ on a separate dense grid, and each rule's cost.

The kernel is the core's default, so that λ alone decides. The last table asks whether iterating
helps, with that kernel and with a learnt one.
"""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np

import drrkhs as dr
from benchmarks.family import padded_tasks
from benchmarks.report import LOSSES, best_time, geometric_mean, name, repetitions, table
from drrkhs.datasets._pairs import excess_logistic_risk

RULES = [
    dr.rules.Lepskii(), dr.rules.LepskiiTheorem(), dr.rules.Evidence(), dr.rules.LeaveOneOut(),
    dr.rules.CrossValidation(),
]  # fmt: skip
LOGISTIC = dr.losses.Logistic()


@jax.jit
def log_ratios(path, x):
    return jax.vmap(lambda i: path[i].model.log_ratio(x))(jnp.arange(len(path)))


def fitter(pair, seed, loss, sizes=(1000, 1000), iterations=1, weighted=False):
    weights = np.random.default_rng(seed).lognormal(0, 0.7, sizes[1]) if weighted else None
    return partial(
        dr.fit_path, *pair.sample(*sizes, seed=seed), loss=loss, centers=100, weights_q=weights,
        iterations=iterations, offset=loss.link.inverse(jnp.ones(())),
    )  # fmt: skip


def errors(pairs, draws, rules, loss, **setting):
    """A row for each task and draw: the best λ's error, then each rule's."""
    found = []
    for pair in pairs:
        x = np.concatenate(pair.sample(2000, seed=999))
        error = partial(excess_logistic_risk, pair.log_ratio(x))
        for seed in range(draws):
            fit_path = fitter(pair, seed, loss, **setting)
            path = fit_path()
            dense = fit_path(lams=np.geomspace(path.lams[0], path.lams[-1], 60))
            chosen = [int(dr.select(path, rule=rule).index) for rule in rules]
            found.append(
                [np.nanmin(error(log_ratios(dense, x))), *error(log_ratios(path, x))[chosen]]
            )
    return np.array(found)


def cells(found):
    ratios = (found[:, 1:] / found[:, :1]).T
    return [f"{geometric_mean(r):.2f} ({np.quantile(r, 0.9):.2f})" for r in ratios]


def main():
    draws, pairs = repetitions(__doc__, 2), list(padded_tasks([100, 101], widths=[8]))
    print(f"{len(pairs)} tasks. Each cell: the geometric mean (the 90th percentile).")
    row, plain = table("loss", *map(name, RULES)), {}
    for loss in LOSSES:
        plain[name(loss)] = errors(pairs, draws, RULES, loss)
        row(name(loss), *cells(plain[name(loss)]))
    path = fitter(pairs[0], 0, LOGISTIC)()
    seconds = best_time(fitter(pairs[0], 0, LOGISTIC), 20)
    costs = (best_time(partial(dr.select, path, rule=rule), 20) / seconds for rule in RULES)
    row("time ÷ the logistic path's", *(f"{cost:.2f}" for cost in costs))

    settings = {
        "100 + 100 rows": {"sizes": (100, 100)},
        "200 + 3000 rows": {"sizes": (200, 3000)},
        "survey weights": {"weighted": True},
    }
    row = table("logistic loss", "Lepskii")
    for label, setting in settings.items():
        row(label, *cells(errors(pairs, draws, RULES[:1], LOGISTIC, **setting)))

    row = table("loss, t = 4", "Lepskii", "error ÷ t = 1: best λ", "Lepskii's λ", "`estimate`")
    for loss in LOSSES:
        iterated = errors(pairs, draws, RULES[:1], loss, iterations=4)
        gains = map(geometric_mean, (iterated / plain[name(loss)][:, :2]).T)
        learnt = [
            [
                pair.error(dr.estimate(*pair.sample(1000), loss=loss, iterations=t).log_ratio)
                for pair in pairs
            ]
            for t in (4, 1)
        ]
        row(name(loss), *cells(iterated), *gains, geometric_mean(np.divide(*learnt)))


if __name__ == "__main__":
    main()
