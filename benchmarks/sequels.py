"""The losses that weight large ratios, relative fits, and a path combined without held-out rows.

The geometric tasks are mixtures of Gaussians in 50 columns, after Gruber and others (ICML, 2024).
"""

import jax
import jax.numpy as jnp
import numpy as np
from scipy import special, stats

import drrkhs as dr
from benchmarks.family import padded_tasks
from benchmarks.report import geometric_mean, repetitions, table
from drrkhs._core import features_and_scores, training_of
from drrkhs.datasets._pairs import excess_logistic_risk

ROWS = 1000
LOSSES = {
    "`Logistic()`": dr.losses.Logistic(),
    "`KuLSIF()`": dr.losses.KuLSIF(),
    "`KLIEP()`": dr.losses.KLIEP(),
    "`Polynomial(1)`": dr.losses.Polynomial(1),
    "`ExponentialWeight()`": dr.losses.ExponentialWeight(),
}


def geometric(seed, columns=50):
    """Two Gaussians a side, with means and correlations of their own."""
    rng, parts = np.random.default_rng(seed), []
    for _ in range(4):
        spectrum = rng.uniform(1.5, 2.5, columns)
        shape = stats.random_correlation.rvs(columns * spectrum / spectrum.sum(), rng, tol=1e-9)
        parts.append(stats.multivariate_normal(rng.uniform(0.2, 0.7, columns), shape))

    def mixture(rng, own, rows):
        first, second = (part.rvs(rows, rng) for part in own)
        return np.where(rng.random((rows, 1)) < 0.5, first, second)

    def log_ratio(x):
        logs = [part.logpdf(x) for part in parts]
        return np.logaddexp(*logs[:2]) - np.logaddexp(*logs[2:])

    return dr.datasets.Pair(
        lambda rng, m, n: (mixture(rng, parts[:2], m), mixture(rng, parts[2:], n)), log_ratio
    )


def mild(seed):
    """Waves in the log-ratio of two columns, which stays under 3."""
    rng = np.random.default_rng(seed)
    population, frequencies = rng.normal(size=(60_000, 2)), rng.uniform(1, 2.5, 2)
    return dr.datasets.split(population, lambda x: 0.5 * np.sin(x * frequencies).sum(axis=1))


def loss_errors(pair, loss):
    """The excess logistic risk; and the ratio's squared error where Q's top tenth of it lies."""
    estimate, x = dr.estimate(*pair.sample(ROWS), loss=loss), pair.sample(1, 20_000, seed=9)[1]
    true = pair.ratio(x)
    is_high = (true > np.quantile(true, 0.9)) & (true < np.quantile(true, 0.99))
    return pair.error(estimate.log_ratio), np.mean((estimate(x) - true)[is_high] ** 2)


def relative_errors(pair, share):
    """Squared, over the mixture: of a direct fit, and of the plain one transformed."""
    samples, new = (
        pair.sample(ROWS),
        pair.sample(*np.int_([4000 * share, 4000 - 4000 * share]), seed=9),
    )
    x = np.concatenate(new)

    def relative(log_ratios):
        return special.expit(log_ratios + special.logit(share)) / share

    direct, plain = dr.estimate(*samples, relative=share)(x), dr.estimate(*samples).log_ratio(x)
    return np.mean((np.array([direct, relative(plain)]) - relative(pair.log_ratio(x))) ** 2, axis=1)


@jax.jit
def as_published(path, index):
    """G⁺r, from the fits' scores on their own rows, in the Hessian norm at one of them."""
    risk, scores = training_of(path).problem.risk, features_and_scores(path)[1]
    curvatures = risk.curvatures(scores[index])
    products = scores @ (curvatures * scores[index] - risk.slopes(scores[index]))
    return jnp.linalg.pinv(scores * curvatures @ scores.T, rtol=1e-3) @ products


def path_errors(pair):
    """Over that of the Lepskii rule's fit, with the core's default kernel."""
    samples, x = pair.sample(ROWS), np.concatenate(pair.sample(2000, seed=9))
    path = dr.fit_path(*samples, centers=100)
    index = dr.select(path).index
    fits = np.nan_to_num([fit.model.log_ratio(x) for fit in path])
    blends = dr.aggregate(path).log_ratio(x), np.asarray(as_published(path, index)) @ fits
    errors = excess_logistic_risk(pair.log_ratio(x), np.vstack([*blends, fits]))
    estimate = dr.estimate(*samples)
    learnt = pair.error(dr.aggregate(estimate).log_ratio) / pair.error(estimate.log_ratio)
    return *np.r_[errors[:2], errors[2:].min()] / errors[2 + index], learnt


def main():
    draws = range(repetitions(__doc__, 2))
    suites = {
        "geometric": list(map(geometric, draws)),
        "mild waves": list(map(mild, range(2 * len(draws)))),
        "family": list(padded_tasks([100], widths=[8]))[::2],
    }

    def means(errors, pairs, *more):
        return list(map(geometric_mean, np.transpose([errors(pair, *more) for pair in pairs])))

    print("Each cell: the excess logistic risk; the squared error of large ratios.")
    row = table("loss", *suites)
    for name, loss in LOSSES.items():
        cells = (means(loss_errors, pairs, loss) for pairs in suites.values())
        row(name, *("{:.3g}; {:.3g}".format(*cell) for cell in cells))
    row = table("squared error: direct; transformed", *suites)
    for share in 0.1, 0.5:
        cells = (means(relative_errors, pairs, share) for pairs in suites.values())
        row(f"`relative={share}`", *("{:.3g}; {:.3g}".format(*cell) for cell in cells))
    headings = "`aggregate(path)`", "G⁺r on the fitted rows", "the best λ", "`aggregate(estimate)`"
    row = table("error ÷ the Lepskii rule's", *headings)
    for name, pairs in suites.items():
        row(name, *means(path_errors, pairs))


if __name__ == "__main__":
    main()
