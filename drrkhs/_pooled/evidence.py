"""The log Bayes factor of a shift along some features, for each labelling."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

import numpy as np

from drrkhs._core import occam_cost
from drrkhs._pooled.relabelling import Relabellings

# Of the signal over the noise, in a term's main direction. Of very many, only a strong one shows.
STRENGTHS = np.array([0.7, 3.0, 12.0])


@dataclass(frozen=True)
class Products:
    """Of centred features: with each other, and with each labelling."""

    gram: np.ndarray
    gradients: np.ndarray
    is_plain: bool

    @classmethod
    def of(cls, features: np.ndarray, labellings: Relabellings) -> Self:
        centred = (features - features.mean(axis=0)).astype(np.float32, copy=False)
        gram, cubes = centred.T @ centred, np.einsum("ij,ij,ij->j", centred, centred, centred)
        gradients = tamed(labellings(centred), np.diag(gram), labellings.skew * cubes)
        return cls(gram.astype(float), gradients, labellings.is_plain)

    def take(self, features: np.ndarray) -> "Products":
        return Products(self.gram[features][:, features], self.gradients[features], self.is_plain)

    def evidence(self, variances: np.ndarray | None = None) -> np.ndarray:
        """With these prior variances of the features' coefficients, or equal ones."""
        variances = np.ones(len(self.gram)) if variances is None else variances
        used, roots = self.take(variances > 1e-3), np.sqrt(variances[variances > 1e-3])[:, None]
        spectrum, axes = np.linalg.eigh(used.gram * roots * roots.T)
        if spectrum[-1] < 1e-4:
            return np.zeros(self.gradients.shape[1])
        spectrum = np.abs(spectrum)
        strengths = np.outer(STRENGTHS / spectrum[-1], spectrum)
        filters = STRENGTHS[:, None] / spectrum[-1] / (1 + strengths)
        squares = _squares((axes * roots).T @ used.gradients, spectrum, self.is_plain)
        return average(filters @ squares / 2 - occam_cost(strengths)[:, None])


def alone(
    gradients: np.ndarray, squares: np.ndarray, cubes: np.ndarray, labellings: Relabellings
) -> np.ndarray:
    """The evidence of each feature by itself, from the sums of its centred squares and cubes."""
    gradients, strength = tamed(gradients, squares, labellings.skew * cubes), STRENGTHS[-1:]
    scale = (strength / (1 + strength) / (2 * squares + 1e-6)).astype(np.float32)
    gains = _squares(gradients, squares, labellings.is_plain) * scale[:, None]
    return gains - float(occam_cost(strength))


def tamed(sums: np.ndarray, variances: np.ndarray, third_moments: np.ndarray) -> np.ndarray:
    """Sums with a Poisson count's long tail, made about normal. Each row has its own moments.

    Otherwise a rare feature would set the threshold for all the others.
    """
    excess = sums * (third_moments / (variances**2 + 1e-12)).astype(sums.dtype)[:, None]
    return sums / np.cbrt(1 + np.maximum(excess, -1) / 2)


def _squares(gradients: np.ndarray, variances: np.ndarray, is_plain: bool) -> np.ndarray:
    """Unless the rows are plain, the labellings also show each direction's noise."""
    squares = gradients**2
    if is_plain:
        return squares
    return squares / np.maximum(squares.mean(axis=1) / (variances + 1e-6), 1)[:, None]


def average(evidences: Iterable[np.ndarray]) -> np.ndarray:
    """The evidence of equally likely alternatives."""
    stacked = evidences if isinstance(evidences, np.ndarray) else np.array(list(evidences))
    top = stacked.max(axis=0)
    return top + np.log(np.mean(np.exp(np.maximum(stacked - top, -50)), axis=0))


def mixture(terms: Iterable[tuple[float, np.ndarray]]) -> np.ndarray:
    """The evidence of alternatives with these prior weights."""
    weights, evidences = map(np.array, zip(*terms, strict=True))
    return average(evidences + np.log(weights / weights.mean())[:, None])


def band(frequencies: np.ndarray, middle: float) -> np.ndarray:
    """Prior variances that lean on about an octave of waves."""
    return np.exp(-3 * np.log(frequencies / middle) ** 2)
