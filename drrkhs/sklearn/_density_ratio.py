"""`estimate` as a scikit-learn classifier."""

from collections.abc import Mapping
from typing import Any, Self

import narwhals as nw
import numpy as np
import numpy.typing as npt
from scipy.special import expit
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import (
    check_array,
    check_consistent_length,
    check_is_fitted,
    column_or_1d,
    validate_data,
)

from drrkhs._data import Data, read
from drrkhs._one_call import estimate
from drrkhs._util import check_order, group_codes, index_of
from drrkhs.kernels import Kernel
from drrkhs.links import Link
from drrkhs.losses import Loss
from drrkhs.rules import Rule
from drrkhs.solvers._directions import Solver


class DensityRatio(ClassifierMixin, BaseEstimator):
    """The ratio between two classes' densities. `classes_[1]` is the numerator P.

    The parameters are the options of `drrkhs.estimate`. `log_ratio` and `ratio` do not depend on
    the classes' sizes; the classifier's methods add their log-odds. With `relative`, `log_ratio`
    and `ratio` are of the relative ratio; the classifier still gives the classes' odds.

    Attributes:
        estimate_: The `drrkhs.Estimate`.
        classes_: The two labels, sorted.
    """

    def __init__(
        self,
        *,
        loss: Loss | None = None,
        link: Link | None = None,
        relative: float = 0.0,
        kernel: Kernel | None = None,
        lams: npt.ArrayLike | None = None,
        rule: Rule | None = None,
        iterations: int | None = None,
        centers: int | Data | None = None,
        learn_kernel: bool | None = None,
        solver: Solver | None = None,
        bridges: int | None = None,
        memory: int | None = None,
        seed: int = 0,
    ) -> None:
        self.loss = loss
        self.link = link
        self.relative = relative
        self.kernel = kernel
        self.lams = lams
        self.rule = rule
        self.iterations = iterations
        self.centers = centers
        self.learn_kernel = learn_kernel
        self.solver = solver
        self.bridges = bridges
        self.memory = memory
        self.seed = seed

    def fit(
        self,
        X: Data,
        y: Any,
        survey_weight: npt.ArrayLike | None = None,
        counts: npt.ArrayLike | None = None,
        groups: npt.ArrayLike | None = None,
    ) -> Self:
        """Fit on both samples' rows, with `y` saying which sample each is from.

        `survey_weight` is not called `sample_weight`, because scikit-learn takes that for counts
        of repeated rows. Here a weight's scale does not matter, and adds no evidence. `counts` says
        how many observations each row stands for. Rows with one label in `groups` are dependent.
        """
        by_row = {"y": y, "survey_weight": survey_weight, "counts": counts, "groups": groups}
        for name, values in by_row.items():
            check_order(name, values, "X", index_of(X))
        rows = self._rows(X, y=y)
        y = check_array(column_or_1d(y, warn=True), ensure_2d=False, dtype=None, input_name="y")
        check_classification_targets(y)
        self.classes_, sides = np.unique(y, return_inverse=True)
        if len(self.classes_) != 2:
            raise ValueError(
                f"Only binary classification is supported, and y has {len(self.classes_)} "
                f"class{'es' * (len(self.classes_) > 1)}. Label the rows of Q 0 and those of P 1."
            )
        table = read("X", rows)
        check_consistent_length(range(len(table)), y)
        weights = table.weights("survey_weight", survey_weight, signed=True)
        heads = table.counts("counts", counts)
        p = np.flatnonzero(sides == 1)
        q = np.flatnonzero(sides == 0)
        options = self.get_params(False)
        if survey_weight is not None:
            options |= {"weights_p": weights[p], "weights_q": weights[q]}
        if counts is not None:
            options |= {"counts_p": heads[p], "counts_q": heads[q]}
        if groups is not None:
            (codes,) = group_codes(("groups", groups, len(table), weights * heads))
            options |= {"groups_p": codes[p], "groups_q": codes[q]}
        self.estimate_ = estimate(table.take("x_p", p), table.take("x_q", q), **options)
        self._log_odds = np.log((weights[p] @ heads[p]) / (weights[q] @ heads[q]))
        return self

    def log_ratio(self, X: Data) -> np.ndarray:
        """log dP/dQ at each row."""
        check_is_fitted(self)
        return self.estimate_.log_ratio(self._rows(X, reset=False)).astype(float)

    def ratio(self, X: Data) -> np.ndarray:
        """dP/dQ at each row."""
        return np.exp(self.log_ratio(X))

    def decision_function(self, X: Data) -> np.ndarray:
        """The log-odds of `classes_[1]`."""
        check_is_fitted(self)
        x = self.estimate_.transform(self._rows(X, reset=False))
        return self.estimate_._tuned.log_ratio(x).astype(float) + self._log_odds

    def predict_proba(self, X: Data) -> np.ndarray:
        """The chance of each class."""
        return expit(np.outer(self.decision_function(X), [-1, 1]))

    def predict(self, X: Data) -> np.ndarray:
        """The likelier class."""
        is_p = self.decision_function(X) > 0
        return self.classes_[is_p.astype(int)]

    def _rows(self, X: Data, **options: Any) -> Any:
        """`X` after scikit-learn's checks. Its cells are left for `estimate` to judge."""
        if isinstance(X, Mapping) or getattr(getattr(X, "dtype", None), "names", None):
            return X  # named columns, which scikit-learn does not know
        if nw.dependencies.is_into_dataframe(X) or hasattr(X, "schema"):
            validate_data(self, X, skip_check_array=True, **options)
        else:
            cells = {"dtype": None, "ensure_all_finite": False, "accept_sparse": True}
            validate_data(self, X, allow_nd=True, **cells, **options)
        return X

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        tags.input_tags.allow_nan = tags.input_tags.sparse = tags.input_tags.string = True
        return tags
