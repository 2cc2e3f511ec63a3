"""Run by test_sharding.py, in processes that have several devices between them."""

import re
import sys

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

import drrkhs as dr
from tests.reference import CENTERS, GRID, assert_close, samples

ROWS_P, ROWS_Q = 4000, 6002  # the second does not divide by 4


def tuned(x_p, x_q, memory):
    chosen = dr.select(dr.fit_path(x_p, x_q, lams=GRID, centers=12, memory=memory))
    return dr.risk(chosen.model, x_p, x_q), chosen.model.log_ratio(CENTERS)


def placed(x, mesh):
    layout = PartitionSpec(mesh.axis_names) if len(x) % mesh.size == 0 else PartitionSpec()
    return jax.make_array_from_callback(x.shape, NamedSharding(mesh, layout), lambda at: x[at])


def largest_message(program):
    """The most numbers that one collective operation of the program carries."""
    collective = r"= (.*?) (?:all-gather|all-reduce|all-to-all|collective-permute)(?:-start)?\("
    results = " ".join(re.findall(collective, program.as_text()))
    shapes = re.findall(r"\[([\d,]+)\]", results)
    return max(np.prod([int(size) for size in shape.split(",")]) for shape in shapes)


def check(mesh, memory):
    x_p, x_q = samples(np.float64, m=ROWS_P, n=ROWS_Q)
    run = jax.jit(jax.value_and_grad(tuned, has_aux=True), static_argnums=2)
    (risk, log_ratios), gradient = run(x_p, x_q, memory)

    on_mesh = placed(x_p, mesh), placed(x_q, mesh)
    program = run.lower(*on_mesh, memory).compile()
    (spread_risk, spread_log_ratios), spread_gradient = program(*on_mesh)
    assert largest_message(program) < ROWS_P // 4
    assert_close(spread_risk, risk, 1e-9)
    assert_close(spread_log_ratios, log_ratios, 1e-6)
    for shard in spread_gradient.addressable_shards:
        np.testing.assert_allclose(shard.data, gradient[shard.index], atol=1e-8)
    assert_close(tuned(*on_mesh, memory)[1], log_ratios, 1e-6)  # and without a jit around it


if __name__ == "__main__":
    axes, memory, *cluster = sys.argv[1:]
    jax.config.update("jax_enable_x64", True)
    if cluster:
        jax.distributed.initialize(
            cluster[0], 2, int(cluster[1]), coordinator_bind_address=cluster[0]
        )
    if axes == "explicit":
        check(jax.make_mesh((4,), ("rows",)), int(memory))
    else:
        check(Mesh(np.reshape(jax.devices(), (2, 2)), ("hosts", "rows")), int(memory))
