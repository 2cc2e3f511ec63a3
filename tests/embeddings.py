"""Made-up embeddings with a known ratio: a few factors, mixed into many columns, and noise."""

import numpy as np

COLUMNS = 160
MIXING = np.linalg.qr(np.random.default_rng(0).normal(size=(COLUMNS, 6)))[0].T
NOISE = 0.12


def embedded(rows, shift=0.0, seed=0):
    """The last column is a dead unit, which has the first factor without any noise."""
    rng = np.random.default_rng(seed)
    factors = rng.normal(size=(rows, 6)) + np.eye(6)[0] * shift
    x = factors @ MIXING + NOISE * rng.normal(size=(rows, COLUMNS))
    x[:, -1] = 2e-8 * (1 + factors[:, 0] / 10)
    return np.float32(x)


def log_ratio(x, shift):
    return (shift * x @ MIXING[0] - shift**2 / 2) / (1 + NOISE**2)
