"""P-values from the scores of rows that the fit has not seen. All are pure functions."""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.scipy.linalg import block_diag
from jax.typing import ArrayLike

from drrkhs._stats import Contrast, monte_carlo_pvalue, normalized, permuted_sums
from drrkhs._util import (
    Numbers,
    PerRow,
    PerRowLike,
    RandomKey,
    Scalar,
    Weighted,
    as_key,
    checks,
    float_dtype,
    jit,
    matmul,
    nan_unless,
    segment_sum,
    weighted,
    weighted_samples,
)

TIE = 1e-4  # of the scores' spread: rounding can part equal points' scores by this much


def rank_pvalue(
    scores: PerRowLike,
    scores_q: PerRowLike,
    *,
    weights_q: PerRowLike | None = None,
    key: RandomKey | None = None,
) -> PerRow:
    """For each of `scores`, (1 + #{scores_q ≥ score})/(n + 1): small if it is too high for Q.

    Args:
        scores: The scores to test.
        scores_q: The scores of n rows from Q.
        weights_q: Their survey weights. With them the level is asymptotic.
        key: Breaks ties at random, which makes the p-value exactly uniform under Q. Without it
            ties count against rejection.

    Examples:
        >>> dr.hypothesis.rank_pvalue([2.5, 9.0], [1.0, 2.0, 3.0]).tolist()
        [0.5, 0.25]
    """
    reference = weighted("scores_q", scores_q, "weights_q", weights_q)
    values, tested = _centred(reference.values, checks.real_array("scores", scores))
    return _ranked(tested, values, reference.weights, key)


def _centred(reference: Numbers, *others: Numbers) -> tuple[Numbers, ...]:
    """Scores on the host lose their origin and unit there, before float32 can lose their detail."""
    if not all(isinstance(each, np.ndarray) for each in (reference, *others)):
        return reference, *others
    finite = reference[np.isfinite(reference)]
    origin = np.partition(finite, len(finite) // 2)[len(finite) // 2] if len(finite) else 0
    dtype = np.result_type(reference, *others, np.float32)
    moved = [np.subtract(each, origin, dtype=dtype) for each in (reference, *others)]
    unit = checks.scale_of(np.abs(moved[0]))
    return tuple(each / unit for each in moved)


@jit
def _ranked(
    scores: Array, reference: PerRow, weights: PerRow | None, key: RandomKey | None
) -> Array:
    """A new point counts as a row of typical weight, Σw²/Σw."""
    reference = reference.astype(float_dtype(scores, reference))
    shares = normalized(weights, reference)
    present = jnp.where(shares == 0, jnp.nan, reference)
    slack = TIE * jnp.nanmedian(jnp.abs(present - jnp.nanmedian(present)))
    reference = jnp.where(shares == 0, -jnp.inf, reference)
    order = jnp.argsort(reference)
    counts = shares / jnp.max(shares)  # whole numbers, and so exact, if the weights are equal
    from_here = jnp.append(lax.cumsum(counts[order], reverse=True), 0)
    at_least = from_here[jnp.searchsorted(reference[order], scores - slack, side="left")]
    above = from_here[jnp.searchsorted(reference[order], scores + slack, side="right")]
    own = jnp.sum(counts**2) / jnp.sum(counts)
    part = 1 if key is None else 1 - jax.random.uniform(key, jnp.shape(scores), reference.dtype)
    pvalues = (above + part * (at_least - above + own)) / (from_here[0] + own)
    return nan_unless(jnp.isfinite(scores) & ~jnp.any(jnp.isnan(reference)), pvalues)


def permutation_pvalue(
    scores_p: PerRowLike,
    scores_q: PerRowLike,
    *,
    resamples: int = 999,
    key: RandomKey | None = None,
) -> Scalar:
    """The exact p-value of "the scores of P are no higher on average", by permuting labels.

    Examples:
        >>> pvalue = dr.hypothesis.permutation_pvalue([2, 3, 4], [0, 1, 2])
    """
    both = _centred(weighted("scores_p", scores_p).values, weighted("scores_q", scores_q).values)
    return _permuted(*both, as_key(key), resamples=checks.count("resamples", resamples))


@partial(jit, static_argnames=["resamples"])
def _permuted(on_p: PerRow, on_q: PerRow, key: RandomKey, *, resamples: int) -> Scalar:
    scores = jnp.concatenate([on_p, on_q]).astype(float_dtype(on_p, on_q))
    scores -= scores.mean()
    spread = jnp.sqrt(jnp.mean(scores**2) * min(len(on_p), len(on_q)))
    observed = jnp.sum(scores[: len(on_p)]) - 10 * TIE * spread
    return monte_carlo_pvalue(observed, permuted_sums(scores, len(on_p), key, resamples))


def bootstrap_pvalue(
    scores_p: PerRowLike,
    scores_q: PerRowLike,
    *,
    weights_p: PerRowLike | None = None,
    weights_q: PerRowLike | None = None,
    groups_p: Any = None,
    groups_q: Any = None,
    resamples: int = 999,
    key: RandomKey | None = None,
) -> Scalar:
    """The same for rows with weights or in groups: a multiplier bootstrap, which is asymptotic.

    Examples:
        >>> pvalue = dr.hypothesis.bootstrap_pvalue([2, 3, 4], [0, 1, 2], weights_q=[1, 2, 1])
    """
    p, q = weighted_samples(
        {"scores_p": scores_p, "weights_p": weights_p, "groups_p": groups_p},
        {"scores_q": scores_q, "weights_q": weights_q, "groups_q": groups_q},
        signed=True,
    )
    both = (
        Weighted(v, *side[1:]) for v, side in zip(_centred(p.values, q.values), (p, q), strict=True)
    )
    return _bootstrapped(*both, as_key(key), resamples=checks.count("resamples", resamples))


@partial(jit, static_argnames=["resamples"])
def _bootstrapped(p: Weighted, q: Weighted, key: RandomKey, *, resamples: int) -> Scalar:
    """See `Contrast` for the two kinds of draw."""
    scores = jnp.concatenate([p.values, q.values]).astype(float_dtype(p.values, q.values))
    shares = block_diag(*(normalized(s.weights, scores[: len(s.values)]) for s in (p, q)))
    clusters = jnp.arange(len(scores)) if p.clusters is None else jnp.r_[p.clusters, q.clusters]
    is_present = shares.sum(axis=0) != 0
    scores = jnp.where(is_present, scores - jnp.mean(scores, where=is_present), 0)
    contrast = Contrast.of(shares, clusters, scores[:, None] / (jnp.max(jnp.abs(scores)) + 1e-30))
    scores -= jnp.sum(contrast.common * scores)

    is_weighted = jnp.any((shares != 0) & (shares < shares.max(axis=1, keepdims=True)))
    flipped = segment_sum(contrast.flipped * scores, clusters, len(scores))
    terms = jnp.stack([flipped, jnp.where(is_weighted, contrast.pooled * scores, flipped)])
    draws = lax.map(
        lambda key: matmul(terms, jax.random.rademacher(key, scores.shape, scores.dtype)),
        jax.random.split(key, resamples),
    )
    observed = jnp.sum(contrast.signed * scores) - 10 * TIE * jnp.linalg.norm(flipped)
    return monte_carlo_pvalue(observed, draws.T)


def unrounded(pvalues: ArrayLike, draws: int) -> np.ndarray:
    """Shares of `draws` + 1, without float32's rounding, which puts 0.05 above the level 0.05."""
    return np.round(np.asarray(pvalues, float) * (draws + 1)) / (draws + 1)
