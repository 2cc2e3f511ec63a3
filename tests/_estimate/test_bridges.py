import io

import jax
import numpy as np
import pytest
from scipy import stats

import drrkhs as dr
from drrkhs._estimate import Gaussians, Options

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore:The samples overlap too little")]
P, Q = stats.norm(-1, 0.2), stats.norm(2, 0.3)
X_P, X_Q = P.rvs(500, random_state=0), Q.rvs(500, random_state=1)
AT = np.linspace(-1.3, 2.3, 7)


@pytest.fixture(scope="module")
def bridged():
    with pytest.warns(dr.FitWarning, match="extrapolation"):
        return dr.estimate(X_P, X_Q, bridges=2)


def prepared(x_p, x_q):
    return Options({}).prepare(x_p, x_q, *[(None, None)] * 3)


def test_far_apart_samples_get_their_log_ratio_within_the_band(bridged):
    true, (low, high) = P.logpdf(AT) - Q.logpdf(AT), bridged.band(AT)
    np.testing.assert_allclose(bridged.log_ratio(AT), true, rtol=0.15, atol=2)
    assert np.all((low < true) & (true < high) & (high - low < 0.4 * np.abs(true) + 15))
    assert "Gaussian tails" in bridged.summary()
    assert bridged(AT).max() == pytest.approx(dr.links.CAP, rel=1e-4)


def test_a_bridged_estimate_is_saved_whole(bridged):
    dr.save(bridged, file := io.BytesIO())
    loaded = dr.load(io.BytesIO(file.getvalue()))
    np.testing.assert_array_equal(loaded.log_ratio(AT), bridged.log_ratio(AT))
    np.testing.assert_allclose(loaded.band(AT), bridged.band(AT), rtol=1e-6)
    assert loaded.summary() == bridged.summary()


def test_its_gradient_spans_the_gap(bridged):
    slopes = jax.grad(lambda x: bridged.function()(x).sum())(AT)
    np.testing.assert_allclose(slopes, (AT - 2) / 0.09 - (AT + 1) / 0.04, rtol=0.2)


def test_both_kl_divergences_are_found_and_called_extrapolations():
    results = dr.divergences.estimate(X_P, X_Q, phi=["kl", "reverse_kl", "js"], bridges=2)
    for name, (a, b) in {"kl": (0.2, 0.3), "reverse_kl": (0.3, 0.2)}.items():
        true, (low, high) = np.log(b / a) + (a**2 + 9) / (2 * b**2) - 0.5, results[name].interval
        assert 0.7 * true < low < true < high < 1.4 * true
        assert "extrapolation" in results[name].note
    assert results["js"].value == pytest.approx(np.log(2), abs=0.02)


def test_tails_that_are_not_gaussian_leave_the_interval_open():
    x_p, x_q = np.random.default_rng(0).laplace([[20], [0]], size=(2, len(X_P)))
    with pytest.warns(dr.FitWarning, match="x_q's tails are not Gaussian"):
        low, high = dr.divergences.estimate(x_p, x_q, bridges=2).interval
    assert 4 < low < 19 < high


@pytest.mark.parametrize("steps", [2, 3])
def test_the_steps_correct_what_the_gaussians_miss(steps):
    rng = np.random.default_rng(0)
    x_p, x_q = rng.choice([-1, 1], 500) + 0.35 * rng.normal(size=500), rng.normal(size=500)
    at = np.array([-1.0, 0.0, 1.0])
    true = np.log(stats.norm.pdf(at, [[-1], [1]], 0.35).mean(axis=0)) - stats.norm.logpdf(at)
    errors = dr.estimate(x_p, x_q, bridges=steps).log_ratio(at) - true
    assert np.all(np.abs(errors) < 0.5 * np.abs(true))  # the two Gaussians alone give about 0


@pytest.mark.parametrize("warp", [np.asarray, np.exp])
def test_the_gaussians_find_a_dependence_on_any_common_scale(warp):
    x_p, x_q = np.random.default_rng(0).normal(size=(2, 4000, 20))
    x_p[:, 1::2] = 0.8 * x_p[:, ::2] + 0.6 * x_p[:, 1::2]
    samples = prepared(warp(x_p), warp(x_q))
    kl = Gaussians.of(samples).log_ratio(samples.p.x).mean()
    assert kl == pytest.approx(-5 * np.log(1 - 0.8**2), rel=0.08)


@pytest.mark.parametrize(
    ("x", "steps", "message"),
    [(X_P, 0, "bridges"), (X_P, 33, "at most 32"), (np.sign(X_P + 1), 2, "numeric columns")],
)
def test_bridges_that_cannot_be_built_are_refused(x, steps, message):
    with pytest.raises(ValueError, match=message):
        dr.estimate(x[:250], x[250:], bridges=steps)


def test_a_solver_of_ones_own_is_used():
    x_p, x_q = dr.datasets.gaussians(1.0).sample(500)
    newton, default = (dr.estimate(x_p, x_q, solver=s) for s in (dr.solvers.Newton(), None))
    np.testing.assert_allclose(newton.log_ratio(AT), default.log_ratio(AT), atol=0.02)
    assert newton.path.info.steps.tolist() != default.path.info.steps.tolist()
    with pytest.raises(TypeError, match="solver"):
        dr.estimate(x_p, x_q, solver="newton")


def test_an_aggregate_keeps_the_bridges(bridged):
    combined = dr.aggregate(bridged, P.rvs(500, random_state=2), Q.rvs(500, random_state=3))
    np.testing.assert_allclose(combined.log_ratio(AT), bridged.log_ratio(AT), rtol=0.2, atol=2)
