"""The learner in NumPy: against autodiff, against its compiled self, and what that spares users."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest

import drrkhs as dr
from benchmarks import family as known
from drrkhs._core import training_of
from drrkhs._learn import Ascent, Layout, Prior, learn, terms
from drrkhs._learn.prior import TableFamily
from drrkhs._util import in_numpy
from drrkhs.solvers._objective import Risk

ROWS = 200
LABELS = np.resize([1.0, -1.0], ROWS)
LAYOUTS = {
    "numbers and flags": Layout((0, 1, 2), (3, 4), (0, 1, 2, 3, 3)),
    "one number": Layout.numeric(1),
    "flags alone": Layout((), (0, 1), (0, 1)),
    "a vector": Layout.numeric(70),
}


def table_for(layout):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(ROWS, len(layout.fields))) / np.sqrt(1 + np.arange(len(layout.fields)))
    x[:, 0] += LABELS / 2
    x[:, list(layout.flags)] = x[:, list(layout.flags)] > 0.3
    return x


def family_for(layout):
    x = table_for(layout)
    risk = Risk.balanced(dr.losses.Logistic(), LABELS, np.ones(ROWS), 1.0)
    with in_numpy():
        return TableFamily.of(x, risk, layout, Prior(), jax.random.key(0), np.ones(x.shape[1]))


def slopes_by_differences(function, theta, directions):
    return [(function(theta + 1e-6 * d) - function(theta - 1e-6 * d)) / 2e-6 for d in directions]


@pytest.mark.parametrize("layout", LAYOUTS.values(), ids=LAYOUTS)
def test_the_written_gradients_match_finite_differences(layout, float64, monkeypatch):
    monkeypatch.setattr(terms, "FAINT", 0)
    family, start = family_for(layout)
    rng = np.random.default_rng(1)
    theta = start + rng.normal(size=len(start)) / 3
    centers = np.arange(30)
    weights = rng.normal(size=(ROWS, 30))
    directions = rng.normal(size=(6, len(theta)))

    gram, pull_back = family.linearized(theta, centers, 50.0)
    assert isinstance(gram, np.ndarray)
    np.testing.assert_allclose(gram, family.gram(theta, centers))
    expected = slopes_by_differences(
        lambda at: np.sum(weights * family.gram(at, centers)), theta, directions
    )
    np.testing.assert_allclose(directions @ pull_back(weights), expected, rtol=1e-5)
    expected = slopes_by_differences(lambda at: family.log_prior(at, 50.0)[0], theta, directions)
    np.testing.assert_allclose(directions @ family.log_prior(theta, 50.0)[1], expected, rtol=1e-5)


def test_thinning_drops_most_of_a_switched_off_term_and_little_of_its_variance(float64):
    family, _ = family_for(LAYOUTS["numbers and flags"])
    signals = 50 * family.features.variance
    scales = np.random.default_rng(0).lognormal(-8, 3, len(signals))
    term = terms.Term(terms.LINEAR, 1.0, scales, family.rows.whole, family.rows.whole)
    thin = term.thinned(signals)
    assert len(thin.left) < len(term.left) / 4
    lost = 50 * np.mean(np.diag(term.at_rows()[0] - thin.at_rows()[0]))
    assert terms.FAINT / 2 < lost <= terms.FAINT


def test_a_term_that_is_faint_at_first_can_come_back(monkeypatch):
    pair = known.covariances(np.random.default_rng([5, 3]))
    samples = pair.sample(1000, seed=11)
    thinned = pair.error(dr.estimate(*samples).log_ratio)
    monkeypatch.setattr(terms, "FAINT", 0)
    assert thinned < 1.3 * pair.error(dr.estimate(*samples).log_ratio)


@pytest.mark.slow
@pytest.mark.parametrize("layout", LAYOUTS.values(), ids=LAYOUTS)
def test_numpy_and_the_compiled_learner_learn_the_same_kernel(layout, float64, monkeypatch):
    monkeypatch.setattr(terms, "FAINT", 0)
    x = table_for(layout)
    learner = partial(
        learn, kernel=None, loss=dr.losses.Logistic(), key=jax.random.key(3), prior=Prior(),
        layout=layout, ascent=Ascent(steps=8, centers=32),
    )  # fmt: skip
    rows = x, LABELS, np.ones(ROWS)
    with in_numpy():
        kernel = learner(rows).kernel
        table = kernel.against(x[:9])(x)
    assert not any(isinstance(leaf, jax.Array) for leaf in jax.tree.leaves(kernel))
    compiled = jax.jit(lambda rows: learner(rows).kernel(rows[0], rows[0]))(rows)
    np.testing.assert_allclose(table, np.c_[compiled[:, :9], jnp.diag(compiled)], rtol=1e-3)


def mixed_table(rows, numbers, categories, shift, seed):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(rng.normal(size=(rows, numbers))).add_prefix("x")
    table["x0"] += shift
    for index in range(categories):
        table[f"c{index}"] = rng.choice(list("abcde")[: 2 + index], rows)
    return table


def test_tables_of_about_the_same_size_share_all_programs(caplog):
    def use(rows, *columns):
        x_p, x_q = mixed_table(rows, *columns, 0.7, 0), mixed_table(rows, *columns, 0, 1)
        estimate = dr.estimate(x_p, x_q)
        estimate.band(x_q)
        return np.corrcoef(estimate.log_ratio(x_q), x_q["x0"])[0, 1]

    with jax.log_compiles():
        use(240, 3, 0)
        caplog.clear()
        assert min(use(200, 1, 3), use(260, 12, 1), use(220, 5, 2)) > 0.7
        assert "Compiling" not in caplog.text
        jax.jit(lambda x: x + 1)(0.0)
        assert "Compiling" in caplog.text


def test_a_fit_on_tabulated_values_is_that_of_the_kernel_itself():
    x_p, x_q = dr.datasets.gaussians(np.r_[0.8, 0.0]).sample(200)
    estimate = dr.estimate(x_p, x_q)
    model = estimate.model
    p, q = map(estimate.transform, (x_p, x_q))
    own = dr.fit(p, q, kernel=model.kernel, centers=model.centers, lam=estimate.lam).model
    np.testing.assert_allclose(estimate.log_ratio(x_q), own.log_ratio(q), atol=2e-3)
    assert training_of(estimate.path).problem.x.shape[1] == 2


def test_a_rule_of_ones_own_may_evaluate_the_fits_anywhere():
    x_p, x_q = dr.datasets.gaussians(1.0).sample(200)

    def flattest(path):
        ends = jax.vmap(lambda i: path[i].model.score(jnp.array([-1.0, 1.0])))(
            jnp.arange(len(path))
        )
        return jnp.argmin(jnp.abs(ends[:, 1] - ends[:, 0]))

    estimate = dr.estimate(x_p, x_q, rule=flattest)
    assert estimate.lam == estimate.path.lams[-1]


def test_a_row_has_the_same_ratio_in_any_company():
    x_p, x_q = dr.datasets.gaussians(np.full(4, 0.5)).sample(200)
    estimate = dr.estimate(x_p, x_q)
    together = estimate.log_ratio(x_q)
    np.testing.assert_array_equal(estimate.log_ratio(x_q[::-1])[::-1], together)
    np.testing.assert_array_equal(estimate.log_ratio(x_q[7:10]), together[7:10])
