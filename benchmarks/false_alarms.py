"""How often each test rejects at the level 0.05, when both samples have one distribution."""

import numpy as np
import pandas as pd

import drrkhs as dr
from benchmarks.public_tables import CONFIRMATION
from benchmarks.report import repetitions, table
from benchmarks.situations import SITUATIONS, heard

LEVEL, RESAMPLES, BATCH = 0.05, 199, 20
POOLED_DRAWS = 4  # for each of the others', since it needs no fit


def rejects(x_p, x_q, options, **more):
    return dr.two_sample_test(x_p, x_q, resamples=RESAMPLES, **options, **more).pvalue <= LEVEL


def threshold_alarms(situation, rng, seed):
    """Of single new rows of Q, and of batches of them."""
    x_p, x_q, options = situation.draw(rng)
    if len(x_q) < 1 / LEVEL:  # which is refused
        return np.nan, np.nan
    test, fresh = dr.neyman_pearson(x_p, x_q, **options), situation.truth(rng, 25 * BATCH)[1]
    batches = [test.batch_pvalue(x, resamples=RESAMPLES) for x in np.split(fresh, 25)]
    return test.reject(fresh, seed=seed).mean(), np.mean(np.array(batches) <= LEVEL)


def simulated(situations, draws):
    row = table("situation", "pooled", "held out", "Neyman–Pearson", f"batch of {BATCH}")
    for name, situation in situations.items():
        rng = np.random.default_rng(list(name.encode()))
        pooled = [rejects(*situation.draw(rng, False), seed=i) for i in range(POOLED_DRAWS * draws)]
        held_out = [
            rejects(*situation.draw(rng, False), seed=i, method="held_out") for i in range(draws)
        ]
        thresholds = [threshold_alarms(situation, rng, seed) for seed in range(draws // 4)]
        row(name, np.mean(pooled), np.mean(held_out), *np.mean(thresholds, axis=0))


def real_tables(draws):
    """Random halves of up to 600 rows, with all their text, blanks and ties."""
    outcomes = []
    for split in CONFIRMATION.values():
        frame = pd.concat(split(), ignore_index=True).drop(columns="tailnum", errors="ignore")
        for seed in range(draws):
            rows = frame.sample(min(len(frame), 600), random_state=seed)
            outcomes.append(heard(rejects, rows[::2], rows[1::2], {}, seed=seed))
    row = table("random halves of twelve public tables: draws", "pooled", "warnings")
    row(len(outcomes), *np.mean(outcomes, axis=0))


def main():
    draws = repetitions(__doc__, 100)
    real_tables(draws // 4)
    simulated(SITUATIONS, draws)


if __name__ == "__main__":
    main()
