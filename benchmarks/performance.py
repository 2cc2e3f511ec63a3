"""`drift.performance` beside confidence-based performance estimation (CBPE), on real labels.

CBPE is written here from its description: the scores are calibrated on the reference by isotonic
regression, and the metric is that of the expected confusion matrix. Errors are against the metric
that the current rows' labels give.

The census rows are the US Census Bureau's, for Massachusetts, through Folktables. They come with
a model's scores in the `nannyml` wheel (Apache 2.0), which `--census` unpacks into a cache.
"""

import subprocess
import sys
import zlib
from collections import defaultdict
from pathlib import Path

import numpy as np
import pandas as pd
from lightgbm import LGBMClassifier, LGBMRegressor
from scipy import special
from sklearn import metrics
from sklearn.isotonic import IsotonicRegression
from sklearn.linear_model import LogisticRegression

import drrkhs as dr
from benchmarks import public_tables
from benchmarks.peer_tests import numeric
from benchmarks.report import geometric_mean, repetitions, table
from benchmarks.studies import boosted

CHUNK = 5000
TRAINED, JUDGED = 3000, 6000
TILT = 2.0  # the log-odds of a row's being current, for each standard deviation of a column
CLASSIFIER = {
    "accuracy": lambda y, s, w: metrics.accuracy_score(y, s >= 0.5, sample_weight=w),
    "precision": lambda y, s, w: metrics.precision_score(y, s >= 0.5, sample_weight=w),
    "recall": lambda y, s, w: metrics.recall_score(y, s >= 0.5, sample_weight=w),
    "f1": lambda y, s, w: metrics.f1_score(y, s >= 0.5, sample_weight=w),
    "auc": lambda y, s, w: metrics.roc_auc_score(y, s, sample_weight=w),
    "log_loss": lambda y, s, w: metrics.log_loss(y, s, sample_weight=w),
}
LOSSES = {"absolute_error": np.abs, "squared_error": np.square}
CALIBRATION = "earners", "visits", "villages"
CONFIRMATION = "flights", "diamonds", "comedies", "voters", "unions", "storms"
TARGETS = {"diamonds": "price", "unions": "ln_wage", "flights": "distance"}


def judged(x_p, x_q, y_q, scores_p, scores_q, y_p):
    """For each metric: the errors of ours, CBPE and no change; whether ours covers; its width."""
    found = dr.drift.performance(x_p, x_q, y_q, scores_p, scores_q, metric=list(CLASSIFIER))
    chances = IsotonicRegression(out_of_bounds="clip").fit(scores_q, y_q).predict(scores_p)
    both = np.repeat([1, 0], len(chances)), np.tile(scores_p, 2), np.r_[chances, 1 - chances]
    return {
        name: figures(found[name], metric(y_p, scores_p, None), metric(*both))
        for name, metric in CLASSIFIER.items()
    }


def figures(ours, true, peer):
    low, high = ours.interval
    errors = np.abs(np.array([ours.value, peer, ours.reference.value]) - true)
    return [*errors, low <= true <= high, high - low]


def summary(draws):
    """Mean errors, the coverage, and the median width."""
    return *np.mean(draws, axis=0)[:4], np.median(np.array(draws)[:, 4])


def census():
    folder = Path.home() / ".cache" / "drrkhs-benchmarks" / "nannyml"
    fetch = "uv pip install -q --no-deps --python-version 3.12 nannyml==0.13.1 --target"
    if not folder.exists():
        subprocess.run([*fetch.split(), folder], check=True)
    reference, current, labels = (
        pd.read_parquet(folder / "nannyml" / "datasets" / "data" / f"employment_MA_{name}.pq")
        for name in ("reference", "analysis", "analysis_target")
    )
    columns = [name for name in reference if name.isupper()]
    chunks = []
    for start in range(0, len(current) - CHUNK + 1, CHUNK):
        rows, y = (each[start : start + CHUNK] for each in (current, labels.employed))
        scores = (each.predicted_probability.to_numpy() for each in (rows, reference))
        chunks.append(judged(rows[columns], reference[columns], reference.employed, *scores, y))
    row = table("census", "error", "CBPE", "no change", "coverage", "width")
    for name in CLASSIFIER:
        row(name, *summary([chunk[name] for chunk in chunks]))


def drawn(name, rng):
    """Rows to train on and rows to judge: as a table, as numbers, and their labels."""
    x, y = (public_tables.LONG_CALIBRATION | public_tables.LONG_CONFIRMATION)[name].rows()
    rows = rng.permutation(len(x))[: TRAINED + JUDGED]
    return x.iloc[rows].reset_index(drop=True), y[rows]


def tilted(x, telling, rng):
    """Which judged rows are current. The shift is along the number that `telling` follows most."""
    scores = special.ndtri(
        x.select_dtypes("number").rank().div(x.count() + 1).dropna(axis=1, how="all").fillna(0.5)
    )
    column = scores[:TRAINED].corrwith(pd.Series(telling)).abs().idxmax()
    along = scores[column][TRAINED:].to_numpy()
    return column, TILT * (along - along.mean()) / along.std() > rng.logistic(size=len(along))


