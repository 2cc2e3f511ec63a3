"""Evidence that the latest units of a stream differ from all before them, from running sums alone.

Let m_k and C_k be the mean and the covariance of the first k units' features. If the units are
exchangeable, then backward in time the steps m_k − m_{k−1} form a martingale, with the conditional
covariances C_k/(k − 1)². So by Delyon's inequality (2009), for a window from s to t and any θ,

    E exp(θ·Δ − θᵀVθ/2) ≤ 1,   Δ = m_t − m_s,   V = Σ_{s<k≤t} (step stepᵀ + 2 C_k/(k − 1)²)/3,

whatever the features' law. A Gaussian prior on θ keeps that, and gives the Bayes factor of a
least-squares fit of the ratio. The windows' priors sum to at most 1, so the weighted sum over all
windows there will ever be has a mean of at most 1.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
from jaxtyping import Float
from scipy import special

LEVELS = 16  # of windows. Each doubles the stride between two looks
LENGTHS = 4, 6  # in strides. The first level has the shorter ones too
FIRST_LENGTHS = 1, 2, 3, 4, 6
DECAY = 0.8  # of the prior, from one level to the next
NATS = 13.0  # about what an alarm takes. θ's prior is the one that gets there soonest
FLOOR = 1e-3  # of a block's mean variance; a direction with less fades out

Features = Float[np.ndarray, "units blocks features"]
Matrices = Float[np.ndarray, "*windows blocks features features"]


class Clock(NamedTuple):
    """For each new unit: the row of the stream that follows it, and a factor ≥ 1 on its C_k."""

    rows: np.ndarray
    inflation: np.ndarray


class Window(NamedTuple):
    """The one with the most evidence: its rows, and how to measure a block's change in it."""

    log_evidence: float
    start: int
    stop: int
    block: int
    mean_before: np.ndarray
    metric: np.ndarray


@dataclass(frozen=True)
class Scan:
    """The running sums of some equally large blocks of features.

    Attributes:
        log_priors: Of each block.
        is_whitened: Whether θ's prior weighs each direction by its own spread, or all alike.
        before: How many units the reference has.
        scatter: k C_k, at the latest mark.
        marks: The strides after which a later window may start. The last is the latest.
        rows, means, variances: At each mark: the stream's row, m, and V less that at the latest.
        waiting, waiting_clock: The units that do not yet fill a stride.
    """

    log_priors: np.ndarray
    is_whitened: bool
    stride: int
    before: int
    scatter: np.ndarray
    marks: np.ndarray
    rows: np.ndarray
    means: np.ndarray
    variances: np.ndarray
    waiting: np.ndarray
    waiting_clock: np.ndarray

    @classmethod
    def of(cls, log_priors: np.ndarray, size: int, is_whitened: bool, stride: int) -> Self:
        """With no reference yet."""
        means = np.zeros((1, len(log_priors), size))
        scatter = np.zeros((len(log_priors), size, size))
        start = np.zeros(1, int)
        empty = means[:0], np.zeros((2, 0))
        return cls(
            log_priors, is_whitened, stride, 0, scatter, start, start, means, scatter[None], *empty
        )

    def with_reference(self, features: Features) -> Self:
        """With more of it (Chan, Golub and LeVeque, 1979)."""
        count = self.before + len(features)
        gap = features.mean(axis=0) - self.means
        scatter = self.scatter + _gram(features - features.mean(axis=0))
        scatter += _gram(gap) * self.before * len(features) / count
        means = self.means + gap * len(features) / count
        return replace(self, before=count, scatter=scatter, means=means)

    def update(
        self, features: Features, clock: Clock, patience: float
    ) -> tuple[Self, np.ndarray, Window | None]:
        """The new sums, the log evidence that each new unit adds, and the best new window."""
        added = np.full(len(features), -np.inf)
        features = np.concatenate([self.waiting, features])
        times = np.c_[self.waiting_clock, clock]
        whole = len(features) // self.stride * self.stride
        scan = replace(self, waiting=features[whole:].copy(), waiting_clock=times[:, whole:])
        if whole == 0:
            return scan, added, None
        scan, scatters = scan._advanced(features[:whole], Clock(*times[:, :whole]))
        log_evidence, best = scan._looked(scatters, patience)
        added[np.arange(self.stride - 1, whole, self.stride) - len(self.waiting)] = log_evidence
        return scan._thinned(), added, best

    def _advanced(self, features: Features, clock: Clock) -> tuple[Self, Matrices]:
        """With a mark after each stride; and the scatter at each."""
        k = self.before + self.stride * self.marks[-1] + 1.0 + np.arange(len(features))
        by_unit = k[:, None, None]
        moves = np.cumsum(features - self.means[-1], axis=0) / by_unit
        steps = np.diff(moves, axis=0, prepend=0).reshape(-1, self.stride, *features.shape[1:])
        scales = np.sqrt(by_unit * (by_unit - 1)).reshape(-1, self.stride, 1, 1)
        scatters = self.scatter + np.cumsum(_gram(steps * scales), axis=0)  # Welford's
        # A stride's last scatter bounds its earlier ones, and a larger V only lowers the evidence.
        factors = (clock.inflation / (k * (k - 1) ** 2)).reshape(-1, self.stride).sum(axis=1)
        variances = (_gram(steps) + 2 * factors[:, None, None, None] * scatters) / 3
        ends = slice(self.stride - 1, None, self.stride)
        return replace(
            self,
            scatter=scatters[-1].copy(),
            marks=np.r_[self.marks, self.marks[-1] + 1 + np.arange(len(steps))],
            rows=np.r_[self.rows, clock.rows[ends].astype(int)],
            means=np.concatenate([self.means, self.means[-1] + moves[ends]]),
            variances=np.concatenate([self.variances, variances.cumsum(axis=0)]),
        ), scatters

    def _looked(self, scatters: Matrices, patience: float) -> tuple[np.ndarray, Window]:
        """The windows that end at the new marks."""
        looks = self.marks[-len(scatters) :]
        look, starts, priors = schedule(looks, patience / self.stride)
        first, last = np.searchsorted(self.marks, [starts, looks[look]])
        counts = self.before + self.stride * self.marks
        covariances = scatters / counts[-len(scatters) :, None, None, None]
        precisions = _precisions(covariances, self.is_whitened)
        # Without a change, V is about C (1/s − 1/t).
        sizes = (1 / counts[first] - 1 / counts[last])[:, None, None, None]
        changes = self.means[last] - self.means[first]
        variances = (self.variances[last] - self.variances[first]) / sizes
        fit, volume = _fit_and_volume(variances + precisions[look], changes / sizes[..., 0] ** 0.5)
        prior_volume = _fit_and_volume(precisions, np.zeros(precisions.shape[:-1]))[1]
        terms = (fit - volume + prior_volume[look]) / 2 + self.log_priors + np.log(priors)[:, None]

        at, block = np.unravel_index(terms.argmax(), terms.shape)
        metric = covariances[look[at], block] + precisions[look[at], block]
        best = Window(
            terms[at, block], int(self.rows[first[at]]), int(self.rows[last[at]]), int(block),
            self.means[first[at], block], metric,
        )  # fmt: skip
        by_window = special.logsumexp(terms, axis=1)
        return np.logaddexp.reduceat(by_window, np.flatnonzero(np.diff(look, prepend=-1))), best

    def _thinned(self) -> Self:
        strides = 2 ** np.arange(LEVELS)[:, None]
        is_near = self.marks[-1] - self.marks < LENGTHS[-1] * strides
        kept = np.any(is_near & (self.marks % strides == 0), axis=0)
        # Counted from the latest mark, a short window's V keeps its digits in any long stream.
        variances = self.variances[kept] - self.variances[-1]
        marks, rows, means = self.marks[kept], self.rows[kept], self.means[kept]
        return replace(self, marks=marks, rows=rows, means=means, variances=variances)


