"""A wide family of random tasks with a known ratio, on which the constants are calibrated."""

import numpy as np
import pandas as pd
from scipy import stats

from drrkhs import datasets

POPULATION = 60_000


def _covariance(rng, columns, strength):
    mixing = np.eye(columns) + strength * rng.normal(size=(columns, columns)) / np.sqrt(columns)
    return mixing @ mixing.T


def _noise(columns):
    return [stats.norm()] * columns


def _population(rng, columns):
    """Correlated columns, of which some are skewed, bounded, counts or flags."""
    latent = rng.multivariate_normal(np.zeros(columns), _covariance(rng, columns, 0.4), POPULATION)
    shapes = [
        lambda z: z,
        lambda z: z,
        np.exp,
        np.tanh,
        lambda z: z > 0.5,
        lambda z: np.exp(z) // 1,
    ]
    return np.column_stack([shapes[rng.integers(len(shapes))](z) for z in latent.T]).astype(float)


def _split(table, effect, size):
    values = effect(table)
    mean, spread = values.mean(), values.std()
    return datasets.split(table, lambda x: size * (effect(x) - mean) / spread)


def dense_shift(rng):
    columns = rng.choice([3, 6, 12, 25])
    mean = rng.normal(size=columns)
    return datasets.gaussians(mean / np.linalg.norm(mean) * rng.uniform(0.5, 2))


def sparse_shift(rng):
    mean = np.zeros(rng.choice([8, 15, 40]))
    mean[: rng.integers(1, 4)] = rng.uniform(0.4, 0.9)
    return datasets.gaussians(mean * rng.choice([-1, 1], len(mean)))


def correlated_shift(rng):
    columns = rng.choice([4, 8, 15])
    cov = _covariance(rng, columns, 0.8)
    mean = rng.normal(size=columns)
    mean *= rng.uniform(0.7, 1.5) / np.sqrt(mean @ np.linalg.solve(cov, mean))
    return datasets.gaussians(mean, cov_p=cov, cov_q=cov)


def one_column(rng):
    return datasets.gaussians(rng.uniform(0, 1.5), cov_p=rng.choice([0.05, 0.2, 0.5, 2.0]))


def variances(rng):
    columns, changed = rng.choice([4, 8, 16]), rng.integers(2, 5)
    variance = np.r_[np.exp(rng.normal(-0.5, 0.5, changed)), np.ones(columns - changed)]
    return datasets.gaussians(0.3 * rng.normal(size=columns) * (variance != 1), cov_p=variance)


def covariances(rng):
    columns = rng.choice([2, 4, 7])
    return datasets.gaussians(
        0.2 * rng.normal(size=columns),
        cov_p=_covariance(rng, columns, 0.35),
        cov_q=_covariance(rng, columns, 0.2),
    )


def clusters(rng, noise=0):
    columns = rng.choice([1, 2, 2, 3]) if noise == 0 else 2
    parts = [
        [
            stats.multivariate_normal(rng.normal(0, 1.1, columns), rng.uniform(0.15, 0.6)),
            *_noise(noise),
        ]
        for _ in range(rng.integers(2, 6))
    ]
    wide = [stats.multivariate_normal(np.zeros(columns), rng.uniform(1.5, 2.5)), *_noise(noise)]
    return datasets.mixtures(parts, [wide])


def hidden_clusters(rng):
    return clusters(rng, noise=rng.choice([3, 8]))


def heavy_tails(rng):
    columns = rng.choice([1, 2, 5])
    p = [
        stats.t(rng.uniform(3, 8), rng.normal(0, 0.6), rng.uniform(0.7, 1.2))
        for _ in range(columns)
    ]
    return datasets.from_distributions(p, [stats.t(rng.uniform(2, 4), 0, 1.2)] * columns)


def skewed(rng):
    kinds = [
        lambda: stats.lognorm(rng.uniform(0.7, 1.4), scale=rng.uniform(0.7, 1.6)),
        lambda: stats.gamma(rng.uniform(1, 3), scale=rng.uniform(0.7, 1.3)),
        lambda: stats.beta(rng.uniform(1, 3), rng.uniform(2, 5)),
    ]
    columns = [kinds[rng.integers(3)] for _ in range(rng.choice([2, 3, 6]))]
    return datasets.from_distributions([c() for c in columns], [c() for c in columns])


