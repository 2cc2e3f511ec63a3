"""How often 95 % intervals and bands hold the truth, how wide they are, and how often we warn.

A width is the interval's over 3.92 times the estimate's root mean square error: 1 is the least
that a normal interval could have.
"""

import numpy as np

import drrkhs as dr
from benchmarks.family import tasks
from benchmarks.report import repetitions, table
from benchmarks.situations import SHIFTS, SITUATIONS, heard


def outcomes(x, rng):
    signals = [x.sum(axis=1), np.abs(x[:, 0]) + np.sin(2 * x[:, -1]), 3.0 * (x[:, 0] > 1)]
    return np.transpose(signals) + 0.5 * rng.normal(size=(len(x), 3))


def judged(true, results):
    """From (value, low, high, warned) for each draw: covered, that or warned, and the width."""
    values, lows, highs, warned = map(np.array, zip(*results, strict=True))
    covered = ((lows - 1e-9 <= true) & (true <= highs + 1e-9)).reshape(len(warned), -1).mean(axis=1)
    with np.errstate(invalid="ignore"):
        width = np.median(
            np.mean(highs - lows, axis=0) / np.sqrt(np.mean((values - true) ** 2, axis=0))
        )
    return covered.mean(), np.maximum(covered, warned).mean(), width / 3.92, warned.mean()


def cell(covered, or_warned, width, _):
    return f"{covered:.2f}{f' ({or_warned:.2f})' * bool(covered < 0.92)}; {width:.1f}"


def banded(x_p, x_q, options, x):
    estimate, warned = heard(dr.estimate, x_p, x_q, **options)
    return estimate.log_ratio(x), *estimate.band(x), warned


def measured(work, *arguments, **options):
    result, warned = heard(work, *arguments, **options)
    return result.value, *result.interval, warned


def in_situations(situations, draws):
    print("\nEach cell: coverage (if under 0.92, the share that covers or warns); width.")
    row = table("situation", "band", "`weights.mean`", "Jensen–Shannon", "calls that warn")
    for name, situation in situations.items():
        rng = np.random.default_rng(list(name.encode()))
        all_p, all_q = situation.truth(rng, 500_000)
        x, bands, means, divergences = np.r_[all_p[:250], all_q[:250]], [], [], []
        for _ in range(draws):
            x_p, x_q, options = situation.draw(rng)
            bands.append(banded(x_p, x_q, options, x))
            means.append(measured(dr.weights.mean, x_p, x_q, outcomes(x_q, rng), **options))
            divergences.append(measured(dr.divergences.estimate, x_p, x_q, phi="js", **options))
        losses = np.logaddexp(0, [-situation.log_ratio(all_p), situation.log_ratio(all_q)])
        figures = [
            judged(np.minimum(situation.log_ratio(x), 100), bands),
            judged(outcomes(all_p, rng).mean(axis=0), means),
            judged(max(np.log(2) - losses.mean(), 0), divergences),
        ]
        row(name, *(cell(*each) for each in figures), np.mean(figures, axis=0)[-1])


def bands_on_the_family(draws, rows=1000):
    figures = {}
    for name, pair in tasks([100]):
        x = np.concatenate(pair.sample(500, seed=999))
        results = [banded(*pair.sample(rows, seed=seed), {}, x) for seed in range(draws)]
        figures[name] = judged(pair.log_ratio(x), results)
    row = table(f"bands, {rows} + {rows} rows", "coverage; width", "calls that warn")
    for name, each in figures.items():
        row(name, cell(*each), each[-1])


def main():
    draws = repetitions(__doc__, 40)
    in_situations(SITUATIONS | SHIFTS, draws)
    bands_on_the_family(draws // 5)


if __name__ == "__main__":
    main()
