"""Run by test_hosts.py, in a process that has four devices."""

import sys

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding
from jax.sharding import PartitionSpec as Spec

import drrkhs as dr
from tests.reference import CENTERS, GRID, assert_close, samples

X_P, X_Q = map(np.stack, zip(*(samples(seed=seed) for seed in range(4)), strict=True))
VALUES = np.random.default_rng(0).lognormal(size=(3, 40)).astype(np.float32)


def tuned(x_p, x_q, shift=0.0):
    chosen = dr.select(dr.fit_path(x_p + shift, x_q, lams=GRID, centers=12))
    return chosen.model.log_ratio(CENTERS)


def explicit():
    mesh = jax.make_mesh((4,), ("rows",))
    calls = {
        "vmap": (jax.vmap(tuned), X_P, X_Q),
        "risk": (lambda *a: dr.weights.risk(*a).stderr, *VALUES[:2]),
        "clip": (lambda a: dr.weights.from_ratios(a, clip=2.0), VALUES[0]),
        "conformal": (dr.weights.conformal_quantile, *VALUES / 9),
        "rank": (dr.hypothesis.rank_pvalue, *VALUES[:2]),
    }
    for function, *arrays in calls.values():
        expected = function(*arrays)
        with jax.set_mesh(mesh):
            placed = jax.device_put(arrays, NamedSharding(mesh, Spec("rows")))
            results = function(*placed), jax.jit(function)(*placed)
        for result in results:
            np.testing.assert_allclose(result, expected, atol=3e-3)


def manual():
    """One problem on each device, and a parameter that they share."""

    def total(shift, over_problems):
        return over_problems(X_P, X_Q, shift).sum()

    each = jax.shard_map(
        lambda x_p, x_q, shift: tuned(x_p[0], x_q[0], shift)[None],
        mesh=Mesh(jax.devices(), "problems"),
        in_specs=(Spec("problems"), Spec("problems"), Spec()),
        out_specs=Spec("problems"),
    )
    run = jax.jit(jax.value_and_grad(total), static_argnums=1)
    assert_close(run(0.1, each), run(0.1, jax.vmap(tuned, (0, 0, None))), 2e-3)


if __name__ == "__main__":
    {"explicit": explicit, "manual": manual}[sys.argv[1]]()
