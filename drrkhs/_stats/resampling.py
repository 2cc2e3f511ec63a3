"""Tests by permutation and by the wild bootstrap, and p-values from their draws."""

from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jaxtyping import Float
from scipy import sparse

from drrkhs._stats.ridge import RidgePath
from drrkhs._stats.splits import shuffled_ranks
from drrkhs._stats.weights import kish_size, moments
from drrkhs._util import RandomKey, matmul, namespace, nan_unless, segment_sum, summing, varying

HEAVIEST_UNSEEN = 5.0  # times the heaviest row seen. Checked with benchmarks/false_alarms.py
MOST_BLOCKS = 8192  # of rows that get one label together
TAIL_DRAWS = 10  # to which an exponential tail is fitted


def monte_carlo_pvalue(observed: Any, resampled: Any) -> Any:
    """(1 + #{draws ≥ observed})/(1 + draws). Of several sets of draws, in rows, the largest."""
    dtype = float if namespace(observed, resampled) is np else resampled.dtype
    as_large = (resampled >= observed).sum(axis=-1, dtype=dtype).max()
    return nan_unless(abs(observed) < np.inf, (1 + as_large) / (1 + resampled.shape[-1]))


def tail_pvalue(observed: float, resampled: np.ndarray) -> float:
    """For a z-score beyond all draws, from their upper tail (Knijnenburg and others, 2009)."""
    tail = np.sort(resampled)[-TAIL_DRAWS - 1 :]
    decay = (observed - tail[0]) / (np.mean(tail[1:] - tail[0]) + 0.2)
    return min(1, TAIL_DRAWS * np.exp(-min(decay, 600))) / (1 + len(resampled))


def skew_corrected(sums: Any, variances: Any, third_moments: Any) -> Any:
    """Sums with a Poisson count's long tail, made about normal. Each row has its own moments.

    s/∛(1 + s κ₃/(2 κ₂²)) is close to the signed root of the Poisson deviance. Without it a rare
    feature would set the threshold for all the others.
    """
    xp = namespace(sums)
    excess = sums * (third_moments / (variances**2 + 1e-12)).astype(sums.dtype)[:, None]
    return sums / xp.cbrt(1 + xp.maximum(excess, -1) / 2)


def permuted_sums(values: Array, drawn: int, key: RandomKey, resamples: int) -> Array:
    """Sums of `drawn` of the values, taken without replacement, in a form that can be traced.

    Each row is taken with the chance that the places left give it (Fan, Muller and Rezucha, 1962).
    """

    def deal(state: tuple[Array, Array], row: Array) -> tuple[tuple[Array, Array], None]:
        totals, vacancies = state
        draws = jax.random.uniform(jax.random.fold_in(key, row), (resamples,), jnp.float32)
        joins = draws * (len(values) - row) < vacancies
        return (totals + joins * values[row], vacancies - joins), None

    start = jnp.zeros(resamples, values.dtype), jnp.full(resamples, drawn)
    return lax.scan(deal, varying(start, values), jnp.arange(len(values)))[0][0]


class Contrast(NamedTuple):
    """The difference of two weighted means, and its wild bootstrap (Wu, 1986) if P = Q.

    Each field has a factor for each row of both samples, to multiply its value less the common
    mean. With weights, a test takes the larger p-value of the two kinds of draw.

    Attributes:
        signed: Gives the difference of the means.
        common: Gives the common mean itself, from the values as they are.
        flipped: `signed`, enlarged by its cluster's leverage on the common mean. With a random sign
            for each cluster it gives a draw of the difference's noise.
        pooled: With a random sign for each row it gives another, in which any row might have come
            from either sample. A sample that happens to lack its heavy rows looks shifted and
            quiet at once, and only the other sample's rows show how much noise it should have.
    """

    signed: Any
    common: Any
    flipped: Any
    pooled: Any

    @classmethod
    def of(cls, shares: Float[Any, "2 rows"], clusters: Any, features: Any) -> Self:
        """`shares` sum to 1 over each sample's rows. The weights may depend on `features`."""
        xp = namespace(shares, clusters, features)
        masses = segment_sum(shares.T, clusters, len(clusters)).T
        sizes = xp.stack([kish_size(each) for each in masses])
        common, leverages = (matmul(sizes / sizes.sum(), each) for each in (shares, masses))
        signed = shares[0] - shares[1]
        flipped = signed / xp.sqrt(xp.maximum(1 - leverages[clusters], 0.25))
        expected = sum(_expected_shares(abs(each), features) for each in shares)
        return cls(signed, common, flipped, xp.sqrt(abs(common) * expected))


