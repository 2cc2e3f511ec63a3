"""Run by test_estimate.py, in a process that has three devices."""

import jax
import numpy as np
from jax.sharding import NamedSharding, PartitionSpec

import drrkhs as dr
from drrkhs._core import training_of

x_p, x_q = dr.datasets.gaussians(1.0).sample(1100, 1001)
groups = {"groups_p": np.arange(1100) // 4, "groups_q": 1000 + np.arange(1001) // 7}

spread = dr.estimate(x_p, x_q, **groups)
with jax.default_device(jax.devices()[1]):
    alone = dr.estimate(x_p, x_q, **groups)
    unseen = alone.diagnostics.imbalance_unseen
for estimate, devices in (spread, 3), (alone, 1):
    rows = training_of(estimate.path).problem.x
    assert len(rows.addressable_shards[0].data) * devices == len(rows)

assert spread.lam == alone.lam
np.testing.assert_allclose(spread.log_ratio(x_q), alone.log_ratio(x_q), atol=2e-3)
np.testing.assert_allclose(spread.diagnostics.imbalance_unseen, unseen, atol=2e-4)
np.testing.assert_allclose(spread.band(x_q), alone.band(x_q), atol=1e-2)

mesh = jax.make_mesh((2,), ("own",), devices=jax.devices()[:2])
points = jax.device_put(spread.transform(x_q[:100]), NamedSharding(mesh, PartitionSpec("own")))
for model in spread.model, spread.path[int(spread.selection.index)].model:
    np.testing.assert_allclose(model(points), spread(x_q[:100]), rtol=1e-3)
