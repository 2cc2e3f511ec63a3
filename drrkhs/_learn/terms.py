"""The terms that a table's kernel sums, each with its gradient, which NumPy cannot derive."""

from typing import Any, NamedTuple, Self

import numpy as np

from drrkhs._util import Numbers, matmul, namespace

LINEAR, QUADRATIC, RADIAL = 1, 2, -2
FAINT = 0.3  # of the noise's variance: the most that a term's dropped features have in all


class Term(NamedTuple):
    """amplitude · base^power between two sets of features, as right × left.

    For the metric s, the base is Σ_j s_j z_j z′_j. That of a radial term is 1 + r²/4, with
    r² = Σ_j s_j (z_j − z′_j)², which makes it `radial_profile`. `rest` is one more summand of
    either sum, already made, which the metric's last scale multiplies.
    """

    power: int
    amplitude: Any
    metric: Numbers
    left: Numbers
    right: Numbers
    left_squares: Any = None
    rest: Any = None
    is_kept: Any = None

    def thinned(self, signals: Numbers) -> Self:
        """Without its faintest features, which the prior has switched off. For NumPy alone.

        `signals` holds each feature's variance times the rows' information.
        """
        sizes = self.amplitude * self.metric * signals
        order = np.argsort(sizes)
        is_kept = np.ones(len(order), bool)
        is_kept[order[np.cumsum(sizes[order]) < FAINT]] = False
        metric, left, right = (each[is_kept] for each in (self.metric, self.left, self.right))
        squares = self.left_squares[is_kept] if self.power == RADIAL else None
        return type(self)(self.power, self.amplitude, metric, left, right, squares, None, is_kept)

    def at_rows(self) -> tuple[Any, Any]:
        """Its values; and base^(power − 1), from which its gradient follows."""
        if not len(self.left):
            return self.amplitude * (self.power == RADIAL), 1.0
        metric = self.metric / 4 if self.power == RADIAL else self.metric
        scales = metric[: len(self.left)]
        base = matmul((-2 if self.power == RADIAL else 1) * scales * self.right.T, self.left)
        if self.rest is not None:
            base += metric[-1] * self.rest
        if self.power == LINEAR:
            return self.amplitude * base, 1.0
        if self.power == QUADRATIC:
            return self.amplitude * base**2, base
        base += matmul(scales, self.left_squares)
        base += 1 + matmul(scales, self.right**2)[:, None]
        inverse = 1 / base
        profile = inverse**2
        return self.amplitude * profile, profile * inverse

    def gradient(self, weights: Any) -> tuple[Any, Any]:
        """That of Σ G · values in the amplitude and the metric, from G · base^(power − 1)."""
        xp = namespace(weights)
        slopes = xp.sum(self.right * matmul(self.left, weights.T), axis=1)  # of Σ weights · base
        level = 0
        if self.power == RADIAL:
            on_left, on_right = margins(weights)
            slopes = matmul(self.left_squares, on_left) - 2 * slopes
            slopes += matmul(self.right**2, on_right)
            level = xp.sum(on_right)
        if self.rest is not None:
            slopes = xp.append(slopes, xp.sum(margins(weights * self.rest)[1]))
        slopes = slopes / 4 if self.power == RADIAL else slopes
        of_amplitude = level + xp.sum(self.metric * slopes)
        if self.is_kept is not None:
            slopes = np.bincount(np.flatnonzero(self.is_kept), slopes, len(self.is_kept))
        return of_amplitude, self.amplitude * self.power * slopes.astype(weights.dtype)

    def feature_gradients(self, weights: Any) -> tuple[Any, Any]:
        """The same in the left and the right features, for a radial term."""
        on_left, on_right = margins(weights)
        factor = -self.amplitude * self.metric[:, None]
        left = self.left * on_left - matmul(self.right, weights)
        right = self.right * on_right - matmul(self.left, weights.T)
        return factor * left, factor * right


def margins(matrix: Any) -> tuple[Any, Any]:
    """The sums of its columns and of its rows, as products, which a CPU makes faster."""
    down, across = (namespace(matrix).ones(size, matrix.dtype) for size in matrix.shape)
    return matmul(down, matrix), matmul(matrix, across)
