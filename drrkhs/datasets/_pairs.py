"""Pairs of distributions whose density ratio is known."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, cast

import jax
import jax.numpy as jnp
import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from drrkhs._util import RandomKey, checks, float_dtype

Draws = tuple[np.ndarray, np.ndarray]
ERROR_LOG_CLIP = np.log(1000.0)


@dataclass(frozen=True)
class Pair:
    """Two distributions P and Q.

    Attributes:
        draw: `draw(rng, m, n)` gives m rows from P and n from Q.
        log_ratio: The true log dP/dQ, from shape (rows, columns) to (rows,).
    """

    draw: Callable[[np.random.Generator, int, int], Draws]
    log_ratio: Callable[[np.ndarray], np.ndarray]

    def sample(self, rows_p: int, rows_q: int | None = None, *, seed: int | RandomKey = 0) -> Draws:
        """`(x_p, x_q)`, each of shape (rows, columns). By default they are equally long.

        `seed` may be a JAX key, also a traced one, so that `vmap` can repeat an experiment.
        """
        m = checks.count("rows_p", rows_p)
        n = m if rows_q is None else checks.count("rows_q", rows_q)
        is_key = isinstance(seed, jax.Array) and jnp.issubdtype(seed.dtype, jax.dtypes.prng_key)
        if not (is_key or checks.is_traced(seed)):
            return self.draw(np.random.default_rng(cast(int, seed)), m, n)

        def on_host(words: np.ndarray) -> tuple[np.ndarray, ...]:
            drawn = self.draw(np.random.default_rng(np.asarray(words).tolist()), m, n)
            return tuple(np.asarray(x, dtype) for x in drawn)

        dtype = float_dtype()
        columns = self.draw(np.random.default_rng(0), 2, 2)[0].shape[1]
        shapes = tuple(jax.ShapeDtypeStruct((rows, columns), dtype) for rows in (m, n))
        words = jax.random.key_data(seed) if is_key else seed
        return jax.pure_callback(on_host, shapes, words, vmap_method="sequential")

    def ratio(self, x: np.ndarray) -> np.ndarray:
        """The true ratio dP/dQ."""
        return np.exp(self.log_ratio(x))

    def error(self, log_ratio: Callable[[np.ndarray], ArrayLike], *, rows: int = 4000) -> float:
        """The excess logistic risk of an estimate, on `rows` fresh points from each side.

        Both ratios are clipped to [1/1000, 1000], so that a few far points do not decide it.
        """
        x = np.concatenate(self.sample(rows, seed=2**40))
        return float(excess_logistic_risk(self.log_ratio(x), log_ratio(x)))


def excess_logistic_risk(truth: ArrayLike, estimate: ArrayLike) -> np.ndarray:
    """The mean KL divergence between the label's probabilities under two log-ratios."""
    true, fitted = (
        np.clip(np.asarray(values, float), -ERROR_LOG_CLIP, ERROR_LOG_CLIP)
        for values in (truth, estimate)
    )
    terms = (special.rel_entr(special.expit(s * true), special.expit(s * fitted)) for s in (1, -1))
    return np.mean(sum(terms), axis=-1)


def from_distributions(p: Any, q: Any) -> Pair:
    """A pair from frozen `scipy.stats` distributions, or lists of them for independent columns.

    Examples:
        >>> from scipy import stats
        >>> pair = dr.datasets.from_distributions(stats.gamma(3), stats.gamma(2))
    """
    return _from_mixtures([_Blocks(p)], [_Blocks(q)])


def gaussians(
    mean_p: ArrayLike, mean_q: ArrayLike = 0.0, *, cov_p: ArrayLike = 1.0, cov_q: ArrayLike = 1.0
) -> Pair:
    """Two normal distributions. A covariance is a variance, one for each column, or a matrix.

    Examples:
        >>> x_p, x_q = dr.datasets.gaussians([1, 0], cov_p=0.5).sample(200)
    """
    from scipy import stats  # slow to import

    covs = [np.asarray(cov, float) for cov in (cov_p, cov_q)]
    zeros = np.zeros(np.broadcast_shapes((1,), *(cov.shape[:1] for cov in covs)))
    means = np.broadcast_arrays(mean_p, mean_q, zeros)[:2]
    return from_distributions(*map(stats.multivariate_normal, means, covs))


