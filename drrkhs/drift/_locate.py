"""Find the very row at which a change happens."""

import numpy as np
from scipy import optimize

SHORTEST = 5  # rows of a segment
PENALTIES = np.geomspace(1e-3, 30, 8)  # over a feature's mean sum of squares


def located(families: list[np.ndarray], split: int) -> int:
    """The split that best parts the left-out scores of a classifier of the two sides."""
    rows = len(families[0])
    splits = np.arange(SHORTEST, rows - SHORTEST + 1)
    fits = [_Ridge(family) for family in families]
    split = int(np.clip(split, splits[0], splits[-1]))
    for _ in range(3):
        labels = (np.arange(rows) < split) - split / rows
        predictions = np.column_stack([fit.left_out(labels) for fit in fits])
        scores = np.clip(predictions @ optimize.nnls(predictions, labels)[0], labels[-1], labels[0])
        contrasts = np.cumsum(scores - scores.mean())[splits - 1] / np.sqrt(
            splits * (rows - splits)
        )
        if contrasts.max() <= 0 or split == (split := int(splits[contrasts.argmax()])):
            break
    return split


class _Ridge:
    def __init__(self, features: np.ndarray) -> None:
        spectrum, axes = np.linalg.eigh((features.T @ features).astype(float))
        self.rotated = features @ axes.astype(features.dtype)
        penalties = PENALTIES * (spectrum.mean() + 1e-6)
        self.filters = (1 / (np.abs(spectrum)[:, None] + penalties)).astype(features.dtype)
        self.leverages = np.minimum(self.rotated**2 @ self.filters, 0.99)

    def left_out(self, labels: np.ndarray) -> np.ndarray:
        """Each row's prediction from the others, at the penalty for which those are best."""
        y = labels.astype(self.rotated.dtype)[:, None]
        fitted = self.rotated @ (self.filters * (self.rotated.T @ y))
        predictions = (fitted - self.leverages * y) / (1 - self.leverages)
        return predictions[:, np.sum((predictions - y) ** 2, axis=0).argmin()]
