"""A two-sample statistic that uses every row, and still needs no refit for a permutation.

A least-squares ratio fit is linear in the labels. So for kernels that were built without the
labels, the evidence of every permutation comes from one matrix product. The statistic averages it
over slopes, squares, curves and products of single columns and of all, and radial kernels.
"""

from collections.abc import Iterator

import numpy as np
from scipy.special import logsumexp

from drrkhs._core import occam_cost
from drrkhs._data import Samples, Units
from drrkhs._estimate.radial_features import RadialFeatures, fit_columns, spread_out, views_of
from drrkhs._estimate.relabelling import relabellings

MOST_POOLED = 10_000, 500  # rows, and encoded columns

# Set with benchmarks/hypothesis.py.
STRENGTHS = np.array([0.7, 3.0, 12.0])  # of the signal over the noise, in a term's main direction
SHARPNESSES = 0.7, 1.4, 2.8
CENTERS = 120
COSTS = {"slope": 1.0, "square": 2.0, "common": 2.0, "radial": 2.0, "product": 3.0, "curve": 3.0}
BANDS = 2.0, 4.0, 8.0, 16.0  # how many cosines a curve leans on
COSINES = 32
MOST_PAIRS = 500  # of columns get a product: the most correlated in the pooled rows
DENSE_PAIRS = 200

Term = tuple[np.ndarray, np.ndarray, float]


def can_pool(samples: Samples) -> bool:
    rows, columns = MOST_POOLED
    return len(samples.p) + len(samples.q) <= rows and samples.p.x.shape[1] <= columns


def pooled_test(samples: Samples, resamples: int, seed: int) -> tuple[float, float]:
    """The log Bayes factor of a shift, and its p-value."""
    rng, units = np.random.default_rng(seed), Units.of(samples.p, samples.q)
    order = rng.permutation(len(units.of_row))  # after this, the order says nothing of the labels
    x = np.concatenate([samples.p.x, samples.q.x])[order].astype(float)
    views = views_of(fit_columns(x), x)
    views = views[:, :, np.ptp(views[1], axis=0) > 0]
    labellings = relabellings(units, order, views[1], resamples, rng)
    is_plain = samples.p.groups is None and units.are_exchangeable
    evidence = _evidence(views, labellings.T, is_plain)
    as_large = np.sum(evidence[1:].reshape(-1, resamples) >= evidence[0] - 1e-4, axis=1)
    return float(evidence[0]), float(1 + as_large.max()) / (1 + resamples)


def _evidence(views: np.ndarray, labellings: np.ndarray, is_plain: bool) -> np.ndarray:
    """For each labelling. Unless the rows are plain, they also show each direction's noise."""
    rows, count = labellings.shape
    evidence, prior = np.full(count, -np.inf), -np.inf
    for gram, gradients, cost in _terms(views, labellings):
        spectrum, axes = np.linalg.eigh(gram)
        if spectrum[-1] > 1e-6 * rows:
            strengths = np.outer(STRENGTHS / spectrum[-1], np.abs(spectrum))
            filters = STRENGTHS[:, None] / spectrum[-1] / (1 + strengths)
            squares = (axes.T @ gradients) ** 2
            if not is_plain:
                squares /= np.maximum(squares.mean(axis=1) / (np.abs(spectrum) + 1e-6), 1)[:, None]
            gains = filters @ squares / 2 - occam_cost(strengths)[:, None]
            evidence = np.logaddexp(evidence, logsumexp(gains, axis=0) - cost)
            prior = np.logaddexp(prior, np.log(len(STRENGTHS)) - cost)
    return evidence - prior if np.isfinite(prior) else np.zeros_like(evidence)


def _terms(views: np.ndarray, labellings: np.ndarray) -> Iterator[Term]:
    """Each term's Gram matrix, its products with the labellings, and minus its log prior."""
    plain, normal = views
    rows, width = plain.shape
    if width == 0:
        return

    def products(features: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        centred = (features - features.mean(axis=0)).astype(np.float32)
        return (centred.T @ centred).astype(float), centred.T @ labellings

    def polynomials(lines: np.ndarray, cost: float) -> Iterator[Term]:
        gram, gradients = products(np.hstack([lines, lines**2]))
        for kind, shape in (("slope", [1, 0]), ("square", [0, 1]), ("square", [1, 0.25])):
            yield _shaped(gram, gradients, np.repeat(shape, lines.shape[1]), COSTS[kind] + cost)

    for view in views:  # two views share each term's prior
        for column in view.T:
            yield from polynomials(column[:, None], np.log(2 * width))
        if width > 1:
            yield from polynomials(view, np.log(2))
            sums = products(np.stack([view.sum(axis=1), np.sum(view**2, axis=1)], axis=1))
            for shape in ([1, 0], [0, 1], [1, 0.25]):
                yield _shaped(*sums, np.array(shape), COSTS["common"] + np.log(2))

    order = 1 + np.arange(COSINES)
    for column in normal.T:
        waves = products(
            np.cos(np.pi * np.outer((column - column.min()) / np.ptp(column) + 0.1, order) / 1.2)
        )
        for band in BANDS:
            yield _shaped(
                *waves, np.exp(-((order / band) ** 2) / 2), COSTS["curve"] + np.log(width)
            )

    if width > 1:
        spectrum, axes = np.linalg.eigh(plain.T @ plain / rows)
        contrasts = plain @ axes * np.abs(spectrum) / (np.abs(spectrum) + 1e-4) ** 1.5
        yield *products(contrasts), COSTS["slope"] + 1
        left, right = np.triu_indices(width, 1)
        pairs = np.argsort(-np.abs(normal.T @ normal)[left, right], kind="stable")[:MOST_PAIRS]
        gram, gradients = products(normal[:, left[pairs]] * normal[:, right[pairs]])
        for pair in range(len(pairs)):
            yield gram[[pair]][:, [pair]], gradients[[pair]], COSTS["product"] + np.log(len(pairs))
        yield gram[:DENSE_PAIRS, :DENSE_PAIRS], gradients[:DENSE_PAIRS], COSTS["product"]

    centers = spread_out(normal, CENTERS)
    for sharpness in SHARPNESSES:
        yield *products(RadialFeatures.of(centers, sharpness / width**0.5)(normal)), COSTS["radial"]


def _shaped(gram: np.ndarray, gradients: np.ndarray, variances: np.ndarray, cost: float) -> Term:
    """The term whose features have these prior variances."""
    used = variances > 1e-4
    roots = np.sqrt(variances[used])[:, None]
    return gram[used][:, used] * roots * roots.T, gradients[used] * roots, cost
