import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from skgp import GSGPRegressor, measures
from skgp._engine.programs import Engine
from skgp._estimators.core.parameters import SELECTIONS
from skgp._estimators.papers import gsgp
from skgp._search.gp.flat_sums import CROSSOVER, DEFLATE, INFLATE
from skgp._search.gp.semantic import MUTATIONS, fit_steps
from tests.common.estimators import assert_same_run
from tests.engine.reference import evaluate
from tests.methods.test_hill_climbing import lstsq
from tests.methods.watching import make_data, rmse, small, started

pytestmark = pytest.mark.filterwarnings("error")
X, y = make_data()
WEIGHTS = np.random.default_rng(0).uniform(0.5, 2, 60)
SETTINGS = [
    {},
    {"p_deflate": 0},
    {"mutation": "dabm", "p_deflate": 0.3},
    {"mutation": "bm", "linear_scaling": False},
    {"p_crossover": 0.3, "refresh_rate": 3},
    {"loss": "mae", "clip": True},
]


def births(model, n_generations):
    """Each new child with its parent and its donor, and the strategy."""
    strategy = started(model, X, y, WEIGHTS)
    for generation in range(1, n_generations + 1):
        before = {member.step: member for member in strategy.population.members}
        strategy.advance(generation)
        for child in strategy.population.members:
            if child.step not in before:
                yield child, before[child.step.parent], before.get(child.step.donor), strategy


def trees(member):
    return [id(term.tree) for term in member.terms]


@pytest.mark.parametrize("scaling", [False, True])
@pytest.mark.parametrize("mutation", MUTATIONS)
def test_each_operator_does_what_defines_it(mutation, scaling):
    model = small(GSGPRegressor, mutation=mutation, linear_scaling=scaling, p_crossover=0.2)
    seen = set()
    for child, parent, donor, strategy in births(model.set_params(init_depth=(1, 2)), 5):
        step = child.step
        seen.add(step.operator)
        before = evaluate(strategy.formula(parent), X)
        if step.operator == INFLATE:
            assert trees(child)[:-1] == trees(parent)
            term = evaluate(child.terms[-1].tree, X)
            assert np.abs(term).max() <= 1
            fixed = {"dabm": 0, "abm": before, "bm": before + term}[mutation]
            free = {"dabm": [before, term], "abm": [term], "bm": []}[mutation]
            free = [*free, np.full(60, float(scaling))]
            expected = fixed + lstsq(free, y - fixed, WEIGHTS) @ np.array(free)
        elif step.operator == DEFLATE:
            (place,) = [i for i, tree in enumerate(trees(parent)) if tree not in trees(child)]
            assert place > 0
            term = parent.weight(place) * evaluate(parent.terms[place].tree, X)
            expected = before - term + scaling * np.average(term, weights=WEIGHTS)
        else:
            assert sorted(trees(child)) == sorted({*trees(parent), *trees(donor)})
            assert 0 < step.carry < 1
            expected = step.carry * before + (1 - step.carry) * evaluate(strategy.formula(donor), X)
        assert_allclose(evaluate(strategy.formula(child), X), expected, rtol=1e-6, atol=1e-6)
    assert seen == {INFLATE, DEFLATE, CROSSOVER}


@pytest.mark.parametrize("p_deflate", [0, 0.7, 1])
def test_the_chance_of_deflation(p_deflate):
    model = small(GSGPRegressor, p_deflate=p_deflate, interval_guard=False, population_size=100)
    deflated = {False: [], True: []}
    for child, parent, *_ in births(model, 20):
        deflated[len(parent.terms) > 1].append(child.step.operator == DEFLATE)
    assert deflated[False] and not any(deflated[False])
    assert np.mean(deflated[True]) == pytest.approx(p_deflate, abs=0.07)


@pytest.mark.parametrize("settings", SETTINGS, ids=str)
def test_cached_outputs_tell_the_story_of_the_formulas(settings):
    X_val, y_val = make_data(30, seed=1)
    model = small(GSGPRegressor, generations=25, **settings)
    history = model.fit(X, y, WEIGHTS, X_val=X_val, y_val=y_val).history_

    def loss(y, y_pred, weights=None):
        if "loss" in settings:
            return np.average(np.abs(y - y_pred), weights=weights)
        return rmse(y, y_pred, weights)

    assert_allclose([loss(y, p, WEIGHTS) for p in model.staged_predict(X)], history["best_loss"])
    stages = model.staged_predict(X_val)
    assert_allclose([loss(y_val, p) for p in stages], history["validation_loss"])
    assert (np.diff(history["best_loss"]) <= 0).all()
    assert history["best_loss"][-1] < 0.95 * history["best_loss"][0]
    assert history["best_size"][-1] == model.expression_.size
    population = model.population_
    assert_allclose(population.losses, [loss(y, e.predict(X), WEIGHTS) for e in population])
    assert history["mean_size"][-1] == np.mean([member.size for member in population])
    assert model.pareto_front_[-1].loss == pytest.approx(population.losses.min())


@pytest.mark.parametrize("settings", SETTINGS, ids=str)
def test_a_warm_start_repeats_the_run_to_the_last_bit(settings):
    model = small(GSGPRegressor, generations=7, warm_start=True, **settings).fit(X, y)
    model = pickle.loads(pickle.dumps(model)).set_params(generations=12).fit(X, y)
    assert_same_run(model, small(GSGPRegressor, **settings).fit(X, y))


