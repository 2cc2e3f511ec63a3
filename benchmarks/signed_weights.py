"""A background subtracted by signed weights: the log-ratio's error, and the test's level.

The error is the mean square over the two signals, beside that of `hep_ml`'s `GBReweighter`. That
gets the best of a few settings, with hindsight, and the best constant added to its log-ratio.
"""

import sys
from dataclasses import dataclass

import numpy as np
from hep_ml.reweight import GBReweighter

import drrkhs as dr
from benchmarks.family import padded_tasks
from benchmarks.report import geometric_mean, repetitions, table

ROWS = 2000  # of signal
PEER = [
    {"n_estimators": trees, "max_depth": depth, "learning_rate": 0.1, "min_samples_leaf": leaf}
    for trees, depth, leaf in [(10, 2, 200), (10, 4, 50), (40, 2, 50), (40, 4, 200)]
]


@dataclass(frozen=True)
class Contamination:
    """The background is Q's own rows, moved and spread. `share` is its size over the signal's."""

    share: float
    sides: str = "p"
    is_fitted: bool = False  # sWeights from a fit to a mass, in the place of a sideband

    def applied(self, side, signal, pool, rng):
        if side not in self.sides:
            return signal, np.ones(len(signal))
        count = int(self.share * len(signal))
        centre, spread = np.median(pool, axis=0), pool.std(axis=0)
        moved = centre + 1.3 * (pool - centre) + 0.7 * spread * (np.arange(len(centre)) < 2)
        if not self.is_fitted:
            rows = np.r_[signal, moved[: 2 * count]]
            return rows, np.repeat([1.0, -1.0], [len(signal) + count, count])
        masses = np.r_[rng.normal(0, 0.25, len(signal)), rng.uniform(-1, 1, count)]
        densities = np.c_[np.exp(-8 * masses**2) * np.sqrt(8 / np.pi), 0 * masses + 0.5]
        scaled = densities / (densities @ [len(signal), count])[:, None]
        return np.r_[signal, moved[:count]], scaled @ np.linalg.inv(scaled.T @ scaled)[0]

    def draw(self, pair, seed, is_shifted=True, rows=ROWS):
        rng = np.random.default_rng(seed)
        on_p, on_q = pair.sample(rows, 10 * rows, seed=seed)
        other, on_q, *pools = np.split(rng.permutation(on_q), rows * np.array([1, 2, 6]))
        x_p, weights_p = self.applied("p", on_p if is_shifted else other, pools[0], rng)
        x_q, weights_q = self.applied("q", on_q, pools[1], rng)
        return (x_p, x_q), {"weights_p": weights_p, "weights_q": weights_q}


CONTAMINATIONS = {
    "a sideband in P, half the signal": Contamination(0.5),
    "a sideband in Q, as large as the signal": Contamination(1.0, "q"),
    "sWeights in P, twice the signal": Contamination(2.0, is_fitted=True),
    "sWeights in both, half the signal": Contamination(0.5, "pq", is_fitted=True),
}


def errors(pair, contamination, seed):
    (x_p, x_q), weights = contamination.draw(pair, seed)
    new = np.concatenate(pair.sample(2000, seed=999))
    true = np.clip(pair.log_ratio(new), -5, 5)
    ours = np.clip(dr.estimate(x_p, x_q, **weights).log_ratio(new), -5, 5)
    peers = []
    for setting in PEER:
        model = GBReweighter(**setting).fit(x_q, x_p, weights["weights_q"], weights["weights_p"])
        peers.append(np.var(np.clip(np.log(model.predict_weights(new)), -5, 5) - true))
    return np.mean((ours - true) ** 2), np.nanmin(peers)


def main():
    draws = repetitions(__doc__, 200, "--calibration")
    pairs = list(padded_tasks([0 if "--calibration" in sys.argv else 100], widths=[8]))
    row = table("weights", "error", "`GBReweighter`", "tasks won", "false alarms at 0.05")
    for index, (name, contamination) in enumerate(CONTAMINATIONS.items()):
        own = pairs[index % 2 :: 2]
        ours, peer = np.transpose([errors(pair, contamination, index) for pair in own])
        nulls = (contamination.draw(own[i % len(own)], i, False, 500) for i in range(draws))
        pvalues = [dr.two_sample_test(*x, **weights, resamples=199).pvalue for x, weights in nulls]
        won = f"{np.sum(ours < peer)} of {len(own)}"
        row(
            name,
            geometric_mean(ours),
            geometric_mean(peer),
            won,
            np.mean(np.less_equal(pvalues, 0.05)),
        )


if __name__ == "__main__":
    main()
