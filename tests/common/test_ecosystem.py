"""The estimators inside scikit-learn's other tools."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.compose import TransformedTargetRegressor
from sklearn.ensemble import BaggingRegressor, StackingRegressor
from sklearn.experimental import enable_halving_search_cv  # noqa: F401
from sklearn.impute import SimpleImputer
from sklearn.inspection import PartialDependenceDisplay, permutation_importance
from sklearn.linear_model import Ridge
from sklearn.model_selection import HalvingGridSearchCV, KFold, RandomizedSearchCV, cross_validate
from sklearn.multioutput import MultiOutputRegressor
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler

from tests.common.estimators import assert_same_run, crowd, every_estimator, make_data, small

pytestmark = [pytest.mark.filterwarnings("error"), every_estimator]
X, y = make_data()
FRAME = pd.DataFrame(X, columns=["mass", "angle", "speed"])


@pytest.fixture
def model(cls):
    return small(cls, generations=2)


@pytest.fixture
def finder(cls):
    """For the tests that need a law to be found."""
    return small(cls, generations=2, **crowd(cls))


@pytest.mark.slow
def test_halving_with_generations_as_the_resource(model):
    grid = {"loss": ["rmse", "mae"], "clip": [False, True]}
    resources = {"resource": "generations", "min_resources": 1, "max_resources": 4, "factor": 2}
    search = HalvingGridSearchCV(model, grid, cv=2, error_score="raise", **resources).fit(X, y)
    assert (search.n_resources_, search.n_candidates_) == ([1, 2, 4], [4, 2, 1])
    assert search.best_estimator_.n_generations_ == 4


@pytest.mark.slow
def test_a_randomised_search_with_numpy_numbers(model):
    space = {"generations": np.arange(1, 4), "validation_fraction": np.linspace(0.1, 0.4, 4)}
    search = RandomizedSearchCV(model, space, n_iter=2, cv=2, error_score="raise", random_state=0)
    search.fit(X, y)
    assert_same_run(search.best_estimator_, model.set_params(**search.best_params_).fit(X, y))


def test_a_transformed_target(finder):
    wrapped = TransformedTargetRegressor(finder, func=np.log, inverse_func=np.exp)
    target = np.exp(2 * X[:, 0])
    assert_allclose(wrapped.fit(X, target).predict(X), target)


def test_several_targets(finder):
    wrapped = MultiOutputRegressor(finder).fit(FRAME, np.column_stack([y, 3 * X[:, 1]]))
    assert_same_run(wrapped.estimators_[0], finder.fit(FRAME, y))
    assert_allclose(wrapped.predict(FRAME)[:, 1], 3 * X[:, 1])


@pytest.mark.slow
def test_bagging_draws_rows_through_the_weights(model):
    bag = BaggingRegressor(model, n_estimators=3, random_state=0).fit(X, y)
    counts = np.bincount(bag.estimators_samples_[0], minlength=len(y))
    features = X[:, bag.estimators_features_[0]]
    assert_same_run(bag.estimators_[0], clone(bag.estimators_[0]).fit(features, y, counts))
    assert len({member.expression_ for member in bag.estimators_}) == 3
    assert bag.score(X, y) > 0.5


@pytest.mark.slow
def test_stacking(model):
    stack = StackingRegressor([("gp", model), ("ridge", Ridge())], cv=2).fit(FRAME, y)
    assert_array_equal(stack.transform(FRAME)[:, 0], model.fit(FRAME, y).predict(FRAME))
    assert stack.score(FRAME, y) > 0.5


def test_inspection_finds_the_one_feature_that_matters(finder):
    model = finder.fit(FRAME, target := 3 * X[:, 2] + 1)
    found = permutation_importance(model, FRAME, target, n_repeats=2, random_state=0)
    assert_allclose(found.importances_mean[:2], 0, atol=1e-9)
    assert found.importances_mean[2] > 1
    display = PartialDependenceDisplay.from_estimator(model, FRAME, ["speed"], grid_resolution=4)
    speeds, averages = display.lines_[0, 0].get_data()
    plt.close(display.figure_)
    assert_allclose(averages, 3 * speeds + 1)


def test_column_names_reach_the_formula_through_a_pipeline(model):
    pipeline = make_pipeline(SimpleImputer(), model).set_output(transform="pandas")
    pipeline.fit(FRAME.mask(FRAME > 2.95), y)
    assert model.expression_.feature_names == ("mass", "angle", "speed")
    assert "speed" in str(model.expression_)


def test_weights_are_routed(model):
    weights, (train, test) = np.linspace(0.1, 5, len(y)), next(KFold(2).split(X))
    direct = clone(model).fit(X[train], y[train], weights[train])
    with sklearn.config_context(enable_metadata_routing=True):
        model.set_fit_request(sample_weight=True).set_score_request(sample_weight=True)
        params = {"sample_weight": weights}
        folds = cross_validate(model, X, y, cv=[(train, test)], params=params)
    assert folds["test_score"][0] == direct.score(X[test], y[test], weights[test])


@pytest.mark.slow
def test_validation_rows_pass_through_the_earlier_steps(model):
    (X_val, y_val), scaler = make_data(20, seed=1), StandardScaler().fit(X)
    direct = clone(model).fit(scaler.transform(X), y, X_val=scaler.transform(X_val), y_val=y_val)
    with sklearn.config_context(enable_metadata_routing=True):
        steps = [("scale", StandardScaler()), ("gp", model.set_fit_request(X_val=True, y_val=True))]
        Pipeline(steps, transform_input=["X_val"]).fit(X, y, X_val=X_val, y_val=y_val)
    assert_same_run(model, direct)
