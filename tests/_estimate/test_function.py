import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest

import drrkhs as dr

pytestmark = pytest.mark.slow


def rows(seed, shift, zeros, blanks):
    rng = np.random.default_rng(seed)
    x = np.c_[1000 + 50 * rng.normal(shift, size=500), rng.lognormal(size=500) + 0.3]
    x[rng.random(500) < zeros, 1] = 0.1
    x[rng.random(500) < blanks, 0] = np.nan
    return x


X_P, X_Q = rows(0, 1.0, 0.5, 0.05), rows(1, 0.0, 0.1, 0.2)


@pytest.fixture(scope="module")
def estimate():
    return dr.estimate(X_P, X_Q)


def test_it_is_the_log_ratio_of_raw_rows_with_blanks_and_point_masses(estimate):
    apply = jax.jit(lambda function, x: function(x))
    for values in (estimate.function()(X_P), apply(estimate.function(), X_P)):
        np.testing.assert_allclose(values, estimate.log_ratio(X_P), atol=2e-3)


def test_its_gradient_is_in_the_users_units(estimate):
    x = np.c_[np.linspace(950, 1100, 40), np.full(40, 1.5)]
    slopes = jax.vmap(jax.grad(lambda row: estimate.function()(row[None])[0]))(x)[:, 0]
    step = np.array([0.2, 0])
    differences = (estimate.log_ratio(x + step) - estimate.log_ratio(x - step)) / 0.4
    assert np.median(np.abs(slopes - differences)) < 5e-4
    assert slopes.mean() == pytest.approx(1 / 50, rel=0.3)


def test_nothing_clips_it_far_from_the_rows(estimate):
    value, slope = jax.value_and_grad(lambda x: estimate.function()(x)[0])(jnp.array([[1e5, 1.5]]))
    assert value > np.log(dr.links.CAP)
    assert slope[0, 0] > 1e-3


def test_a_blank_that_the_fit_has_not_seen_gives_nan(estimate):
    assert np.isnan(estimate.function()(np.array([[1000, np.nan]]))).all()


def test_mistakes_are_named(estimate):
    assert "not raw rows" in repr(estimate.model)
    with pytest.raises(TypeError, match="matched by position"):
        estimate.function()(pd.DataFrame(X_P))
    with pytest.raises(TypeError, match="'kind' is a category"):
        dr.estimate(*({"kind": list("aabc" * n)} for n in (5, 6))).function()
