"""What the run loop promises of all the papers' methods."""

import pickle
import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import pdist, squareform
from sklearn.base import clone
from sklearn.datasets import load_diabetes
from sklearn.model_selection import cross_val_score

import skgp
from skgp import StandardGPRegressor, measures
from skgp._engine import nursery
from skgp._estimators.core.parameters import SELECTIONS
from skgp._search.gp import base, selection, standard
from skgp.callbacks import GBC, GBLA
from tests.methods.watching import (
    METHODS,
    POPULATION_METHODS,
    make_data,
    record,
    rmse,
    small,
    started,
)

SETTINGS = [{}, {"linear_scaling": False, "interval_guard": False}, {"clip": True}]
pytestmark = pytest.mark.filterwarnings("error")


@pytest.mark.slow
@pytest.mark.parametrize("method", METHODS)
def test_the_defaults_generalise_on_diabetes(method):
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The formula leaves its limits")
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
@pytest.mark.parametrize("method", POPULATION_METHODS)
def test_the_smallest_populations(method, size):
    for settings in (
        [{"selection": s} for s in SELECTIONS] if hasattr(method, "selection") else [{}]
    ):
        model = small(method, population_size=size, **settings).fit(*make_data())
        assert (len(model.population_), model.n_generations_) == (size, 12)


@pytest.mark.parametrize("method", POPULATION_METHODS)
def test_breeding_in_broods_changes_nothing(method, monkeypatch):
    whole = small(method).fit(*make_data())
    monkeypatch.setattr(standard, "BROOD", 7)
    monkeypatch.setattr(base, "BROOD", 7)
    monkeypatch.setattr(selection, "_PIECE", 20)
    assert list(small(method).fit(*make_data()).population_) == list(whole.population_)


@pytest.mark.parametrize(
    "settings",
    [*SETTINGS, {"loss": "mae"}, {"loss": "canberra", "linear_scaling": False}, {"exact": True}],
    ids=str,
)
@pytest.mark.parametrize("method", [StandardGPRegressor, skgp.SteadyStateGPRegressor])
def test_a_generation_in_one_call_is_that_made_in_steps(method, settings, monkeypatch):
    (X, y), settings = make_data(300), dict(settings)
    if settings.pop("exact", False):
        # Some losses are then too small to be taken from the moments.
        y = X[:, 0] * X[:, 1] + 1e-6 * y
        settings["initial_expressions"] = ["x0 * x1"]
    model = small(method, generations=None, max_evaluations=333, **settings)
    at_once = clone(model).fit(X, y)
    # Large broods are then too much work for one call.
    monkeypatch.setattr(nursery, "BATCH_WORK", 300 * 400)
    mixed = clone(model).fit(X, y)
    monkeypatch.setattr(nursery, "SEGMENT_BLOCKS", 0)
    for other in (mixed, clone(model).fit(X, y)):
        assert list(other.population_) == list(at_once.population_)
        assert_array_equal(other.population_.losses, at_once.population_.losses)
        assert other.pareto_front_ == at_once.pareto_front_


@pytest.mark.parametrize("loss", ["rmse", "huber"])
@pytest.mark.parametrize("clip", [False, True])
def test_outputs_can_be_held_to_their_own_range(clip, loss):
    (X, y), settings = make_data(), {"weighted_fitness": True, "gbc_range": "outputs"}
    model = small(StandardGPRegressor, clip=clip, loss=loss, gbc_delta=0.3, **settings)
    history = model.set_params(callbacks=[GBC(), GBLA()]).fit(X, y).history_
    distances, y_pred = squareform(pdist(X)), model.predict(X)
    close = (distances > 0) & (distances < 0.3 * distances.max())
    far, far_in_y = (close & (abs(v[:, None] - v) >= 0.05 * np.ptp(v)) for v in (y_pred, y))
    shares = 1 / (1 + far.sum(axis=1)) / 60
    assert history["gbc"][-1] == pytest.approx(far.sum() / close.sum())
    assert history["gbla"][-1] == pytest.approx((far != far_in_y).sum() / close.sum())
    if loss == "rmse":
        assert history["best_fitness"][-1] == pytest.approx(np.sqrt(shares @ (y - y_pred) ** 2))
    else:
        other = clone(model).set_params(gbc_range="target").fit(X, y)
        assert history["best_fitness"][0] != other.history_["best_fitness"][0]


@pytest.mark.parametrize(
    ("method", "idle", "because", "cure"),
    [
        (skgp.SecondChanceRegressor, {"refresh_rate": 13}, {}, {"generations": 13}),
        (skgp.SecondChanceRegressor, {"refresh_rate": 13}, {}, {"warm_start": True}),
        (skgp.DynOpEqRegressor, {"rank_pressure": 1.5}, {}, {"selection": "rank"}),
        (skgp.DynOpEqRegressor, {"max_openings": 0}, {"target_distribution": [1] * 9}, {}),
        (StandardGPRegressor, {"tournament_size": 2}, {"selection": "rank"}, {}),
        (StandardGPRegressor, {"lexicographic": True}, {"tournament_size": 1}, {}),
        (StandardGPRegressor, {"p_mutation": 0.5}, {"p_reproduction": 1}, {}),
        (StandardGPRegressor, {"mutation_depth": 2}, {"mutation": "point"}, {}),
        (skgp.SteadyStateGPRegressor, {"mutation": "swap"}, {"p_mutation": 0}, {}),
        (skgp.NSGA2Regressor, {"crowded_selection": True}, {"selection": "lexicase"}, {}),
        (skgp.SSHCRegressor, {"mutation_step": 3.0}, {}, {"mutation": "bm"}),
        (skgp.SSHCRegressor, {"quantile": 0.9}, {}, {"loss": "quantile"}),
    ],
)
def test_a_setting_without_effect_gets_a_warning(method, idle, because, cure):
    with pytest.warns(UserWarning, match=f"{next(iter(idle))}=.* has no effect here: it needs"):
        warned = small(method, **idle, **because).fit(*make_data())
    plain = StandardGPRegressor if "refresh_rate" in idle else method
    assert warned.expression_ == small(plain, **because).fit(*make_data()).expression_
    small(method, **idle, **cure).fit(*make_data())


@pytest.mark.parametrize("scaling", [False, True])
def test_the_front_is_that_of_everything_that_was_evaluated(scaling):
    strategy = started(small(StandardGPRegressor, linear_scaling=scaling))
    first, broods = strategy.population, record(strategy, "_brood_in_one_call")
    for generation in range(1, 50):
        strategy.advance(generation)
    everyone = [
        (formula.size, loss, formula)
        for brood in (first, *(children for children, _ in broods))
        for formula, loss in zip(brood.formulas(scaling), brood.loss, strict=True)
    ]
    expected, to_beat = [], np.inf
    for _, loss, formula in sorted(everyone, key=lambda entry: entry[:2]):
        if loss < to_beat:
            expected, to_beat = [*expected, formula], loss
    assert all(a.equals(b) for a, b in zip(strategy.front(), expected, strict=True))
    assert strategy.model().equals(expected[-1])


@pytest.mark.parametrize("method", POPULATION_METHODS)
def test_a_front_that_waits_is_the_one_that_is_made_at_once(method):
    X, y = make_data()
    # A deadline makes the fit finish its front.
    at_once = small(method, max_time=1e6).fit(X, y)
    waiting = small(method).fit(X, y)
    X[:] = 0.0
    assert waiting.pareto_front_ == at_once.pareto_front_
    assert waiting.expression_ == at_once.expression_
