"""What the run loop promises of all the papers' methods."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import load_diabetes
from sklearn.model_selection import cross_val_score

from skgp import StandardGPRegressor, measures
from tests.methods.watching import METHODS, POPULATION_METHODS, make_data, rmse, small

SETTINGS = [{}, {"linear_scaling": False, "interval_guard": False}, {"clip": True}]
pytestmark = pytest.mark.filterwarnings("error")


@pytest.mark.slow
@pytest.mark.parametrize("method", METHODS)
def test_the_defaults_generalise_on_diabetes(method):
    scores = cross_val_score(method(random_state=0), *load_diabetes(return_X_y=True), cv=5)
    assert scores.mean() >= (0.40 if method is StandardGPRegressor else 0.35)


@pytest.mark.parametrize("settings", SETTINGS, ids=str)
@pytest.mark.parametrize("method", METHODS)
def test_stages_history_front_and_population_tell_one_story(method, settings):
    (X, y), (X_val, y_val) = make_data(), make_data(30, seed=1)
    weights = np.random.default_rng(0).uniform(0.5, 2, 60)
    model = small(method, **settings).fit(X, y, weights, X_val=X_val, y_val=y_val)
    history, stages = model.history_, list(model.staged_predict(X))
    assert {len(column) for column in history.values()} == {len(stages)} == {13}
    assert_allclose([rmse(y, y_pred, weights) for y_pred in stages], history["best_loss"])
    on_validation = [rmse(y_val, y_pred) for y_pred in model.staged_predict(X_val)]
    assert_allclose(on_validation, history["validation_loss"])
    assert_array_equal(stages[-1], model.predict(X))
    assert history["best_size"][-1] == model.expression_.size
    assert history["evaluations"][-1] == model.n_evaluations_

    front, population = model.pareto_front_, model.population_
    assert (np.diff([(entry.size, -entry.loss) for entry in front], axis=0) > 0).all()
    for entry in front:
        assert entry.size == entry.expression.size
        assert entry.loss == pytest.approx(rmse(y, entry.expression.predict(X), weights))
    assert front[-1].loss <= population.losses.min() * (1 + 1e-9)
    finite = np.flatnonzero(np.isfinite(population.losses))
    recomputed = [rmse(y, population[i].predict(X), weights) for i in finite]
    assert_allclose(population.losses[finite], recomputed)
    assert history["mean_loss"][-1] == pytest.approx(np.mean(recomputed))
    assert history["mean_size"][-1] == np.mean([member.size for member in population])


@pytest.mark.parametrize("method", METHODS)
def test_the_weighted_fitness_drives_the_search(method):
    (X, y), validation = make_data(), dict(zip(("X_val", "y_val"), make_data(30, 1), strict=True))
    model = small(method, weighted_fitness=True).fit(X, y, **validation)
    stages = list(model.staged_predict(X))
    expected = [np.sqrt(measures.weighted_fitness(X, y, y_pred) / 60) for y_pred in stages]
    assert_allclose(model.history_["best_fitness"], expected)
    assert_allclose(model.history_["best_loss"], [rmse(y, y_pred) for y_pred in stages])
    assert model.expression_ != small(method).fit(X, y, **validation).expression_


@pytest.mark.parametrize("split", [3, 5])
@pytest.mark.parametrize("method", METHODS)
def test_a_warm_start_carries_the_methods_own_state(method, split):
    X, y = make_data()
    whole = small(method).fit(X, y)
    parts = pickle.loads(pickle.dumps(small(method, generations=split, warm_start=True).fit(X, y)))
    parts.set_params(generations=12).fit(X, y)
    assert parts.expression_ == whole.expression_
    assert parts.pareto_front_ == whole.pareto_front_
    for name in whole.history_.keys() - {"seconds"}:
        assert_array_equal(parts.history_[name], whole.history_[name], err_msg=name)
    assert_allclose(list(parts.staged_predict(X)), list(whole.staged_predict(X)))


@pytest.mark.parametrize("budget", [1, 7, 133])
@pytest.mark.parametrize("method", METHODS)
def test_max_evaluations_is_met_exactly(method, budget):
    X, y = make_data()
    model = small(method, generations=None, max_evaluations=budget).fit(X, y)
    assert (model.n_evaluations_, model.stop_reason_) == (budget, "max_evaluations")
    assert np.isfinite(model.predict(X)).all()


@pytest.mark.parametrize("method", POPULATION_METHODS)
def test_the_best_survives_and_no_formula_passes_max_size(method):
    model = small(method, max_size=19, clip=True, warm_start=True)
    lowest = []
    for generations in range(8):
        population = model.set_params(generations=generations).fit(*make_data()).population_
        assert len(population) == 40
        assert max(*population.sizes, model.expression_.size) <= 19
        lowest.append(population.losses.min())
    assert lowest == sorted(lowest, reverse=True)


@pytest.mark.parametrize("size", [1, 2])
@pytest.mark.parametrize("selection", ["tournament", "rank", "proportional"])
@pytest.mark.parametrize("method", POPULATION_METHODS)
def test_the_smallest_populations(method, selection, size):
    model = small(method, population_size=size, selection=selection).fit(*make_data())
    assert (len(model.population_), model.n_generations_) == (size, 12)
