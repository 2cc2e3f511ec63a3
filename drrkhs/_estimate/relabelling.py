"""The samples' labels, and others that are as likely if P = Q."""

import numpy as np

from drrkhs._data import Units
from drrkhs._util import Contrast, compiled, padded


def relabellings(
    units: Units, order: np.ndarray, x: np.ndarray, resamples: int, rng: np.random.Generator
) -> np.ndarray:
    """The true labelling, then one or two sets of `resamples` more, of the rows `x` in this order.

    A labelling sums to 0, and the true one has a mean square of 1. Exchangeable units are permuted.
    Others get random signs, in each of the two ways of `Contrast` if they have weights.
    """
    p, q = units.p, units.q
    if units.are_exchangeable:
        of_row = np.arange(len(x)) if p.groups is None else units.of_row[order]
        labels = (order < len(p) if p.groups is None else units.shares[0] > 0).astype(np.float32)
        labels = (labels - labels.mean()) / labels.std()
        return np.array([labels, *(rng.permutation(labels) for _ in range(resamples))])[:, of_row]

    shares, of_row = np.zeros((len(x), 2)), units.of_row[order]
    shares[: len(p), 0], shares[len(p) :, 1] = (s.weights / s.weights.sum() for s in (p, q))
    features = np.hstack([x, (x**2 - 1) / 3]) if p.is_weighted or q.is_weighted else x[:, :0]
    contrast = _contrast(padded(shares[order]).T, padded(of_row), padded(features))
    signed, common, flipped, pooled = np.array(contrast, np.float32)[:, : len(x)]

    def signs(count: int) -> np.ndarray:
        return 2 * rng.integers(2, size=(resamples, count), dtype=np.int8) - 1

    drawn = [signed[None], flipped * signs(of_row.max() + 1)[:, of_row]]
    if p.is_weighted or q.is_weighted:
        drawn.append(pooled * signs(len(x)))
    labellings = np.concatenate(drawn)
    labellings -= labellings.sum(axis=1, keepdims=True) * common
    return labellings / np.sqrt(np.mean(signed**2))


_contrast = compiled(Contrast.of)
