"""KL divergences between samples that barely overlap, with 5000 rows in each."""

from functools import partial

import numpy as np

import drrkhs as dr
from benchmarks.report import repetitions, table

ROWS = 5000


def narrow_gaussians(rng):
    """From Srivastava et al., 2023."""
    kl = np.log(0.15 / 0.08) + (0.08**2 + 3**2) / (2 * 0.15**2) - 0.5
    return rng.normal(-1, 0.08, ROWS), rng.normal(2, 0.15, ROWS), kl


def correlated_pairs(columns, rng):
    """From Rhodes, Xu and Gutmann, 2020."""
    x_p, x_q = rng.normal(size=(2, ROWS, columns))
    x_p[:, 1::2] = 0.8 * x_p[:, ::2] + 0.6 * x_p[:, 1::2]
    return x_p, x_q, -columns / 4 * np.log(1 - 0.8**2)


def laplaces(rng):
    """Tails that are not Gaussian."""
    return rng.laplace(20, 1, ROWS), rng.laplace(0, 1, ROWS), 19 + np.exp(-20)


TASKS = {
    "narrow Gaussians": narrow_gaussians,
    "two Laplace distributions": laplaces,
    "correlated pairs, 40 columns": partial(correlated_pairs, 40),
}


def main():
    repetitions(__doc__, 1)
    row = table("task", "true KL", "by default", "with `bridges=2`")
    for name, task in TASKS.items():
        x_p, x_q, kl = task(np.random.default_rng(1))
        results = (dr.divergences.estimate(x_p, x_q, bridges=steps) for steps in (None, 2))
        cells = ("{:.4g} ({:.4g} to {:.4g})".format(m.value, *m.interval) for m in results)
        row(name, f"{kl:.4g}", *cells)


if __name__ == "__main__":
    main()
