"""What people use instead of drrkhs. Each peer maps two samples to a log-ratio function."""

import densratio
import numpy as np
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.kernel_approximation import Nystroem
from sklearn.linear_model import LogisticRegression, LogisticRegressionCV
from sklearn.model_selection import GridSearchCV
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


def _trees(**options):
    return HistGradientBoostingClassifier(
        max_iter=500, early_stopping=True, random_state=0, **options
    )


def boosting(x_p, x_q):
    """Gradient boosting with early stopping."""
    return _log_odds(_trees(max_depth=3, learning_rate=0.05), x_p, x_q)


def tuned_boosting(x_p, x_q):
    """The same, with a cross-validated depth and learning rate."""
    grid = {"max_depth": [1, 2, 4], "learning_rate": [0.05, 0.15]}
    return _log_odds(GridSearchCV(_trees(), grid, scoring="neg_log_loss", cv=3), x_p, x_q)


def ulsif(x_p, x_q):
    """The densratio package, with its defaults."""
    np.random.seed(0)  # noqa: NPY002, it draws its centres from the global generator
    fitted = densratio.densratio(x_p, x_q, verbose=False)
    return lambda x: np.log(np.maximum(fitted.compute_density_ratio(x), 1e-12))
