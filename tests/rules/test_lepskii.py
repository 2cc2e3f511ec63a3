import jax
import jax.numpy as jnp
import numpy as np
import pytest

import drrkhs as dr
from drrkhs.rules._rules import largest_in_agreement
from tests.reference import CENTERS, GRID, KERNEL, LOSSES, assert_close, name, samples, tolerance


def test_theorem_rule_matches_a_double_loop(dtype):
    path = dr.fit_path(*samples(dtype), lams=GRID, kernel=KERNEL, centers=CENTERS)
    distances = np.array([[dr.hessian_norm(f_j, f_i) ** 2 for f_j in path] for f_i in path])
    choices = set()
    for c, alpha in [(1e-4, 1.0), (0.003, 2.0), (0.1, 2.0), (1e3, 1.0)]:
        thresholds = c * np.log(2 / 0.1) / (GRID ** (1 / alpha) * 150)
        expected = max(
            i for i in range(8) if all(distances[i, j] <= thresholds[j] for j in range(i))
        )
        chosen = dr.select(path, rule=dr.rules.LepskiiTheorem(c, alpha, 0.1))
        assert chosen.index == expected
        assert chosen.at_boundary == (expected in (0, 7))
        assert_close(chosen.distances, distances, tolerance(dtype))
        assert_close(chosen.thresholds[-1, :-1], thresholds[:-1], 1e-5)
        choices.add(expected)
    assert len(choices) == 4


def test_the_largest_agreeing_fit_wins_even_after_a_disagreement():
    distances = jnp.zeros((4, 4)).at[1, 0].set(9).at[3, 2].set(9)
    assert largest_in_agreement(distances, jnp.ones(4), jnp.ones(4, bool)).index == 2
    assert largest_in_agreement(distances, jnp.ones(4), jnp.arange(4) != 2).index == 3


@pytest.mark.slow
@pytest.mark.parametrize("loss", LOSSES, ids=name)
def test_calibrated_rule_is_near_the_best_lambda(loss):
    pair = dr.datasets.gaussians([0.5, 0.5], cov_p=0.6)
    x = pair.sample(2000, seed=99)[1]
    options = {"kernel": KERNEL, "centers": CENTERS, "loss": loss, "offset": loss.link.inverse(1.0)}

    @jax.jit
    def errors(x_p, x_q):
        path = dr.fit_path(x_p, x_q, **options)
        ratios = jax.vmap(lambda i: path[i].model(x))(jnp.arange(len(path)))
        gaps = ratios / (1 + ratios) - pair.ratio(x) / (1 + pair.ratio(x))
        each = jnp.mean(gaps**2, axis=1)
        return each[dr.select(path).index] / each.min()

    factors = [errors(*pair.sample(300, 500, seed=seed)) for seed in range(12)]
    assert np.exp(np.mean(np.log(factors))) < 1.5


def test_calibrated_rule_shows_the_reasons_for_its_choice():
    chosen = dr.select(dr.fit_path(*samples(), lams=GRID, kernel=KERNEL, centers=CENTERS))
    agrees = np.all(chosen.distances <= chosen.thresholds, axis=1)
    assert 0 < chosen.index < 7
    assert chosen.index == np.flatnonzero(agrees)[-1]


def test_a_function_serves_as_a_rule():
    path = dr.fit_path(*samples(), lams=GRID, kernel=KERNEL, centers=CENTERS)
    chosen = dr.select(path, rule=lambda path: jnp.argmax(path.lams > 0.01))
    assert chosen.lam == pytest.approx(GRID[3])
