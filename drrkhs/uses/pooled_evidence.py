"""A two-sample statistic that uses every row, and still needs no refit for a permutation.

A least-squares ratio fit is linear in the labels. So for kernels that were built without the
labels, the evidence of every permutation comes from one matrix product. The statistic averages it
over the same kinds of terms that `estimate` searches.
"""

from collections.abc import Iterator

import numpy as np
from scipy.special import logsumexp

from drrkhs.learning.radial import RadialFeatures, spread_out
from drrkhs.learning.search import RADIAL_COST
from drrkhs.learning.terms import SMOOTH_COLUMNS, build_terms
from drrkhs.learning.views import fit_views

# Set with benchmarks/hypothesis.py.
STRENGTHS = np.array([0.7, 3.0, 12.0])  # of the signal over the noise, in a term's main direction
SHARPNESSES = 0.7, 1.4, 2.8
CENTERS = 120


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
            gains = filters @ (axes.T @ gradients) ** 2 - np.log1p(strengths).sum(1, keepdims=True)
            evidence = np.logaddexp(evidence, logsumexp(gains / 2, axis=0) - cost)
            prior = np.logaddexp(prior, np.log(len(STRENGTHS)) - cost)
    evidence = evidence - prior if np.isfinite(prior) else np.zeros_like(evidence)
    return float(evidence[0]), evidence[1:]


def _terms(x: np.ndarray, labellings: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray, float]]:
    """Each term's Gram matrix, its products with the labellings, and minus its log prior."""
    stand_in, width = np.resize([1.0, -1.0], len(x)), x.shape[1]
    views, bent = fit_views(x, stand_in)
    plain, warped = views(x)

    def products(features: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        centred = (features - features.mean(axis=0)).astype(np.float32)
        return (centred.T @ centred).astype(float), centred.T @ labellings

    # The dictionary curves only a few columns at a time, so wide tables also go through in parts.
    parts = np.array_split(np.arange(width), -(-width // SMOOTH_COLUMNS))
    for part in [np.arange(width), *parts * (len(parts) > 1)]:
        dictionary, terms = build_terms(plain[:, part], warped[:, part], bent[part], stand_in)
        gram, gradients = products(dictionary(plain[:, part], warped[:, part]))
        for term in terms:
            if len(parts) == 1 or bool(term.columns) == (len(part) < width):
                at, roots = term.features, np.sqrt(term.shape)[:, None]
                cost = term.cost + len(term.columns) * np.log(width)
                yield gram[np.ix_(at, at)] * roots * roots.T, gradients[at] * roots, cost

    centers = spread_out(warped, CENTERS, np.random.default_rng(0))
    for sharpness in SHARPNESSES:
        radial = RadialFeatures.of(warped, centers, np.full(width, sharpness / np.sqrt(width)))
        yield *products(radial.features.T), RADIAL_COST - 1
