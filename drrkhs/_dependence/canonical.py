"""Pairs of functions u(x) and v(y) that are as correlated as can be.

Each is found by alternating regressions (Breiman and Friedman, 1985), in which the evidence sets a
penalty for each block of the basis. Later pairs are uncorrelated with all curves of earlier ones.
"""

from dataclasses import dataclass
from itertools import combinations
from typing import Any, Self

import jax.numpy as jnp
import numpy as np
from scipy import linalg

from drrkhs._dependence.basis import Basis, Scores, on_rows
from drrkhs._dependence.paired import Paired
from drrkhs._util import Pytree, inverse_root, matmul, on_device, one_blas_thread, static
from drrkhs._util.shapes import Matrix, Numbers, Points

CURVED_PAIRS = 3  # the others are linear in the normal scores
ROUNDS = 8
CLEAR = 3.0  # standard errors of a correlation on held-out rows
LINEAR_SHARE, STRAY_ROWS = 0.95, 30  # noise alone bends a line by the latter over the rows
HIGHEST = 0.9995
ROWS_FOR_A_DEGREE = 100, 300, 1000, 3000


class Variates(Pytree):
    """One side's functions, as normal scores."""

    basis: Basis
    slopes: Matrix
    scores: Scores

    def __call__(self, x: Points) -> Points:
        return self.scores(matmul(jnp.hstack(self.basis.blocks(x)), self.slopes))


class Canonical(Pytree):
    """Both sides' variates, and the Gaussian copula that their correlations make.

    Attributes:
        correlations: Of each pair; 0 for an idle one.
        information: The copula's mutual information.
        bent: The part of it from pairs that are not linear in the normal scores.
        curved: How many of the first pairs were free to be curves.
    """

    sides: tuple[Variates, ...]
    correlations: Numbers
    information: float
    bent: float
    curved: int = static()

    @classmethod
    @one_blas_thread()
    def of(cls, rows: Paired, seed: int) -> Self:
        bases = [Basis.of(side, seed) for side in rows.sides]
        designs = [
            _Design.of(on_rows(Basis.blocks, basis, side))
            for basis, side in zip(bases, rows.sides, strict=True)
        ]
        widths, is_held = [side.shape[1] for side in rows.sides], rows.folds(4, seed) == 0
        count = max(min(widths), min(max(widths), CURVED_PAIRS))
        slopes = [np.zeros((design.features.shape[1], count)) for design in designs]
        found = 0
        while found < min(count, CURVED_PAIRS) and (pair := _curved_pair(designs, is_held)):
            for side, design in enumerate(designs):
                slopes[side][:, found] = pair[side]
                if found + 1 < widths[side]:  # or else nothing would be left of this side
                    designs[side] = design.without(design.features @ slopes[side][:, : found + 1])
            found += 1
        if found == CURVED_PAIRS < count:
            for own, more in zip(slopes, _linear_pairs(designs), strict=True):
                own[: len(more), found:][:, : more.shape[1]] = more[:, : count - found]

        sides, values, dtype = [], [], rows.sides[0].dtype
        for basis, design, own in zip(bases, designs, slopes, strict=True):
            own = _uncorrelated(design.features, own)
            raw = (design.features + design.mean) @ own
            sides.append(Variates(basis, on_device(dtype, own)[0], Scores.of(raw, dtype)))
            values.append(on_rows(Scores.__call__, sides[-1].scores, raw.astype(dtype)))
        u, v = values
        correlations = np.sum(u * v, 0) / np.sqrt(np.sum(u**2, 0) * np.sum(v**2, 0) + 1e-9)
        correlations = np.clip(correlations, 0, HIGHEST)
        # A pair that reuses a side's one column repeats what the earlier pairs hold.
        counted = correlations * (np.arange(count) < min(widths))
        nats = -np.log1p(-(counted**2)) / 2
        is_linear = np.logical_and(*map(_is_linear, designs, slopes))
        bent = float(nats[~is_linear].sum())
        return cls(tuple(sides), counted.astype(dtype), float(nats.sum()), bent, found)


def copula_terms(correlations: Any, u: Any, v: Any) -> tuple[Any, Any, Any]:
    """a, b and w such that the Gaussian copula's log-density is a + b + w · v, less a constant."""
    cross = correlations / (1 - correlations**2)
    own = -correlations * cross / 2
    return (u**2 * own).sum(axis=1), (v**2 * own).sum(axis=1), u * cross


@dataclass(frozen=True)
class _Design:
    """Centred features, the block of each, and what is left of them once some pairs are known."""

    features: np.ndarray
    mean: np.ndarray
    blocks: np.ndarray
    left: np.ndarray

    @classmethod
    def of(cls, blocks: list[np.ndarray]) -> Self:
        features = np.hstack(blocks)
        owners = np.repeat(np.arange(len(blocks)), [block.shape[1] for block in blocks])
        centred = features - features.mean(axis=0)
        return cls(centred, features.mean(axis=0), owners, centred)

    def without(self, variates: np.ndarray) -> "_Design":
        z = variates / (variates.std(axis=0) + 1e-12)
        curves = np.exp(-(((z[..., None] - np.linspace(-3, 3, 10)) / 0.9) ** 2)).reshape(len(z), -1)
        # Products of correlated variates are correlated too, and would pass for a new pair.
        degree = 2 + np.searchsorted(ROWS_FOR_A_DEGREE, len(z))
        powers = [(i, j) for i in range(1, degree) for j in range(1, degree + 1 - i)]
        products = [a**i * b**j for a, b in combinations(z.T, 2) for i, j in powers]
        known = np.column_stack([np.ones(len(z)), z, z**2, curves, *products])
        known = known @ inverse_root(known.T @ known, 1e-6)
        left = self.features - known @ (known.T @ self.features)
        return _Design(self.features, self.mean, self.blocks, left)


