"""`conditional` on 10,000 simulations of the two moons, beside multilayer perceptrons.

The simulator is that of Greenberg, Nonnenmacher and Macke, 2019. Each network sees new mismatched
pairs in every step, and stops where the loss on a tenth of the simulations is lowest.
"""

from functools import partial
from itertools import pairwise

import jax
import jax.numpy as jnp
import numpy as np
import optax

import drrkhs as dr
from benchmarks.report import repetitions, table, timed

ROWS, BATCH, ROUNDS, STEPS = 10_000, 256, 40, 500
NETWORKS = {"64 × 2": (64, 64), "128 × 3": (128, 128, 128)}


def center(theta):
    return np.c_[0.25 - abs(theta.sum(axis=1)) / 2**0.5, (theta[:, 1] - theta[:, 0]) / 2**0.5]


def simulate(rng, rows):
    theta, angle = rng.uniform(-1, 1, (rows, 2)), rng.uniform(-np.pi / 2, np.pi / 2, rows)
    moon = rng.normal(0.1, 0.01, (rows, 1)) * np.c_[np.cos(angle), np.sin(angle)]
    return theta, center(theta) + moon


def logistic_loss(log_ratio, theta, x, shifts=range(1, 11)):
    apart = [jnp.logaddexp(0, log_ratio(theta, jnp.roll(x, s, axis=0))).mean() for s in shifts]
    return (jnp.logaddexp(0, -log_ratio(theta, x)).mean() + sum(apart) / len(apart)) / 2


def network(layers, theta, x):
    h = 2 * jnp.hstack([theta, x])
    for weights, bias in layers[:-1]:
        h = jax.nn.relu(h @ weights + bias)
    return (h @ layers[-1][0] + layers[-1][1])[:, 0]


def trained(widths, theta, x):
    keys, cut = jax.random.split(jax.random.key(0), ROUNDS), ROWS // 10
    layers = [
        (jax.random.normal(key, (m, n)) * (2 / m) ** 0.5, jnp.zeros(n))
        for key, (m, n) in zip(keys, pairwise((4, *widths, 1)), strict=False)
    ]
    optimizer = optax.adam(optax.cosine_decay_schedule(3e-3, ROUNDS * STEPS))

    def step(state, key):
        rows = jax.random.randint(key, (BATCH,), cut, ROWS)
        batch = jnp.asarray(theta)[rows], jnp.asarray(x)[rows]
        slope = jax.grad(lambda w: logistic_loss(partial(network, w), *batch, [1]))(state[0])
        updates, moments = optimizer.update(slope, state[1])
        return (optax.apply_updates(state[0], updates), moments), None

    advance = jax.jit(lambda state, key: jax.lax.scan(step, state, jax.random.split(key, STEPS))[0])
    state, stops = (layers, optimizer.init(layers)), []
    for key in keys:
        state = advance(state, key)
        stops.append(partial(network, state[0]))
    return min(stops, key=lambda stop: logistic_loss(stop, theta[:cut], x[:cut]))


def main():
    row = table(
        "draw", "held-out loss: drrkhs", "seconds", *(f"MLP {n}" for n in NETWORKS), "seconds"
    )
    for seed in range(repetitions(__doc__, 2)):
        rng = np.random.default_rng([1, seed])
        fitted, held = simulate(rng, ROWS), simulate(rng, 2 * ROWS)
        seconds, ours = timed(lambda: dr.conditional(*fitted).function())  # noqa: B023
        theirs, networks = timed(lambda: [trained(w, *fitted) for w in NETWORKS.values()])  # noqa: B023
        losses = [float(logistic_loss(each, *held)) for each in (ours, *networks)]
        row(seed, losses[0], seconds, *losses[1:], theirs)


if __name__ == "__main__":
    main()