def mixtures(parts_p: Sequence[Any], parts_q: Sequence[Any]) -> Pair:
    """Two equal-weight mixtures. Each part is an argument of `from_distributions`.

    Examples:
        >>> from scipy import stats
        >>> pair = dr.datasets.mixtures([stats.norm(-1), stats.norm(1)], [stats.norm(0, 2)])
    """
    return _from_mixtures(list(map(_Blocks, parts_p)), list(map(_Blocks, parts_q)))


def split(table: ArrayLike, log_odds: Callable[[np.ndarray], np.ndarray]) -> Pair:
    """A known ratio on real data: each row goes to P with the odds exp(log_odds(x)), or else to Q.

    No row is drawn twice, so a sample can be only as long as its side of the split.

    Examples:
        >>> pair = dr.datasets.split(dr.datasets.rand_hie()["disea"], lambda x: x[:, 0] / 9 - 1)
    """
    x = np.asarray(checks.matrix("table", table), float)
    checks.finite("table", x)
    chances = special.expit(log_odds(x))
    balance = special.logit(chances.mean())

    def draw(rng: np.random.Generator, m: int, n: int) -> Draws:
        to_p = rng.random(len(x)) < chances
        rows_p = np.flatnonzero(to_p)
        rows_q = np.flatnonzero(~to_p)
        if m > len(rows_p) or n > len(rows_q):
            raise ValueError(
                f"The split has {len(rows_p)} rows in P and {len(rows_q)} in Q, and {m} and {n} "
                "were asked for. Ask for fewer rows."
            )
        return x[rng.choice(rows_p, m, replace=False)], x[rng.choice(rows_q, n, replace=False)]

    return Pair(draw, lambda at: log_odds(np.asarray(checks.points("x", at, x.shape[1]))) - balance)


class _Blocks:
    """Independent blocks of columns, each with its SciPy distribution."""

    def __init__(self, blocks: Any) -> None:
        self.blocks = blocks if isinstance(blocks, Sequence) else [blocks]
        self.edges = np.cumsum([getattr(block, "dim", 1) for block in self.blocks])

    def draw(self, rng: np.random.Generator, rows: int) -> np.ndarray:
        return np.hstack(
            [np.reshape(b.rvs(rows, random_state=rng), (rows, -1)) for b in self.blocks]
        )

    def log_density(self, x: np.ndarray) -> np.ndarray:
        parts = zip(self.blocks, np.split(x, self.edges[:-1], axis=1), strict=True)
        return np.sum([np.reshape(block.logpdf(part), len(x)) for block, part in parts], axis=0)


def _from_mixtures(p: list[_Blocks], q: list[_Blocks]) -> Pair:
    widths = sorted({int(part.edges[-1]) for part in p + q})
    if len(widths) != 1 or not (p and q):
        raise ValueError(f"The distributions have {widths} columns. Give P and Q the same number.")

    def draw(parts: list[_Blocks], rng: np.random.Generator, rows: int) -> np.ndarray:
        chosen = rng.integers(len(parts), size=rows)
        return np.stack([part.draw(rng, rows) for part in parts])[chosen, np.arange(rows)]

    def log_density(parts: list[_Blocks], x: np.ndarray) -> np.ndarray:
        x = np.asarray(checks.points("x", x, widths[0]), float)
        return np.logaddexp.reduce([part.log_density(x) for part in parts]) - np.log(len(parts))

    return Pair(
        lambda rng, m, n: (draw(p, rng, m), draw(q, rng, n)),
        lambda x: log_density(p, x) - log_density(q, x),
    )
