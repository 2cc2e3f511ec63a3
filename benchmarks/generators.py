"""Train a small generator from a far start, by `divergences.loss` and by MMD at five bandwidths.

Each figure is the Wasserstein-1 distance between 1000 generated points and 1000 of the target.
"""

from functools import partial
from itertools import pairwise

import jax
import jax.numpy as jnp
import numpy as np
import optax
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist

import drrkhs as dr
from benchmarks.report import repetitions, table

STEPS, BATCH, NOISE, WIDTH = 1000, 256, 4, 64
BANDWIDTHS = 0.3, 1.0, 3.0, 10.0, 30.0
ANGLES = np.arange(8) * np.pi / 4
TARGETS = {  # the components' means, their spread, and where the generator starts
    "ring of eight": (3 * np.c_[np.cos(ANGLES), np.sin(ANGLES)], 0.25, 10.0),
    "four in five columns": (2 * np.random.default_rng(0).normal(size=(4, 5)), 0.5, 6.0),
}


def mixture(means, spread, key, rows):
    first, second = jax.random.split(key)
    centers = jax.random.choice(first, means, (rows,))
    return centers + spread * jax.random.normal(second, centers.shape)


def generate(layers, key, rows):
    x = jax.random.normal(key, (rows, NOISE))
    for weights, bias in layers[:-1]:
        x = jax.nn.silu(x @ weights + bias)
    return x @ layers[-1][0] + layers[-1][1]


def mmd(x, y, bandwidth, key):
    kernel = dr.kernels.Gaussian(bandwidth)
    others = (kernel(x, x).sum() - len(x)) / (len(x) * (len(x) - 1))
    return others - 2 * kernel(x, y).mean()


def ours(x, y, _, key):
    return dr.divergences.loss(x, y, key=key)


@partial(jax.jit, static_argnums=0)
def trained(loss, setting, means, spread, start, key):
    sizes, keys = (NOISE, WIDTH, WIDTH, means.shape[1]), jax.random.split(key, STEPS + 4)
    layers = [
        (jax.random.normal(keys[-1 - i], (m, n)) / np.sqrt(m), jnp.zeros(n) + start * (i == 2))
        for i, (m, n) in enumerate(pairwise(sizes))
    ]
    optimizer = optax.adam(optax.cosine_decay_schedule(1e-2, STEPS))

    def step(state, key):
        a, b, c = jax.random.split(key, 3)
        target = mixture(means, spread, b, BATCH)
        slope = jax.grad(lambda w: loss(generate(w, a, BATCH), target, setting, c))(state[0])
        updates, moments = optimizer.update(slope, state[1])
        return (optax.apply_updates(state[0], updates), moments), None

    (layers, _), _ = jax.lax.scan(step, (layers, optimizer.init(layers)), keys[:STEPS])
    return generate(layers, keys[STEPS], 1000)


def distance(loss, setting, target, seed):
    """The target's points fill the components evenly, which halves the noise of the measure."""
    means, spread, _ = target
    noise = np.random.default_rng(seed).normal(size=(1000, means.shape[1]))
    real = np.resize(means, noise.shape) + spread * noise
    costs = cdist(trained(loss, setting, *target, jax.random.key(seed)), real)
    return costs[linear_sum_assignment(costs)].mean()


def main():
    seeds = range(repetitions(__doc__, 8))
    row = table("target", "drrkhs: mean", "worst", "best MMD of each seed: mean", "seeds won")
    for name, target in TARGETS.items():
        own = np.array([distance(ours, 0.0, target, seed) for seed in seeds])
        best = np.array([min(distance(mmd, h, target, s) for h in BANDWIDTHS) for s in seeds])
        row(name, own.mean(), own.max(), best.mean(), f"{np.sum(own < best)} of {len(seeds)}")


if __name__ == "__main__":
    main()
