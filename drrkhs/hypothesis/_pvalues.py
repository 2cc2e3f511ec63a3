"""P-values from the scores of rows that the fit has not seen. All are pure functions."""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.scipy.linalg import block_diag
from jax.typing import ArrayLike

from drrkhs._util import (
    Contrast,
    as_key,
    checks,
    compiled,
    float_dtype,
    group_codes,
    nan_unless,
    normalized,
    same_order,
    varying,
)
from drrkhs._util.shapes import Numbers, PerRow, PerRowLike, RandomKey, Scalar, ScalarLike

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
    reference, weights = checks.weighted("scores_q", scores_q, "weights_q", weights_q)
    reference, scores = _centred(reference, checks.real_array("scores", scores))
    return ranked(scores, reference, weights, key)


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


@compiled
def ranked(
    scores: PerRow,
    reference: PerRow,
    weights: PerRow | None,
    key: RandomKey | None,
    rounding: ArrayLike = 0.0,
    design_effect: ScalarLike = 1.0,
) -> Array:
    """Scores within `rounding` are tied. A new point counts as `design_effect` typical rows."""
    dtype = float_dtype(scores, reference)
    shares = normalized(weights, len(reference), dtype)
    reference = jnp.where(shares == 0, -jnp.inf, reference.astype(dtype))
    order = jnp.argsort(reference)
    counts = shares / jnp.max(shares)  # whole numbers, and so exact, if the weights are equal
    from_here = jnp.append(lax.cumsum(counts[order], reverse=True), 0)
    typical = jnp.nanmedian(jnp.where(shares == 0, jnp.nan, reference))
    slack = TIE * jnp.nanmedian(jnp.where(shares == 0, jnp.nan, jnp.abs(reference - typical)))
    slack += rounding
    at_least = from_here[jnp.searchsorted(reference[order], scores - slack, side="left")]
    above = from_here[jnp.searchsorted(reference[order], scores + slack, side="right")]
    own = design_effect * jnp.sum(counts**2) / jnp.sum(counts)
    part = 1 if key is None else 1 - jax.random.uniform(key, jnp.shape(scores), dtype)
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
    scores_p, _ = checks.weighted("scores_p", scores_p, "", None)
    scores_q, _ = checks.weighted("scores_q", scores_q, "", None)
    scores = jnp.concatenate([jnp.asarray(each) for each in _centred(scores_p, scores_q)])
    resamples = checks.count("resamples", resamples)
    return permuted(scores, len(scores_p), len(scores), as_key(key), resamples=resamples)


@partial(compiled, static_argnames=["resamples"])
def permuted(
    scores: PerRow, rows_p: Array, rows: Array, key: RandomKey, *, resamples: int
) -> Scalar:
    """The first `rows_p` scores are from P, and those from `rows` on are padding."""
    places = jnp.arange(len(scores))
    scores = scores.astype(float_dtype(scores))
    scores = jnp.where(places < rows, scores - jnp.mean(scores, where=places < rows), 0)

    # Each row joins P with the chance that the places left give it: a permutation with no sort.
    def deal(place: Array, state: tuple[Array, Array]) -> tuple[Array, Array]:
        totals, vacancies = state
        draws = jax.random.uniform(jax.random.fold_in(key, place), (resamples,), jnp.float32)
        joins = draws * (rows - place) < vacancies
        return totals + joins * scores[place], vacancies - joins

    start = jnp.zeros(resamples, scores.dtype), jnp.full(resamples, rows_p)
    totals = lax.fori_loop(0, rows, deal, varying(start, scores))[0]
    spread = jnp.sqrt(jnp.sum(scores**2) * jnp.minimum(rows_p, rows - rows_p) / rows)
    return _pvalue(totals, jnp.sum(scores, where=places < rows_p) - 10 * TIE * spread)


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
    same_order(scores_p=scores_p, weights_p=weights_p, groups_p=groups_p)
    same_order(scores_q=scores_q, weights_q=weights_q, groups_q=groups_q)
    scores_p, weights_p = checks.weighted("scores_p", scores_p, "weights_p", weights_p)
    scores_q, weights_q = checks.weighted("scores_q", scores_q, "weights_q", weights_q)
    scores_p, scores_q = _centred(scores_p, scores_q)
    codes_p, codes_q = group_codes(
        ("groups_p", groups_p, len(scores_p), weights_p),
        ("groups_q", groups_q, len(scores_q), weights_q),
    )
    return multiplied(
        (scores_p, weights_p, codes_p), (scores_q, weights_q, codes_q), as_key(key),
        weights_p is not None or weights_q is not None,
        resamples=checks.count("resamples", resamples),
    )  # fmt: skip


@partial(compiled, static_argnames=["resamples"])
def multiplied(p: tuple, q: tuple, key: RandomKey, is_weighted: bool, *, resamples: int) -> Array:
    """Each sample is (scores, weights, codes of groups). See `Contrast` for the two noises."""
    dtype, rows = float_dtype(p[0], q[0]), len(p[0]) + len(q[0])
    shares = block_diag(*(normalized(weights, len(scores), dtype) for scores, weights, _ in (p, q)))
    groups = jnp.arange(rows) if p[2] is None else jnp.concatenate([p[2], q[2]])
    is_present = shares.sum(axis=0) != 0
    scores = jnp.concatenate([p[0], q[0]]).astype(dtype)
    scores = jnp.where(is_present, scores - jnp.mean(scores, where=is_present), 0)
    contrast = Contrast.of(shares, groups, scores[:, None] / (jnp.max(jnp.abs(scores)) + 1e-30))
    scores -= jnp.sum(contrast.common * scores)
    terms = jax.ops.segment_sum(contrast.flipped * scores, groups, rows)

    def flipped(key: RandomKey) -> Array:
        return jnp.sum(jax.random.rademacher(key, terms.shape, dtype) * terms)

    spread = jnp.linalg.norm(terms)
    least = is_weighted * jnp.linalg.norm(contrast.pooled * scores)
    totals = lax.map(flipped, jax.random.split(key, resamples))
    totals *= jnp.maximum(least / jnp.where(spread > 0, spread, 1), 1)
    return _pvalue(totals, jnp.sum(contrast.signed * scores) - 10 * TIE * spread)


def unrounded(pvalues: ArrayLike, draws: int) -> np.ndarray:
    """Shares of `draws` + 1, without float32's rounding, which puts 0.05 above the level 0.05."""
    return np.round(np.asarray(pvalues, float) * (draws + 1)) / (draws + 1)


def _pvalue(resampled: Array, observed: Scalar) -> Scalar:
    pvalue = (1 + jnp.sum(resampled >= observed, dtype=observed.dtype)) / (1 + len(resampled))
    return nan_unless(jnp.isfinite(observed), pvalue)
