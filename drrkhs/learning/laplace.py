"""Bayesian regression on explicit features, in the Laplace approximation."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.linalg import lapack

# From scores to the log-likelihood, its gradient, and minus its second derivative.
Likelihood = Callable[[np.ndarray], tuple[float, np.ndarray, np.ndarray]]

ROUNDING = 1e-6  # relative error of a float32 Gram matrix


def logistic(labels: np.ndarray, counts: np.ndarray) -> Likelihood:
    """The likelihood of the labels, when row n stands for `counts[n]` independent rows."""
    prior_odds = np.log(counts[labels > 0].sum() / counts[labels < 0].sum())

    def evaluate(scores: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
        margins = labels * (scores + prior_odds)
        small = np.exp(-np.abs(margins))
        value = -counts @ (np.log1p(small) + np.maximum(-margins, 0))
        wrong = np.where(margins > 0, small, 1) / (1 + small)
        return value, counts * labels * wrong, counts * small / (1 + small) ** 2

    return evaluate


def inverse_root(gram: np.ndarray) -> tuple[np.ndarray, float]:
    """L⁻¹ and log det L, for L Lᵀ = I + gram."""
    ridge = 1 + ROUNDING * np.diag(gram)
    factor, failed = lapack.dpotrf(gram + np.diag(ridge), lower=True, clean=True)
    if failed:  # rounding has left a negative eigenvalue
        values, vectors = np.linalg.eigh(gram)
        roots = np.sqrt(1 + np.abs(values))
        return vectors.T / roots[:, None], np.log(roots).sum()
    return lapack.dtrtri(factor, lower=True)[0], np.log(np.diag(factor)).sum()


@dataclass(frozen=True)
class Posterior:
    """The mode of weights with a standard normal prior, and the Gaussian around it."""

    evidence: float
    scores: np.ndarray
    weights: np.ndarray
    root: np.ndarray  # the covariance is rootᵀ root
    slopes: np.ndarray
    curvatures: np.ndarray


def posterior(features: np.ndarray, likelihood: Likelihood, scores: np.ndarray) -> Posterior:
    """Newton's method from a guess at the scores. `features` has shape (features, rows)."""
    weights, best = np.zeros(len(features)), likelihood(np.zeros_like(scores))[0]
    _, slopes, curvatures = likelihood(scores)
    for step in range(30):
        weighted = features * np.sqrt(curvatures).astype(np.float32)
        root, log_root = inverse_root((weighted @ weighted.T).astype(float))
        if step == 0:
            move = root.T @ (root @ (features @ (slopes + curvatures * scores).astype(np.float32)))
        else:
            pull = root @ (features @ slopes.astype(np.float32) - weights)
            if pull @ pull < 0.01:
                break
            move = root.T @ pull
        for _ in range(12):
            scores = ((weights + move).astype(np.float32) @ features).astype(float)
            value, slopes, curvatures = likelihood(scores)
            value -= np.sum((weights + move) ** 2) / 2
            if value > best - 1e-3:
                break
            move = move / 2
        weights, best = weights + move, value
    return Posterior(best - log_root, scores, weights, root, slopes, curvatures)


def gains(spectrum: np.ndarray, signal: np.ndarray, amplitudes: np.ndarray) -> np.ndarray:
    """The evidence that features add at each amplitude of their prior.

    `spectrum` holds the eigenvalues of their Gram matrix and `signal` the squared gradient along
    its eigenvectors, both after what the rest of the model explains.
    """
    strength = np.outer(amplitudes, spectrum)
    return np.sum(amplitudes[:, None] * signal / (1 + strength) - np.log1p(strength), axis=1) / 2


def best_amplitude(gram: np.ndarray, gradient: np.ndarray, largest: float) -> tuple[float, float]:
    """The largest gain in evidence from features with this Gram matrix, and its amplitude."""
    spectrum, axes = np.linalg.eigh(gram)
    amplitudes = largest * 2.0 ** -np.arange(0, 28, 0.5)
    values = gains(np.abs(spectrum), (gradient @ axes) ** 2, amplitudes)
    return values.max(), amplitudes[values.argmax()]
