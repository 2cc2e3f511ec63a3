"""Small samples, and the method's formulas in plain NumPy."""

import numpy as np
from scipy.spatial.distance import cdist

import drrkhs as dr

LOSSES = [dr.losses.KuLSIF(), dr.losses.Logistic(), dr.losses.Exponential(), dr.losses.Square()]
KERNEL = dr.kernels.Constant() + dr.kernels.Gaussian(1.0)
GRID = np.geomspace(1e-4, 10, 8)
CENTERS = np.array([[a, b] for a in (-1.5, -0.4, 0.7, 1.8) for b in (-1.2, 0.2, 1.5)])
LEVEL_DRAWS = 500


def name(value):
    return type(value).__name__


def samples(dtype=np.float32, seed=0, m=60, n=90):
    rng = np.random.default_rng(seed)
    return rng.normal(0.5, 0.8, (m, 2)).astype(dtype), rng.normal(0, 1, (n, 2)).astype(dtype)


def tolerance(dtype):
    return 2e-3 if dtype == np.float32 else 1e-6


def assert_close(actual, expected, relative):
    """Close relative to the largest entry, and never equal by both being NaN."""
    expected = np.asarray(expected, float)
    atol = relative * np.abs(expected).max()
    np.testing.assert_allclose(actual, expected, rtol=0, atol=atol, equal_nan=False)


def assert_level(pvalues):
    """At most 7.5 % are under 0.05. A true 5 % passes 99 times in 100, and a true 10 % three."""
    assert len(pvalues) >= LEVEL_DRAWS
    assert np.mean(np.less_equal(pvalues, 0.05)) <= 0.075


def gram(xs, ys):
    return 1 + np.exp(-cdist(xs, ys, "sqeuclidean") / 2)


def features(x):
    """Features of KERNEL on CENTERS, in which the RKHS norm is the Euclidean one."""
    values, vectors = np.linalg.eigh(gram(CENTERS, CENTERS))
    return gram(x, CENTERS) @ vectors / np.sqrt(values)


def pooled(x_p, x_q):
    """The rows, their labels and their weights in the risk."""
    sizes = [len(x_p), len(x_q)]
    weights = np.repeat(0.5 / np.array(sizes), sizes)
    return np.concatenate([x_p, x_q]).astype(float), np.repeat([1.0, -1.0], sizes), weights


def coordinates(model):
    """A model's weights on `features`."""
    in_features = np.asarray(model.coefficients, float) @ gram(CENTERS, CENTERS)
    return np.linalg.solve(features(CENTERS), in_features)
