"""From a subsample to a learnt kernel and its centres."""

from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from threadpoolctl import ThreadpoolController

from drrkhs.base.arrays import padded
from drrkhs.learning.averaging import averaged
from drrkhs.learning.centers import choose_centers
from drrkhs.learning.kernel import LearntKernel, radial_profile
from drrkhs.learning.laplace import Likelihood, logistic
from drrkhs.learning.search import Search
from drrkhs.learning.subsample import Subsample
from drrkhs.learning.terms import build_terms
from drrkhs.learning.views import fit_views
from drrkhs.links import Exp
from drrkhs.losses import Logistic, Loss
from drrkhs.solvers.objective import Risk

MAX_ROWS = 16_384
CENTER_POOL = 4096
BACKGROUND = 0.01  # the signal-to-noise ratio, on the subsample, left open for all that it missed
PILOT_LOG_CLIP = 5.0


@dataclass(frozen=True)
class Learnt:
    """A kernel that is a prior covariance of the score, and what goes with it."""

    kernel: LearntKernel
    centers: np.ndarray
    dispersion: float  # the loss's noise over its curvature, relative to the logistic loss's


# Its matrices are small, and NumPy's and SciPy's thread pools would fight over the cores.
@ThreadpoolController().wrap(limits=1, user_api="blas")
def learn(rows: Subsample, loss: Loss, most_centers: int, restrained: bool) -> Learnt:
    """Learn a kernel for the score of `loss`."""
    views, bent = fit_views(rows.x, rows.labels)
    plain, warped = (view.astype(np.float32) for view in views(rows.x))
    likelihood = logistic(rows.labels, rows.counts)
    dictionary, terms = build_terms(plain, warped, bent, likelihood(np.zeros(len(plain)))[1])
    features = jax.tree.map(np.float32, dictionary)(plain, warped)
    mean = np.r_[0, features[:, 1:].mean(axis=0)].astype(np.float32)
    features, both = np.ascontiguousarray((features - mean).T), np.hstack([plain, warped])

    search = Search(features, terms, both, bent, likelihood)
    ends = search.run()
    dispersion = 1.0
    if not isinstance(loss, Logistic):
        likelihood, dispersion = _expanded(loss, rows, ends[0].fit.scores)
    if not isinstance(loss.link, Exp):  # the score is not a log-ratio, and may need other terms
        search = Search(features, terms, both, bent, likelihood)
        ends = search.run()
    units = loss.link.rate**-2 if isinstance(loss.link, Exp) else 1.0
    variances, radial, amplitude = averaged(search, ends, restrained)
    fit = ends[0].fit
    variances[0] = 4 * np.mean(fit.scores) ** 2 + np.var(fit.scores) + 0.01

    # The rows outside the subsample can reveal what it was too small to show.
    background = BACKGROUND * (1 - rows.share) / (np.sum(fit.curvatures) + 1)
    variances += background * search.broad_prior()
    varying = np.r_[np.zeros_like(bent), search.varying]
    scales = varying / np.sqrt(max(varying.sum(), 1)) if radial is None else radial.inverse_scales
    amplitude += 10 * background

    pool = slice(CENTER_POOL)
    explicit = features[variances > 0, pool] * np.sqrt(
        variances[variances > 0, None], dtype=np.float32
    )
    points = (both[pool] * scales.astype(np.float32))[:, scales > 0]
    halves = np.sum(points**2, axis=1) / 2

    def column(row: int) -> np.ndarray:
        closeness = radial_profile(halves + halves[row] - points @ points[row])
        return explicit[:, row] @ explicit + np.float32(amplitude) * closeness

    precisions = fit.curvatures[pool] * len(rows.x) / len(points) / rows.share
    diagonal = np.sum(explicit**2, axis=0, dtype=float) + amplitude
    centers = choose_centers(column, diagonal, precisions, most_centers)
    kernel = LearntKernel(views, dictionary, mean, units * variances, scales, units * amplitude)
    return Learnt(kernel, rows.x[centers], dispersion)


def _expanded(loss: Loss, rows: Subsample, log_ratios: np.ndarray) -> tuple[Likelihood, float]:
    """`loss` as a quadratic quasi-likelihood around a pilot fit, and its dispersion."""
    totals = np.where(rows.labels > 0, *(rows.counts[rows.labels == y].sum() for y in (1, -1)))
    ratios = np.exp(np.clip(log_ratios, -PILOT_LOG_CLIP, PILOT_LOG_CLIP))
    weights = padded(rows.counts / totals / 2)
    *parts, noise, level = _expansion(
        loss, padded(rows.labels, "edge"), weights, padded(ratios, "edge")
    )
    pilot, slopes, curvatures = (np.asarray(part, float)[: len(ratios)] for part in parts)
    temperature = float(noise) / curvatures.sum()
    slopes, curvatures = slopes / temperature, np.maximum(curvatures, 0) / temperature

    def likelihood(scores: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
        gap = scores - pilot
        return -gap @ (slopes + curvatures * gap / 2), -slopes - curvatures * gap, curvatures

    return likelihood, temperature / float(level)


@jax.jit
def _expansion(loss: Loss, labels: Array, weights: Array, ratios: Array) -> tuple[Array, ...]:
    risk, scores = Risk.of(loss, labels, weights), loss.link.inverse(ratios)
    pilot = scores - loss.link.inverse(jnp.ones((), scores.dtype))
    noise, level = jnp.sum(risk.expected_squared_slopes(scores)), jnp.sum(1 / risk.sizes) / 4
    return pilot, risk.slopes(scores), risk.expected_curvatures(scores), noise, level
