"""How often 95 % intervals and bands hold the truth, how often they are open, and how wide.

A width is the interval's over 3.92 times the estimate's root mean square error: 1 is the least
that a normal interval could have. It leaves out the open intervals.
"""

import numpy as np

import drrkhs as dr
from benchmarks.family import tasks
from benchmarks.report import repetitions, table
from benchmarks.situations import SHIFTS, SITUATIONS


def outcomes(x, rng):
    signals = [x.sum(axis=1), np.abs(x[:, 0]) + np.sin(2 * x[:, -1]), 3.0 * (x[:, 0] > 1)]
    return np.transpose(signals) + 0.5 * rng.normal(size=(len(x), 3))


def judged(true, results):
    """From (value, low, high) for each draw: the shares covered and open, and the width."""
    values, lows, highs = map(np.array, zip(*results, strict=True))
    covered = (lows - 1e-9 <= true) & (true <= highs + 1e-9)
    is_open = np.isinf(highs - lows)
    widths = np.nanmean(np.where(is_open, np.nan, highs - lows), axis=0)
    errors = np.sqrt(np.nanmean(np.where(is_open, np.nan, values - true) ** 2, axis=0))
    return covered.mean(), np.nanmedian(widths / errors) / 3.92, is_open.mean()


def cell(covered, width, opened):
    return (
        f"{covered:.2f}"
        + f"; {width:.1f}" * bool(opened < 1)
        + f"; {opened:.0%} open" * bool(opened)
    )


def banded(x_p, x_q, options, x):
    estimate = dr.estimate(x_p, x_q, **options)
    return estimate.log_ratio(x), *estimate.band(x)


def measured(work, *arguments, **options):
    result = work(*arguments, **options)
    return result.value, *result.interval


def in_situations(situations, draws):
    print("\nEach cell: coverage; width; the share that is open, if any.")
    row = table("situation", "band", "`weights.mean`", "Jensen–Shannon", "KL")
    for name, situation in situations.items():
        rng = np.random.default_rng(list(name.encode()))
        all_p, all_q = situation.truth(rng, 500_000)
        x, bands, means, divergences = np.r_[all_p[:250], all_q[:250]], [], [], []
        for _ in range(draws):
            x_p, x_q, options = situation.draw(rng)
            bands.append(banded(x_p, x_q, options, x))
            means.append(measured(dr.weights.mean, x_p, x_q, outcomes(x_q, rng), **options))
            both = dr.divergences.estimate(x_p, x_q, phi=["js", "kl"], **options)
            divergences.append([(each.value, *each.interval) for each in both.values()])
        losses = np.logaddexp(0, [-situation.log_ratio(all_p), situation.log_ratio(all_q)])
        figures = [
            judged(situation.log_ratio(x), bands),
            judged(outcomes(all_p, rng).mean(axis=0), means),
            judged(max(np.log(2) - losses.mean(), 0), [js for js, _ in divergences]),
            judged(max(situation.log_ratio(all_p).mean(), 0), [kl for _, kl in divergences]),
        ]
        row(name, *(cell(*each) for each in figures))


def bands_on_the_family(draws, rows=1000, variant=100):
    figures = {}
    for name, pair in tasks([variant]):
        x = np.concatenate(pair.sample(500, seed=999))
        results = [banded(*pair.sample(rows, seed=seed), {}, x) for seed in range(draws)]
        figures[name] = judged(pair.log_ratio(x), results)
    row = table(f"bands, {rows} + {rows} rows", "coverage; width")
    for name, each in figures.items():
        row(name, cell(*each))


def main():
    draws = repetitions(__doc__, 40)
    in_situations(SITUATIONS | SHIFTS, draws)
    bands_on_the_family(draws // 5)


if __name__ == "__main__":
    main()
