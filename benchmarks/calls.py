"""The eager calls on 1000 + 1000 rows, in this order, in a new process with no compilation cache.

The peer is scikit-learn's histogram boosting at its defaults, cross-fitted where the call is.
"""

import multiprocessing
import warnings
from functools import partial

import jax
import numpy as np
import pandas as pd
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.model_selection import KFold

import drrkhs as dr
from benchmarks.cost import PAIR
from benchmarks.report import repetitions, table, timed

ROWS = 1000
IS_P = np.arange(2 * ROWS) < ROWS


def other_table():
    """Of 6 numbers and 2 categories."""
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(2 * ROWS, 6)) + 0.3 * IS_P[:, None]).add_prefix("x")
    frame["kind"] = pd.Categorical(rng.choice(list("abcd"), len(frame)))
    frame["site"] = pd.Categorical(np.where(rng.random(len(frame)) < 0.4 + 0.2 * IS_P, "n", "s"))
    return frame


def boosted(x):
    return HistGradientBoostingClassifier().fit(x, IS_P)


def cross_fitted(x, y=None):
    """Each row's odds; and with an outcome, its prediction under either treatment."""
    predictions = []
    for kept, held in KFold(5, shuffle=True, random_state=0).split(x):
        classifier = HistGradientBoostingClassifier().fit(x[kept], IS_P[kept])
        predictions.append(classifier.decision_function(x[held]))
        for arm in () if y is None else (kept[IS_P[kept]], kept[~IS_P[kept]]):
            predictions.append(HistGradientBoostingRegressor().fit(x[arm], y[arm]).predict(x[held]))
    return predictions


def calls():
    """Each by its name, with its peer."""
    samples = PAIR.sample(ROWS)
    x = np.concatenate(samples)
    y = x[:, 0] + np.sin(x[:, 1]) + IS_P + np.random.default_rng(0).normal(size=len(x))
    frame = other_table()
    return {
        "`estimate`, 10 columns": (partial(dr.estimate, *samples), partial(boosted, x)),
        "`estimate`, other columns": (
            partial(dr.estimate, frame[IS_P], frame[~IS_P]),
            partial(boosted, frame),
        ),
        "`divergences.estimate`": (
            partial(dr.divergences.estimate, *samples),
            partial(cross_fitted, x),
        ),
        "`effects.estimate`": (
            partial(dr.effects.estimate, x, IS_P, y),
            partial(cross_fitted, x, y),
        ),
    }


def measure():
    """For each call: the programs that it compiles, its first and later time, and its peer's."""
    warnings.simplefilter("ignore")
    jax.config.update("jax_enable_compilation_cache", False)
    events = []
    jax.monitoring.register_event_time_span_listener(lambda event, *_, **__: events.append(event))
    figures = []
    for ours, theirs in calls().values():
        events.clear()
        first = timed(ours)[0]
        programs = sum("backend_compile" in event for event in events)
        turns = [(timed(ours)[0], timed(theirs)[0]) for _ in range(2)]
        figures.append([programs, first, *np.min(turns, axis=0)])
    return figures


def main(count=3):
    with multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as process:
        medians = np.median([process.apply(measure) for _ in range(count)], axis=0)
    row = table("call", "new programs", "first, s", "later, s", "boosting, s", "later ÷ boosting")
    for name, figures in zip(calls(), medians, strict=True):
        row(name, *figures, figures[2] / figures[3])


if __name__ == "__main__":
    main(repetitions(__doc__, 3))
