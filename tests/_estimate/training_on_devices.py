"""Run by test_long_tables.py, in a process that has three devices."""

import jax
import numpy as np

from drrkhs._core import Model, on_devices
from drrkhs._learn import (
    Ensemble,
    Inputs,
    Labelled,
    Layout,
    Lesson,
    Network,
    Progress,
    RowFeatures,
    SquaredError,
    TableKernel,
    advance,
)
from drrkhs._util import eagerly
from drrkhs.solvers._objective import Risk

# Sorted, so that no device's rows could teach the whole curve.
x = np.sort(np.random.default_rng(0).normal(size=(6000, 1)), axis=0).astype("f4")
y, even, zeros = np.sin(2 * x[:, 0]), np.full(6000, 1 / 6000, "f4"), np.zeros(6000, "f4")
risk = Risk.of(SquaredError(), np.sign(y), even)
features = jax.jit(RowFeatures.of, static_argnums=2)(x, risk, Layout.numeric(1), zeros[:1] + 1)[0]
pilot = Model(TableKernel(jax.device_get(features), None), None, None, None, None)
inputs, is_ramp = Inputs.of(features, [])
ensemble = Ensemble(pilot, inputs, Network.members(inputs, is_ramp, [], 0), zeros[:3], zeros[:3])

rows = Labelled(*on_devices([x, y, even, zeros - 1], "f4"))
assert len(rows.x.addressable_shards[0].data) * 3 == len(rows.x)
lesson = Lesson(rows, rows._replace(beside=0 * rows.beside), SquaredError(), even[0], even[0])
start = jax.device_get(eagerly(Progress.start, ensemble))
program = jax.jit(advance, static_argnames="batch").lower(start, lesson, 0, batch=96).compile()
assert float(program(start, lesson, 200).risks[0]) < 0.01 * np.var(y) / 2

text = program.as_text()
assert "all-reduce" in text
assert not any(word in text for word in ("all-gather", "all-to-all", "callback", "outfeed"))
