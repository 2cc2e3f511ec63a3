"""The evidence that one field has shifted, at any scale."""

from collections.abc import Iterator

import numpy as np
from scipy import sparse, special

from drrkhs._pooled.evidence import Products, alone, average, band, mixture, tamed
from drrkhs._pooled.relabelling import Relabellings

# Set with benchmarks/hypothesis.py.
PRIOR = {"slope": 0.25, "square": 0.15, "curve": 0.15, "waves": 0.55, "window": 0.45, "flag": 0.2}
CURVES = 2.0, 4.0, 8.0  # how many cosines of the normal score a curve leans on
WAVES = 2.5, 4.0, 6.5, 11.0, 20.0  # the same of the rank, around which waves lie
COSINES = 1 + np.arange(40)
BINS = 4.0  # times the cube root of the rows

Term = tuple[float, np.ndarray]


def polynomials(products: Products) -> Iterator[Term]:
    """From the products of some columns, and then of their squares."""
    width = len(products.gram) // 2
    yield PRIOR["slope"], products.evidence(np.repeat([1.0, 0.0], width))
    shapes = [0.0, 1.0], [1.0, 0.25]
    yield PRIOR["square"], average(products.evidence(np.repeat(s, width)) for s in shapes)


def of_flags(flags: np.ndarray, labellings: Relabellings) -> np.ndarray:
    """Any one of these two-valued columns has shifted, or all have a little."""
    products = Products.of(flags / flags.std(axis=0), labellings)
    if flags.shape[1] == 1:
        return products.evidence()
    each = alone(products.gradients, np.diag(products.gram), np.zeros(flags.shape[1]), labellings)
    return average([products.evidence(), average(each)])


def of_number(
    plain: np.ndarray, scores: np.ndarray, labellings: Relabellings, rarest: float
) -> Iterator[Term]:
    """Curves, waves and windows, on bins of a column. A window holds `rarest` of the rows."""
    rows, ranks = len(scores), special.ndtr(scores)
    # Part way between even in rank and even in value, so that the tails have bins of their own.
    places = 0.7 * ranks + plain / np.ptp(plain) + 0.2 * scores / np.ptp(scores)
    places = (places - places.min()) / np.ptp(places) * (int(BINS * rows ** (1 / 3)) - 1e-3)
    _, bins, counts = np.unique(places.astype(int), return_inverse=True, return_counts=True)
    sums = labellings(sparse.csr_array((np.ones(rows), bins, np.arange(rows + 1))))

    def cosines(values: np.ndarray) -> Products:
        waves = np.cos(np.pi * np.outer(np.bincount(bins, values) / counts, COSINES))
        waves -= counts @ waves / rows
        gram, cubes = waves.T * counts @ waves, counts @ (waves * waves * waves)
        gradients = tamed(waves.T.astype(np.float32) @ sums, np.diag(gram), labellings.skew * cubes)
        return Products(gram, gradients, labellings.is_plain)

    curves, waves = cosines(((scores - scores.min()) / np.ptp(scores) + 0.1) / 1.2), cosines(ranks)
    yield (
        PRIOR["curve"],
        average(curves.evidence(np.exp(-((COSINES / c) ** 2) / 2)) for c in CURVES),
    )
    yield PRIOR["waves"], average(waves.evidence(band(COSINES, middle)) for middle in WAVES)

    starts, stops = _windows(len(counts))
    below = np.cumsum(np.r_[0, counts]) / rows
    totals = np.cumsum(np.pad(sums, ((1, 0), (0, 0))), axis=0)
    shares = below[stops] - below[starts]
    if (used := np.minimum(shares, 1 - shares) >= rarest).any():
        squares = (rows * shares * (1 - shares))[used]
        gradients, cubes = (
            totals[stops[used]] - totals[starts[used]],
            squares * (1 - 2 * shares[used]),
        )
        yield (
            PRIOR["window"],
            mixture(
                zip(
                    np.minimum(stops - starts, 3)[used],
                    alone(gradients, squares, cubes, labellings),
                    strict=True,
                )
            ),
        )


def _windows(bins: int) -> np.ndarray:
    """Runs of 1, 2, 3, 4, 6, 8, … bins, which overlap by two thirds or more."""
    widths = np.unique(np.round(2 ** np.arange(0, max(np.log2(bins) - 1, 0.1), 0.5)).astype(int))
    return np.transpose(
        [(a, a + w) for w in widths for a in range(0, bins - w + 1, max(w // 3, 1))]
    )
