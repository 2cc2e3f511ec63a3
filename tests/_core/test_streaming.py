import jax
import numpy as np
import pytest

import drrkhs as dr
from tests.reference import CENTERS, GRID, KERNEL, assert_close, name, samples

pytestmark = pytest.mark.slow

SMALL = 1500  # bytes: a few rows at a time, and they do not divide the samples


@pytest.mark.parametrize("rule", [dr.rules.Lepskii(), dr.rules.LeaveOneOut()], ids=name)
def test_streamed_choice_and_gradient_match_the_stored_ones(float64, rule):
    x_p, x_q = samples(np.float64, m=61)

    def run(memory):
        def tuned(x_p):
            options = {"kernel": KERNEL, "centers": 12, "iterations": 2, "memory": memory}
            chosen = dr.select(dr.fit_path(x_p, x_q, lams=GRID, **options), rule=rule)
            return chosen.model(CENTERS).sum(), (chosen.lam, dr.effective_dimension(chosen.fit))

        return jax.tree.leaves(jax.jit(jax.value_and_grad(tuned, has_aux=True))(x_p))

    for streamed, stored in zip(run(SMALL), run(None), strict=True):
        assert_close(streamed, stored, 1e-6)


def test_the_exact_solution_is_the_same_in_blocks():
    x_p, x_q = samples(m=61)
    blocked, whole = (dr.fit(x_p, x_q, lam=0.01, memory=memory).model for memory in (9000, None))
    np.testing.assert_array_equal(blocked.centers, np.concatenate([x_p, x_q]))
    assert_close(blocked(x_q), whole(x_q), 1e-3)


def test_a_budget_that_holds_some_blocks_is_used_and_kept_to():
    x_p, x_q = samples(m=50_000, n=50_000)  # Φ takes 60 MB

    def run(memory):
        def value(x_p):
            return dr.fit(x_p, x_q, lam=0.01, kernel=KERNEL, centers=150, memory=memory).model(
                CENTERS
            )

        program = jax.jit(value).lower(x_p).compile()
        return program(x_p), program.memory_analysis().temp_size_in_bytes

    (streamed, least), (mixed, more) = run(2**23), run(2**25)
    assert_close(mixed, streamed, 1e-3)
    assert 2**23 < more - least < 2**25


def test_a_streamed_gradient_never_holds_the_features():
    rows, centers = 100_000, 400

    def value(x):
        model = dr.fit(x, x + 1, lam=0.01, kernel=KERNEL, centers=centers, memory=2**22).model
        return model(x).sum()

    program = jax.jit(jax.grad(value)).lower(jax.ShapeDtypeStruct((rows, 2), np.float32)).compile()
    assert program.memory_analysis().temp_size_in_bytes < 0.3 * (2 * rows * centers * 4)
