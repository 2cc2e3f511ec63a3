import jax
import numpy as np
import pytest

import drrkhs as dr
from tests.reference import LOSSES, name

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("loss", LOSSES, ids=name)
def test_the_stated_source_exponent_holds(float64, loss):
    """Without noise, the bias must fall as λ^(2r + 1)."""
    problem, x = dr.datasets.periodic(0.2, loss=loss), np.arange(2048) / 2048
    weights_p, weights_q = problem._masses[:, ::4]
    lams = np.array([1e-4, 1e-3]) * np.mean(loss.curvature(-1, problem.score(x)))
    path = dr.fit_path(
        x, x, weights_p=weights_p, weights_q=weights_q, lams=lams, loss=loss,
        kernel=problem.kernel, centers=x[::4],
    )  # fmt: skip
    small, large = (problem.divergence(fit.model.score) for fit in path)
    assert np.log10(large / small) == pytest.approx(2 * 0.2 + 1, abs=0.1)


@pytest.mark.parametrize("loss", LOSSES, ids=name)
def test_samples_have_the_stated_ratio_and_divergence(loss):
    problem = dr.datasets.periodic(0.5, loss=loss)
    x_p, x_q = jax.jit(lambda seed: problem.sample(200_000, seed=seed))(3)
    ratios = problem.ratio(x_q)
    reweighted = np.histogram(x_q[:, 0], 8, (0, 1), weights=ratios)[0]
    np.testing.assert_allclose(np.histogram(x_p, 8, (0, 1))[0], reweighted, rtol=0.04)

    def score(x):
        return 0.8 * problem.score(x)

    sampled = dr.bregman_divergence(ratios, loss.link(score(x_q)), loss=loss)
    assert problem.divergence(score) == pytest.approx(float(sampled), rel=0.03)
