"""Arrays as people really hold them."""

import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest

import drrkhs as dr
from tests.reference import name

pytestmark = pytest.mark.slow

RNG = np.random.default_rng(0)
P, Q = RNG.normal(0.5, 1, 500), RNG.normal(0, 1, 500)
AT = np.linspace(-1.5, 2, 15)


@pytest.fixture(scope="module")
def clean():
    return dr.estimate(P, Q)


def assert_near(actual, expected, gap):
    np.testing.assert_allclose(actual, expected, rtol=0, atol=gap, equal_nan=False)


def test_the_clean_estimate_is_near_the_truth(clean):
    assert_near(clean.log_ratio(AT), 0.5 * AT - 0.125, 0.25)
    np.testing.assert_allclose(clean(AT), clean.model(clean.transform(AT)), rtol=1e-6)


def test_the_same_array_twice_gives_one():
    assert_near(dr.estimate(P, P)(AT), 1, 0.01)


@pytest.mark.parametrize(("m", "n", "columns"), [(500, 500, 1), (100, 5000, 1), (50, 50, 500)])
def test_no_shift_gives_one(m, n, columns):
    sizes = []
    for seed in range(5):
        x = np.random.default_rng(seed).normal(size=(m + n, columns))
        sizes.append(np.sqrt(np.mean(dr.estimate(x[:m], x[m:]).log_ratio(x) ** 2)))
    assert np.median(sizes) < 0.06
    assert max(sizes) < 0.15


def test_swapped_samples_give_the_reciprocal(clean):
    assert_near(dr.estimate(Q, P).log_ratio(AT), -clean.log_ratio(AT), 0.01)


@pytest.mark.parametrize(("factor", "origin"), [(1000, 0), (1e-6, 0), (1, 1.7e9)])
def test_units_and_origin_do_not_matter(clean, factor, origin):
    x_p, x_q, at = (factor * x + origin for x in (P, Q, AT))
    assert_near(dr.estimate(x_p, x_q).log_ratio(at), clean.log_ratio(AT), 2e-3)


@pytest.mark.parametrize("hold", [lambda x: x[:, None], list, pd.Series, jnp.asarray])
def test_containers_do_not_matter(clean, hold):
    estimate = dr.estimate(hold(P), hold(Q))
    for rows in (15, 1, 0):
        assert estimate(hold(AT[:rows])).shape == (rows,)
        assert_near(estimate(hold(AT[:rows])), clean(AT[:rows]), 2e-3)


@pytest.mark.parametrize("kind", [np.uint8, np.int64, bool])
def test_whole_numbers_count_as_their_float_values(kind):
    x_p, x_q = (
        (np.clip(128 + 60 * x, 0, 255) if kind is not bool else x > 0).astype(kind) for x in (P, Q)
    )
    assert_near(dr.estimate(x_p, x_q)(x_q), dr.estimate(x_p * 1.0, x_q * 1.0)(x_q * 1.0), 1e-6)


@pytest.mark.parametrize("second", [lambda x: np.full(len(x), 7.0), lambda x: x])
def test_a_constant_or_copied_column_changes_little(clean, second):
    x_p, x_q, at = (np.c_[x, second(x)] for x in (P, Q, AT))
    assert_near(dr.estimate(x_p, x_q).log_ratio(at), clean.log_ratio(AT), 0.1)


@pytest.mark.parametrize(
    ("x_p", "x_q"),
    [(np.c_[P, np.ones(500)], np.c_[Q, np.zeros(500)]), (P + 50, Q), (np.ones(500), np.zeros(500))],
)
def test_separate_samples_give_finite_ratios_and_a_warning(x_p, x_q):
    with pytest.warns(dr.FitWarning, match="overlap"):
        estimate = dr.estimate(x_p, x_q)
    assert np.isfinite(estimate.log_ratio(np.r_[x_p, x_q])).all()
    assert "overlap too little" in estimate.summary()


def test_a_point_mass_does_not_spoil_the_rest():
    x_p, x_q = (np.where(np.arange(500) < 300, 0, x) for x in (P, Q))
    assert_near(dr.estimate(x_p, x_q).log_ratio([-1, 0, 1.5]), [-0.625, 0, 0.625], 0.4)


@pytest.mark.parametrize("coarse", [lambda x: x > 0, lambda x: np.clip(np.round(x), -1, 2)])
def test_few_distinct_values_give_the_ratio_of_frequencies(coarse):
    x_p, x_q = coarse(P), coarse(Q)
    (values, in_p), (_, in_q) = (np.unique(x, return_counts=True) for x in (x_p, x_q))
    gaps = dr.estimate(x_p, x_q).log_ratio(values) - np.log(in_p / in_q)
    assert_near(gaps / np.sqrt(1 / in_p + 1 / in_q), 0, 2)  # in standard errors


