import blackjax
import jax
import numpy as np
import pytest
from scipy import stats

import drrkhs as dr
from drrkhs.divergences._canonical import Canonical
from drrkhs.divergences._pair_ratio import pairings

pytestmark = pytest.mark.slow

THETA, NOISE = np.random.default_rng(0).normal(size=(2, 1000))
X = 100 + 10 * (THETA + 0.5 * NOISE)  # so that θ given x = 110 is N(0.8, 0.2)


@pytest.fixture(scope="module")
def ratio():
    return dr.conditional(THETA, X)


def test_it_is_the_likelihood_over_the_evidence(ratio):
    true = stats.norm.logpdf(X, 100 + 10 * THETA, 5) - stats.norm.logpdf(X, 100, 125**0.5)
    assert np.median(np.abs(ratio.log_ratio(THETA, X) - true)) < 0.12
    np.testing.assert_allclose(ratio.function()(THETA, X), ratio.log_ratio(THETA, X), atol=2e-3)


def test_one_row_is_paired_with_all(ratio):
    np.testing.assert_array_equal(
        ratio.log_ratio(THETA, [110]), ratio.log_ratio(THETA, [110] * 1000)
    )
    for call in (ratio.log_ratio, ratio.function()):
        with pytest.raises(ValueError, match="equally many"):
            call(THETA[:3], X[:2])


def test_blackjax_samples_the_posterior(ratio):
    function = ratio.function()
    chain = blackjax.mala(lambda t: function(t, np.array([110.0]))[0] - t @ t / 2, 0.15)

    def step(state, key):
        state = chain.step(key, state)[0]
        return state, state.position

    keys = jax.random.split(jax.random.key(0), 3000)
    draws = jax.lax.scan(step, chain.init(jax.numpy.zeros(1)), keys)[1]
    assert (draws.mean(), draws.std()) == pytest.approx((0.8, 0.2**0.5), abs=0.1)


def test_drawn_pairings_stand_for_all_pairings_across_units():
    u, v, units = THETA[:300, None], (THETA + NOISE)[:300, None] / 2**0.5, np.arange(300) // 3
    copula = Canonical((), np.array([0.9]), -np.log(1 - 0.81) / 2, 0.0, 1)
    joint = stats.multivariate_normal([0, 0], [[1, 0.9], [0.9, 1]]).pdf(
        np.dstack(np.meshgrid(u, v, indexing="ij"))
    )
    boosts, is_apart = 1 + joint / stats.norm.pdf(u) / stats.norm.pdf(v.T), units[:, None] != units
    left, right, mass = pairings(copula, u, v, units, 20_000, seed=0)
    assert is_apart[left, right].all()
    assert mass == pytest.approx(boosts[is_apart].mean())
    gaps = np.abs(u - v.T)
    assert mass * np.mean((gaps / boosts)[left, right]) == pytest.approx(
        gaps[is_apart].mean(), 0.02
    )
