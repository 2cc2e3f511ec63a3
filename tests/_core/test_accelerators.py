"""What a GPU needs, read from the program itself, so that it is checked on any machine."""

import re
from functools import partial
from types import SimpleNamespace

import jax
import pytest

import drrkhs as dr
from drrkhs._core import training_of
from tests.reference import name, samples

SOLVERS = [dr.solvers.ConjugateGradient(), dr.solvers.Newton(), dr.solvers.LBFGS()]
RULES = [dr.rules.Lepskii(), dr.rules.Evidence(), dr.rules.LeaveOneOut()]


@pytest.mark.parametrize(("solver", "rule"), [*zip(SOLVERS, RULES, strict=True)], ids=name)
def test_no_product_allows_tf32_and_nothing_calls_the_host(solver, rule):
    def tuned(x_p, x_q):
        chosen = dr.select(dr.fit_path(x_p, x_q, centers=10, solver=solver), rule=rule)
        return dr.risk(chosen.model, x_p, x_q) + dr.effective_dimension(chosen.fit)

    program = jax.jit(jax.grad(tuned)).lower(*samples()).as_text()
    products = re.findall(r"stablehlo.dot_general .*", program)
    assert len(products) > 10
    assert [line for line in products if "[HIGHEST, HIGHEST]" not in line] == []
    assert "callback" not in program


def test_a_large_card_stores_a_large_sweep_in_a_few_blocks(monkeypatch):
    card = SimpleNamespace(memory_stats=lambda: {"bytes_limit": 60 * 10**9})
    monkeypatch.setattr(jax, "local_devices", lambda: [card])
    x = jax.ShapeDtypeStruct((500_000, 10), "float32")
    problem = training_of(jax.eval_shape(partial(dr.fit, lam=1e-3, centers=2048), x, x)).problem
    assert problem.stored_blocks == problem.blocks.count <= 10
