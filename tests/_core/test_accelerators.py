"""What a GPU needs, read from the program itself, so that it is checked on any machine."""

import re

import jax
import pytest

import drrkhs as dr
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
