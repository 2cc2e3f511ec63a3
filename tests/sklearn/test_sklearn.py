import inspect

import numpy as np
import pandas as pd
import pytest
from sklearn import config_context
from sklearn.base import clone, is_regressor
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import TransformedTargetRegressor
from sklearn.dummy import DummyRegressor
from sklearn.ensemble import StackingRegressor, VotingRegressor
from sklearn.experimental import enable_halving_search_cv  # noqa: F401
from sklearn.linear_model import LinearRegression, Ridge
from sklearn.model_selection import GridSearchCV, HalvingGridSearchCV, cross_validate
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import drrkhs as dr
from drrkhs.sklearn import DensityRatio, ImportanceWeighted
from tests.example import P, Q

pytestmark = pytest.mark.slow

TARGET, X = dr.datasets.gaussians(1.0, cov_p=0.3).sample(500)
Y = X[:, 0] ** 2


@pytest.mark.filterwarnings("ignore::drrkhs.FitWarning")  # their classes do not overlap
@parametrize_with_checks([DensityRatio()])
def test_scikit_learns_own_checks(estimator, check):
    check(estimator)


def test_the_classifier_is_estimate_on_a_table_whatever_the_classes_sizes():
    x, y = pd.concat([Q, P[:150]]), np.repeat(["old", "recent"], [300, 150])
    fitted = DensityRatio().fit(x, y)
    np.testing.assert_allclose(fitted.ratio(Q), dr.estimate(P[:150], Q)(Q), 1e-5)
    assert fitted.predict_proba(x)[:, 1].mean() == pytest.approx(1 / 3, abs=0.02)


def test_a_search_over_a_pipeline_picks_the_better_kernel():
    kernels = [dr.kernels.Gaussian(1e-3), dr.kernels.Gaussian(1.0)]
    pipeline = make_pipeline(StandardScaler(), DensityRatio(centers=20))
    search = GridSearchCV(pipeline, {"densityratio__kernel": kernels}, cv=2, scoring="neg_log_loss")
    assert search.fit(np.r_[TARGET, X], np.repeat([1, 0], 500)).best_index_ == 1


@pytest.mark.parametrize(
    "inner",
    [
        LinearRegression(),
        make_pipeline(StandardScaler(), Ridge(1e-6)),
        GridSearchCV(Ridge(), {"alpha": [1e-6]}),
        HalvingGridSearchCV(make_pipeline(Ridge()), {"ridge__alpha": [1e-6, 1e6]}),
        VotingRegressor([("a", make_pipeline(StandardScaler(), Ridge(1e-6))), ("b", Ridge(1e-6))]),
        TransformedTargetRegressor(make_pipeline(Ridge(1e-6)), transformer=StandardScaler()),
    ],
    ids=["plain", "pipeline", "search", "halving", "voting", "transformed target"],
)
def test_the_weights_reach_the_estimator(inner):
    fitted = clone(ImportanceWeighted(inner, TARGET)).fit(X, Y)
    by_hand = LinearRegression().fit(X, Y, dr.weights.importance(dr.estimate(TARGET, X), X))
    np.testing.assert_allclose(fitted.predict(TARGET), by_hand.predict(TARGET), atol=1e-4)
    assert fitted.score(TARGET, TARGET[:, 0] ** 2) > 0.8
    assert is_regressor(fitted)
    assert not hasattr(fitted, "predict_proba")


@pytest.mark.parametrize("scoring", [None, "neg_mean_squared_error"])
def test_a_search_over_a_pipeline_scores_with_the_weights(scoring):
    pipeline = make_pipeline(StandardScaler(), DummyRegressor(strategy="constant"))
    search = GridSearchCV(pipeline, {"dummyregressor__constant": [0.0, 1.0]}, scoring=scoring)
    assert search.fit(X, X[:, 0]).predict(X[:1]) == 0
    assert ImportanceWeighted(search, TARGET).fit(X, X[:, 0]).predict(X[:1]) == 1


def test_a_scorer_that_takes_no_weights_is_named():
    search = GridSearchCV(make_pipeline(Ridge()), {}, scoring=lambda model, x, y: model.score(x, y))
    with pytest.warns(UserWarning, match="does not support sample_weight"):
        ImportanceWeighted(search, TARGET).fit(X, Y)


def test_both_levels_of_a_stack_get_the_weights():
    stack = StackingRegressor([("line", make_pipeline(Ridge()))], make_pipeline(DummyRegressor()))
    fitted = ImportanceWeighted(stack, TARGET).fit(X, Y)
    assert fitted.predict(X[:1]) == pytest.approx(np.average(Y, weights=fitted.weights_))
    assert fitted.estimator_.estimators_[0].score(TARGET, TARGET[:, 0] ** 2) > 0.8


def test_weights_that_cannot_reach_the_estimator_or_the_target_raise():
    with pytest.raises(TypeError, match="KNeighborsRegressor, whose fit takes no sample_weight"):
        ImportanceWeighted(make_pipeline(KNeighborsRegressor()), TARGET).fit(X, Y)
    with pytest.raises(TypeError, match="KNeighborsClassifier, whose fit takes no sample_weight"):
        ImportanceWeighted(CalibratedClassifierCV(KNeighborsClassifier()), TARGET).fit(X, Y > 1)
    with pytest.warns(dr.FitWarning), pytest.raises(ValueError, match="can reach target"):
        ImportanceWeighted(Ridge(), TARGET + 20).fit(X, Y)


def test_metadata_is_routed_to_the_estimator():
    class Shifted(DummyRegressor):
        def fit(self, X, y, sample_weight=None, offset=0.0):
            return super().fit(X, y + offset, sample_weight)

    with config_context(enable_metadata_routing=True):
        model = ImportanceWeighted(Shifted().set_fit_request(offset="bonus"), TARGET)
        scored = {"cv": 2, "scoring": "r2", "return_estimator": True}
        fits = cross_validate(model, X, 0 * Y, params={"bonus": np.full(500, 7.0)}, **scored)
    assert [fit.predict(X[:1])[0] for fit in fits["estimator"]] == pytest.approx([7, 7])


def test_the_classifier_takes_every_option_of_estimate():
    options = set(inspect.signature(dr.estimate).parameters) - {"progress"}
    assert set(DensityRatio().get_params()) == {o for o in options if o[-2:] not in ("_p", "_q")}


def test_a_relative_ratio_leaves_the_chances_those_of_the_classes():
    model = DensityRatio(relative=0.5).fit(np.r_[TARGET, X], np.repeat([1, 0], 500))
    # With equal classes, P(class 1 | x) = β/(β + 1), which is half of β/(β/2 + 1/2).
    assert model.predict_proba(X)[:, 1] == pytest.approx(model.ratio(X) / 2, abs=1e-5)
