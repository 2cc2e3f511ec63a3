"""Problems on [0, 1] whose source exponent r and capacity exponent α are known."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from drrkhs._util import Module, PointsLike, RandomKey, checks
from drrkhs.kernels import PeriodicSpline
from drrkhs.losses import Loss, as_loss

CELLS = 2**13  # functions are held on this grid, and have every frequency that it can show
LOG_RANGE = 2.0  # the score moves as far as it must to reach the ratio exp(−2)


class Periodic(Module):
    """The result of `periodic`. It is a pytree, and its methods work under `jit` and `vmap`.

    Attributes:
        kernel: The kernel for which `r` and `alpha` hold.
        loss: The loss for which they hold.
        r: The source exponent.
        alpha: The capacity exponent.
    """

    kernel: PeriodicSpline
    loss: Loss
    r: float
    alpha: float
    _scores: Array  # at the points i/CELLS
    _masses: Array  # of P and of Q, in the cell around each of them

    def sample(
        self, rows_p: int, rows_q: int | None = None, *, seed: int | Array = 0
    ) -> tuple[Array, Array]:
        """`(x_p, x_q)`, each of shape (rows, 1). `seed` may be a key, and may be traced."""
        m = checks.count("rows_p", rows_p)
        n = m if rows_q is None else checks.count("rows_q", rows_q)
        is_key = isinstance(seed, Array) and jnp.issubdtype(seed.dtype, jax.dtypes.prng_key)
        key_p, key_q = jax.random.split(seed if is_key else jax.random.key(seed))

        def draw(key: RandomKey, rows: int, masses: Array) -> Array:
            totals = jnp.cumulative_sum(masses, include_initial=True)
            levels = totals[-1] * jax.random.uniform(key, (rows, 1), totals.dtype)
            return jnp.interp(levels, totals, (jnp.arange(CELLS + 1) - 0.5) / CELLS) % 1

        return draw(key_p, m, self._masses[0]), draw(key_q, n, self._masses[1])

    def score(self, x: PointsLike) -> Array:
        """The true score f*, of which the loss's link makes the ratio."""
        points = checks.points("x", x, 1)[:, 0]
        return jnp.interp(points, jnp.arange(CELLS) / CELLS, self._scores, period=1)

    def ratio(self, x: PointsLike) -> Array:
        """The true ratio dP/dQ."""
        return self.loss.link(self.score(x))

    def log_ratio(self, x: PointsLike) -> Array:
        """Its logarithm."""
        return jnp.log(self.ratio(x))

    def divergence(self, score: Callable[[Array], Array]) -> Array:
        """The Bregman divergence 2 (R(f) − R*) of a score, such as `model.score`, by quadrature."""
        fitted = score(jnp.arange(CELLS)[:, None] / CELLS)
        labels = jnp.array([[1.0], [-1.0]])
        return jnp.sum(self._masses * (self.loss(labels, fitted) - self.loss(labels, self._scores)))


def periodic(r: float, *, order: int = 1, loss: Loss | None = None) -> Periodic:
    """A pair on [0, 1] with source exponent `r` for `loss` and the kernel `PeriodicSpline(order)`.

    The true score is a constant plus Σ_j j^(−α(r + ½) − ½) cos(2πjx), scaled, with α = 2 · order.
    Q is chosen so that the loss's curvature at that score is uniform over x. The Hessian then has
    the kernel's own eigenfunctions, so the source condition holds for every exponent below `r`
    and none above, whatever the loss. The one approximation is that the series ends at j = 4095.

    Examples:
        >>> x_p, x_q = dr.datasets.periodic(0.5).sample(200)
    """
    from scipy.optimize import newton  # slow to import

    r = checks.positive("r", r, or_zero=True)
    kernel = PeriodicSpline(order)
    loss = as_loss(loss)
    alpha = 2.0 * kernel.order
    link = loss.link
    wave = np.fft.irfft(np.r_[0, np.arange(1, CELLS // 2) ** -(alpha * (r + 0.5) + 0.5), 0])
    neutral, lowest = link.inverse(jnp.array([1, np.exp(-LOG_RANGE)]))
    wave = jnp.asarray(wave / wave.max()) * (neutral - lowest)

    def masses(level: float) -> Array:
        scores = level + wave
        ratios = link(scores)
        of_q = 1 / (ratios * loss.curvature(1, scores) + loss.curvature(-1, scores))
        return jnp.stack([ratios * of_q, of_q]) / jnp.sum(of_q)

    level = newton(
        lambda at: float(masses(at)[0].sum()) - 1,
        float(neutral),
        x1=float(neutral) + 0.01,
        tol=1e-5,
    )
    return Periodic(kernel, loss, r, alpha, level + wave, masses(level))
