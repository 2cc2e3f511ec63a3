import numpy as np
import pytest
from scipy import special
from sklearn import metrics

from drrkhs.drift._metrics import metric_of

RNG = np.random.default_rng(0)
SCORES = RNG.integers(1, 20, 60) / 20  # with ties, and some at the threshold
Y = 1.0 * (RNG.random(60) < SCORES)
MASSES = RNG.dirichlet(np.full(60, 5))
PEERS = {
    "accuracy": (metrics.accuracy_score, SCORES >= 0.4),
    "precision": (metrics.precision_score, SCORES >= 0.4),
    "recall": (metrics.recall_score, SCORES >= 0.4),
    "f1": (metrics.f1_score, SCORES >= 0.4),
    "auc": (metrics.roc_auc_score, SCORES),
    "log_loss": (metrics.log_loss, SCORES),
    "absolute_error": (metrics.mean_absolute_error, SCORES),
    "squared_error": (metrics.mean_squared_error, SCORES),
}


@pytest.mark.parametrize("name", PEERS)
def test_a_metric_and_its_influences_are_scikit_learns(name):
    peer, answers = PEERS[name]
    metric = metric_of(name, Y, SCORES, 0.4)
    tangent = metric.tangent(MASSES, MASSES * metric.outcomes)
    assert tangent.value == pytest.approx(peer(Y, answers, sample_weight=MASSES))
    moved = [peer(Y, answers, sample_weight=MASSES + 1e-7 * row) for row in np.eye(60)[:10]]
    differences = (np.array(moved) - tangent.value) / 1e-7
    np.testing.assert_allclose(tangent(metric.outcomes)[:10], differences, atol=1e-5)


def test_three_classes_have_an_accuracy_and_a_log_loss():
    chances = special.softmax(RNG.normal(size=(60, 3)), axis=1)
    y = RNG.integers(3, size=60)
    hits, losses = (metric_of(n, 1.0 * y, chances, 0.5).outcomes for n in ("accuracy", "log_loss"))
    assert hits.mean() == pytest.approx(metrics.accuracy_score(y, chances.argmax(axis=1)))
    assert losses.mean() == pytest.approx(metrics.log_loss(y, chances))
