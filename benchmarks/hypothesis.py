"""Power of the two tests, beside their peers on the same draws."""

from functools import partial

import numpy as np
import pandas as pd
from scipy import special, stats
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_predict

import drrkhs as dr
from benchmarks.family import tasks
from benchmarks.local_shifts import OTHERS, PUBLISHED, SIGNALS
from benchmarks.peer_tests import PEERS, RESAMPLES, numeric
from benchmarks.public_tables import CONFIRMATION
from benchmarks.report import repetitions, table

LEVEL = 0.05


def rows_for(gain, most):
    """At which a test that knew the ratio would see 4.5 standard errors, from its gain in risk."""
    return int(np.clip(4.5**2 / (4 * max(gain, 1e-6)), 12, most))


def simulated(variant):
    for name, pair in tasks([variant]):
        rows = rows_for(pair.error(lambda x: np.zeros(len(x))), 1000)
        yield name, lambda rng, pair=pair, rows=rows: pair.sample(rows, seed=int(rng.integers(1e9)))


def public(splits):
    """Two in three rows of P's sample come from Q, so that a real shift is hard to see."""
    for name, split in splits.items():
        parts = [part.drop(columns="tailnum", errors="ignore") for part in split()]
        p, q = pd.concat(parts[::2]), pd.concat(parts[1::2])
        size = min(len(p), len(q), 1000)
        labels, x = np.repeat([1, 0], size), numeric(p[:size], q[:size])
        odds = cross_val_predict(LogisticRegression(C=0.03), x, labels, method="decision_function")
        diluted = np.log((2 + np.exp(odds.clip(-4, 4))) / 3)
        gain = np.mean((2 * special.expit(diluted) - 1) ** 2) / 2
        yield name, partial(_diluted, p, q, rows_for(gain, min(len(q) // 2, 400)))


def _diluted(p, q, rows, rng):
    own, others = p.sample(rows // 3, random_state=rng), q.sample(frac=1, random_state=rng)
    return pd.concat([own, others[rows : 2 * rows - len(own)]]), others[:rows]


def ours(x_p, x_q):
    return dr.two_sample_test(x_p, x_q, resamples=RESAMPLES).pvalue


def two_sample_power(draws):
    row, powers = table("task", "rows", "drrkhs", *PEERS), []
    family = PUBLISHED | OTHERS | dict(simulated(100)) | dict(public(CONFIRMATION))
    for name, draw in family.items():
        count = draws * (5 if name in PUBLISHED else 1)
        samples = [draw(np.random.default_rng(seed)) for seed in range(count)]
        rejects = [[test(*x) <= LEVEL for x in samples] for test in (ours, *PEERS.values())]
        powers.append(np.mean(rejects, axis=1))
        row(name, len(samples[0][0]), *powers[-1])
    row("**mean**", "", *np.mean(powers, axis=0))


def small_signals(draws):
    row = table("signal", "median significance, σ")
    for name, draw in SIGNALS.items():
        tests = [dr.two_sample_test(*draw(np.random.default_rng(seed))) for seed in range(draws)]
        row(name, stats.norm.isf(np.median([test.pvalue for test in tests])))


def threshold_power(pairs, draws):
    powers = []
    for _, pair in pairs:
        new_p, new_q = pair.sample(5000, seed=999)
        best = np.mean(pair.log_ratio(new_p) > np.quantile(pair.log_ratio(new_q), 1 - LEVEL))
        tests = [dr.neyman_pearson(*pair.sample(1000, seed=seed)) for seed in range(draws)]
        powers.append(np.mean([test.reject(new_p).mean() for test in tests]) / best)
    row = table("Neyman–Pearson's power ÷ the true ratio's, 1000 + 1000 rows: mean", "lowest task")
    row(np.mean(powers), np.min(powers))


def main():
    draws = repetitions(__doc__, 20)
    two_sample_power(draws)
    small_signals(2 * draws)
    threshold_power(tasks([100]), max(draws // 20, 1))


if __name__ == "__main__":
    main()
