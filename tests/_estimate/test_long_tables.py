import io
import os
import pickle
import subprocess
import sys

import jax
import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import drrkhs as dr
from drrkhs._data import Sample
from drrkhs._estimate import Options, regress, tuned_of
from drrkhs._learn import DeepKernel

SHOPS = 1000
EFFECTS = 1.2 * np.random.default_rng(0).normal(size=SHOPS)


def shops(rows, seed):
    """A table, and its log-odds: an effect of each shop, and a smooth part."""
    rng = np.random.default_rng(seed)
    shop, price = rng.integers(SHOPS, size=rows), rng.normal(size=rows)
    table = pd.DataFrame({"shop": [f"#{each}" for each in shop], "price": price})
    return table.assign(idle=rng.normal(size=rows)), EFFECTS[shop] + np.sin(2 * price)


def split(x, log_odds):
    is_p = log_odds > np.random.default_rng(1).logistic(size=len(x))
    return x[is_p], x[~is_p], np.log(expit(log_odds).sum() / expit(-log_odds).sum())


X_P, X_Q, PRIOR = split(*shops(24_000, 2))
NEW, NEW_ODDS = shops(2000, 3)
TRUTH = NEW_ODDS - PRIOR


@pytest.fixture(scope="module")
def estimate():
    with pytest.warns(dr.FitWarning, match="categories in x_. only"):
        return dr.estimate(X_P, X_Q)


def prepared(x_p, x_q, **options):
    return Options(options).prepare(x_p, x_q, *[(None, None)] * 3, warn=False)


def test_many_categories_are_one_column_of_codes():
    rng = np.random.default_rng(0)
    x_p, x_q = ({"user": rng.integers(12_000, size=50_000).astype(str) + "u"} for _ in "pq")
    samples = prepared(x_p, x_q)
    assert samples.p.x.shape[1] <= 34
    (field,) = samples.encoding.fields
    codes = samples.p.x[:, -1].astype(int)
    names = np.array(["", *field.codes])[codes]
    np.testing.assert_array_equal(names[codes > 0], x_p["user"][codes > 0])
    assert len(field.codes) > 11_000
    with pytest.warns(dr.FitWarning, match="has not seen"):
        assert samples.encoding("x", {"user": ["new"]})[0, -1] == 0


def test_codes_are_only_for_long_tables_and_our_own_kernel():
    assert prepared(X_P, X_Q).encoding.coded
    assert not prepared(X_P[:500], X_Q).encoding.coded
    assert not prepared(X_P, X_Q, learn_kernel=False).encoding.coded


@pytest.mark.slow
def test_every_category_is_learnt_and_the_band_covers(estimate):
    assert "lookup" in repr(estimate.model.kernel)
    # With 24 rows a shop, the effects' own posterior leaves an error of about 0.48.
    assert np.sqrt(np.mean((estimate.log_ratio(NEW) - TRUTH) ** 2)) < 0.6
    low, high = estimate.band(NEW)
    assert np.mean((low < TRUTH) & (high > TRUTH)) > 0.92
    assert np.median(high - low) < 3.5
    shares = estimate.relevance().set_index("column")["share"]
    assert shares["shop"] > shares["price"] > 0.1 > 10 * shares["idle"]
    assert not any("overlap too little" in each for each in estimate.diagnostics.warnings)


@pytest.mark.slow
def test_the_fitted_rows_get_weights_from_networks_that_left_them_out(estimate):
    weights = dr.weights.importance(estimate, X_Q)
    effects = [EFFECTS[x["shop"].str[1:].astype(int)] for x in (X_P, X_Q)]
    gap = effects[0].mean() - effects[1].mean()
    # What 24 rows cannot tell of a shop stays unbalanced: over a quarter of the variance.
    assert abs(np.average(effects[1], weights=weights) - effects[0].mean()) < 0.45 * gap
    assert estimate.diagnostics.mean_ratio == pytest.approx(1, abs=0.1)
    np.testing.assert_allclose(dr.weights.importance(estimate, X_Q[::-1]), weights[::-1], 1e-5)
    exact = dr.weights.importance(estimate, X_Q, exact=["price"])
    assert np.average(X_Q["price"], weights=exact) == pytest.approx(X_P["price"].mean())


