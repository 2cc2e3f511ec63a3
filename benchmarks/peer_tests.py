"""Two-sample tests to compare with. Each takes two arrays or tables, and returns a p-value."""

import numpy as np
import pandas as pd
from scipy import stats
from scipy.spatial.distance import pdist, squareform
from sklearn.ensemble import HistGradientBoostingClassifier

RESAMPLES = 199


def numeric(x_p, x_q):
    """Both samples in one array: flags for categories and blanks, and standardised columns."""
    frame = pd.concat([pd.DataFrame(x_p), pd.DataFrame(x_q)], ignore_index=True)
    numbers = frame.select_dtypes("number")
    others = frame.drop(columns=numbers.columns).astype(str)
    flags = [pd.get_dummies(others[name]) for name in others]
    x = np.hstack([numbers.fillna(numbers.median()).fillna(0), numbers.isna(), *flags]).astype(
        float
    )
    x = x[:, np.ptp(x, axis=0) > 0]
    is_flag = np.isin(x, (0, 1)).all(axis=0)
    return (x - x.mean(axis=0)) / np.where(is_flag, 0.5, x.std(axis=0))


def mmd(x_p, x_q):
    """Gaussian kernels of eight widths, by their smallest p-value, as in Schrab et al.'s MMDAgg."""
    x, rng = numeric(x_p, x_q), np.random.default_rng(0)
    distances = pdist(x).astype(np.float32)
    low, high = np.quantile(distances[distances > 0][:: 1 + len(x) // 100], [0.01, 0.95])
    signs = np.repeat(np.float32([1 / len(x_p), -1 / len(x_q)]), [len(x_p), len(x_q)])
    labellings = np.array([signs, *(rng.permutation(signs) for _ in range(RESAMPLES))])
    squares, values = squareform(distances**2), []
    for width in np.geomspace(low / 2, 2 * high, 8, dtype=np.float32):
        gram = np.exp(-np.minimum(squares / width**2, 30))
        values.append(np.sum(labellings @ gram * labellings, axis=1))
    ranks = stats.rankdata(values, axis=1)
    scores = ranks.max(axis=0) + ranks.mean(axis=0) / (RESAMPLES + 2)  # which breaks ties
    return np.mean(scores >= scores[0])


def boosting(x_p, x_q):
    """Fitted on half of the rows; a rank test of the other half's scores."""
    x, is_p = numeric(x_p, x_q), np.arange(len(x_p) + len(x_q)) < len(x_p)
    is_held = np.random.default_rng(0).permutation(len(x)) % 2 == 0
    model = HistGradientBoostingClassifier(max_iter=50, max_depth=3, min_samples_leaf=5)
    scores = model.fit(x[~is_held], is_p[~is_held]).decision_function(x[is_held])
    is_p = is_p[is_held]
    return stats.mannwhitneyu(scores[is_p], scores[~is_p], alternative="greater").pvalue


def per_column(x_p, x_q):
    """The smallest of Holm's p-values: Kolmogorov–Smirnov for numbers, and χ² for the others."""
    p, q, pvalues = pd.DataFrame(x_p), pd.DataFrame(x_q), []
    for name in p:
        both = pd.concat([p[name], q[name]], ignore_index=True)
        if pd.api.types.is_numeric_dtype(both) and both.nunique() > 2:
            filled = both.fillna(both.min() - 1)
            pvalues.append(stats.ks_2samp(filled[: len(p)], filled[len(p) :]).pvalue)
        else:
            counts = pd.crosstab(both.index < len(p), both.astype(object).fillna("").astype(str))
            pvalues.append(stats.chi2_contingency(counts).pvalue)
    return min(pvalues) * len(pvalues)


PEERS = {"MMD": mmd, "boosting": boosting, "per column": per_column}
