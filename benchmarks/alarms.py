"""`drift.monitor`: its false alarms over 500 batches, and its delay beside other detectors'.

Streams are drawn from a table with replacement. The peers' thresholds are simulated from the very
law and horizon of the stream, so that just 5 % of unchanged streams alarm; each is then shown with
the window that has the least mean delay here. The monitor knows none of that.
"""

import sys
import zlib
from functools import cache, partial

import numpy as np
import pandas as pd
from scipy import special
from scipy.spatial.distance import pdist

import drrkhs as dr
from benchmarks import public_tables, wide_data
from benchmarks.report import best_time, repetitions, table

REFERENCE, BATCH, BATCHES = 1000, 20, 500
STARTS = {"early": 10, "late": 300}  # batches before the change
LONGEST = 200  # batches after it; a miss counts as that
WINDOWS = np.array([2, 4, 8, 16, 32, 64])  # in batches
NULL_STREAMS = 100


@cache
def frame_of(name):
    tables = public_tables.CALIBRATION | public_tables.CONFIRMATION
    return tables[name].rows()[0].drop(columns="tailnum", errors="ignore")


def numbers(name):
    """The standardised columns with 20 values or more."""
    x = frame_of(name).select_dtypes("number")
    x = x.loc[:, x.nunique() >= 20].dropna().to_numpy(float)
    return (x - x.mean(axis=0)) / x.std(axis=0)


def gaussians(columns, correlation):
    covariance = correlation ** abs(np.subtract.outer(*[np.arange(columns)] * 2))
    return np.random.default_rng(0).multivariate_normal(np.zeros(columns), covariance, 200_000)


def one_column(rng, x):
    return np.arange(x.shape[1]) == rng.integers(x.shape[1])


def direction(rng, x):
    vector = rng.normal(size=x.shape[1])
    return vector / np.linalg.norm(vector)


def dependence(rng, x):
    """Two columns keep their margins, and in 40 % of the rows run against their old relation."""
    a, b = rng.permutation(x.shape[1])[:2]
    rows = np.flatnonzero(rng.random(len(x)) < 0.4)
    sign = -np.sign(np.corrcoef(x[:, a], x[:, b])[0, 1])
    order = rows[np.argsort(sign * x[rows, a] + 1e-6 * rng.normal(size=len(rows)))]
    x[order, b] = np.sort(x[rows, b])
    return x


def cluster(rng, x):
    center = (x.shape[1] ** 0.5 + 1) * direction(rng, x)
    return np.where(rng.random((len(x), 1)) < 0.05, center + 0.3 * x, x)


CHANGES = {
    "mean of one column": lambda rng, x: x + 0.5 * one_column(rng, x),
    "means of all": lambda rng, x: x + 0.5 * direction(rng, x),
    "spread of one column": lambda rng, x: x * (1 + 0.6 * one_column(rng, x)),
    "spreads of all": lambda rng, x: 1.2 * x,
    "dependence": dependence,
    "new cluster": cluster,
}
# The monitor is developed on these ...
CALIBRATION = {
    "8 Gaussians": partial(gaussians, 8, 0.0),
    "12 correlated": partial(gaussians, 12, 0.7),
    **{name: partial(numbers, name) for name in ("airports", "houses")},
}
# ... and its figures are published from these.
CONFIRMATION = {
    "20 Gaussians": partial(gaussians, 20, 0.0),
    "5 correlated": partial(gaussians, 5, 0.5),
    **{name: partial(numbers, name) for name in ("colleges", "serum", "flights")},
}


def mmd(reference, stream):
    """For each window and batch: the unbiased MMD² of the latest rows, at the median distance."""
    scale = np.median(pdist(reference[:500]))

    def kernel(a, b):
        a, b = (a / scale).astype(np.float32), (b / scale).astype(np.float32)
        return np.exp(a @ b.T - np.sum(a**2, axis=1)[:, None] / 2 - np.sum(b**2, axis=1) / 2)

    count, n = len(stream) // BATCH, len(reference)
    within = (kernel(reference, reference).sum(dtype=float) - n) / (n * (n - 1))
    across = np.cumsum(np.r_[0, kernel(stream, reference).mean(axis=1, dtype=float)])[::BATCH]
    blocks = np.zeros((count + 1, count + 1))
    for first in range(0, count, 20):
        start, stop = max(first - WINDOWS[-1], 0), min(first + 20, count)
        values = kernel(stream[first * BATCH : stop * BATCH], stream[start * BATCH : stop * BATCH])
        sums = (
            values.reshape(stop - first, BATCH, -1).sum(1).reshape(stop - first, -1, BATCH).sum(2)
        )
        blocks[1 + first : 1 + stop, 1 + start : 1 + stop] = sums
    totals = (np.tril(blocks) + np.tril(blocks, -1).T).cumsum(0).cumsum(1)
    stops = np.arange(1, count + 1)
    starts = np.maximum(stops - WINDOWS[:, None], 0)
    rows = BATCH * (stops - starts)
    inside = totals[stops, stops] - 2 * totals[starts, stops] + totals[starts, starts] - rows
    squares = inside / (rows * (rows - 1)) - 2 * (across[stops] - across[starts]) / rows + within
    return squares / (1 / rows + 1 / n)


