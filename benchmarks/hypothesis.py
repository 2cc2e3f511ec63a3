"""Power of the two tests, beside the true ratio's test, MMD and a classifier test."""

import numpy as np
from scipy import stats
from scipy.spatial.distance import pdist, squareform
from sklearn.ensemble import HistGradientBoostingClassifier

import drrkhs as dr
from benchmarks.family import tasks
from benchmarks.report import repetitions, table

LEVEL, RESAMPLES = 0.05, 199


def mmd(x_p, x_q):
    """With a Gaussian kernel at the median distance, on standardised columns."""
    x, rng = np.concatenate([x_p, x_q]), np.random.default_rng(0)
    distances = pdist(x / (x.std(axis=0) + 1e-12))
    gram = np.exp(-(squareform(distances / np.median(distances[distances > 0])) ** 2) / 2)
    signs = np.repeat([1 / len(x_p), -1 / len(x_q)], [len(x_p), len(x_q)])
    labellings = np.array([signs, *(rng.permutation(signs) for _ in range(RESAMPLES))])
    values = np.sum(labellings @ gram * labellings, axis=1)
    return np.mean(values >= values[0])


def boosting(x_p, x_q):
    """Fitted on half of the rows; a rank test of the other half's scores."""
    m, n = len(x_p) // 2, len(x_q) // 2
    model = HistGradientBoostingClassifier(max_iter=50, max_depth=3, min_samples_leaf=5)
    model.fit(np.concatenate([x_p[:m], x_q[:n]]), np.repeat([1, 0], [m, n]))
    scores = map(model.decision_function, (x_p[m:], x_q[n:]))
    return stats.mannwhitneyu(*scores, alternative="greater").pvalue


def ours(x_p, x_q, **options):
    return dr.two_sample_test(x_p, x_q, resamples=RESAMPLES, **options).pvalue


def two_sample_power(pairs, draws):
    """At the size where a test that knew the ratio would see 4.5 standard errors."""
    row, powers = table("task", "rows", "drrkhs", "MMD", "boosting"), []
    for name, pair in pairs:
        flat = pair.error(lambda x: np.zeros(len(x)))
        rows = int(np.clip(4.5**2 / (4 * flat), 12, 1000))
        samples = [pair.sample(rows, seed=seed) for seed in range(draws)]
        powers.append(
            [np.mean([test(*x) <= LEVEL for x in samples]) for test in (ours, mmd, boosting)]
        )
        row(name, rows, *powers[-1])
    row("**mean**", "", *np.mean(powers, axis=0))


def threshold_power(pairs, draws):
    powers = []
    for _, pair in pairs:
        new_p, new_q = pair.sample(5000, seed=999)
        best = np.mean(pair.log_ratio(new_p) > np.quantile(pair.log_ratio(new_q), 1 - LEVEL))
        tests = [dr.neyman_pearson(*pair.sample(1000, seed=seed)) for seed in range(draws)]
        powers.append(np.mean([test.reject(new_p).mean() for test in tests]) / best)
    row = table("Neyman–Pearson's power ÷ the true ratio's, 1000 + 1000 rows: mean", "lowest task")
    row(np.mean(powers), np.min(powers))


def main():
    draws, pairs = repetitions(__doc__, 20), list(tasks([100]))
    two_sample_power(pairs, draws)
    threshold_power(pairs, max(draws // 5, 1))


if __name__ == "__main__":
    main()
