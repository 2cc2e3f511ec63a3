"""The Neyman–Pearson test: is a point, or a batch, from Q or from P?"""

from dataclasses import replace
from typing import Unpack

import jax
import numpy as np
import numpy.typing as npt

from drrkhs._core import Model, evaluate
from drrkhs._data import Data, Repeats, Sample, Samples, row_keys
from drrkhs._estimate import Estimate, Given, Options, Tuned, hold_out, tuned_of
from drrkhs._stats import design_effect, kish_size
from drrkhs._util import Weighted, checks, eagerly, group_codes, padded, same_order
from drrkhs.hypothesis._pvalues import rank_pvalue, unrounded
from drrkhs.hypothesis._two_sample import checked_resamples, compare, summary_pvalue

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

    def __init__(self, _tuned: Tuned, _held: Samples, level: float) -> None:
        self.estimate = Estimate(_tuned, summary_pvalue)
        self.level = level
        self._q = q = _held.q
        self.exact = int(_held.clusters.counts[1]) == len(q) and not q.is_weighted
        on_p, self._on_q = _held.weighted(evaluate(_tuned.model, _held.x, Model.score))
        ranks = np.searchsorted(np.sort(self._on_q.values), self._on_q.values)
        # A new point counts as a row of typical weight, which in clusters stands for several.
        self._surplus = (_design_effect(self._on_q._replace(values=ranks)) - 1) / kish_size(
            q.weights
        )

        rejected = on_p._replace(values=self._pvalue(_held.p.x, None) <= level)
        self.power = float(np.average(rejected.values, weights=rejected.weights))
        size = kish_size(rejected.weights) / _design_effect(rejected)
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
        tuned = tuned_of(self.estimate)
        table = tuned.encoding.read("x", x)
        if len(table) == 0:
            raise ValueError("x is empty. Pass at least one row.")
        same_order(x=table, weights=weights, groups=groups)
        shares = table.weights("weights", weights)
        points = tuned.encoding.encode(table, shares > 0)
        if len(points) == 1:
            return float(self._pvalue(points, None)[0])
        q = self._q
        (codes,) = group_codes(("groups", groups, len(table), shares))
        if codes is None:
            cells = tuned.encoding.cells(points)
            found = Repeats.of("x", "groups", cells, row_keys(points), row_keys(q.x))
            checks.warn(*found.notes)
        codes = found.clusters() if codes is None else codes[shares > 0]
        if codes is not None or q.groups is not None:
            q = replace(q, groups=np.arange(len(q)) if q.groups is None else q.groups)
            codes = -1 - (np.arange(len(points)) if codes is None else codes)
        both = Samples(Sample.of(points, shares[shares > 0], codes), q, tuned.encoding, ())
        return compare(tuned, both, checked_resamples(resamples), 0).pvalue

    def _pvalue(self, x: np.ndarray, seed: int | None) -> np.ndarray:
        key = None if seed is None else jax.random.key(checks.count("seed", seed, minimum=0))
        scores = evaluate(self.estimate.model, x, Model.score)
        # Rounding can separate equal points' scores, which must stay tied.
        reference = np.sort(self._on_q.values)
        rounding = 100 * np.finfo(scores.dtype).eps * np.abs(scores)
        nearest = reference[np.searchsorted(reference[:-1], scores - rounding)]
        scores = np.where(np.abs(nearest - scores) <= rounding, nearest, scores)
        values, weights = map(padded, self._on_q[:2])
        pvalues = eagerly(rank_pvalue, padded(scores), values, weights_q=weights, key=key)
        pvalues = np.asarray(pvalues, float)[: len(x)]
        if self.exact and seed is None:
            return unrounded(pvalues, len(self._q))
        share = self._surplus / (1 + 1 / kish_size(self._q.weights))
        return (pvalues + share) / (1 + share)

    def __repr__(self) -> str:
        return (
            f"<Neyman–Pearson test: {'exact' if self.exact else 'asymptotic'} level "
            f"{self.level:g}, power {self.power:.2f} ± {self.power_stderr:.2f}>"
        )


def _design_effect(sample: Weighted) -> float:
    return 1.0 if sample.clusters is None else float(np.fmax(design_effect(sample), 1))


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
    settings = Options(options)
    level = checks.probability("level", level)
    samples = settings.prepare(
        x_p, x_q, (weights_p, weights_q), (counts_p, counts_q), (groups_p, groups_q)
    )
    rows = len(samples.q)
    needed = int(np.ceil(1 / level - 1 - 1e-9))
    if rows < needed + 2:
        raise ValueError(
            f"x_q has {rows} rows, too few for any point to be rejected at level {level:g}. "
            f"Pass well over {needed + 2} rows, or a larger level."
        )
    # With k/level − 1 calibration rows, none of the level is lost to rounding.
    held_out = np.ceil(max(round(HELD_OUT_Q * rows * level), 1) / level - 1 - 1e-9)
    return NeymanPearsonTest(*hold_out(samples, settings, (HELD_OUT_P, held_out / rows)), level)