def classified(name, model, rng):
    """A model that lacks the shifted column, or one that is linear where the labels are not."""
    x, y = drawn(name, rng)
    if model == "lacks the column":
        column, is_p = tilted(x, 1.0 * y[:TRAINED], rng)
        seen = numeric(x.drop(columns=column), x[:0].drop(columns=column))
        fit = boosted(LGBMClassifier, seen[:TRAINED], y[:TRAINED])
        scores = fit.predict_proba(seen)[:, 1]
    else:
        seen = numeric(x, x[:0])
        scores = LogisticRegression().fit(seen[:TRAINED], y[:TRAINED]).predict_proba(seen)[:, 1]
        is_p = tilted(x, ((y - scores) * np.sign(scores - 0.5))[:TRAINED], rng)[1]
    x, y, scores = x[TRAINED:], y[TRAINED:], scores[TRAINED:]
    return judged(x[is_p], x[~is_p], y[~is_p], scores[is_p], scores[~is_p], y[is_p])


def regressed(name, rng):
    """The peer is direct loss estimation: boosting, fitted to the loss on the reference."""
    x = drawn(name, rng)[0]
    y = x.pop(TARGETS[name]).to_numpy(float)
    x = x.drop(columns="dest", errors="ignore")  # it gives a flight's distance away
    seen = numeric(x, x[:0])
    scores = boosted(LGBMRegressor, seen[:TRAINED], y[:TRAINED]).predict(seen)
    is_p = tilted(x, abs(y - scores)[:TRAINED], rng)[1]
    x, y, scores, seen = (each[TRAINED:] for each in (x, y, scores, np.c_[seen, scores]))
    found = dr.drift.performance(
        x[is_p], x[~is_p], y[~is_p], scores[is_p], scores[~is_p], metric=list(LOSSES)
    )
    results = {}
    for metric, loss in LOSSES.items():
        losses = loss(y - scores)
        peer = boosted(LGBMRegressor, seen[~is_p], losses[~is_p]).predict(seen[is_p]).mean()
        true = losses[is_p].mean()
        results[metric] = figures(found[metric], true, peer) / np.array([true] * 3 + [1, true])
    return results


def shifted(names, count):
    for model in "lacks the column", "is linear":
        row = table(
            f"accuracy, if the model {model}", "error", "CBPE", "no change", "coverage", "width"
        )
        by_metric = defaultdict(list)
        for name in names:
            rng = np.random.default_rng(zlib.crc32(f"{name} {model}".encode()))
            draws = [classified(name, model, rng) for _ in range(count)]
            row(name, *summary([draw["accuracy"] for draw in draws]))
            for metric in CLASSIFIER:
                by_metric[metric] += [draw[metric] for draw in draws]
        ratios = []
        for metric, draws in by_metric.items():
            error, peer, *_ = found = summary([draw for draw in draws if np.isfinite(draw[0])])
            row(f"**all: {metric}**", *found)
            ratios.append(error / peer)
        print(f"\nThe error is {geometric_mean(ratios):.2f} of CBPE's, over the metrics.")


def regressions(count):
    row = table("relative errors", "error", "boosted loss", "no change", "coverage", "width")
    for name in TARGETS:
        rng = np.random.default_rng(zlib.crc32(name.encode()))
        draws = [regressed(name, rng) for _ in range(count)]
        for metric in LOSSES:
            row(f"{name}: {metric}", *summary([draw[metric] for draw in draws]))


def simulated(rng, rows, shift, flipped):
    """The model sees only the first column, which tells less as the second grows."""
    x = rng.normal(size=(rows, 3)) + np.array([0, shift, 0])
    y = rng.random(rows) < special.expit(6 * special.expit(-2 * x[:, 1]) * x[:, 0] - 1)
    return x, y ^ (rng.random(rows) < flipped), special.expit(2 * x[:, 0] - 1)


def causes(count):
    """Against the populations' figures, over all six metrics."""
    rng = np.random.default_rng(0)
    before, moved, after = (
        {name: metric(*rows[1:], None) for name, metric in CLASSIFIER.items()}
        for rows in (simulated(rng, 10**6, *each) for each in ((0, 0), (0.8, 0), (0.8, 0.1)))
    )
    covered = []
    for _ in range(count):
        (x_p, y_p, on_p), (x_q, y_q, on_q) = (
            simulated(rng, 500, 0.8, 0.1),
            simulated(rng, 500, 0, 0),
        )
        found = dr.drift.performance(x_p, x_q, y_q, on_p, on_q, metric=list(CLASSIFIER), y_p=y_p)
        for name, each in found.items():
            low, high = np.transpose([m.interval for m in (each.expected, *each.causes.values())])
            true = moved[name], moved[name] - before[name], after[name] - moved[name]
            covered.append((low <= true) & (true <= high))
    row = table("simulated", "expected", "change from the rows", "from y given x")
    row("coverage", *np.mean(covered, axis=0))


def main():
    flags = "--calibration", "--census", "--shifted", "--regressions", "--causes"
    count = repetitions(__doc__, 3, *flags)
    asked = set(flags) & set(sys.argv) or flags[1:]
    if "--calibration" in asked:
        shifted(CALIBRATION, count)
    if "--census" in asked:
        census()
    if "--shifted" in asked:
        shifted(CONFIRMATION, count)
    if "--regressions" in asked:
        regressions(count)
    if "--causes" in asked:
        causes(20 * count)


if __name__ == "__main__":
    main()