def _expected_shares(shares: Any, features: Any) -> Any:
    """The share that each row would have in this sample, by a ridge regression of the logarithm."""
    xp = namespace(shares, features)
    own = (shares > 0).astype(shares.dtype)
    penalty = moments(features, own)[1].sum() + 1e-6
    fit = RidgePath.of(features, xp.log(xp.where(shares > 0, shares, 1)), own, penalty[None])
    trend = xp.exp(xp.clip(fit(features)[:, 0], -60, 30))
    trend *= xp.sum(shares**2) / xp.sum(shares * trend)
    return xp.minimum(trend, xp.minimum(HEAVIEST_UNSEEN * shares.max(), 1))


@dataclass(frozen=True)
class Resamples:
    """The true labelling, then one or two sets of `count` more, for many features on the host.

    A statistic that is linear in the labels then takes one matrix product for all of them.

    Attributes:
        parts: Each sums rows into blocks, and has the blocks' labels in each labelling.
        common: The rows' shares in the mean that is taken out; None for permutations.
        skew: The third moment of a label. The first is 0, and the second 1.
        is_plain: Whether they are permutations of independent rows.
    """

    parts: list[tuple[sparse.csr_array, np.ndarray]]
    count: int
    common: np.ndarray | None = None
    skew: float = 0.0
    is_plain: bool = False

    @classmethod
    def permutations(
        cls, is_p: np.ndarray, clusters: np.ndarray, count: int, rng: np.random.Generator
    ) -> Self:
        """Of clusters that are exchangeable, in random blocks of one size if they are many."""
        strata = np.bincount(clusters, is_p) > 0
        size = -(-len(strata) // MOST_BLOCKS)
        full = np.array([strata.sum(), (~strata).sum()]) // size
        blocks = shuffled_ranks(clusters, int(rng.integers(2**31)), strata) // size
        # Clusters that fill no block get a spare code.
        blocks = np.where(is_p, np.where(blocks < full[0], blocks, full.sum()), full[0] + blocks)
        labels = np.repeat(np.array([1, 0], np.float32), full)
        labels = (labels - labels.mean()) / labels.std()
        drawn = np.tile(labels, (1 + count, 1))
        rng.permuted(drawn[1:], axis=1, out=drawn[1:])
        part = (
            summing(blocks, np.ones(len(blocks), np.float32))[: len(labels)],
            np.ascontiguousarray(drawn.T),
        )
        return cls([part], count, None, float(np.mean(labels**3)), len(strata) == len(is_p))

    @classmethod
    def wild(
        cls,
        contrast: Contrast,
        clusters: np.ndarray,
        is_weighted: bool,
        count: int,
        rng: np.random.Generator,
    ) -> Self:
        """Random signs, in the second of `Contrast`'s ways too if the rows are weighted."""
        size = np.sqrt(np.mean(contrast.signed**2))
        signed, _, flipped, pooled = np.array(np.divide(contrast, size), np.float32)
        parts = [(summing(0 * clusters, signed), np.ones((1, 1), np.float32))]
        kinds = [(clusters, flipped), (np.arange(len(clusters)), pooled)]
        for codes, factors in kinds if is_weighted else kinds[:1]:
            blocks = rng.permutation(codes.max() + 1)[codes] % MOST_BLOCKS
            signs = 2 * rng.integers(2, size=(blocks.max() + 1, count), dtype=np.int8) - 1
            parts.append((summing(blocks, factors), signs.astype(np.float32)))
        return cls(parts, count, contrast.common.astype(np.float32))

    def __call__(self, features: Any) -> np.ndarray:
        """Each feature's product with each labelling. The features may be sparse."""
        features = features.astype(np.float32, copy=False)
        sums = np.hstack([(blocks @ features).T @ labels for blocks, labels in self.parts])
        if self.common is None:
            return sums
        totals = np.concatenate([blocks.sum(axis=1) @ labels for blocks, labels in self.parts])
        return sums - np.outer(self.common @ features, totals)

    def pvalue(self, statistics: np.ndarray) -> float:
        """From a statistic's value for each labelling."""
        draws = statistics[1:].reshape(-1, self.count)
        return float(monte_carlo_pvalue(statistics[0] - 1e-4, draws))

    def step_down(self, statistics: np.ndarray) -> np.ndarray:
        """An adjusted p-value for each row of statistics (max-T: Westfall and Young, 1993)."""
        order = np.argsort(statistics[:, 0])
        pvalues = [self.pvalue(maxima) for maxima in np.maximum.accumulate(statistics[order])]
        return np.maximum.accumulate(pvalues[::-1])[::-1][np.argsort(order)]
