import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.test_util import check_grads
from scipy import integrate, stats

import drrkhs as dr

SHIFT = 0.6
PAIR = dr.datasets.gaussians(SHIFT)
P, Q = PAIR.sample(2000)


def jensen_shannon():
    def term(x):
        p, q = stats.norm.pdf(x, SHIFT), stats.norm.pdf(x)
        return p * np.log(2 * p / (p + q))

    return integrate.quad(term, -10, 10)[0]


TRUTH = {
    "kl": SHIFT**2 / 2,
    "reverse_kl": SHIFT**2 / 2,
    "chi2": np.expm1(SHIFT**2),
    "hellinger": -np.expm1(-(SHIFT**2) / 8),
    "js": jensen_shannon(),
    "tv": 2 * stats.norm.cdf(SHIFT / 2) - 1,
}


@pytest.mark.slow
@pytest.mark.parametrize("phi", TRUTH)
def test_the_dual_form_at_the_true_ratio_gives_the_closed_form(phi):
    measured = dr.divergences.from_ratios(*map(PAIR.ratio, PAIR.sample(400_000)), phi=phi)
    assert measured.value == pytest.approx(TRUTH[phi], rel=0.025)


def test_the_dual_forms_error_matches_its_spread():
    ratios = np.array([list(map(PAIR.ratio, PAIR.sample(300, seed=seed))) for seed in range(400)])
    measured = jax.vmap(dr.divergences.from_ratios)(ratios[:, 0], ratios[:, 1])
    assert np.mean(measured.stderr) == pytest.approx(float(np.std(measured.value)), rel=0.1)


def test_the_dual_form_is_differentiable(float64):
    def measured(ratios_p, ratios_q, weights):
        return dr.divergences.from_ratios(ratios_p, ratios_q, phi="js", weights_q=weights)

    check_grads(jax.jit(measured), (PAIR.ratio(P[:9]), PAIR.ratio(Q[:7]), np.arange(1.0, 8)), 1)


@pytest.mark.slow
def test_one_fit_gives_every_divergence_and_a_users_own():
    phis = {name: name for name in TRUTH} | {"own": lambda t: t * jnp.log(t) - 3 * (t - 1)}
    results = dr.divergences.estimate(P, Q, phi=phis)
    for name, true in TRUTH.items():
        low, high = results[name].interval
        assert 0.5 * true < low < true < high < 1.8 * true
    assert results["own"].value == pytest.approx(results["kl"].value, rel=1e-3)


@pytest.mark.slow
def test_survey_weights_that_undo_the_shift_leave_no_divergence():
    low, high = dr.divergences.estimate(P, Q, weights_q=PAIR.ratio(Q)).interval
    assert low == 0 < high < 0.04


@pytest.mark.slow
@pytest.mark.parametrize("kl", [0, 0.01])
def test_intervals_cover_near_no_shift_and_negative_values_are_explained(kl):
    pair = dr.datasets.gaussians(np.sqrt(2 * kl))
    results = [dr.divergences.estimate(*pair.sample(2000, seed=seed), folds=2) for seed in range(8)]
    assert all(0 <= m.interval[0] <= kl and m.interval[1] < 0.04 for m in results)
    assert sum(kl <= m.interval[1] for m in results) >= 7
    assert all(("cannot be negative" in repr(m)) == (m.value < 0) for m in results)


@pytest.mark.slow
def test_a_heavy_tail_is_named():
    with pytest.warns(dr.FitWarning, match="'chi2' have a heavy tail"):
        dr.divergences.estimate(*dr.datasets.gaussians(2**0.5).sample(2000), phi="chi2")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"phi": "KL"}, "'kl'"),
        ({"phi": jnp.log}, "not convex"),
        ({"phi": np.log}, "jax.numpy"),
        ({"folds": 1}, "folds"),
        ({"lam": 1}, "no option 'lam'"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        dr.divergences.estimate(P, Q, **options)