def test_repeated_rows_invent_no_shift():
    with pytest.warns(dr.FitWarning, match="repeated rows"):
        estimate = dr.estimate(*(np.repeat(x.reshape(-1, 2), 5, axis=0) for x in (P - 0.5, Q)))
    assert_near(estimate(np.c_[AT, AT]), 1, 0.1)


def test_one_huge_value_barely_changes_the_rest(clean):
    assert_near(dr.estimate(np.r_[1e12, P[1:]], Q).log_ratio(AT), clean.log_ratio(AT), 0.1)


def test_a_very_skewed_column_is_fitted_well():
    estimate = dr.estimate(np.exp(3 * P), np.exp(3 * Q))
    assert_near(estimate.log_ratio(np.exp(3 * AT)), 0.5 * AT - 0.125, 0.3)


def test_far_predictions_are_finite(clean):
    assert np.isfinite(clean.log_ratio([-1e300, 1e6, 1e300])).all()


def test_the_scale_of_weights_does_not_matter():
    weights = np.exp(0.3 * Q)
    first, second = (dr.estimate(P, Q, weights_q=factor * weights) for factor in (1, 1000))
    assert_near(first.log_ratio(AT), second.log_ratio(AT), 1e-3)
    assert_near(first.log_ratio(AT), 0.2 * AT - 0.08, 0.25)  # the weights make Q = N(0.3, 1)


def test_a_weight_of_zero_removes_the_row(clean):
    estimate = dr.estimate(np.r_[np.nan, 9, P], Q, weights_p=np.r_[0, 0, np.ones(500)])
    assert_near(estimate(AT), clean(AT), 1e-6)


def test_sorted_rows_do_as_well_as_shuffled_ones(clean):
    assert_near(dr.estimate(np.sort(P), np.sort(Q)).log_ratio(AT), clean.log_ratio(AT), 0.01)


def test_more_centres_than_rows_give_the_exact_solution():
    kernel = dr.kernels.Gaussian(1.0)
    estimate = dr.estimate(P[:30], Q[:30], kernel=kernel, lams=0.01, centers=10_000)
    exact = dr.fit(P[:30], Q[:30], kernel=kernel, lam=0.01)
    assert_near(estimate.log_ratio(AT), exact.model.log_ratio(AT), 1e-3)


@pytest.mark.parametrize("loss", [dr.losses.KuLSIF(), dr.losses.Square()], ids=name)
def test_a_sharp_ratio_stays_positive_and_finite(loss):
    estimate, at = dr.estimate(0.1 * (P - 0.5), Q, loss=loss), np.linspace(-10, 10, 401)
    assert np.all(estimate(at) > 0)
    assert np.isfinite(estimate.log_ratio(at)).all()
    assert 4 < estimate([0.0])[0] < 30  # the truth is 10


def test_a_grid_is_sorted_and_its_repeats_are_dropped():
    assert_near(dr.estimate(P, Q, lams=[0.1, 0.001, 0.1]).path.lams, [0.001, 0.1], 1e-8)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"x_q": np.r_[Q[:17], -np.inf, Q]}, r"x_q has 1 infinite .* column 0 \(first at row 17\)"),
        ({"x_p": np.r_[np.inf, P]}, r"x_p has 1 infinite"),
        ({"x_p": []}, "x_p is empty"),
        ({"x_q": [1.0]}, "x_q has only 1 row"),
        ({"x_q": np.ones((9, 2))}, r"x_q has shape \(9, 2\), but x_p has shape \(rows, 1\)"),
        ({"x_p": np.ones((5, 2, 0))}, r"x_p has shape \(5, 0\)"),
        ({"x_p": P + 1j}, "x_p holds complex numbers"),
        ({"weights_p": -np.ones(500)}, "weights_p has a total that is not positive"),
        ({"weights_q": np.full(500, np.nan)}, "weights_q is nan at row 0"),
        ({"weights_q": np.zeros(500)}, "weights_q is 0 everywhere"),
        ({"lams": [0.1, 0]}, "lams is .* greater than 0"),
        ({"lams": np.nan}, "lams is nan"),
        ({"rule": "lepskii"}, "rule is 'lepskii'"),
    ],
)
def test_bad_input_is_named(change, message):
    with pytest.raises((ValueError, TypeError), match=message):
        dr.estimate(**{"x_p": P, "x_q": Q} | change)


@pytest.mark.parametrize("shape", [(2,), (5,), (5, 3)])
def test_a_model_of_two_columns_never_broadcasts(shape):
    estimate = dr.estimate(np.c_[P, Q], np.c_[Q, P[::-1]])
    for predict in (estimate, estimate.model):
        with pytest.raises(ValueError, match=rf"shape \({shape[0]},.*shape \(rows, 2\)"):
            predict(np.ones(shape))


@pytest.mark.parametrize("call", [dr.estimate, dr.fit_path])
def test_the_exact_solution_on_a_million_rows_is_refused(call):
    x = np.arange(500_000.0)
    with pytest.raises(ValueError, match=r"1,000,000 centres.* Pass centers=1000"):
        call(x, x + 0.5, centers=10**6)