def kolmogorov(reference, stream):
    """The same for the largest Kolmogorov–Smirnov distance of a column, at 50 quantiles."""
    cuts = np.quantile(reference, special.ndtr(np.linspace(-2.3, 2.3, 50)), axis=0)
    below = (stream[:, None] <= cuts).reshape(-1, BATCH, cuts.size).sum(axis=1)
    totals = np.cumsum(
        np.pad(below - BATCH * (reference[:, None] <= cuts).mean(0).ravel(), ((1, 0), (0, 0))),
        axis=0,
    )
    stops = np.arange(1, len(totals))
    starts = np.maximum(stops - WINDOWS[:, None], 0)
    rows = BATCH * (stops - starts)
    return abs(totals[stops] - totals[starts]).max(axis=2) / np.sqrt(
        rows + rows**2 / len(reference)
    )


def statistics(reference, stream):
    """The online MMD looks after each batch, and a repeated test whenever its window is full."""
    online = mmd(reference, stream)
    is_due = np.arange(1, online.shape[1] + 1) % WINDOWS[:, None] == 0
    return np.array([online, *np.where(is_due, [online, kolmogorov(reference, stream)], -np.inf)])


def delays(name, population, count):
    """Of the monitor, and of each peer and window, by draw, start and change; in batches."""
    rng = np.random.default_rng(zlib.crc32(name.encode()))

    def draw(rows):
        return population[rng.integers(len(population), size=rows)]

    maxima = [
        statistics(draw(REFERENCE), draw(BATCH * BATCHES)).max(2) for _ in range(NULL_STREAMS)
    ]
    thresholds = np.quantile(maxima, 0.95, axis=0)[..., None]
    ours, peers, misplaced = [], [], []
    for _ in range(count):
        reference = draw(REFERENCE)
        monitor, stream = dr.drift.monitor(reference), draw(BATCH * max(STARTS.values()))
        for start in STARTS.values():
            # The peers' looks fall anywhere in a window, as does the change.
            start += int(rng.integers(-9, 1))
            monitor = monitor.update(stream[monitor.rows : BATCH * start])
            seen = start - WINDOWS[-1] * max(start // WINDOWS[-1] - 1, 0)
            for change in CHANGES.values():
                changed = change(rng, draw(BATCH * LONGEST))
                latest = np.r_[stream[BATCH * (start - seen) : BATCH * start], changed]
                is_past = statistics(reference, latest)[..., seen:] > thresholds
                peers.append(np.where(is_past.any(2), 1 + is_past.argmax(2), LONGEST))
                after = monitor
                for rows in np.split(changed, LONGEST // 10):
                    after = after if after.alarmed else after.update(rows)
                delay = np.ceil((after.alarmed_at or after.rows) / BATCH) - start
                ours.append(np.nan if monitor.alarmed else delay)
                if after.alarmed and not monitor.alarmed:
                    misplaced.append(abs(after.since - BATCH * start))
    shape = count, len(STARTS), len(CHANGES)
    return np.reshape(ours, shape), np.reshape(peers, (*shape, *peers[0].shape)), misplaced


def compare(populations, count):
    found = [delays(name, load(), count) for name, load in populations.items()]
    ours = BATCH * np.array([np.nanmean(each[0], axis=0) for each in found])
    peers = BATCH * np.array([each[1].mean(axis=0) for each in found])
    best = peers.mean(axis=(0, 1, 2)).argmin(axis=1)
    tuned = np.take_along_axis(peers, best.reshape(1, 1, 1, -1, 1), axis=4)[..., 0]
    rows = np.concatenate([ours[..., None], tuned, peers[..., 0, :].min(-1)[..., None]], axis=3)
    names = "online MMD", "repeated MMD tests", "repeated KS tests"
    headings = (f"{name}, {BATCH * WINDOWS[at]} rows" for name, at in zip(names, best, strict=True))
    row = table("delay, rows", "monitor", *headings, "online MMD, each case's best window")
    for axis, labels in ((2, CHANGES), (1, STARTS), (0, populations)):
        for label, part in zip(labels, np.moveaxis(rows, axis, 0), strict=True):
            row(label, *part.mean(axis=(0, 1)).round().astype(int))
    row("**all**", *rows.mean(axis=(0, 1, 2)).round().astype(int))
    lost = np.sum(rows[..., :1] > rows[..., 1:], axis=(0, 1, 2))
    row(f"cases of {ours.size} in which the peer is faster", "", *lost)
    errors = np.quantile(np.concatenate([each[2] for each in found]), [0.5, 0.9])
    print(
        "\n`since` is off by {:.0f} rows at the median, and {:.0f} at the 90th percentile.".format(
            *errors
        )
    )


def resampled(load, reference=REFERENCE):
    def streams(rng):
        rows = load()
        x = rows.take(rng.integers(len(rows), size=reference + BATCH * BATCHES), axis=0)
        return (x[:reference], None), (x[reference:], None)

    return streams


def days(sizes_before, sizes_after, effect):
    """Each batch is a group, with an offset of its own in every column."""

    def rows(rng, sizes, count, first):
        labels = np.repeat(np.arange(count), rng.integers(*sizes, count))
        x = rng.normal(size=(len(labels), 3)) + effect * rng.normal(size=(count, 3))[labels]
        return x, first + labels

    return lambda rng: (rows(rng, sizes_before, 60, 0), rows(rng, sizes_after, BATCHES, 60))


def wild():
    rng = np.random.default_rng(0)
    rows = 100_000
    rare = rng.random(rows) < 0.002
    return pd.DataFrame(
        {"a": rng.standard_cauchy(rows), "b": rare, "c": rng.zipf(1.3, rows)}
    ).assign(c=lambda x: "#" + x.c.astype(str))


STEADY = {
    "5 Gaussians": resampled(cache(partial(gaussians, 5, 0.5))),
    "the same, a reference of 30 rows": resampled(cache(partial(gaussians, 5, 0.5)), 30),
    "Cauchy, a rare flag, endless categories": resampled(cache(wild), 200),
    **{name: resampled(partial(frame_of, name)) for name in ("serum", "plebiscite", "youth")},
    "groups of 1 to 40 rows": days((1, 41), (1, 41), 0.5),
    "groups that shrink from 40 rows to 3": days((40, 41), (3, 4), 0.0),
    "groups that grow from 2 rows to 20": days((2, 3), (20, 21), 0.0),
    "sentence embeddings": resampled(cache(lambda: wide_data.texts(wide_data.SENTENCES)[0])),
}


def false_alarms(count):
    row = table("no change", "streams", "alarmed", "median evidence")
    for name, streams in STEADY.items():
        rng = np.random.default_rng(zlib.crc32(name.encode()))
        monitors = []
        for _ in range(count // 5 if "embeddings" in name else count):
            (reference, groups), (stream, later) = streams(rng)
            # The looks do not depend on the batches, so one large one stands for all 500.
            monitor = dr.drift.monitor(reference, groups=groups).update(stream, groups=later)
            monitors.append((monitor.alarmed, monitor.evidence))
        alarmed, evidence = np.transpose(monitors)
        row(name, len(monitors), int(alarmed.sum()), np.median(evidence))


def speed():
    row = table("a batch of 1000 rows", "seconds", "over the online MMD's")
    for columns in 20, 384:
        reference, earlier, batch = np.split(gaussians(columns, 0.0)[:12_000], [1000, 11_000])
        monitor = dr.drift.monitor(reference).update(earlier)
        seconds = best_time(partial(monitor.update, batch))
        row(f"{columns} columns", seconds, seconds / best_time(partial(mmd, reference, batch)))


def main():
    flags = "--calibration", "--delays", "--false-alarms", "--speed"
    count = repetitions(__doc__, 10, *flags)
    asked = set(flags) & set(sys.argv) or flags[1:]
    if "--calibration" in asked:
        compare(CALIBRATION, count)
    if "--delays" in asked:
        compare(CONFIRMATION, count)
    if "--false-alarms" in asked:
        false_alarms(10 * count)
    if "--speed" in asked:
        speed()


if __name__ == "__main__":
    main()
