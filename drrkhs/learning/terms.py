"""The terms from which a kernel is built. Each is a prior variance on some dictionary features."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from enum import IntEnum
from itertools import combinations

import numpy as np

from drrkhs.learning.kernel import Dictionary

# How many columns, of those that shift most, get each kind of feature.
LINEAR_COLUMNS = 1024
SQUARED_COLUMNS = 50
SMOOTH_COLUMNS = 14

# The evidence, in nats, that a term must add. Set with benchmarks/accuracy.py.
COSTS = {
    "linear": 1.0,
    "square": 2.0,
    "quadratic": 2.0,
    "product": 3.0,
    "smooth": 3.0,
    "shared": 2.0,
}
NEGLIGIBLE = 1e-4  # of a term's largest variance


class Tier(IntEnum):
    """The search opens these in different orders, to reach different local optima."""

    SPARSE = 0  # a polynomial in one or two columns
    DENSE = 1  # a polynomial in all columns
    SMOOTH = 2


@dataclass(frozen=True, eq=False)
class Term:
    """`amplitude * shape` is added to the prior variance of `features`."""

    name: str
    features: np.ndarray
    shape: np.ndarray
    columns: frozenset[int]  # empty if the term treats all columns alike
    cost: float
    tier: Tier
    warped: bool


def build_terms(
    plain: np.ndarray, warped: np.ndarray, bent: np.ndarray, residuals: np.ndarray
) -> tuple[Dictionary, list[Term]]:
    """The dictionary for these columns, and every term on it. Feature 0 is the constant."""
    width = plain.shape[1]
    varies = np.ptp(plain, axis=0) > 0
    ranked = _ranked_columns(warped, residuals)
    linear, squared, smooth = (
        np.sort(ranked[:count]).tolist()
        for count in (LINEAR_COLUMNS, SQUARED_COLUMNS, SMOOTH_COLUMNS)
    )
    decorrelation = _decorrelation(plain) if width <= SQUARED_COLUMNS else np.zeros((width, 0))
    totals, decorrelated = 1 + 2 * width, 5 + 2 * width + np.arange(decorrelation.shape[1])

    pairs = {(0, 0): 0}
    terms: dict[tuple, Term] = {}

    def monomials(inputs: Iterable[tuple[int, int]]) -> list[int]:
        return [pairs.setdefault(pair, len(pairs)) for pair in inputs]

    def screening(chosen: list[int]) -> float:
        """Columns that were picked for their shift look shifted together, by about this much."""
        return 0.4 * math.log(math.comb(width, len(chosen)))

    def offer(
        kind: str,
        features: list[int],
        columns: Iterable[int] = (),
        shape: object = 1.0,
        extra: float = 0.0,
    ) -> None:
        columns, shapes = (
            frozenset(columns),
            np.broadcast_to(np.asarray(shape, float), len(features)),
        )
        if features and all(varies[column] for column in columns):
            tier = Tier.SMOOTH if kind == "smooth" else Tier.SPARSE if columns else Tier.DENSE
            term = Term(
                kind, np.array(features), shapes, columns, COSTS[kind] + extra, tier, bool(view)
            )
            terms.setdefault((*features, *shapes), term)  # an unbent column gives the same twice

    for view in (0, 1):
        at = 1 + np.arange(width) + view * width * (bent & np.isin(np.arange(width), squared))
        lines = {c: monomials([(0, at[c])]) for c in linear}
        # With two values, a column's square is the column itself.
        squares = {c: monomials([(at[c], at[c])]) for c in squared if _levels(plain[:, c]) > 2}
        products = {(c, d): monomials([(at[c], at[d])]) for c, d in combinations(smooth, 2)}
        for column, line in lines.items():
            offer("linear", line, [column])
        for column, square in squares.items():
            offer("square", square, [column])
            offer("quadratic", lines[column] + square, [column], [1, 0.25])
        for columns, product in products.items():
            offer("product", product, columns, extra=np.log(len(products)) / 2)
        if width == 1:
            continue
        line, square, product = (sum(group.values(), []) for group in (lines, squares, products))  # noqa: RUF017
        offer("linear", line, extra=screening(linear))
        offer("linear", monomials((0, i) for i in decorrelated), extra=1.0)
        offer("square", square, extra=screening(squared))
        offer("product", product, extra=screening(smooth) / 2)
        for second, extra in ((square, 0), (square + product, screening(smooth) / 2)):
            for share in (0.05, 0.4):
                offer(
                    "quadratic",
                    line + second,
                    shape=[1] * len(line) + [share] * len(second),
                    extra=screening(squared) + extra,
                )
        if view == 0 or bent.any():  # every column may have moved in the same way
            total, total_square = monomials([(0, totals + view), (0, totals + 2 + view)])
            offer("shared", [total])
            offer("shared", [total_square])
            offer("shared", [total, total_square], shape=[1, 0.25])

    # Pad, so that the dictionary's size depends on the number of columns alone.
    size = 5 + len(linear) + 3 * len(squared) + len(smooth) * (len(smooth) - 1) + len(decorrelated)
    left, right = np.pad(np.array(list(pairs), float), ((0, size - len(pairs)), (0, 0))).T

    count = 64 if width <= 2 else 40 if width <= 6 else 28
    low, high = warped[:, smooth].min(axis=0), warped[:, smooth].max(axis=0)
    span = np.where(high > low, high - low, 1)
    waves = size + count * np.arange(len(smooth))
    curved = {c: first for c, first in zip(smooth, waves, strict=True) if _levels(plain[:, c]) > 3}
    for spectrum in _spectra(count):
        own = {c: list(range(first, first + len(spectrum))) for c, first in curved.items()}
        for column, features in own.items():
            offer("smooth", features, [column], spectrum)
        shared = spectrum[: 160 // max(len(own), 1)]
        offer(
            "smooth",
            [f for fs in own.values() for f in fs[: len(shared)]],
            (),
            np.tile(shared, len(own)),
            screening(smooth),
        )
    dictionary = Dictionary(
        decorrelation,
        left,
        right,
        wave_input=np.repeat(1.0 + width + np.array(smooth), count),
        frequency=np.outer(0.5 / (1.2 * span), 1 + np.arange(count)).ravel(),
        wave_start=np.repeat(low - 0.1 * span, count),
    )
    return dictionary, list(terms.values())


def _spectra(count: int) -> list[np.ndarray]:
    """Variances of the cosines: Gaussian kernels of several scales, and two rougher kernels."""
    order = 1.0 + np.arange(count)
    gaussians = [np.exp(-((order / band) ** 2) / 2) for band in (2, 4, 8, 16, 32) if band < count]
    spectra = [*gaussians, (1 + (order / 4) ** 2) ** -2, (1 + (order / 2) ** 2) ** -1]
    return [spectrum[spectrum > NEGLIGIBLE] for spectrum in spectra]


def _levels(column: np.ndarray) -> int:
    return len(np.unique(column))


def _ranked_columns(warped: np.ndarray, residuals: np.ndarray) -> np.ndarray:
    """The columns by the largest sign of a shift: in a mean, a shape, or a product of two."""
    if warped.shape[1] <= SMOOTH_COLUMNS:
        return np.arange(warped.shape[1])

    def squared_z(feature: np.ndarray) -> np.ndarray:
        centred = feature - feature.mean(axis=0)
        return (residuals @ centred) ** 2 / (residuals**2 @ centred**2 + 1e-9)

    shapes = [wave(k * warped) for k in (1.5, 3, 4.5, 6) for wave in (np.sin, np.cos)]
    signs = [squared_z(warped), squared_z(warped**2), *(squared_z(shape) - 2 for shape in shapes)]
    if warped.shape[1] <= LINEAR_COLUMNS:
        noise = (warped.T**2 * residuals**2) @ warped**2 + 1e-9
        products = ((warped.T * residuals) @ warped) ** 2 / noise
        signs.append(np.max(products, axis=0) - 2 * np.log(warped.shape[1]))
    return np.argsort(-np.round(np.max(signs, axis=0), 3), kind="stable")


def _decorrelation(plain: np.ndarray) -> np.ndarray:
    """The inverse root of the columns' correlation matrix, leaving out its null space."""
    variances, axes = np.linalg.eigh(plain.T.astype(float) @ plain / len(plain))
    variances = np.maximum(variances, 0)
    return axes * (np.sqrt(variances) / (variances + 1e-4)) @ axes.T
