"""`estimate` as a scikit-learn classifier."""

from typing import Any, Self

import narwhals as nw
import numpy as np
from scipy.special import expit
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import (
    check_consistent_length,
    check_is_fitted,
    column_or_1d,
    validate_data,
)

from drrkhs.base import checks
from drrkhs.shell.estimation import estimate


class DensityRatio(ClassifierMixin, BaseEstimator):
    """The ratio between two classes' densities. `classes_[1]` is the numerator P.

    The parameters are the options of `drrkhs.estimate`. `log_ratio` and `ratio` do not depend on
    the classes' sizes; the classifier's methods add their log-odds.

    Attributes:
        estimate_: The `drrkhs.Estimate`.
        classes_: The two labels, sorted.
    """

    def __init__(
        self,
        *,
        loss: Any = None,
        link: Any = None,
        kernel: Any = None,
        lams: Any = None,
        rule: Any = None,
        iterations: int | None = None,
        centers: Any = None,
        learn_kernel: bool | None = None,
        memory: int | None = None,
        seed: int = 0,
    ) -> None:
        self.loss, self.link, self.kernel, self.lams, self.rule = loss, link, kernel, lams, rule
        self.iterations, self.centers, self.learn_kernel = iterations, centers, learn_kernel
        self.memory, self.seed = memory, seed

    def fit(self, X: Any, y: Any, survey_weight: Any = None) -> Self:
        """Fit on both samples' rows, with `y` saying which sample each is from.

        `survey_weight` is not called `sample_weight`, because scikit-learn takes that for counts
        of repeated rows. Here a weight's scale does not matter, and adds no evidence.
        """
        if nw.dependencies.is_into_dataframe(X):
            validate_data(self, X, y, skip_check_array=True)
            rows, y = nw.from_native(X, eager_only=True), column_or_1d(y, warn=True)
            check_consistent_length(X, y)
        else:
            rows, y = validate_data(self, X, y)
        check_classification_targets(y)
        self.classes_, sides = np.unique(y, return_inverse=True)
        if len(self.classes_) != 2:
            raise ValueError(
                f"Only binary classification is supported, and y has {len(self.classes_)} "
                f"class{'es' * (len(self.classes_) > 1)}. Label the rows of Q 0 and those of P 1."
            )
        given = checks.weights("survey_weight", survey_weight, len(y))
        weights = np.ones(len(y)) if given is None else np.asarray(given, float)
        p, q = np.flatnonzero(sides == 1), np.flatnonzero(sides == 0)
        self.estimate_ = estimate(
            rows[p], rows[q], weights_p=weights[p], weights_q=weights[q], **self.get_params(False)
        )
        self._log_odds = np.log(weights[p].sum() / weights[q].sum())
        return self

    def log_ratio(self, X: Any) -> np.ndarray:
        """log dP/dQ at each row."""
        check_is_fitted(self)
        is_table = nw.dependencies.is_into_dataframe(X)
        rows = validate_data(self, X, reset=False, skip_check_array=is_table)
        return self.estimate_.log_ratio(rows).astype(float)

    def ratio(self, X: Any) -> np.ndarray:
        """dP/dQ at each row."""
        return np.exp(self.log_ratio(X))

    def decision_function(self, X: Any) -> np.ndarray:
        """The log-odds of `classes_[1]`."""
        return self.log_ratio(X) + self._log_odds

    def predict_proba(self, X: Any) -> np.ndarray:
        """The chance of each class."""
        return expit(np.outer(self.decision_function(X), [-1, 1]))

    def predict(self, X: Any) -> np.ndarray:
        """The likelier class."""
        is_p = self.decision_function(X) > 0
        return self.classes_[is_p.astype(int)]

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags
