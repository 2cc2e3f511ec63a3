"""Accuracy and coverage of `divergences.estimate`, on Gaussian pairs of 2000 + 2000 rows."""

import numpy as np
from scipy import special, stats

import drrkhs as dr
from benchmarks.report import repetitions, table

PHIS = {
    "kl": lambda t: special.xlogy(t, t),
    "reverse_kl": lambda t: -np.log(t),
    "chi2": lambda t: (t - 1) ** 2,
    "hellinger": lambda t: (np.sqrt(t) - 1) ** 2 / 2,
    "js": lambda t: (special.xlogy(t, 2 * t / (1 + t)) + np.log(2 / (1 + t))) / 2,
    "tv": lambda t: np.abs(t - 1) / 2,
}
# The KL of the mean shift, the variance of P along it, and the columns over which it is spread.
CASES = [(0, 1, 3), (0.01, 1, 1), (0.01, 1, 5), (0.25, 1, 3), (0.5, 1, 1), (1, 1, 5), (0.1, 0.6, 2)]


def truth(phi, shift, variance):
    x, step = np.linspace(-14, 14, 100_001, retstep=True)
    q = stats.norm.pdf(x)
    return np.sum(q * phi(stats.norm(shift, variance**0.5).pdf(x) / q)) * step


def oracle_coverage(pair, true, draws):
    """The same draws with no fit at all, which shows how much of a miss is their own chance."""
    ratios = (map(pair.ratio, pair.sample(2000, seed=seed)) for seed in range(draws))
    intervals = np.array([dr.divergences.from_ratios(*both).interval for both in ratios])
    return np.mean((intervals[:, 0] - 1e-9 <= true) & (true <= intervals[:, 1] + 1e-9))


def main():
    draws = repetitions(__doc__, 50)
    print("Each cell: the share of intervals that cover / that are open.")
    row = table("KL", "columns", "mean KL estimate", *PHIS, "kl with the true ratio covers")
    for kl, variance, columns in CASES:
        shift, direction = np.sqrt(2 * kl), np.full(columns, columns**-0.5)
        cov = np.eye(columns) + (variance - 1) * np.outer(direction, direction)
        pair = dr.datasets.gaussians(shift * direction, cov_p=cov)
        results = [
            dr.divergences.estimate(*pair.sample(2000, seed=seed), phi=list(PHIS))
            for seed in range(draws)
        ]
        cells = []
        for name, phi in PHIS.items():
            true, own = truth(phi, shift, variance), [result[name] for result in results]
            covers = np.mean([m.interval[0] - 1e-9 <= true <= m.interval[1] for m in own])
            opened = np.mean([m.interval[1] == np.inf for m in own])
            cells.append(f"{covers:.2f} / {opened:.2f}")
        average = np.mean([result["kl"].value for result in results])
        true = truth(PHIS["kl"], shift, variance)
        row(round(true, 3), columns, average, *cells, oracle_coverage(pair, true, draws))


if __name__ == "__main__":
    main()