def alike_columns(rng):
    """Every column changes in the same way."""
    p, q = [
        (stats.laplace(0.4, 0.8), stats.laplace()),
        (stats.gamma(3), stats.gamma(2, scale=1.3)),
        (stats.norm(0.2, 1.25), stats.norm()),
        (stats.beta(2, 2), stats.uniform()),
    ][rng.integers(4)]
    columns = rng.choice([2, 4, 7])
    return datasets.from_distributions([p] * columns, [q] * columns)


def waves(rng):
    columns = rng.choice([1, 1, 2, 5])
    table = rng.normal(size=(POPULATION, columns))
    frequency, phase = rng.uniform(2, 9), rng.uniform(0, 6)
    return _split(table, lambda x: np.sin(frequency * x[:, 0] + phase), rng.uniform(0.5, 1))


def ridge(rng):
    """A curved function of one oblique direction."""
    columns = rng.choice([2, 3, 6])
    direction = stats.uniform_direction(columns).rvs(random_state=rng)
    curve = [np.abs, lambda t: np.sin(2 * t), lambda t: np.tanh(3 * t)][rng.integers(3)]
    return _split(rng.normal(size=(POPULATION, columns)), lambda x: curve(x @ direction), 1)


def smooth_surface(rng):
    columns = rng.choice([2, 3, 4])
    frequencies = rng.normal(size=(columns, 30)) * rng.uniform(0.4, 1.5, (columns, 1))
    phases = rng.uniform(0, 2 * np.pi, 30)
    table = rng.normal(size=(POPULATION, columns))
    return _split(
        table, lambda x: np.cos(x @ frequencies + phases).sum(axis=1), rng.uniform(0.8, 1.5)
    )


def table_linear(rng):
    table = _population(rng, rng.choice([5, 10, 20]))
    slopes = rng.normal(size=table.shape[1]) * rng.exponential(size=table.shape[1]) / table.std(0)
    return _split(table, lambda x: x @ slopes, rng.uniform(0.7, 1.5))


def table_rules(rng):
    """Thresholds, bends and an interaction."""
    table = _population(rng, rng.choice([5, 10]))
    middle, spread, sizes = np.median(table, axis=0), table.std(axis=0), rng.normal(size=4)

    def effect(x):
        z = (x - middle) / spread
        terms = z[:, 0] > 0.3, np.tanh(2 * z[:, 1]), np.minimum(np.abs(z[:, 2]), 2)
        return sizes @ np.array([*terms, np.tanh(z[:, 1]) * (z[:, 3] > 0)])

    return _split(table, effect, rng.uniform(0.8, 1.4))


def little_overlap(rng):
    columns = rng.choice([1, 2, 5])
    return datasets.gaussians(np.full(columns, 3.2 / np.sqrt(columns)), cov_p=rng.uniform(0.6, 1))


def faint(rng):
    columns = rng.choice([1, 3, 10])
    return datasets.gaussians(rng.normal(size=columns) * 0.3 / np.sqrt(columns), cov_p=0.95)


KINDS = [
    dense_shift, sparse_shift, correlated_shift, one_column, variances, covariances, clusters,
    hidden_clusters, heavy_tails, skewed, alike_columns, waves, ridge, smooth_surface,
    table_linear, table_rules, little_overlap, faint,
]  # fmt: skip


def padded_tasks(variants, widths=(3, 8, 20)):
    """The pairs, filled up with zeros to a few widths, so that they share a few programs."""
    for _, pair in tasks(variants):
        columns = pair.sample(1)[0].shape[1]
        if columns <= max(widths):
            yield _widened(pair, columns, min(width for width in widths if width >= columns))


def _widened(pair, columns, width):
    def draw(rng, m, n):
        return tuple(np.pad(x, ((0, 0), (0, width - columns))) for x in pair.draw(rng, m, n))

    return datasets.Pair(draw, lambda x: pair.log_ratio(x[:, :columns]))


def tasks(variants):
    """Yield (kind, pair) for each kind and each number in `variants`."""
    for index, kind in enumerate(KINDS):
        for variant in variants:
            yield kind.__name__, kind(np.random.default_rng([index, variant]))


def size_without_shift(method, columns, seed, messy=False, rows=1000):
    """The root mean square log-ratio on fresh rows. A messy table has blanks and categories."""
    rng = np.random.default_rng([columns, seed])
    x = pd.DataFrame(rng.normal(size=(4000, columns)))
    if messy:
        x = x.mask(rng.random(x.shape) < 0.1)
        for column in x.columns[::3]:
            x[column] = rng.choice(list("abcdef"), len(x), p=[0.5, 0.2, 0.15, 0.1, 0.04, 0.01])
    return np.sqrt(np.mean(method(x[:rows], x[rows : 2 * rows])(x[2000:]) ** 2))
