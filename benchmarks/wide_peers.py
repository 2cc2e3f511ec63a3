"""Tuned classifiers for embeddings and pixels. Each maps two samples to their log-ratio."""

from itertools import product

import numpy as np
from sklearn.kernel_approximation import Nystroem
from sklearn.linear_model import LogisticRegressionCV
from sklearn.neighbors import NearestNeighbors
from sklearn.neural_network import MLPClassifier


def _pooled(x_p, x_q):
    """The rows, their labels, the prior log-odds, and the map to a total variance of 1."""
    x = np.float32(np.vstack([x_p, x_q]))
    mean, spread = x.mean(axis=0), x.var(axis=0).sum() ** 0.5

    def scaled(rows):
        return (np.float32(rows) - mean) / spread

    return scaled(x), np.arange(len(x)) < len(x_p), np.log(len(x_p) / len(x_q)), scaled


def _logistic(features, labels):
    penalties = np.logspace(-1.5, 3, 8)
    return LogisticRegressionCV(Cs=penalties, cv=3, scoring="neg_log_loss").fit(features, labels)


def linear(x_p, x_q):
    x, labels, odds, scaled = _pooled(x_p, x_q)
    model = _logistic(x, labels)
    return lambda rows: model.decision_function(scaled(rows)) - odds


def rbf(x_p, x_q):
    """Kernel logistic regression on 1000 centres; the width and the penalty are cross-validated."""
    x, labels, odds, scaled = _pooled(x_p, x_q)
    maps = [Nystroem(gamma=g, n_components=1000, random_state=0).fit(x) for g in (0.25, 0.75, 2)]
    fits = [(features, _logistic(features.transform(x), labels)) for features in maps]
    features, model = max(fits, key=lambda fit: fit[1].scores_[True].mean(axis=0).max())
    return lambda rows: model.decision_function(features.transform(scaled(rows))) - odds


def neighbours(x_p, x_q):
    """The shrunken share of P among the nearest rows, tuned by leave-one-out."""
    x, labels, odds, scaled = _pooled(x_p, x_q)
    index = NearestNeighbors(n_neighbors=100).fit(x)

    def log_odds(nearest, count, prior):
        hits = labels[nearest[:, :count]].sum(axis=1) + prior * labels.mean()
        return np.log(hits / (count + prior - hits))

    own = index.kneighbors(return_distance=False)
    best = min(
        product((5, 10, 20, 50, 100), (0.3, 1, 3, 10)),
        key=lambda each: np.logaddexp(0, (1 - 2 * labels) * log_odds(own, *each)).mean(),
    )
    return lambda rows: log_odds(index.kneighbors(scaled(rows))[1], *best) - odds


def networks(x_p, x_q):
    """The mean log-odds of five that stopped early."""
    x, labels, odds, scaled = _pooled(x_p, x_q)
    gain = x.shape[1] ** 0.5 / 3
    members = [
        MLPClassifier(128, early_stopping=True, random_state=seed).fit(gain * x, labels)
        for seed in range(5)
    ]

    def log_ratio(rows):
        chances = np.array([member.predict_proba(gain * scaled(rows)) for member in members])
        return np.mean(np.log(chances + 1e-6) @ [-1, 1], axis=0) - odds

    return log_ratio