def _curved_pair(designs: list[_Design], is_held: np.ndarray) -> list[np.ndarray] | None:
    """The next pair's slopes, or None if held-out rows do not bear it out."""
    if any(np.ptp(design.left[~is_held], axis=0).max() < 1e-5 for design in designs):
        return None  # a constant side has no function to correlate
    owners = [design.blocks for design in designs]
    gram = _gram(designs, ~is_held)
    slopes = _alternate(gram, owners, int(np.sum(~is_held)), None)
    u, v = (design.left[is_held] @ own for design, own in zip(designs, slopes, strict=True))
    if u @ v <= CLEAR * np.sqrt(np.sum((u * v) ** 2)):
        return None
    return _alternate(gram + _gram(designs, is_held), owners, len(is_held), slopes)


def _gram(designs: list[_Design], rows: np.ndarray) -> np.ndarray:
    """A function pays for all of its variance, and gains only by what earlier pairs have left."""
    x, y = (design.features[rows] for design in designs)
    cross = designs[0].left[rows].T @ designs[1].left[rows]
    return np.block([[x.T @ x, cross], [cross.T, y.T @ y]])


def _alternate(
    gram: np.ndarray, owners: list[np.ndarray], rows: int, start: list[np.ndarray] | None
) -> list[np.ndarray]:
    """Regress each side's function on the other's features, in turn."""
    spans = slice(len(owners[0])), slice(len(owners[0]), None)
    own, cross = [gram[s, s] for s in spans], gram[spans[0], spans[1]]
    # A block starts with the penalty that leaves it a few degrees of freedom.
    sizes = [np.bincount(o, np.diag(g)) + 1e-6 for o, g in zip(owners, own, strict=True)]
    penalties = [size / np.sqrt(rows) for size in sizes]
    if start is None:
        roots = [inverse_root(own[i] + np.diag(penalties[i][owners[i]]), 0) for i in (0, 1)]
        left, _, right = np.linalg.svd(roots[0].T @ cross @ roots[1], full_matrices=False)
        start = [roots[0] @ left[:, 0], roots[1] @ right[0]]
    slopes = list(start)
    for _ in range(ROUNDS):
        for side, toward in enumerate([cross, cross.T]):
            other, blocks = slopes[1 - side], owners[side]
            target = toward @ other / np.sqrt(other @ own[1 - side] @ other / rows + 1e-30)
            inverse = linalg.inv(own[side] + np.diag(penalties[side][blocks]))
            slopes[side] = fitted = inverse @ target
            freedom = np.bincount(blocks, 1 - penalties[side][blocks] * np.diag(inverse))
            squares = rows - 2 * fitted @ target + fitted @ own[side] @ fitted
            noise = max(squares, 1e-4 * rows) / max(rows - freedom.sum(), 1)
            wanted = noise * freedom / (np.bincount(blocks, fitted**2) + 1e-30)  # MacKay's update
            penalties[side] = np.clip(wanted, 1e-7 * sizes[side], 1e3 * sizes[side])
    return [s / np.sqrt(s @ g @ s / rows + 1e-30) for s, g in zip(slopes, own, strict=True)]


def _linear_pairs(designs: list[_Design]) -> list[np.ndarray]:
    """Those whose correlation stands clear of the largest that chance gives."""
    x, y = (design.left[:, design.blocks == 0] for design in designs)
    roots = [inverse_root(each.T @ each, 1e-3 * len(each)) for each in (x, y)]
    left, correlations, right = np.linalg.svd(roots[0].T @ x.T @ y @ roots[1], full_matrices=False)
    is_clear = correlations > (np.sqrt(x.shape[1]) + np.sqrt(y.shape[1]) + 1.5) / np.sqrt(len(x))
    return [roots[0] @ left[:, is_clear], roots[1] @ right[is_clear].T]


def _uncorrelated(features: np.ndarray, slopes: np.ndarray) -> np.ndarray:
    values = features @ slopes
    root = np.linalg.cholesky(values.T @ values + 1e-6 * np.eye(slopes.shape[1]))
    return linalg.solve_triangular(root, slopes.T, lower=True).T


def _is_linear(design: _Design, slopes: np.ndarray) -> np.ndarray:
    values, lines = design.features @ slopes, design.features[:, design.blocks == 0]
    lines = lines @ inverse_root(lines.T @ lines, 1e-6)
    share = min(LINEAR_SHARE, 1 - STRAY_ROWS / len(values))
    return np.sum((lines.T @ values) ** 2, axis=0) >= share * np.sum(values**2, axis=0)
