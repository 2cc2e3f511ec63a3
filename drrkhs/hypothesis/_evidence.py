"""The log Bayes factor of a shift along a block of features, for each labelling.

A least-squares ratio fit is a ridge regression of the labels, and so linear in them. For features
that were built without the labels, every permutation then costs one column of a matrix product.
"""

from collections.abc import Iterable
from typing import NamedTuple, Self

import numpy as np

from drrkhs._stats import Resamples, Ridge, log_determinant_term, skew_corrected

# Of the signal over the noise, in a block's main direction. Of very many, only a strong one shows.
STRENGTHS = np.array([0.7, 3.0, 12.0])

Term = tuple[float, np.ndarray]  # a prior weight, and the log Bayes factors


class Block(NamedTuple):
    """Centred features, as their products with each other and with each labelling."""

    gram: np.ndarray
    gradients: np.ndarray
    is_plain: bool

    @classmethod
    def of(cls, features: np.ndarray, labellings: Resamples) -> Self:
        centred = (features - features.mean(axis=0)).astype(np.float32, copy=False)
        cubes = np.einsum("ij,ij,ij->j", centred, centred, centred)
        return cls.of_sums(
            (centred.T @ centred).astype(float), labellings(centred), cubes, labellings
        )

    @classmethod
    def of_sums(
        cls, gram: np.ndarray, gradients: np.ndarray, cubes: np.ndarray, labellings: Resamples
    ) -> Self:
        gradients = skew_corrected(gradients, np.diag(gram), labellings.skew * cubes)
        return cls(gram, gradients, labellings.is_plain)

    def take(self, features: np.ndarray) -> "Block":
        return Block(self.gram[features][:, features], self.gradients[features], self.is_plain)

    def evidence(self, variances: np.ndarray | None = None) -> np.ndarray:
        """With these prior variances of the features' coefficients, or equal ones."""
        variances = np.ones(len(self.gram)) if variances is None else variances
        used = self.take(variances > 1e-3)
        roots = np.sqrt(variances[variances > 1e-3])[:, None]
        ridge = Ridge.of(used.gram * roots * roots.T)
        if ridge.spectrum[-1] < 1e-4:
            return np.zeros(self.gradients.shape[1])
        squares = _squares((ridge.axes * roots).T @ used.gradients, ridge.spectrum, self.is_plain)
        return average(ridge.log_bayes_factors(squares, ridge.spectrum[-1] / STRENGTHS))

    def of_any_one(self) -> np.ndarray:
        """That just one of the features has shifted."""
        return average(_each_alone(self.gradients, np.diag(self.gram), self.is_plain))


def each_alone(
    gradients: np.ndarray, squares: np.ndarray, cubes: np.ndarray, labellings: Resamples
) -> np.ndarray:
    """The evidence of each feature by itself, from the sums of its centred squares and cubes."""
    gradients = skew_corrected(gradients, squares, labellings.skew * cubes)
    return _each_alone(gradients, squares, labellings.is_plain)


def _each_alone(gradients: np.ndarray, squares: np.ndarray, is_plain: bool) -> np.ndarray:
    scale = (STRENGTHS[-1] / (1 + STRENGTHS[-1]) / (2 * squares + 1e-6)).astype(np.float32)
    fit = _squares(gradients, squares, is_plain) * scale[:, None]
    return fit - float(log_determinant_term(STRENGTHS[-1:]))


def _squares(gradients: np.ndarray, variances: np.ndarray, is_plain: bool) -> np.ndarray:
    """Unless the rows are plain, the labellings also show each direction's noise."""
    squares = gradients**2
    if is_plain:
        return squares
    return squares / np.maximum(squares.mean(axis=1) / (variances + 1e-6), 1)[:, None]


def when_raised(statistics: np.ndarray, least_spread: float) -> np.ndarray:
    """The evidence of a statistic that a shift raises by a few of its standard deviations.

    The mean and the spread are those of all labellings, which keeps them exchangeable.
    """
    z = (statistics - statistics.mean()) / (statistics.std() + least_spread)
    skew = np.mean(np.clip(z, -4, 4) ** 3, keepdims=True)
    z = skew_corrected(z[None], np.ones(1), np.maximum(skew, 0))[0]
    return average([size * z - size**2 / 2 for size in (2, 4)])


def average(evidences: Iterable[np.ndarray]) -> np.ndarray:
    """The evidence of equally likely alternatives."""
    stacked = evidences if isinstance(evidences, np.ndarray) else np.array(list(evidences))
    top = stacked.max(axis=0)
    return top + np.log(np.mean(np.exp(np.maximum(stacked - top, -50)), axis=0))


def mixture(terms: Iterable[Term]) -> np.ndarray:
    """The evidence of alternatives with these prior weights."""
    weights, evidences = map(np.array, zip(*terms, strict=True))
    return average(evidences + np.log(weights / weights.mean())[:, None])
