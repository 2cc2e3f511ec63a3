"""The parts of the deep kernel, each against NumPy, SciPy or scikit-learn."""

import jax
import jax.numpy as jnp
import numpy as np
from scipy import stats
from sklearn.linear_model import LogisticRegression

import drrkhs as dr
from drrkhs._learn import Labelled, Lesson, Lookup, telling_numbers
from drrkhs._learn.training import _mixture, _sampler


def test_rows_are_drawn_as_often_as_their_weights_say():
    weights = np.random.default_rng(0).exponential(size=1000) * (np.arange(1000) % 10 > 0)
    weights = (weights / weights.sum()).astype("f4")
    places = np.arange(1000, dtype="f4")

    @jax.jit
    def drawn(rows):
        return jax.vmap(_sampler(rows, 100))(jnp.arange(200))

    batches = drawn(Labelled(places[:, None], places, weights, places))
    np.testing.assert_array_equal(batches.x[..., 0], batches.labels)
    counts = np.bincount(np.ravel(batches.labels).astype(int), 100 * np.ravel(batches.weights))
    assert not counts[::10].any()
    assert np.abs(counts - 20_000 * weights).max() < 4  # independent draws would be 25 off


def test_the_mixture_is_a_logistic_regression_on_the_held_out_rows():
    rng = np.random.default_rng(0)
    members, pilot = 3 * rng.normal(size=(1, 500)), rng.normal(size=500)
    labels = np.where(0.3 + 0.4 * members[0] + pilot > rng.logistic(size=500), 1.0, -1.0)
    held = Labelled(None, labels, np.full(500, 1 / 500), pilot)
    lesson = Lesson(None, held, dr.losses.Logistic(), None, 1 / 500)
    design = np.c_[np.ones(500), members[0], pilot]
    expected = LogisticRegression(fit_intercept=False, tol=1e-8).fit(design, labels).coef_[0]
    np.testing.assert_allclose(jax.jit(_mixture)(members, lesson)[0], expected, atol=1e-4)


def test_the_evidence_for_bins_is_that_of_normal_effects():
    rng = np.random.default_rng(0)
    bins = rng.integers(30, size=200)
    y = 0.7 * rng.normal(size=30)[bins] + rng.normal(size=200)
    found = Lookup.of(0, np.arange(29) + 0.5, bins[:, None], -y, np.ones(200))
    covariance = np.eye(200) + found.spread**2 * (bins[:, None] == bins)
    expected = stats.multivariate_normal(cov=covariance).logpdf(y) - stats.norm.logpdf(y).sum()
    np.testing.assert_allclose(found.evidence, expected)
    assert 0.5 < found.spread < 0.9


def test_only_a_number_whose_values_matter_gets_bins():
    rng = np.random.default_rng(0)
    x = np.c_[rng.normal(size=5000), rng.integers(200, size=(5000, 2))]
    y = 0.4 * rng.normal(size=200)[x[:, 2].astype(int)] + rng.normal(size=5000)
    (found,) = telling_numbers((0, 1, 2), x, -y, np.ones(5000))
    assert found.column == 2
    np.testing.assert_array_equal(found.edges, np.arange(199) + 0.5)
