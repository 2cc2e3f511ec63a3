"""The Neyman–Pearson test: is a point, or a batch, from Q or from P?"""

from dataclasses import replace
from typing import Unpack

import jax
import numpy as np
import numpy.typing as npt

from drrkhs._data import Data, Sample, repeats_in, row_keys, with_copies
from drrkhs._estimate import FEWEST_ROWS, Estimate, Given, Options, encoded, hold_out
from drrkhs._util import checks, group_codes, kish_size, padded, same_order, sum_of_means
from drrkhs.hypothesis._pvalues import ranked, unrounded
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
        power_stderr: That share's standard error.
        exact: False if Q has survey weights or groups, with which the level is asymptotic.
    """

    def __init__(self, estimate: Estimate, p: Sample, q: Sample, level: float) -> None:
        self.estimate, self.level, self._q = estimate, level, q
        self._scores_q = np.asarray(estimate.model.score(q.x))
        self._design_effect = _design_effect(
            q, np.searchsorted(np.sort(self._scores_q), self._scores_q)
        )
        is_alone = q.groups is None or len(np.unique(q.groups)) == len(q)
        self.exact = is_alone and not q.is_weighted
        rejected = self._pvalue(p.x, None) <= level
        self.power = float(np.average(rejected, weights=p.weights))
        size = kish_size(p.weights) / _design_effect(p, rejected)
        self.power_stderr = float(np.sqrt(self.power * (1 - self.power) / size))

    def pvalue(self, x: Data, *, seed: int | None = None) -> np.ndarray:
        """The p-value of each row. Ties count against rejection, unless a `seed` breaks them."""
        return self._pvalue(self.estimate.transform(x), seed)

    def reject(self, x: Data, *, seed: int | None = None) -> np.ndarray:
        """Whether each row's p-value is at most `level`."""
        return self.pvalue(x, seed=seed) <= self.level

    def batch_pvalue(
        self,
        x: Data,
        *,
        weights: npt.ArrayLike | None = None,
        groups: npt.ArrayLike | None = None,
        resamples: int = 999,
    ) -> float:
        """One p-value for "all rows of `x` are from Q", from the sum of their log-ratios.

        `weights` are their survey weights. `groups` label dependent rows, and are new groups.
        """
        encoding = encoded(self.estimate).encoding
        table = encoding.read("x", x)
        if len(table) == 0:
            raise ValueError("x is empty. Pass at least one row.")
        same_order(x=table, weights=weights, groups=groups)
        shares = table.weights("weights", weights)
        points = encoding.encode(table, shares > 0)
        q, (codes,) = self._q, group_codes(("groups", groups, len(table), shares))
        if codes is not None:
            codes = codes[shares > 0]
        elif found := repeats_in(encoding.cells(points), row_keys(points), row_keys(q.x)):
            checks.warn(found.note("x", "groups"))
            if found.copies is not None:
                codes = with_copies(np.arange(len(points)), found.copies)
        if codes is not None or q.groups is not None:
            q = replace(q, groups=np.arange(len(q)) if q.groups is None else q.groups)
            codes = -1 - (np.arange(len(points)) if codes is None else codes)
        batch = Sample.of(points, shares[shares > 0], codes)
        if len(batch) == 1:
            return float(self._pvalue(batch.x, None)[0])
        return compare(self.estimate, batch, q, checked_resamples(resamples), 0).pvalue

    def _pvalue(self, x: np.ndarray, seed: int | None) -> np.ndarray:
        key = None if seed is None else jax.random.key(checks.count("seed", seed, minimum=0))
        scores = padded(np.asarray(self.estimate.model.score(x)))
        rounding = 100 * np.finfo(scores.dtype).eps * np.abs(scores)  # can part equal points
        reference = padded(self._scores_q), padded(self._q.weights)
        pvalues = np.asarray(ranked(scores, *reference, key, rounding, self._design_effect), float)
        pvalues = pvalues[: len(x)]
        return unrounded(pvalues, len(self._q)) if self.exact and seed is None else pvalues

    def __repr__(self) -> str:
        return (
            f"<Neyman–Pearson test: {'exact' if self.exact else 'asymptotic'} level "
            f"{self.level:g}, power {self.power:.2f} ± {self.power_stderr:.2f}>"
        )


def _design_effect(sample: Sample, values: np.ndarray) -> float:
    """By which the groups multiply the variance of the mean of `values`; 1 at least."""
    if sample.groups is None:
        return 1.0
    codes = np.unique(sample.groups, return_inverse=True)[1]
    values, weights = padded(values.astype(np.float32)), padded(sample.weights)
    together, alone = (
        sum_of_means((values, weights, each)).variance for each in (padded(codes), None)
    )
    return float(np.fmax(together / alone, 1))


def neyman_pearson(
    x_p: Data,
    x_q: Data,
    *,
    level: float = 0.05,
    weights_p: npt.ArrayLike | None = None,
    weights_q: npt.ArrayLike | None = None,
    counts_p: npt.ArrayLike | None = None,
    counts_q: npt.ArrayLike | None = None,
    groups_p: npt.ArrayLike | None = None,
    groups_q: npt.ArrayLike | None = None,
    **options: Unpack[Given],
) -> NeymanPearsonTest:
    """Learn the most powerful test of Q (the null, such as clean data) against P.

    Two fifths of `x_q`, or what the level needs, are held out to set the threshold, and a fifth
    of `x_p` to estimate the power.

    Args:
        x_p: A sample of the alternative.
        x_q: A sample of the null.
        level: The chance of rejecting a point from Q.
        weights_p, weights_q, counts_p, counts_q, groups_p, groups_q: As in `drrkhs.estimate`.
            With `weights_q` or `groups_q` the level is asymptotic.
        **options: Those of `drrkhs.estimate`.

    Examples:
        >>> dr.neyman_pearson(*dr.datasets.gaussians(1.0).sample(200)).reject([0.0, 3.0])
        array([False,  True])
    """
    settings, level = Options(options), checks.probability("level", level)
    samples = settings.prepare(
        x_p, x_q, (weights_p, weights_q), (counts_p, counts_q), (groups_p, groups_q), FEWEST_ROWS
    )
    rows, needed = len(samples.q), int(np.ceil(1 / level - 1 - 1e-9))
    if rows < needed + 2:
        raise ValueError(
            f"x_q has {rows} rows, too few for any point to be rejected at level {level:g}. "
            f"Pass well over {needed + 2} rows, or a larger level."
        )
    # With k/level − 1 calibration rows, none of the level is lost to rounding.
    held_out = np.ceil(max(round(HELD_OUT_Q * rows * level), 1) / level - 1 - 1e-9)
    return NeymanPearsonTest(*hold_out(samples, settings, HELD_OUT_P, held_out / rows), level)