def schedule(looks: np.ndarray, patience: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The windows that end after these strides: each one's look, its start and its prior.

    A level spends its share over time as 1 − (1 + t/patience)^(−1/2), so some is always left.
    """
    kinds = [
        (2**level, length * 2**level, (1 - DECAY) * DECAY**level / len(lengths))
        for level in range(LEVELS)
        for lengths in [LENGTHS if level else FIRST_LENGTHS]
        for length in lengths
    ]
    strides, lengths, shares = map(np.array, zip(*kinds, strict=True))
    look, kind = np.nonzero(looks[:, None] % strides == 0)
    ends = looks[look]
    left_before, left = ((1 + t / patience) ** -0.5 for t in (ends - strides[kind], ends))
    return look, np.maximum(ends - lengths[kind], 0), shares[kind] * (left_before - left)


def _gram(features: np.ndarray) -> Matrices:
    """Each block's Σ φφᵀ, over the axis of the units."""
    if features.shape[-1] == 1:
        return np.sum(features**2, axis=-3)[..., None]
    by_block = features.swapaxes(-3, -2)
    return by_block.swapaxes(-1, -2) @ by_block


def _precisions(covariances: Matrices, is_whitened: bool) -> Matrices:
    """Of θ's prior. It may depend on C_t, which says nothing of the units' order.

    In d directions of equal variance, the evidence first reaches L at a strength of about
    2L/d + 2√(L/d) times the noise.
    """
    size = covariances.shape[-1]
    trace = np.trace(covariances, axis1=-2, axis2=-1)[..., None, None] + 1e-12
    freedom: np.ndarray | int = size
    shape = covariances + FLOOR * trace / size * np.eye(size)
    if not is_whitened:
        squares = np.sum(covariances**2, axis=(-2, -1), keepdims=True) + 1e-24
        freedom = trace**2 / squares
        shape = squares / trace * np.eye(size)
    return shape / (2 * NATS / freedom + 2 * (NATS / freedom) ** 0.5)


def _fit_and_volume(matrices: Matrices, vectors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """vᵀA⁻¹v and log det A. The Cholesky factor of A, bordered by v, holds both."""
    if vectors.shape[-1] == 1:
        return vectors[..., 0] ** 2 / matrices[..., 0, 0], np.log(matrices[..., 0, 0])
    size = vectors.shape[-1]
    bordered = np.full((*vectors.shape[:-1], size + 1, size + 1), 1e300)
    bordered[..., :size, :size] = matrices
    bordered[..., size, :size] = vectors
    factor = np.linalg.cholesky(bordered)
    diagonal = np.diagonal(factor, axis1=-2, axis2=-1)[..., :size]
    return np.sum(factor[..., size, :size] ** 2, axis=-1), 2 * np.log(diagonal).sum(axis=-1)
