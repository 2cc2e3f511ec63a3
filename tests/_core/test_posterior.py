import jax
import jax.numpy as jnp
import numpy as np
import pytest
from sklearn.gaussian_process import GaussianProcessClassifier
from sklearn.gaussian_process.kernels import RBF, ConstantKernel

import drrkhs as dr
from drrkhs._core.posterior import Likelihood, laplace
from drrkhs._learn.ascent import Ascent
from drrkhs._learn.likelihoods import SquaredError
from drrkhs._learn.user import UserFamily
from drrkhs.solvers._objective import Risk

RNG = np.random.default_rng(0)
X = RNG.normal(size=(60, 2))
LABELS = np.where(X[:, 0] ** 2 + RNG.logistic(size=60) > 1, 1.0, -1.0)


def likelihood(loss, labels, weights=1.0):
    return Likelihood(Risk.of(loss, jnp.asarray(labels), weights * jnp.ones(60)), jnp.zeros(()))


def test_the_evidence_at_the_mode_is_scikit_learns(float64):
    gram, scores = (3.0 * dr.kernels.Gaussian(0.8))(X, X), jnp.zeros(60)
    for _ in range(10):
        step = laplace(gram, jnp.arange(60), likelihood(dr.losses.Logistic(), LABELS), scores)
        scores = step.scores
    peer = GaussianProcessClassifier(ConstantKernel(3.0) * RBF(0.8), optimizer=None).fit(X, LABELS)
    expected = peer.log_marginal_likelihood_value_ + 60 * np.log(2)
    assert step.evidence == pytest.approx(expected, abs=2e-3)


def test_the_gradient_on_few_centres_matches_finite_differences(float64):
    """The squared error's curvature is constant, so holding it fixed loses nothing."""
    centers, squares = jnp.arange(0, 60, 4), likelihood(SquaredError(), X[:, 0] ** 2, 2.0)

    def gram(logs):
        return jnp.exp(logs[0]) * dr.kernels.Gaussian(jnp.exp(logs[1:]))(X, X[centers])

    def step(logs):
        return laplace(gram(logs), centers, squares, jnp.zeros(60))

    at = jnp.array([0.3, -0.2, 0.5])
    expected = [(step(at + h).evidence - step(at - h).evidence) / 2e-5 for h in 1e-5 * np.eye(3)]
    np.testing.assert_allclose(jax.vjp(gram, at)[1](step(at).gradient)[0], expected, rtol=1e-5)


def test_the_ascent_ends_at_the_best_point_of_a_grid(float64):
    squares, rows = likelihood(SquaredError(), np.sin(2 * X[:, 0]) + LABELS / 4, 4.0), X[:, :1]
    family = UserFamily(jax.tree.map(jnp.asarray, dr.kernels.Gaussian(1.0)), jnp.asarray(rows))

    def log_posterior(theta):
        gram = family.gram(theta, jnp.arange(60))
        return laplace(gram, jnp.arange(60), squares, jnp.zeros(60)).evidence - theta @ theta / 2

    grid = np.stack(np.meshgrid(*[np.linspace(-0.6, 0.6, 25)] * 2), -1).reshape(-1, 2)
    ascent = Ascent(steps=80, rate=0.1, centers=60)
    summit = ascent(family, squares, jnp.full(2, 0.6), jax.random.key(0))
    assert log_posterior(summit.theta) > jax.lax.map(log_posterior, grid).max() - 0.02
