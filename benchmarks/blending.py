"""`weights.blend` on shifted public tables, beside the one model that `weights.risk` chooses.

A column is the outcome. Rows go to P by a random rule on the others. Models are trained on half of
Q and judged on the other half, and each figure is a squared error on the rows of P.
"""

import sys

import numpy as np
import pandas as pd
from lightgbm import LGBMRegressor
from scipy import special
from sklearn.ensemble import ExtraTreesRegressor
from sklearn.linear_model import Ridge
from sklearn.neighbors import KNeighborsRegressor
from sklearn.svm import SVR
from sklearn.tree import DecisionTreeRegressor

import drrkhs as dr
from benchmarks import public_tables
from benchmarks.report import geometric_mean, repetitions, table

ROWS, COLUMNS = 3000, 10
MODELS = [
    Ridge(1.0), Ridge(300.0), SVR(C=0.3), SVR(C=5.0), KNeighborsRegressor(15),
    DecisionTreeRegressor(max_depth=5, random_state=0),
    ExtraTreesRegressor(40, min_samples_leaf=3, random_state=0),
    *(LGBMRegressor(num_leaves=leaves, n_jobs=1, verbose=-1) for leaves in (4, 31)),
]  # fmt: skip


def shifted(split, seed):
    """Standardised columns, a 0/1 outcome or a number by turns, and which rows are of P."""
    rng = np.random.default_rng(seed)
    frame, label = split.rows()
    rows = rng.permutation(len(frame))[:ROWS]
    frame = frame.iloc[rows]
    frame = frame.loc[:, (frame.nunique() < 30) | (frame.dtypes.map(lambda t: t.kind) != "O")]
    x = pd.get_dummies(frame, drop_first=True).astype(float)
    x = x.fillna(x.median()).loc[:, x.std() > 0]
    x = ((x - x.mean()) / x.std()).clip(-5, 5)[x.nunique().nlargest(COLUMNS + 1).index].to_numpy()
    y, x = (x[:, 0], x[:, 1:]) if seed % 2 else (1.0 * label[rows], x[:, :COLUMNS])
    z = x[:, :5] @ rng.normal(size=min(5, x.shape[1]))
    return x, y, rng.random(len(x)) < special.expit(1.5 * z / z.std() - 0.5)


def predicted(x, y, is_p):
    """The arguments of `blend`, and the outcomes on P."""
    trained, judged = np.array_split(np.flatnonzero(~is_p), 2)
    predictions = np.transpose([model.fit(x[trained], y[trained]).predict(x) for model in MODELS])
    weights = dr.weights.importance(dr.estimate(x[is_p], x[~is_p]), x[judged])
    return (predictions[is_p], predictions[judged], y[judged], weights), y[is_p]


def as_published(on_p, on_q, y_q, weights):
    """G⁺g, with the eigenvalues under a thousandth of the largest cut."""
    gram = on_p.T @ on_p / len(on_p)
    return np.linalg.pinv(gram, 1e-3) @ (weights * y_q @ on_q / len(on_q))


def errors(arguments, y_p):
    """Over that of the chosen model."""
    on_p, on_q, y_q, weights = arguments
    chosen = np.argmin(dr.weights.risk((on_q - y_q[:, None]) ** 2, weights).value)
    alone = np.mean((on_p - y_p[:, None]) ** 2, axis=0)
    blends = dr.weights.blend(*arguments), as_published(*arguments)
    blended = [np.mean((on_p @ np.asarray(each) - y_p) ** 2) for each in blends]
    return np.r_[blended, alone.min()] / alone[chosen]


def main():
    tables = (
        public_tables.CALIBRATION if "--calibration" in sys.argv else public_tables.CONFIRMATION
    )
    draws = repetitions(__doc__, 4, "--calibration")
    row, found = table("table", "`blend`", "G⁺g", "the best model, with hindsight"), []
    for name, split in tables.items():
        if isinstance(split, public_tables.Split):
            found += [errors(*predicted(*shifted(split, seed))) for seed in range(draws)]
            row(name, *map(geometric_mean, np.transpose(found[-draws:])))
    row("**geometric mean**", *map(geometric_mean, np.transpose(found)))
    row("share of the draws under 1", *np.mean(np.less(found, 1), axis=0))
    row("largest", *np.max(found, axis=0))


if __name__ == "__main__":
    main()
