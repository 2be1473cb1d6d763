"""The scorers against the measures, on bare and wrapped estimators."""

import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.compose import TransformedTargetRegressor
from sklearn.datasets import make_friedman1
from sklearn.exceptions import NotFittedError
from sklearn.frozen import FrozenEstimator
from sklearn.impute import SimpleImputer
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, OneHotEncoder, StandardScaler
from sklearn.tree import DecisionTreeRegressor

from skgp import StandardGPRegressor, measures, scorers

# Few, noisy training rows, so that the runs overfit.
_X, _y = make_friedman1(125, n_features=5, noise=4, random_state=0)
X, y, X_test, y_test = _X[:25], _y[:25], _X[25:], _y[25:]

OF_RUNS = ["neg_overfitting", "neg_bloat", "entropy", "neg_size"]
OF_PREDICTIONS = ["neg_gbc", "neg_gbla", "neg_weighted_fitness", "neg_multi_slope", "neg_canberra"]


def new_gp(**parameters):
    return StandardGPRegressor(population_size=100, generations=25, random_state=0, **parameters)


def scores(names, model, X, y):
    return [getattr(scorers, name)(model, X, y) for name in names]


@pytest.mark.parametrize("model", [new_gp(), make_pipeline(StandardScaler(), Ridge())])
def test_scorers_of_predictions_negate_the_measures_in_the_given_space(model):
    X_wide, X_wide_test = X * [1, 10, 1, 1, 1], X_test * [1, 10, 1, 1, 1]
    outputs = model.fit(X_wide, y).predict(X_wide_test)
    assert scores(OF_PREDICTIONS, model, X_wide_test, y_test) == [
        -measures.graph_based_complexity(X_wide_test, outputs, y_range=np.ptp(y_test)),
        -measures.graph_based_learning_ability(X_wide_test, y_test, outputs),
        -measures.weighted_fitness(X_wide_test, y_test, outputs),
        -measures.multi_slope_complexity(X_wide_test, outputs),
        -measures.canberra(y_test, outputs),
    ]


def test_scorers_of_runs_read_the_run():
    gp = new_gp(loss="mae").fit(X, y)
    train, test = (
        [np.abs(outputs - target).mean() for outputs in gp.staged_predict(rows)]
        for rows, target in [(X, y), (X_test, y_test)]
    )
    expected = [
        -measures.overfitting(train, test)[-1],
        -measures.bloat(gp.history_["mean_size"], gp.history_["mean_loss"])[-1],
        measures.entropy(gp.population_.losses),
        -gp.expression_.size,
    ]
    assert all(expected)
    assert scores(OF_RUNS, gp, X_test, y_test) == pytest.approx(expected)


@pytest.mark.parametrize("outer", ["none", "search", "frozen"])
def test_wrappers_give_the_scores_of_the_estimator_inside(outer):
    inner = make_pipeline(SimpleImputer(), "passthrough", MinMaxScaler((1, 2)), new_gp())
    model = make_pipeline(TransformedTargetRegressor(inner, transformer=StandardScaler()))
    if outer == "search":
        model = GridSearchCV(model, {}, cv=2)
    model.fit(X, y)
    if outer == "frozen":
        model = FrozenEstimator(model)

    rows, target = MinMaxScaler((1, 2)).fit(X), StandardScaler().fit(y[:, None])
    bare = new_gp().fit(rows.transform(X), target.transform(y[:, None]).ravel())
    expected = scores(OF_RUNS, bare, rows.transform(X_test), (y_test - y.mean()) / y.std())
    assert all(expected)
    assert scores(OF_RUNS, model, X_test, y_test) == pytest.approx(expected)


@pytest.mark.parametrize("scorer", [scorers.neg_overfitting, scorers.neg_canberra])
def test_a_weight_of_zero_removes_a_row(scorer):
    gp, weights = new_gp().fit(X, y), np.arange(100) % 2
    weighted = scorer(gp, X_test, y_test, sample_weight=weights)
    assert weighted == pytest.approx(scorer(gp, X_test[1::2], y_test[1::2]))
    assert weighted != pytest.approx(scorer(gp, X_test, y_test))


