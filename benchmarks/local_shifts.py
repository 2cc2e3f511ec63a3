"""Pairs of samples that differ in a small place, or at a small scale. Each takes a generator.

The first three are those of Biggs, Schrab and Gretton, "MMD-FUSE", 2023, and the signals those of
Letizia and others, "Learning new physics efficiently with nonparametric methods", 2022.
"""

from functools import partial

import numpy as np


def far_corners(rng, rows=1500):
    """Four far clusters, of which one is 1.3 times as wide in P."""
    signs = np.resize([[1, 1], [-1, 1], [1, -1], [-1, -1]], (rows, 2))
    noise_p, noise_q = rng.normal(size=(2, rows, 2))
    noise_p[::4] *= 1.3
    return 20 * signs + noise_p, 20 * signs + noise_q


def tilted(rng, rows, columns, change):
    """Uniform rows, with the density 1 + change(x) in P. The change lies within ±1."""
    x = rng.random((3 * rows, columns))
    return x[2 * rng.random(len(x)) < 1 + change(x)][:rows], rng.random((rows, columns))


def perturbed_uniform(rng, columns, rows=1500):
    signs = rng.choice([-0.2, 0.2], (2,) * columns) * columns

    def change(x):
        quarter, place = np.divmod(4 * x, 1)
        bumps = np.exp(1 - 1 / (4 * place * (1 - place) + 1e-12)) * (-1) ** quarter
        return signs[tuple((quarter // 2).astype(int).T)] * bumps.prod(axis=1)

    return tilted(rng, rows, columns, change)


def ripples(rng, columns, cycles, height, rows=600):
    direction = rng.normal(size=columns)
    direction *= 2 * np.pi * cycles / np.linalg.norm(direction)
    return tilted(rng, rows, columns, lambda x: height * np.sin(x @ direction + 1))


def blobs(rng, side, correlation, rows):
    """A grid of small Gaussians, which lean in P."""
    x_p, x_q = rng.normal(size=(2, rows, 2))
    x_p[:, 1] = correlation * x_p[:, 0] + np.sqrt(1 - correlation**2) * x_p[:, 1]
    return tuple(x + 10 * rng.integers(side, size=x.shape) for x in (x_p, x_q))


def clump(rng, columns, share, width, rows=600):
    x_p, x_q = rng.normal(size=(2, rows, columns))
    count = int(share * rows)
    x_p[:count] = rng.normal(size=columns) + width * x_p[:count]
    return x_p, x_q


def ring(rng, rows=300):
    """A noisy circle in five columns, whose noise is larger in P."""
    axes = np.linalg.qr(rng.normal(size=(5, 2)))[0].T
    angles = 2 * np.pi * rng.random((2, rows, 1))
    points = np.cos(angles - [0, np.pi / 2]) @ axes
    return tuple(points + np.array([0.06, 0.05])[:, None, None] * rng.normal(size=points.shape))


def one_correlation(rng, columns=40, rows=300):
    x_p, x_q = rng.normal(size=(2, rows, columns))
    x_p[:, 1] = 0.4 * x_p[:, 0] + np.sqrt(0.84) * x_p[:, 1]
    return x_p, x_q


def signal(rng, events):
    """About 2000 rows of a falling background with a few more events, and 200,000 without."""
    return np.r_[rng.exponential(1 / 8, rng.poisson(2000)), events(rng)], rng.exponential(
        1 / 8, 200_000
    )


PUBLISHED = {
    "far corners": far_corners,
    "perturbed uniform, 1 column": partial(perturbed_uniform, columns=1),
    "perturbed uniform, 2 columns": partial(perturbed_uniform, columns=2),
}
OTHERS = {
    "ripples, 1 column": partial(ripples, columns=1, cycles=6, height=0.38),
    "ripples, 2 columns": partial(ripples, columns=2, cycles=2, height=0.42),
    "ripples, 3 columns": partial(ripples, columns=3, cycles=1.5, height=0.5),
    "leaning blobs": partial(blobs, side=3, correlation=0.65, rows=400),
    "a clump, 2 columns": partial(clump, columns=2, share=0.05, width=0.05),
    "a clump, 8 columns": partial(clump, columns=8, share=0.05, width=0.2),
    "a ring's thickness": ring,
    "one correlation of 780": one_correlation,
}
SIGNALS = {
    "10 events in the tail": partial(signal, events=lambda rng: rng.normal(0.8, 0.02, 10)),
    "90 events in the bulk": partial(signal, events=lambda rng: rng.normal(0.2, 0.02, 90)),
    "90 events in a broad excess": partial(signal, events=lambda rng: rng.gamma(3, 1 / 8, 90)),
}