@pytest.mark.slow
def test_a_copy_answers_like_the_original(estimate):
    dr.save(estimate, stream := io.BytesIO())
    for copy in dr.load(stream.getvalue()), pickle.loads(pickle.dumps(estimate)):
        np.testing.assert_array_equal(copy.band(NEW), estimate.band(NEW))
        np.testing.assert_array_equal(*(dr.weights.importance(e, X_Q) for e in (copy, estimate)))
        assert copy.summary() == estimate.summary()


@pytest.mark.slow
def test_the_kernel_serves_fit_path_on_new_rows(estimate):
    x_p, x_q, _ = split(*shops(2000, 4))
    sides = map(estimate.transform, (x_p, x_q))
    path = dr.fit_path(*sides, kernel=estimate.model.kernel, centers=40, lams=[5e-4, 1e3])
    fitted, flat = (fit.model.log_ratio(estimate.transform(NEW)) for fit in path)
    assert np.std(fitted - TRUTH) < 0.6
    assert np.std(flat) < 0.01


@pytest.mark.slow
def test_weights_and_groups_reach_the_networks_whose_function_has_a_gradient():
    """Both samples are one distribution, so all of the shift is in the weights."""
    rng = np.random.default_rng(0)
    x_p, x_q, new = (
        np.c_[rng.integers(300, size=n), rng.normal(size=n)] for n in (12_000, 12_000, 1000)
    )

    def tilt(x):
        return 0.6 * EFFECTS[x[:, 0].astype(int)] + 0.5 * x[:, 1]

    groups = np.arange(12_000) // 3
    estimate = dr.estimate(x_p, x_q, weights_p=np.exp(tilt(x_p)), groups_p=groups, groups_q=groups)
    assert isinstance(estimate.model.kernel, DeepKernel)
    assert np.std(estimate.log_ratio(new) - tilt(new)) < 0.4 * np.std(tilt(new))
    folds = tuned_of(estimate).inputs.folds.reshape(2, -1, 3)
    assert np.all(folds == folds[:1, :, :1])

    function = estimate.function()
    np.testing.assert_allclose(function(new), estimate.log_ratio(new), atol=1e-3)
    slopes = jax.jit(jax.grad(lambda x: function(x).sum()))(new)[:, 1]
    step = np.array([0, 2e-3])
    differences = (function(new + step) - function(new - step)) / 4e-3
    assert np.median(np.abs(slopes - differences)) < 0.01
    assert np.mean(slopes) == pytest.approx(0.5, abs=0.1)


@pytest.mark.slow
def test_with_no_shift_the_ratio_stays_flat():
    x, _ = shops(24_000, 2)
    estimate = dr.estimate(x[: len(X_P)], x[len(X_P) :])
    assert np.abs(estimate.log_ratio(NEW)).max() < 0.02
    low, high = estimate.band(NEW)
    assert np.all((low <= 0) & (high >= 0))


@pytest.mark.slow
def test_an_outcome_is_learnt_from_every_category_and_predicted_without_its_own_row():
    x, mean = shops(16_000, 5)
    y = 50 + 10 * (mean + np.random.default_rng(0).normal(size=len(x)))
    encoding = prepared(X_P, X_Q).encoding
    regression = regress(Sample.of(encoding("x", x)), y, encoding, Options({}))
    assert np.std(regression.model.score(encoding("x", NEW)) - 10 * NEW_ODDS) < 4
    errors = y[regression.fitted] - regression.left_out
    assert 10 < np.std(errors) < 11.5  # a row that had been seen would be closer than its noise
    assert abs(errors.mean()) < 0.7


@pytest.mark.slow
def test_devices_train_on_their_own_rows_and_exchange_only_sums():
    environment = os.environ | {"JAX_PLATFORMS": "cpu", "JAX_NUM_CPU_DEVICES": "3"}
    command = [sys.executable, "-m", "tests._estimate.training_on_devices"]
    subprocess.run(command, env=environment, check=True)
