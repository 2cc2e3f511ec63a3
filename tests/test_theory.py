import jax
import numpy as np
import pytest

import drrkhs as dr

pytestmark = pytest.mark.slow


def test_exponents_match_the_published_ones():
    r, alpha = 0.3, 1.7
    assert dr.theory.exponent(r, alpha) == pytest.approx(
        (2 * r + 1) * alpha / ((2 * r + 1) * alpha + 1)
    )
    iterated = [dr.theory.exponent(10.25, 2, t) for t in (1, 3, 8)]
    np.testing.assert_allclose(iterated, [0.80, 0.92, 0.97], atol=0.005)


@pytest.mark.parametrize("order", [1, 2])
def test_capacity_recovers_the_splines_exponent_and_serves_the_theorems_rule(float64, order):
    problem = dr.datasets.periodic(0.5, order=order)
    options = {"kernel": problem.kernel, "centers": np.arange(200) / 200}
    path = dr.fit_path(*problem.sample(2000), lams=np.geomspace(1e-6, 1, 20), **options)
    capacity = dr.theory.capacity(path)
    assert capacity.alpha == pytest.approx(2 * order, rel=0.15)
    middle = path[9]
    assert capacity.c * middle.lam ** (-1 / capacity.alpha) == pytest.approx(
        float(dr.effective_dimension(middle)), rel=0.15
    )
    chosen = dr.select(path, rule=dr.rules.LepskiiTheorem(*capacity))
    assert problem.divergence(chosen.model.score) < 0.15 * problem.divergence(path[-1].model.score)

    with pytest.raises(ValueError, match="finer grid"):
        dr.theory.capacity(
            dr.fit_path(*problem.sample(2000), lams=np.geomspace(10, 100, 20), **options)
        )


def test_iteration_overcomes_saturation():
    problem = dr.datasets.periodic(10.0)

    def best_error(iterations):
        def errors(seed):
            path = dr.fit_path(
                *problem.sample(10_000, seed=seed), lams=iterations * np.geomspace(1e-4, 0.3, 10),
                kernel=problem.kernel, centers=np.arange(64) / 64, iterations=iterations,
            )  # fmt: skip
            return jax.vmap(lambda i: problem.divergence(path[i].model.score))(np.arange(10))

        return jax.lax.map(errors, np.arange(4)).mean(axis=0).min()

    assert best_error(4) < 0.7 * best_error(1)