@pytest.mark.filterwarnings("error")
def test_frames_and_column_targets_score_as_arrays_do():
    names = OF_RUNS + OF_PREDICTIONS
    frame, test_frame = (pd.DataFrame(rows, columns=list("abcde")) for rows in (X, X_test))
    on_frames = scores(names, new_gp().fit(frame, y), test_frame, pd.DataFrame(y_test))
    assert on_frames == pytest.approx(scores(names, new_gp().fit(X, y), X_test, y_test))


@pytest.mark.slow
def test_a_parallel_search_scores_as_a_serial_one():
    scoring = {name: getattr(scorers, name) for name in OF_RUNS + OF_PREDICTIONS}
    scoring["wide_gbc"] = scorers.make_graph_scorer("gbc", delta=0.5)
    model = make_pipeline(SimpleImputer(), new_gp())
    grid = {"standardgpregressor__generations": [2, 4]}
    serial, parallel = (
        GridSearchCV(model, grid, scoring=scoring, refit="neg_gbc", cv=2, n_jobs=n_jobs).fit(_X, _y)
        for n_jobs in (1, 2)
    )
    for name in scoring:
        key = f"mean_test_{name}"
        assert np.isfinite(serial.cv_results_[key]).all()
        assert np.array_equal(serial.cv_results_[key], parallel.cv_results_[key])


def test_graph_scorers_keep_their_settings_through_pickle():
    tree, settings = DecisionTreeRegressor().fit(X, y), {"delta": 0.3, "epsilon": 0.2}
    outputs = tree.predict(X_test)
    expected = {
        "gbc": measures.graph_based_complexity(X_test, outputs, y_range=np.ptp(y_test), **settings),
        "gbla": measures.graph_based_learning_ability(X_test, y_test, outputs, **settings),
        "neg_weighted_fitness": measures.weighted_fitness(X_test, y_test, outputs, **settings),
    }
    for name, value in expected.items():
        scorer = pickle.loads(pickle.dumps(scorers.make_graph_scorer(name, **settings)))
        assert scorer(tree, X_test, y_test) == -value


def test_bad_graph_settings_fail_when_the_scorer_is_made():
    with pytest.raises(ValueError, match="'gbla'"):
        scorers.make_graph_scorer("bloat")
    with pytest.raises(ValueError, match="delta must be"):
        scorers.make_graph_scorer("gbc", delta=-1)


def test_rows_with_missing_values_are_left_out():
    model = make_pipeline(SimpleImputer(), Ridge()).fit(X, y)
    holes, names = X_test.copy(), OF_PREDICTIONS[:4]
    holes[:10, 0] = np.nan
    expected = scores(names, model, X_test[10:], y_test[10:])
    assert scores(names, model, holes, y_test) == pytest.approx(expected)
    holes[:, 1] = np.nan
    with pytest.raises(ValueError, match="Impute X first"):
        scorers.neg_gbc(model, holes, y_test)


def test_text_columns_are_named_as_the_cause():
    words = pd.DataFrame({"word": ["a", "b", "c"]})
    model = make_pipeline(OneHotEncoder(), Ridge()).fit(words, [1, 2, 3])
    with pytest.raises(ValueError, match="Encode it first"):
        scorers.neg_gbc(model, words, [1, 2, 3])


@pytest.mark.parametrize("name", OF_RUNS)
def test_foreign_and_unfitted_models_are_refused(name):
    with pytest.raises(TypeError, match=f"{name} needs an skgp estimator, but got Ridge"):
        scores([name], make_pipeline(StandardScaler(), Ridge()).fit(X, y), X, y)
    with pytest.raises(NotFittedError):
        scores([name], new_gp(), X, y)
