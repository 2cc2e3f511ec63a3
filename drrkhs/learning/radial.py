"""The radial part of a learnt kernel, as Nyström features with one length scale per column."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import lapack

from drrkhs.learning.kernel import radial_profile
from drrkhs.learning.laplace import Posterior


@dataclass(frozen=True)
class RadialFeatures:
    """Features, of shape (centres, rows), of the radial kernel on x · inverse_scales."""

    inverse_scales: np.ndarray
    features: np.ndarray
    points: np.ndarray  # the rows, scaled, without the ignored columns
    centers: np.ndarray  # indices of rows
    gram: np.ndarray
    whitening: np.ndarray

    @classmethod
    def of(cls, x: np.ndarray, centers: np.ndarray, inverse_scales: np.ndarray) -> "RadialFeatures":
        points = (x * inverse_scales.astype(np.float32))[:, inverse_scales > 0]
        halves = np.sum(points**2, axis=1) / 2
        ones = np.ones_like(halves)  # with these, one product gives half the squared distances
        gram = radial_profile(np.c_[-points, halves, ones][centers] @ np.c_[points, ones, halves].T)
        chosen = points[centers].astype(float)
        norms = np.sum(chosen**2, axis=1) / 2
        among = radial_profile(norms + norms[:, None] - chosen @ chosen.T) + 1e-4 * np.eye(
            len(centers)
        )
        whitening = lapack.dtrtri(np.linalg.cholesky(among), lower=True)[0].astype(np.float32)
        whitening[np.abs(whitening) < 1e-8] = 0
        return cls(inverse_scales, whitening @ gram, points, centers, gram, whitening)

    def evidence_gradient(self, design: np.ndarray, fit: Posterior) -> tuple[np.ndarray, float]:
        """The gradient in the log of each inverse scale, and in the log of the amplitude.

        `design` holds all features of `fit`, and ends with these, times the amplitude's root.
        """
        count = len(self.centers)
        own, weights = design[-count:], fit.weights[-count:]
        covariance = (fit.root[:, -count:].T @ fit.root).astype(np.float32)
        in_features = np.outer(weights.astype(np.float32), fit.slopes.astype(np.float32))
        in_features -= covariance @ design * fit.curvatures.astype(np.float32)
        # At the mode, in_features @ own.T needs no pass over the rows.
        overlap = np.outer(weights, weights) + covariance[:, -count:] - np.eye(count)
        root = np.linalg.norm(own[0]) / np.linalg.norm(self.features[0])
        in_gram = root * self.whitening.T @ in_features
        in_gram[:, self.centers] -= self.whitening.T @ overlap @ self.whitening / 2
        in_gram *= self.gram * np.sqrt(self.gram)  # minus the profile's derivative
        points, chosen = self.points, self.points[self.centers]
        squares = in_gram.sum(axis=0) @ points**2 + in_gram.sum(axis=1) @ chosen**2
        gradient = np.zeros_like(self.inverse_scales)
        gradient[self.inverse_scales > 0] = 2 * np.sum(in_gram @ points * chosen, axis=0) - squares
        return gradient, np.trace(overlap) / 2


def spread_out(x: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """Indices of rows that cover the data, as in the seeding of k-means++."""
    pool = rng.permutation(len(x))[: 8 * count]
    points = x[pool]
    norms = np.sum(points**2, axis=1)
    chosen, gaps = [], np.full(len(pool), 1e9)
    for draw in rng.random(count):
        totals = np.cumsum(gaps)
        if totals[-1] < 1e-2:  # every distinct row is taken
            break
        chosen.append(np.searchsorted(totals, draw * totals[-1]))
        gaps = np.minimum(gaps, norms + norms[chosen[-1]] - 2 * points @ points[chosen[-1]])
        gaps[gaps < 1e-4 * (1 + norms)] = 0
    return pool[chosen]
