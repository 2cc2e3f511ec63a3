import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats

from drrkhs._estimate.learning import choose_centers
from drrkhs._features import Columns
from drrkhs._learn.layout import Layout
from drrkhs._learn.prior import Prior, TableFamily
from drrkhs.losses import Logistic
from drrkhs.solvers._objective import Risk

RNG = np.random.default_rng(0)
ROWS = 2000
EVEN = np.full(ROWS, 1 / ROWS, "f4")
X = np.c_[
    RNG.normal(size=ROWS),
    RNG.lognormal(0, 2, ROWS),
    np.where(RNG.random(ROWS) < 0.7, 0, RNG.normal(size=ROWS)),
    np.arange(ROWS) < 6,
].astype("f4")
describe = jax.jit(Columns.of, static_argnums=2)


def test_the_views_are_the_standardised_column_and_its_normal_scores():
    columns, beyond = describe(X, EVEN, 20), X[:2] + np.array([[-4.0], [4.0]], "f4")
    plain, normal = columns.views(X).swapaxes(1, 2)
    np.testing.assert_allclose(plain[:, 0], stats.zscore(X[:, 0]), atol=1e-3)
    assert (
        np.corrcoef(normal[:, 1], stats.norm.ppf(stats.rankdata(X[:, 1]) / (ROWS + 1)))[0, 1]
        > 0.995
    )
    np.testing.assert_allclose(columns.views(beyond)[0, 0], beyond[:, 0], atol=0.15)


def test_a_frequent_value_gets_a_flag_and_leaves_the_knots_to_the_others():
    columns = describe(X, EVEN, 20)
    np.testing.assert_array_equal(columns.spikes(X)[2].sum(axis=0), X[:, 2] == 0)
    assert not columns.spikes(X)[:2].any()
    assert len(np.unique(columns.knots[2])) >= 17


def test_weights_act_like_repeated_rows():
    times = np.tile([1, 3], ROWS // 2)
    weighted = describe(X, (times / times.sum()).astype("f4"), 20)
    repeated = describe(np.repeat(X, times, axis=0), np.tile(EVEN, 2) / 2, 20)
    np.testing.assert_allclose(weighted.views(X), repeated.views(X), atol=1e-2, rtol=1e-2)


@pytest.fixture(scope="module")
def family():
    layout, labels = Layout((0, 1, 2), (3,), (0, 1, 2, 3)), np.resize([1.0, -1.0], ROWS)
    return jax.jit(
        lambda: TableFamily.of(
            jnp.asarray(X),
            Risk.of(Logistic(), labels, EVEN),
            layout,
            Prior(),
            jax.random.key(0),
            jnp.ones(4),
        )
    )()


def test_the_kernel_is_positive_definite_and_agrees_with_its_parts(family):
    family, theta = family
    kernel = jax.jit(TableFamily.kernel)(family, theta)
    gram = np.asarray(jax.jit(lambda k: k(X[:80], X[:80]))(kernel), float)
    assert np.linalg.eigvalsh(gram)[0] > -1e-5 * np.trace(gram)
    np.testing.assert_allclose(
        jax.jit(TableFamily.gram)(family, theta, np.arange(80))[:80], gram, rtol=1e-3, atol=1e-3
    )
    diagonal = kernel.scales.diagonal(family.rows)[:80]
    np.testing.assert_allclose(diagonal, np.diag(gram), rtol=1e-3)


def test_the_prior_has_its_stated_spread_and_correlation(family):
    family, theta = family
    draws = np.random.default_rng(0).normal(size=(4000, len(theta))).astype("f4")
    logs = np.log(jax.jit(jax.vmap(lambda t: family.scales(t).additive[:2]))(draws))  # two slopes
    prior = Prior()
    shared = prior.shift**2 + prior.kind**2
    own = prior.field**2 + prior.kind_in_field**2 + prior.feature**2
    np.testing.assert_allclose(np.cov(logs.T), shared + own * np.eye(2), rtol=0.08)
    level = prior.variance + prior.by_size * np.log(500 / ROWS) + prior.polynomial
    np.testing.assert_allclose(logs.mean(0), level - np.log(4), atol=0.3)


def test_the_centres_include_a_rare_flag(family):
    kernel = jax.jit(TableFamily.kernel)(*family)
    centers = choose_centers(kernel, X, np.full(ROWS, 0.25), most=128)
    assert len(np.unique(centers, axis=0)) == 128
    assert centers[:, 3].any()  # a uniform draw misses it two times in three


def test_a_kernel_that_is_not_finite_gets_no_centres(family):
    kernel = jax.jit(TableFamily.kernel)(family[0], np.nan * family[1])
    with pytest.raises(ValueError, match="kernel could not be learnt"):
        choose_centers(kernel, X, np.full(ROWS, 0.25), most=128)
