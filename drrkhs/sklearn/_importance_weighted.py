"""Fit any scikit-learn estimator with importance weights, which reach all of its parts."""

from collections.abc import Callable
from copy import deepcopy
from typing import Any, Self

import numpy as np
import numpy.typing as npt
import sklearn
from sklearn.base import BaseEstimator, MetaEstimatorMixin, clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import TransformedTargetRegressor
from sklearn.ensemble import (
    StackingClassifier,
    StackingRegressor,
    VotingClassifier,
    VotingRegressor,
)
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection._search import BaseSearchCV  # the halving ones are not yet public
from sklearn.pipeline import Pipeline
from sklearn.utils import Tags, get_tags
from sklearn.utils.metadata_routing import MetadataRouter, MethodMapping, process_routing
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted, has_fit_parameter

from drrkhs._data import Data
from drrkhs._one_call import estimate
from drrkhs._util import check_order, checks, index_of
from drrkhs.weights import importance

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
ENSEMBLES = VotingClassifier, VotingRegressor, StackingClassifier, StackingRegressor


def _routed(router: Any, method: str, params: dict[str, Any]) -> dict[str, Any]:
    return process_routing(router, method, **params).estimator[method] if is_routing() else params


def _delegated(name: str) -> Callable[..., Any]:
    def method(self: Any, X: Data, *args: Any, **kwargs: Any) -> Any:
        check_is_fitted(self)
        return getattr(self.estimator_, name)(X, *args, **_routed(self, name, kwargs))

    method.__name__ = name
    method.__doc__ = f"The fitted estimator's `{name}`."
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
        self.estimator = estimator
        self.target = target
        self.options = options
        self.clip = clip
        self.flatten = flatten
        self.relative = relative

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
        uncovered = ratio.diagnostics.uncovered
        if uncovered > UNREACHABLE + 2 / ratio.diagnostics.rows_q:
            raise ValueError(
                f"No weights on X can reach target, since they overlap too little: {uncovered:.0%} "
                "of target lies where X has no rows. Drop the columns that separate them, or keep "
                "to the region that both cover."
            )
        weights = importance(ratio, X, clip=self.clip, flatten=self.flatten, relative=self.relative)
        self.estimator_ = model.fit(X, y, **{keyword: weights}, **params)
        self.estimate_ = ratio
        self.weights_ = weights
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


class WeightedPipeline(Pipeline):
    """A pipeline that takes `sample_weight` by that name, as searches and ensembles hand it on."""

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None, **params: Any) -> Self:
        if sample_weight is not None:
            params[_last_steps_keyword(self)] = sample_weight
        return super().fit(X, y, **params)


def is_routing() -> bool:
    return bool(sklearn.get_config()["enable_metadata_routing"])


def receiver(estimator: BaseEstimator) -> tuple[BaseEstimator, str]:
    """A clone that is ready for weights, and the argument of its `fit` that takes them."""
    model = clone(estimator)
    if is_routing():  # then the user's requests decide
        return model, "sample_weight"
    for name in sorted(model.get_params(), key=len, reverse=True):  # the innermost first
        if type(part := model.get_params()[name]) is Pipeline:
            model.set_params(**{name: WeightedPipeline(**part.get_params(deep=False))})
    return model, _keyword(model)


def _keyword(model: Any) -> str:
    """Raises if any part that learns takes no weights."""
    if isinstance(model, Pipeline):
        keyword = _last_steps_keyword(model)
        return "sample_weight" if isinstance(model, WeightedPipeline) else keyword
    if isinstance(model, BaseSearchCV):
        keyword = _keyword(model.estimator)
        if keyword != "sample_weight":
            checks.warn(
                f"The search over a {type(model.estimator).__name__} fits with the weights, but "
                "scores without them. Use scikit-learn's own Pipeline, or its metadata routing."
            )
        return keyword
    if isinstance(model, TransformedTargetRegressor):
        return "sample_weight" if model.regressor is None else _keyword(model.regressor)
    if isinstance(model, ENSEMBLES):
        for part in (*dict(model.estimators).values(), getattr(model, "final_estimator", None)):
            if part is not None and not isinstance(part, str):
                _keyword(part)
        return "sample_weight"
    _refuse_unweighted(model)
    # It would weight its calibration alone.
    inner = model.estimator if isinstance(model, CalibratedClassifierCV) else None
    if inner is not None and not isinstance(inner, FrozenEstimator):
        _refuse_unweighted(inner)
        _keyword(inner)
    return "sample_weight"


def _refuse_unweighted(model: Any) -> None:
    if not has_fit_parameter(model, "sample_weight"):
        raise TypeError(
            f"estimator is or holds a {type(model).__name__}, whose fit takes no sample_weight, so "
            "the weights cannot reach it. Use one that does, or resample the rows by "
            "drrkhs.weights.importance."
        )


def _last_steps_keyword(pipeline: Pipeline) -> str:
    name, last = pipeline.steps[-1]
    return f"{name}__{_keyword(last)}"
