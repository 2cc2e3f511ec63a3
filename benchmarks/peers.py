"""What people use instead of drrkhs. Each peer maps two samples to a log-ratio function."""

import densratio
import numpy as np
import pandas as pd
from catboost import CatBoostClassifier
from lightgbm import LGBMClassifier, early_stopping
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.kernel_approximation import Nystroem
from sklearn.linear_model import LogisticRegression, LogisticRegressionCV
from sklearn.model_selection import GridSearchCV, StratifiedKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import drrkhs as dr


def _log_odds(classifier, x_p, x_q):
    classifier.fit(np.concatenate([x_p, x_q]), np.repeat([1, 0], [len(x_p), len(x_q)]))
    return lambda x: classifier.decision_function(x) + np.log(len(x_q) / len(x_p))


def drrkhs(x_p, x_q):
    return dr.estimate(x_p, x_q).log_ratio


def constant(x_p, x_q):
    return lambda x: np.zeros(len(x))


def linear(x_p, x_q):
    """Logistic regression with a cross-validated penalty."""
    regression = LogisticRegressionCV(scoring="neg_log_loss", max_iter=500)
    return _log_odds(make_pipeline(StandardScaler(), regression), x_p, x_q)


def nystroem(x_p, x_q):
    """Kernel logistic regression with a cross-validated bandwidth and penalty."""
    steps = make_pipeline(
        StandardScaler(),
        Nystroem(n_components=min(150, len(x_p)), random_state=0),
        LogisticRegression(solver="newton-cholesky"),
    )
    grid = {
        "nystroem__gamma": np.geomspace(0.03, 3, 4) / x_p.shape[1],
        "logisticregression__C": np.geomspace(0.01, 1000, 6),
    }
    return _log_odds(GridSearchCV(steps, grid, scoring="neg_log_loss", cv=4), x_p, x_q)


def boosting(x_p, x_q):
    """Gradient boosting with early stopping."""
    trees = HistGradientBoostingClassifier(
        max_depth=3, learning_rate=0.05, max_iter=500, early_stopping=True, random_state=0
    )
    return _log_odds(trees, x_p, x_q)


def ulsif(x_p, x_q):
    """The densratio package, with its defaults."""
    np.random.seed(0)  # noqa: NPY002, it draws its centres from the global generator
    fitted = densratio.densratio(x_p, x_q, verbose=False)
    return lambda x: np.log(np.maximum(fitted.compute_density_ratio(x), 1e-12))


def _text(frame):
    return list(frame.select_dtypes(exclude=["number", "bool"]))


def _categories(frame):
    return {name: pd.CategoricalDtype(frame[name].dropna().unique()) for name in _text(frame)}


def table_linear(x_p, x_q):
    """`linear`, on dummies, with a median and a flag for each blank."""
    both = pd.concat([x_p, x_q])
    medians = both.drop(columns=_text(both)).median()

    def filled(x):
        return pd.get_dummies(x.fillna(medians)).join(x.isna().add_suffix(" is blank"))

    columns = filled(both).columns

    def numbers(x):
        return filled(x).reindex(columns=columns, fill_value=0).to_numpy(float)

    log_ratio = linear(numbers(x_p), numbers(x_q))
    return lambda x: log_ratio(numbers(x))


def _bagged(fit, prepared, x_p, x_q):
    """The mean of five boosted models, each stopped early on the fold that it leaves out."""
    x, y = prepared(pd.concat([x_p, x_q])), np.repeat([1, 0], [len(x_p), len(x_q)])
    folds = StratifiedKFold(5, shuffle=True, random_state=0).split(x, y)
    models = [fit(x.iloc[kept], y[kept], (x.iloc[left], y[left])) for kept, left in folds]
    return lambda x: np.mean([m(prepared(x)) for m in models], 0) + np.log(len(x_q) / len(x_p))


def lightgbm(x_p, x_q):
    kinds = _categories(pd.concat([x_p, x_q]))

    def fit(x, y, held_out):
        model = LGBMClassifier(
            n_estimators=2000, learning_rate=0.04, num_leaves=12, colsample_bytree=0.6, n_jobs=1,
            verbose=-1,
        )  # fmt: skip
        model.fit(x, y, eval_set=[held_out], callbacks=[early_stopping(50, verbose=False)])
        return lambda x: model.predict(x, raw_score=True)

    return _bagged(fit, lambda x: x.astype(kinds), x_p, x_q)


def _shuffled(x_p, x_q):
    order = np.random.default_rng(0).permutation(len(x_p) + len(x_q))
    return pd.concat([x_p, x_q]).iloc[order], (order < len(x_p)).astype(int)


def stopped_lightgbm(leaves, rate, x_p, x_q):
    """One model for a long table, stopped early on a tenth of the rows."""
    x, y = _shuffled(x_p, x_q)
    kinds = _categories(x)
    x, cut = x.astype(kinds), len(x) // 10
    model = LGBMClassifier(
        n_estimators=3000, learning_rate=rate, num_leaves=leaves, colsample_bytree=0.7, n_jobs=1,
        verbose=-1,
    )  # fmt: skip
    stop = [early_stopping(50, verbose=False)]
    model.fit(x[cut:], y[cut:], eval_set=[(x[:cut], y[:cut])], callbacks=stop)
    return lambda x: model.predict(x.astype(kinds), raw_score=True) + np.log(len(x_q) / len(x_p))


def realmlp(x_p, x_q):
    """Holzmüller and others (2024), stopped on the log-loss. It takes no blank numbers."""
    from pytabkit import RealMLP_TD_Classifier

    x, y = _shuffled(x_p, x_q)
    medians = x.drop(columns=_text(x)).median()
    kinds = _categories(x)
    blank = list(medians.index[x[medians.index].isna().any()])

    def filled(rows):
        flags = {f"{name} is blank": rows[name].isna() for name in blank}
        codes = {name: rows[name].astype(kind).cat.codes for name, kind in kinds.items()}
        numbers = rows.fillna(medians).assign(**flags, **codes).astype(float)
        return numbers.astype(dict.fromkeys(kinds, "category"))

    model = RealMLP_TD_Classifier(
        val_metric_name="cross_entropy", use_ls=False, n_epochs=64, val_fraction=0.1, n_threads=1,
        random_state=0,
    ).fit(filled(x), y)  # fmt: skip
    prior = np.log(len(x_p) / len(x_q))
    return lambda x: np.log(model.predict_proba(filled(x)).clip(1e-12)) @ [-1, 1] - prior


def catboost(x_p, x_q):
    def fit(x, y, held_out):
        model = CatBoostClassifier(
            iterations=2000, learning_rate=0.05, early_stopping_rounds=50, cat_features=_text(x_p),
            thread_count=1, verbose=0, allow_writing_files=False,
        )  # fmt: skip
        model.fit(x, y, eval_set=held_out)
        return lambda x: model.predict(x, prediction_type="RawFormulaVal")

    return _bagged(fit, lambda x: x.fillna(dict.fromkeys(_text(x_p), "blank")), x_p, x_q)
