"""Mutual information on the 40 tasks of Czyż et al., "Beyond Normal", 2023, with 10,000 rows.

The tasks are written here from the paper's formulas, so the draws are not those of its package.
"""

from functools import partial

import numpy as np
from scipy import special

import drrkhs as dr
from benchmarks.report import repetitions, table, timed

ROWS = 10_000


def normal(covariance, rng):
    half = len(covariance) // 2
    logdet = lambda block: np.linalg.slogdet(block)[1]  # noqa: E731
    nats = (
        logdet(covariance[:half, :half]) + logdet(covariance[half:, half:]) - logdet(covariance)
    ) / 2
    return *np.hsplit(rng.multivariate_normal(np.zeros(2 * half), covariance, ROWS), 2), nats


def dense(columns, correlation=0.5):
    return partial(normal, correlation + (1 - correlation) * np.eye(2 * columns))


def two_pairs(columns):
    covariance = np.eye(2 * columns)
    for j in (0, 1):
        covariance[j, columns + j] = covariance[columns + j, j] = 0.8
    return partial(normal, covariance)


def student(columns, freedom):
    def entropy_term(k):
        return special.gammaln(k / 2) - k / 2 * special.digamma(k / 2)

    def draw(rng):
        z = rng.normal(size=(ROWS, 2 * columns)) / np.sqrt(
            rng.chisquare(freedom, (ROWS, 1)) / freedom
        )
        return *np.hsplit(z, 2), entropy_term(freedom + columns * np.arange(3)) @ [1, -2, 1]

    return draw


def additive(noise):
    def draw(rng):
        x, nats = rng.random((ROWS, 1)), noise - np.log(2 * noise) if noise <= 0.5 else 0.25 / noise
        return x, x + rng.uniform(-noise, noise, x.shape), nats

    return draw


def mapped(task, of_x, of_y=None):
    def draw(rng):
        x, y, nats = task(rng)
        return of_x(x), (of_y or of_x)(y), nats

    return draw


def half_cube(x):
    return x * np.sqrt(np.abs(x))


def wiggly(*waves):
    return lambda x: x + sum(size * np.sin(rate * x + phase) for size, rate, phase in waves)


def bimodal(share, *means):
    grid = np.linspace(-10, 15, 5001)
    cdf = special.ndtr(grid[:, None] - means) @ [share, 1 - share]
    return lambda x: np.interp(special.ndtr(x), cdf, grid)


def swiss_roll(x):
    t = 1.5 * np.pi * (1 + 2 * special.ndtr(x))
    return np.hstack([t * np.cos(t), t * np.sin(t)]) / 21


def spiral(first, x):
    """Turn two columns by an angle that grows with the row's squared length."""
    x, angle = x.copy(), np.mean(x**2, axis=1)
    turned = (x[:, first] + 1j * x[:, first + 1]) * np.exp(1j * angle)
    x[:, first], x[:, first + 1] = turned.real, turned.imag
    return x


PAIR = dense(1, 0.75)
SPIRALS = {d: mapped(two_pairs(d), partial(spiral, 0), partial(spiral, 1)) for d in (3, 5, 25)}
TASKS = {
    **{f"additive {noise}": additive(noise) for noise in (0.1, 0.75)},
    "normal 1": PAIR,
    "uniform margins 1": mapped(PAIR, special.ndtr),
    "half-cube 1": mapped(PAIR, half_cube),
    "wiggly 1": mapped(
        PAIR,
        wiggly((0.4, 1, 0), (0.2, 1.7, 1), (0.03, 3.3, -2.5)),
        wiggly((-0.4, 0.4, 0), (0.17, 1.3, 3.5), (0.02, 4.3, -2.5)),
    ),
    "bimodal 1": mapped(PAIR, bimodal(0.3, 0, 5), bimodal(0.5, -1, 3)),
    "Swiss roll": mapped(PAIR, swiss_roll, special.ndtr),
    **{f"dense {d}": dense(d) for d in (2, 3, 5, 25, 50)},
    **{f"two pairs {d}": two_pairs(d) for d in (2, 3, 5, 25)},
    **{
        f"Student {d}, ν = {nu}": student(d, nu)
        for d, nu in [(1, 1), (2, 1), (2, 2), (3, 2), (3, 3), (5, 2), (5, 3)]
    },
    **{
        f"asinh Student {d}, ν = {nu}": mapped(student(d, nu), np.arcsinh)
        for d, nu in [(1, 1), (2, 1), (3, 2), (5, 2)]
    },
    **{f"uniform margins {d}": mapped(two_pairs(d), special.ndtr) for d in (3, 5, 25)},
    **{f"half-cube {d}": mapped(two_pairs(d), half_cube) for d in (3, 5, 25)},
    **{f"spiral {d}": task for d, task in SPIRALS.items()},
    **{f"uniform margins, spiral {d}": mapped(task, special.ndtr) for d, task in SPIRALS.items()},
}


def main():
    repetitions(__doc__, 1)
    row, results = table("task", "true", "estimate", "covers", "open", "seconds"), []
    for seed, (name, task) in enumerate(TASKS.items()):
        x, y, nats = task(np.random.default_rng(seed))
        seconds, result = timed(partial(dr.divergences.mutual_information, x, y))
        low, high = result.interval
        row(name, nats, result.value, low <= nats <= high, high == np.inf, seconds)
        results.append([abs(result.value - nats) <= 0.1, low <= nats <= high, high == np.inf])
    table("within 0.1 nat", "covered", "open above")(*np.sum(results, axis=0))


if __name__ == "__main__":
    main()
