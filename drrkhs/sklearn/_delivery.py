"""Get `sample_weight` to every part of a scikit-learn model that learns or scores."""

from typing import Any, Self

import sklearn
from sklearn.base import BaseEstimator, clone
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
from sklearn.utils.validation import has_fit_parameter

from drrkhs._util import checks

ENSEMBLES = VotingClassifier, VotingRegressor, StackingClassifier, StackingRegressor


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
        if (keyword := _keyword(model.estimator)) != "sample_weight":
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
