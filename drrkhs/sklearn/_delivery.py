"""Get `sample_weight` to every part of a scikit-learn model that learns or scores."""

from typing import Any, Self

import sklearn
from sklearn.base import BaseEstimator, clone
from sklearn.compose import TransformedTargetRegressor
from sklearn.ensemble import (
    StackingClassifier,
    StackingRegressor,
    VotingClassifier,
    VotingRegressor,
)
from sklearn.model_selection import GridSearchCV, RandomizedSearchCV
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


def receiver(estimator: BaseEstimator) -> tuple[BaseEstimator, str]:
    """A clone that is ready for weights, and the argument of its `fit` that takes them."""
    model = clone(estimator)
    if sklearn.get_config()["enable_metadata_routing"]:  # then the user's requests decide
        return model, "sample_weight"
    for part in model.get_params(deep=True).values():
        if type(part) is Pipeline:
            part.__class__ = WeightedPipeline
    return model, _keyword(model)


def _keyword(model: Any) -> str:
    """Raises if any part that learns takes no weights."""
    if isinstance(model, Pipeline):
        keyword = _last_steps_keyword(model)
        return "sample_weight" if isinstance(model, WeightedPipeline) else keyword
    if isinstance(model, GridSearchCV | RandomizedSearchCV):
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
    elif not has_fit_parameter(model, "sample_weight"):
        raise TypeError(
            f"estimator is or holds a {type(model).__name__}, whose fit takes no sample_weight, so "
            "the weights cannot reach it. Use one that does, or resample the rows by "
            "drrkhs.weights.importance."
        )
    return "sample_weight"


def _last_steps_keyword(pipeline: Pipeline) -> str:
    name, last = pipeline.steps[-1]
    return f"{name}__{_keyword(last)}"
