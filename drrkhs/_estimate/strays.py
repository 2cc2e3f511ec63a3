"""Rows of one sample that lie among the other's, far out in the tail that a bridge assumes."""

from typing import Any, Self

import numpy as np
from scipy import optimize

from drrkhs._data import Samples
from drrkhs._util import Pytree, kish_size
from drrkhs._util.shapes import Numbers

NONE = -1e30  # the logarithm of the share 0, kept finite for the sake of gradients
LOG_SHARES = np.log([1e-12, 0.5])


class Strays(Pytree):
    """A share δ of P is drawn from Q's side of the bridge, and a share ε of Q from P's side.

    A bridged ratio b then becomes β = ((1 − δ) b + δ)/(1 − ε + ε b), which is below 1/ε. At the
    most likely ε its mean on the rows of Q is at most 1, as that of a true ratio is.

    Attributes:
        log_shares: log δ and log ε.
        sizes: The effective numbers of rows of P and of Q.
    """

    log_shares: Numbers
    sizes: Numbers

    @classmethod
    def of(cls, samples: Samples, on_p: np.ndarray, on_q: np.ndarray) -> Self:
        """By maximum likelihood, from log b at the rows of each sample."""
        log_shares = _log_share(-on_p, samples.p.weights), _log_share(on_q, samples.q.weights)
        sizes = kish_size(samples.p.weights), kish_size(samples.q.weights)
        return cls(*np.array([log_shares, sizes], samples.encoding.dtype))

    def __call__(self, log_b: Any) -> Any:
        """log β, on the host or under a transformation."""
        return _mixed(log_b, self.log_shares[0], self.log_shares[1])

    def limits(self, low: np.ndarray, high: np.ndarray, z: float) -> np.ndarray:
        """Of log β, from those of log b. The stray rows are Poisson counts: √count ± z/2."""
        sizes = np.asarray(self.sizes, float)
        roots = np.sqrt(sizes * np.exp(np.asarray(self.log_shares, float)))
        counts = np.maximum(roots + np.array([[-z], [z]]) / 2, 0) ** 2 * (roots > 0)
        shares = np.minimum(counts / sizes, np.exp(LOG_SHARES[1]))
        fewest, most = np.log(shares, out=np.full((2, 2), NONE), where=shares > 0)
        return np.array([_mixed(low, fewest[0], most[1]), _mixed(high, most[0], fewest[1])])


def _mixed(log_b: Any, log_delta: Any, log_epsilon: Any) -> Any:
    xp = log_b.__array_namespace__()
    numerator = xp.logaddexp(xp.log1p(-xp.exp(log_delta)) + log_b, log_delta)
    return numerator - xp.logaddexp(xp.log1p(-xp.exp(log_epsilon)), log_epsilon + log_b)


def _log_share(log_b: np.ndarray, weights: np.ndarray) -> float:
    """The log ε that maximises Σ w log(1 − ε + ε b), which is concave in ε."""
    excess = np.expm1(np.minimum(log_b.astype(float), 50))

    def slope(log_share: float) -> float:
        return float(weights @ (excess / (1 + np.exp(log_share) * excess)))

    if slope(LOG_SHARES[0]) <= 0:
        return NONE
    return LOG_SHARES[1] if slope(LOG_SHARES[1]) >= 0 else optimize.brentq(slope, *LOG_SHARES)
