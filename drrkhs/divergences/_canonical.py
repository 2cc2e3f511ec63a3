"""Pairs of functions u(x) and v(y) that are as correlated as can be.

Each is found by alternating regressions (Breiman and Friedman, 1985), in which the marginal
likelihood sets a penalty for each block of the basis. Later pairs are uncorrelated with all curves
of earlier ones. The basis sees only ranks, so no monotone change of a column matters.
"""

from dataclasses import dataclass
from itertools import combinations
from typing import Any, Self

import equinox as eqx
import numpy as np

from drrkhs._features import (
    Marginal,
    RadialFeatures,
    bumps,
    flat,
    inverse_factor,
    inverse_root,
    powers,
    products,
    spread_out,
)
from drrkhs._stats import evidence_step, shuffled_ranks
from drrkhs._util import Module, Numbers, matmul, namespace, one_blas_thread
from drrkhs.divergences._paired import Paired

KNOTS = 65
FARTHEST = 5.0  # as a normal score
CURVE_FEATURES = 160  # in all columns together, at 4 to 24 for each
CENTERS = 128
RADII = np.linspace(-2.5, 2.5, 6)
CURVED_PAIRS = 3  # the others are linear in the normal scores
ROUNDS = 8
CLEAR = 3.0  # standard errors of a correlation on held-out rows
LINEAR_SHARE = 0.95
STRAY_ROWS = 30  # noise alone bends a line by this over the rows
HIGHEST = 0.9995
ROWS_FOR_A_DEGREE = 100, 300, 1000, 3000


class Basis(Module):
    """Slopes; a curve of each column; curves of the distance from the centre; and a surface."""

    marginal: Marginal
    whitening: Numbers
    radius: Marginal
    surface: RadialFeatures

    @classmethod
    def of(cls, x: np.ndarray) -> Self:
        marginal = Marginal.of(x, KNOTS)
        z = _scores(marginal, x).astype(float)
        whitening = inverse_root(z.T @ z / len(z), 0.01)
        radius = Marginal.of(_radii(z, z @ whitening).astype(x.dtype), KNOTS)
        surface = RadialFeatures.of(
            spread_out(z @ whitening, CENTERS), 2 / x.shape[1] ** 0.5, x.dtype
        )
        return cls(marginal, whitening.astype(x.dtype), radius, surface)

    def blocks(self, x: Any) -> list[Any]:
        z = _scores(self.marginal, x)
        at = np.linspace(-3, 3, np.clip(CURVE_FEATURES // x.shape[1], 4, 24))
        curves = flat(bumps(z.T, at, 2**0.5))
        if x.shape[1] == 1:
            return [z, curves]
        white = matmul(z, self.whitening)
        radii = _scores(self.radius, _radii(z, white))
        rings = namespace(z).hstack([radii, flat(bumps(radii.T, RADII, 2**0.5))])
        return [z, curves, rings, self.surface(white)]


def _scores(marginal: Marginal, x: Any) -> Any:
    return marginal(x).clip(-FARTHEST, FARTHEST)


def _radii(z: Any, white: Any) -> Any:
    """Ranks shorten heavy tails, so a higher power can be nearer to the radius that matters."""
    return namespace(z).stack([(white**2).sum(axis=1), (z**6).sum(axis=1)], axis=1)


class Variates(Module):
    """One side's functions, as normal scores."""

    basis: Basis
    slopes: Numbers
    marginal: Marginal

    def __call__(self, x: Any) -> Any:
        blocks = self.basis.blocks(x)
        return _scores(self.marginal, matmul(namespace(blocks).hstack(blocks), self.slopes))


class Canonical(Module):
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
    curved: int = eqx.field(static=True)

    @classmethod
    @one_blas_thread()
    def of(cls, rows: Paired, seed: int) -> Self:
        bases = list(map(Basis.of, rows.sides))
        designs = list(map(_Design.of, bases, rows.sides))
        widths = [side.shape[1] for side in rows.sides]
        is_held = shuffled_ranks(rows.clusters, seed) % 4 == 0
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

        dtype = rows.sides[0].dtype
        sides = list(map(_variates, bases, designs, slopes))
        u, v = (each(x).astype(float) for each, x in zip(sides, rows.sides, strict=True))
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
    def of(cls, basis: Basis, x: np.ndarray) -> Self:
        blocks = basis.blocks(x)
        features = np.hstack(blocks, dtype=float)
        owners = np.repeat(np.arange(len(blocks)), [block.shape[1] for block in blocks])
        centred = features - features.mean(axis=0)
        return cls(centred, features.mean(axis=0), owners, centred)

    def without(self, variates: np.ndarray) -> "_Design":
        z = variates / (variates.std(axis=0) + 1e-12)
        curves = flat(bumps(z.T, np.linspace(-3, 3, 10), 1.35))
        # Products of correlated variates are correlated too, and would pass for a new pair.
        degree = 2 + int(np.searchsorted(ROWS_FOR_A_DEGREE, len(z)))
        is_low = np.add.outer(*[np.arange(1, degree)] * 2) <= degree
        mixed = [products(a, b)[is_low].T for a, b in combinations(powers(z.T, degree - 1), 2)]
        known = np.column_stack([np.ones(len(z)), z, z**2, curves, *mixed])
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
    own = [gram[s, s] for s in spans]
    cross = gram[spans[0], spans[1]]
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
            other = slopes[1 - side]
            target = toward @ other / np.sqrt(other @ own[1 - side] @ other / rows + 1e-30)
            slopes[side], wanted = evidence_step(
                own[side], target, rows, owners[side], penalties[side]
            )
            penalties[side] = np.clip(wanted, 1e-7 * sizes[side], 1e3 * sizes[side])
    return [s / np.sqrt(s @ g @ s / rows + 1e-30) for s, g in zip(slopes, own, strict=True)]


def _linear_pairs(designs: list[_Design]) -> list[np.ndarray]:
    """Those whose correlation stands clear of the largest that chance gives."""
    x, y = (design.left[:, design.blocks == 0] for design in designs)
    roots = [inverse_root(each.T @ each, 1e-3 * len(each)) for each in (x, y)]
    left, correlations, right = np.linalg.svd(roots[0].T @ x.T @ y @ roots[1], full_matrices=False)
    is_clear = correlations > (np.sqrt(x.shape[1]) + np.sqrt(y.shape[1]) + 1.5) / np.sqrt(len(x))
    return [roots[0] @ left[:, is_clear], roots[1] @ right[is_clear].T]


def _variates(basis: Basis, design: _Design, slopes: np.ndarray) -> Variates:
    """Each is made uncorrelated with those before it."""
    values = design.features @ slopes
    slopes = slopes @ inverse_factor(values.T @ values + 1e-6 * np.eye(slopes.shape[1]), 0)[0].T
    dtype = basis.whitening.dtype
    raw = ((design.features + design.mean) @ slopes).astype(dtype)
    return Variates(basis, slopes.astype(dtype), Marginal.of(raw, KNOTS))


def _is_linear(design: _Design, slopes: np.ndarray) -> np.ndarray:
    values = design.features @ slopes
    lines = design.features[:, design.blocks == 0]
    lines = lines @ inverse_root(lines.T @ lines, 1e-6)
    share = min(LINEAR_SHARE, 1 - STRAY_ROWS / len(values))
    return np.sum((lines.T @ values) ** 2, axis=0) >= share * np.sum(values**2, axis=0)
