import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats

import drrkhs as dr
from drrkhs.losses import as_loss
from tests.reference import LOSSES, assert_close, name, tolerance

SCORES = np.linspace(0.05, 0.9, 7)
TABLE = {  # the loss on P, the loss on Q, the link
    "KuLSIF": lambda v: (-v, v**2 / 2, v),
    "Logistic": lambda v: (np.log1p(np.exp(-v)), np.log1p(np.exp(v)), np.exp(v)),
    "Exponential": lambda v: (np.exp(-v), np.exp(v), np.exp(2 * v)),
    "Square": lambda v: ((1 - v) ** 2, (1 + v) ** 2, (1 + v) / (1 - v)),
}


@pytest.mark.parametrize("loss", LOSSES, ids=name)
def test_loss_and_link_match_their_formulas(loss, dtype):
    v = jnp.asarray(SCORES, dtype)
    assert_close([loss(1, v), loss(-1, v), loss.link(v)], TABLE[name(loss)](SCORES), 1e-6)
    assert_close(-loss.slope(-1, v) / loss.slope(1, v), loss.link(v), 1e-6)


@pytest.mark.parametrize("link", [None, dr.links.Softplus()], ids=name)
@pytest.mark.parametrize("loss", LOSSES, ids=name)
def test_bregman_divergence_is_twice_the_excess_risk(loss, link, dtype):
    loss = as_loss(loss, link)
    x, weights = np.polynomial.hermite_e.hermegauss(40)  # quadrature against Q = N(0, 1)
    weights /= weights.sum()
    true = stats.norm(0.3, 0.95).pdf(x) / stats.norm.pdf(x)
    fitted = np.exp(0.6 * np.sin(x))

    def risk(ratio):
        v = loss.link.inverse(jnp.asarray(ratio, dtype))
        return weights @ (true * np.asarray(loss(1, v)) + np.asarray(loss(-1, v))) / 2

    divergence = dr.bregman_divergence(true, fitted, loss=loss, weights=weights)
    assert divergence > 1e-3
    assert_close(divergence, 2 * (risk(fitted) - risk(true)), tolerance(dtype))


@pytest.mark.parametrize("loss", LOSSES, ids=name)
def test_bregman_construction_gives_each_loss_up_to_constants(loss, float64):
    built = dr.losses.Bregman(loss.generator, loss.link)
    for label in (1, -1):
        assert np.ptp(built(label, jnp.array(SCORES)) - loss(label, jnp.array(SCORES))) < 1e-12


def test_a_plain_function_gets_its_link_and_generator_by_autodiff(float64):
    loss, known = as_loss(lambda y, v: jnp.exp(-y * v)), dr.losses.Exponential()
    ratios = jnp.array([0.01, 0.7, 1.0, 30.0])
    assert_close(loss.link.inverse(ratios), np.log(ratios) / 2, 1e-9)
    assert_close(loss.generator(ratios), known.generator(ratios), 1e-9)


def test_logistic_curvature_does_not_round_to_zero():
    assert_close(dr.losses.Logistic().curvature(1, jnp.array(30.0)), np.exp(-30), 1e-5)


@pytest.mark.parametrize("wrong", ["logistic", dr.losses.Logistic])
def test_a_name_or_a_class_is_no_loss(wrong):
    with pytest.raises(TypeError, match=r"loss is .* such as drrkhs.losses.Logistic\(\)"):
        as_loss(wrong)


RATIOS = np.linspace(0.3, 3, 7)
WEIGHTING = {  # the generator, and the score of a ratio
    dr.losses.KLIEP(): (RATIOS * np.log(RATIOS) - RATIOS, np.log(RATIOS)),
    dr.losses.Polynomial(0): (RATIOS**2 / 2, RATIOS),
    dr.losses.Polynomial(2): (RATIOS**4 / 12, RATIOS**3 / 3),
    dr.losses.ExponentialWeight(): (np.exp(2 * RATIOS) / 4, np.exp(2 * RATIOS) / 2),
}


@pytest.mark.parametrize("loss", WEIGHTING, ids=name)
def test_losses_for_large_ratios_match_their_formulas_and_the_bregman_identity(loss, float64):
    generator, scores = WEIGHTING[loss]
    assert_close(loss.generator(RATIOS), generator, 1e-12)
    assert_close(loss.link(jnp.array(scores)), RATIOS, 1e-12)
    true, fitted = np.linspace(0.01, 2, 7), np.linspace(2.5, 0.02, 7)

    def risk(ratios):
        v = loss.link.inverse(jnp.array(ratios))
        return np.mean(true * loss(1, v) + loss(-1, v)) / 2

    assert_close(
        dr.bregman_divergence(true, fitted, loss=loss), 2 * (risk(fitted) - risk(true)), 1e-9
    )
    curvatures = loss.curvature(-1, jnp.array([-5, -1e-3, 0, 1e-3, 0.5, 5]))
    assert np.all((curvatures > 0) & (curvatures < 150))


@pytest.mark.slow
@pytest.mark.parametrize("loss", [each for each in WEIGHTING if getattr(each, "k", 1)], ids=name)
def test_they_fit_a_bounded_ratio_and_can_be_saved(loss, tmp_path):
    rng = np.random.default_rng(0)
    estimate = dr.estimate(rng.beta(2, 1, 1000), rng.random(1000), loss=loss)
    dr.save(estimate, tmp_path / "ratio.npz")
    x = np.linspace(0.4, 0.95, 12)
    np.testing.assert_allclose(dr.load(tmp_path / "ratio.npz")(x), 2 * x, atol=0.25)
