"""Fit any scikit-learn estimator with importance weights."""

from collections.abc import Callable
from copy import deepcopy
from typing import Any, Self

import numpy as np
import numpy.typing as npt
from sklearn.base import BaseEstimator, MetaEstimatorMixin
from sklearn.utils import Tags, get_tags
from sklearn.utils.metadata_routing import MetadataRouter, MethodMapping, process_routing
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from drrkhs._data import Data
from drrkhs._estimate import estimate
from drrkhs._util import check_order, index_of
from drrkhs.sklearn._delivery import is_routing, receiver
from drrkhs.weights._importance import importance

UNREACHABLE = 0.25  # of the target; less gives the warning of `estimate`
ROUTED = (
    "fit",
    "predict",
    "predict_proba",
    "predict_log_proba",
    "decision_function",
    "transform",
    "score",
)


def _routed(router: Any, method: str, params: dict[str, Any]) -> dict[str, Any]:
    return process_routing(router, method, **params).estimator[method] if is_routing() else params


def _delegated(name: str) -> Callable[..., Any]:
    def method(self: Any, X: Data, *args: Any, **kwargs: Any) -> Any:
        check_is_fitted(self)
        return getattr(self.estimator_, name)(X, *args, **_routed(self, name, kwargs))

    method.__name__, method.__doc__ = name, f"The fitted estimator's `{name}`."
    return available_if(lambda self: hasattr(getattr(self, "estimator_", self.estimator), name))(
        method
    )


class ImportanceWeighted(MetaEstimatorMixin, BaseEstimator):
    """Fits `estimator` with weights that make its training rows stand for `target`.

    `fit` raises if the estimator takes no weights, or if much of the target lies where the
    training rows do not, so that no weights can stand for it.

    Args:
        estimator: Its `fit` takes `sample_weight`, or it is made of such estimators: a pipeline, a
            search, which then scores with the weights too, or a voting, stacking or
            transformed-target model.
        target: Rows from the distribution on which the estimator will be used. They need the
            columns that `fit` gets, so wrap a whole pipeline, and not its last step.
        clip, flatten, relative: As in `weights.from_ratios`.
        options: A dict of options of `drrkhs.estimate`, such as the target's `weights_p`, or
            the training rows' `groups_q`.

    Attributes:
        estimator_: The fitted clone.
        estimate_: The `drrkhs.Estimate` of the target over the training rows.
        weights_: The weights that were used.
    """

    def __init__(
        self,
        estimator: BaseEstimator,
        target: Data,
        *,
        clip: float | None = None,
        flatten: float = 1.0,
        relative: float = 0.0,
        options: dict[str, Any] | None = None,
    ) -> None:
        self.estimator, self.target, self.options = estimator, target, options
        self.clip, self.flatten, self.relative = clip, flatten, relative

    def fit(
        self,
        X: Data,
        y: npt.ArrayLike | None = None,
        sample_weight: npt.ArrayLike | None = None,
        **params: Any,
    ) -> Self:
        """`sample_weight` holds survey weights of `X`; `params` go to the estimator's `fit`."""
        check_order("y", y, "X", index_of(X))
        model, keyword = receiver(self.estimator)
        params = _routed(self, "fit", params)
        ratio = estimate(self.target, X, weights_q=sample_weight, **(self.options or {}))
        if (uncovered := ratio.diagnostics.uncovered) > UNREACHABLE + 2 / ratio.diagnostics.rows_q:
            raise ValueError(
                f"No weights on X can reach target, since they overlap too little: {uncovered:.0%} "
                "of target lies where X has no rows. Drop the columns that separate them, or keep "
                "to the region that both cover."
            )
        weights = importance(ratio, X, clip=self.clip, flatten=self.flatten, relative=self.relative)
        self.estimator_ = model.fit(X, y, **{keyword: weights}, **params)
        self.estimate_, self.weights_ = ratio, weights
        return self

    predict = _delegated("predict")
    predict_proba = _delegated("predict_proba")
    predict_log_proba = _delegated("predict_log_proba")
    decision_function = _delegated("decision_function")
    transform = _delegated("transform")
    score = _delegated("score")

    @property
    def classes_(self) -> np.ndarray:
        return self.estimator_.classes_

    @property
    def n_features_in_(self) -> int:
        return self.estimator_.n_features_in_

    def get_metadata_routing(self) -> MetadataRouter:
        """It takes `sample_weight` itself, and hands on whatever `estimator` requests."""
        mapping = MethodMapping()
        for method in ROUTED:
            mapping.add(caller=method, callee=method)
        router = MetadataRouter(owner=type(self).__name__).add_self_request(self)
        return router.add(estimator=self.estimator, method_mapping=mapping)

    def __sklearn_tags__(self) -> Tags:
        return deepcopy(get_tags(self.estimator))
