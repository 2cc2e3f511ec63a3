"""A two-sample statistic that uses every row, and still needs no refit for a permutation.

A least-squares ratio fit is linear in the labels. So for kernels that were built without the
labels, the evidence of every permutation comes from one matrix product. The statistic averages it
over slopes, squares, curves and products of single columns and of all, and radial kernels.
"""

from collections.abc import Iterator

import numpy as np
from scipy.special import logsumexp

from drrkhs._core import occam_cost
from drrkhs._estimate import RadialFeatures, fit_columns, spread_out, views_of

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


def pooled_evidence(
    x_p: np.ndarray, x_q: np.ndarray, resamples: int, seed: int
) -> tuple[float, np.ndarray]:
    """The log Bayes factor of a shift, for the samples' labels and for permutations of them."""
    rng, rows = np.random.default_rng(seed), len(x_p) + len(x_q)
    order = rng.permutation(rows)  # after this, the order says nothing about the labels
    labels = (order < len(x_p)).astype(np.float32)
    labels = (labels - labels.mean()) / labels.std()
    shuffled = (rng.permutation(labels) for _ in range(resamples))
    labellings = np.array([labels, *shuffled]).T

    evidence, prior = np.full(resamples + 1, -np.inf), -np.inf
    for gram, gradients, cost in _terms(
        np.concatenate([x_p, x_q])[order].astype(float), labellings
    ):
        spectrum, axes = np.linalg.eigh(gram)
        if spectrum[-1] > 1e-6 * rows:
            strengths = np.outer(STRENGTHS / spectrum[-1], np.abs(spectrum))
            filters = STRENGTHS[:, None] / spectrum[-1] / (1 + strengths)
            gains = filters @ (axes.T @ gradients) ** 2 / 2 - occam_cost(strengths)[:, None]
            evidence = np.logaddexp(evidence, logsumexp(gains, axis=0) - cost)
            prior = np.logaddexp(prior, np.log(len(STRENGTHS)) - cost)
    evidence = evidence - prior if np.isfinite(prior) else np.zeros_like(evidence)
    return float(evidence[0]), evidence[1:]


def _terms(x: np.ndarray, labellings: np.ndarray) -> Iterator[Term]:
    """Each term's Gram matrix, its products with the labellings, and minus its log prior."""
    views = views_of(fit_columns(x), x)
    plain, normal = views = views[:, :, np.ptp(views[1], axis=0) > 0]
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
