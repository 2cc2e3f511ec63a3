"""The Neyman–Pearson test: is a point, or a batch, from Q or from P?"""

from typing import Unpack

import jax
import numpy as np
import numpy.typing as npt

from drrkhs._data import Data, Sample
from drrkhs._estimate import FEWEST_ROWS, Estimate, Given, Options, hold_out
from drrkhs._util import Rows, checks, index_of, kish_size, padded
from drrkhs.hypothesis._pvalues import rank_pvalue, unrounded
from drrkhs.hypothesis._two_sample import checked_resamples, compare

HELD_OUT_P = 0.2  # for the power
HELD_OUT_Q = 0.4  # for the threshold


class NeymanPearsonTest:
    """A test of "x is from Q" that rejects where the ratio is high. Use it on new points.

    Its level holds on average over the calibration rows, however good or bad the fit is.

    Attributes:
        estimate: The fitted ratio, which has not seen the calibration rows.
        level: The chance of rejecting a point from Q is at most this.
        power: The share of held-out rows of P that it rejects.
        power_stderr: That share's binomial standard error.
        exact: False if Q has survey weights, with which the level is asymptotic.
    """

    def __init__(self, estimate: Estimate, p: Sample, q: Sample, level: float) -> None:
        self.estimate, self.level, self.exact = estimate, level, not q.is_weighted
        self._q, self._scores_q = q, np.asarray(estimate.model.score(q.x))
        self.power = float(np.average(self._pvalue(p.x, None) <= level, weights=p.weights))
        self.power_stderr = float(np.sqrt(self.power * (1 - self.power) / kish_size(p.weights)))

    def pvalue(self, x: Data, *, seed: int | None = None) -> np.ndarray:
        """The p-value of each row. Ties count against rejection, unless a `seed` breaks them."""
        return self._pvalue(self.estimate.transform(x), seed)

    def reject(self, x: Data, *, seed: int | None = None) -> np.ndarray:
        """Whether each row's p-value is at most `level`."""
        return self.pvalue(x, seed=seed) <= self.level

    def batch_pvalue(
        self, x: Data, *, weights: npt.ArrayLike | None = None, resamples: int = 999
    ) -> float:
        """One p-value for "all rows of `x` are from Q", from the sum of their log-ratios."""
        points = self.estimate.transform(x)
        if len(points) == 0:
            raise ValueError("x is empty. Pass at least one row.")
        shares = Rows("x", points.shape, index_of(x)).weights("weights", weights)
        batch = Sample.of(points, shares).take(shares > 0)
        if len(batch) == 1:
            return float(self._pvalue(batch.x, None)[0])
        return compare(self.estimate, batch, self._q, checked_resamples(resamples), 0).pvalue

    def _pvalue(self, x: np.ndarray, seed: int | None) -> np.ndarray:
        key = None if seed is None else jax.random.key(checks.count("seed", seed, minimum=0))
        scores, weights = np.asarray(self.estimate.model.score(x)), padded(self._q.weights)
        ranked = rank_pvalue(padded(scores), padded(self._scores_q), weights_q=weights, key=key)
        pvalues = np.asarray(ranked, float)[: len(x)]
        return unrounded(pvalues, len(self._q)) if self.exact and seed is None else pvalues

    def __repr__(self) -> str:
        return (
            f"<Neyman–Pearson test: {'exact' if self.exact else 'asymptotic'} level "
            f"{self.level:g}, power {self.power:.2f} ± {self.power_stderr:.2f}>"
        )


def neyman_pearson(
    x_p: Data,
    x_q: Data,
    *,
    level: float = 0.05,
    weights_p: npt.ArrayLike | None = None,
    weights_q: npt.ArrayLike | None = None,
    counts_p: npt.ArrayLike | None = None,
    counts_q: npt.ArrayLike | None = None,
    **options: Unpack[Given],
) -> NeymanPearsonTest:
    """Learn the most powerful test of Q (the null, such as clean data) against P.

    Two fifths of `x_q`, or what the level needs, are held out to set the threshold, and a fifth
    of `x_p` to estimate the power.

    Args:
        x_p: A sample of the alternative.
        x_q: A sample of the null.
        level: The chance of rejecting a point from Q.
        weights_p, weights_q, counts_p, counts_q: As in `drrkhs.estimate`. With `weights_q` the
            level is asymptotic.
        **options: Those of `drrkhs.estimate`.

    Examples:
        >>> dr.neyman_pearson(*dr.datasets.gaussians(1.0).sample(200)).reject([0.0, 3.0])
        array([False,  True])
    """
    settings, level = Options(options), checks.probability("level", level)
    samples = settings.prepare(x_p, x_q, (weights_p, weights_q), (counts_p, counts_q), FEWEST_ROWS)
    rows, needed = len(samples.q), int(np.ceil(1 / level - 1 - 1e-9))
    if rows < needed + 2:
        raise ValueError(
            f"x_q has {rows} rows, too few for any point to be rejected at level {level:g}. "
            f"Pass well over {needed + 2} rows, or a larger level."
        )
    # With k/level − 1 calibration rows, none of the level is lost to rounding.
    held_out = np.ceil(max(round(HELD_OUT_Q * rows * level), 1) / level - 1 - 1e-9)
    return NeymanPearsonTest(*hold_out(samples, settings, HELD_OUT_P, held_out / rows), level)