def test_a_warm_start_on_other_rows_keeps_the_formulas():
    model = small(GSGPRegressor, warm_start=True, interval_guard=False).fit(X, y)
    before = model.population_.errors(X, y)
    X_new, y_new = make_data(20, seed=1)
    population = model.fit(X_new, y_new).population_
    assert_allclose(population.errors(X, y), before)
    assert_allclose(population.losses, [rmse(y_new, e.predict(X_new)) for e in population])


@pytest.mark.parametrize("p_deflate", [0, 0.3])
def test_work_and_stages_do_not_grow_with_the_sums(p_deflate, monkeypatch):
    nodes = []
    compile_trees = Engine.compile

    def counting(self, trees, *rest):
        nodes[-1] += len(trees.codes)
        return compile_trees(self, trees, *rest)

    strategy = started(small(GSGPRegressor, p_deflate=p_deflate))
    monkeypatch.setattr(Engine, "compile", counting)
    reports = []
    for generation in range(1, 201):
        nodes.append(0)
        reports.append(strategy.advance(generation))
    assert reports[-1].best_size > 5 * reports[20].best_size
    assert sum(nodes[-20:]) < 1.5 * sum(nodes[10:30])
    updates = [report.update.size for report in reports[100:] if report.update]
    assert np.mean(updates) < 0.25 * reports[-1].best_size


def test_second_chance_brings_back_an_earlier_generation():
    strategy = started(small(GSGPRegressor, refresh_rate=4, warm_start=True))
    first = set(strategy.population.members)
    for generation in range(1, 5):
        strategy.advance(generation)
    assert sum(member in first for member in strategy.population.members) >= 20


@pytest.mark.parametrize("size", [1, 2, 40])
def test_every_selection(size):
    def best(population, n, rng):
        assert_allclose(population.errors(), population.errors(X, y), atol=1e-6)
        return np.full(n, population.fitness.argmin())

    for selection in (*SELECTIONS, best):
        model = small(GSGPRegressor, population_size=size, selection=selection, generations=3)
        assert len(model.fit(X, y).population_) == size


@pytest.mark.parametrize("intercept", [False, True])
@pytest.mark.parametrize("mutation", MUTATIONS)
def test_steps_with_a_parent_each_are_those_taken_one_by_one(mutation, intercept):
    rng = np.random.default_rng(0)
    parents, terms, targets, weights = rng.uniform(0.1, 1, (4, 5, 30))
    parents[0] = 0.5
    setting = mutation, 0.3, intercept
    rows = zip(parents, terms[:, None], targets, weights, strict=True)
    expected = [fit_steps(*row, *setting)[0] for row in rows]
    assert_allclose(fit_steps(parents, terms, targets, weights, *setting), expected, atol=1e-12)


def test_limits(monkeypatch):
    monkeypatch.setattr(gsgp, "MAX_POPULATION_NODES", 40 * 150)
    assert 100 < small(GSGPRegressor, p_deflate=0).fit(X, y).population_.sizes.max() <= 150
    monkeypatch.setattr(gsgp, "MAX_CACHED_OUTPUTS", 2000)
    with pytest.raises(ValueError, match="population_size=40 on 60 rows"):
        small(GSGPRegressor).fit(X, y)
    with pytest.raises(ValueError, match="None of the studies"):
        GSGPRegressor.from_paper("alignment")


def test_crossover_alone_leaves_mutation_idle():
    with pytest.warns(UserWarning, match="p_deflate=0.1 has no effect here"):
        small(GSGPRegressor, p_crossover=1, p_deflate=0.1, generations=2).fit(X, y)


def test_the_genealogy_names_each_birth_and_changes_nothing():
    settings = {"p_crossover": 0.2, "refresh_rate": 3, "genealogy": True}
    model = small(GSGPRegressor, **settings).fit(X, y)
    assert_same_run(model, small(GSGPRegressor, **settings | {"genealogy": False}).fit(X, y))
    table = model.genealogy_
    operators = table["operator"]
    assert set(operators) == {"initial", "inflate", "deflate", "crossover", "second_chance"}
    assert_array_equal(table["donor"] >= 0, operators == "crossover")
    assert_array_equal(table["parent"] < 0, table["generation"] == 0)
    growth = table["size"] - table["size"][table["parent"]]
    for name, sign in {"inflate": 1, "deflate": -1, "second_chance": 0}.items():
        assert (np.sign(growth[operators == name]) == sign).all()
    assert_array_equal(table["loss"][model.population_.ids], model.population_.losses)
    assert_array_equal(table["size"][model.population_.ids], model.population_.sizes)

    parts = small(GSGPRegressor, generations=4, warm_start=True, **settings).fit(X, y)
    parts = pickle.loads(pickle.dumps(parts)).set_params(generations=12).fit(X, y)
    for name, column in table.items():
        assert_array_equal(parts.genealogy_[name], column)
    late = small(GSGPRegressor, generations=4, warm_start=True, refresh_rate=3).fit(X, y)
    table = late.set_params(generations=8, genealogy=True).fit(X, y).genealogy_
    assert_array_equal(table["loss"][late.population_.ids], late.population_.losses)


def test_the_weighted_fitness_drives_the_search():
    model = small(GSGPRegressor, weighted_fitness=True).fit(X, y)
    expected = [np.sqrt(measures.weighted_fitness(X, y, p) / 60) for p in model.staged_predict(X)]
    assert_allclose(model.history_["best_fitness"], expected)
    assert (np.diff(expected) < 1e-12).all()
    assert model.expression_ != small(GSGPRegressor).fit(X, y).expression_
