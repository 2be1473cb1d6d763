"""A selection function of the user's own, and the population that it and callbacks see."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from skgp import StandardGPRegressor, SymbolicRegressor
from skgp.callbacks import Measure
from tests.methods.watching import METHODS, POPULATION_METHODS, make_data, small

pytestmark = pytest.mark.filterwarnings("error")
GENERATIONAL = [method for method in POPULATION_METHODS if hasattr(method, "selection")]
X, y = make_data()


def by_worst_row(population, n, rng):
    entrants, worst = rng.integers(len(population), size=(n, 3)), abs(population.errors()).max(1)
    return entrants[np.arange(n), worst[entrants].argmin(axis=1)]


def test_the_function_decides_who_breeds():
    seen = []

    def largest(population, n, rng):
        seen.append(population.expressions[population.sizes.argmax()])
        return [population.sizes.argmax()] * n

    model = small(StandardGPRegressor, selection=largest, p_reproduction=1.0, generations=1)
    assert model.fit(X, y).population_[1:] == seen * 39


@pytest.mark.parametrize("selection", [by_worst_row, "lexicase", "exponential_rank"])
@pytest.mark.parametrize("method", GENERATIONAL)
def test_a_run_repeats_across_a_pickle_and_a_warm_start(method, selection):
    whole = small(method, selection=selection, generations=6).fit(X, y)
    part = small(method, selection=selection, generations=3, warm_start=True).fit(X, y)
    part = pickle.loads(pickle.dumps(part)).set_params(generations=6).fit(X, y)
    assert_array_equal(part.population_.losses, whole.population_.losses)
    assert part.history_["mean_loss"][1] != small(method).fit(X, y).history_["mean_loss"][1]


@pytest.mark.parametrize("result", [None, [0], [0.0] * 78, [40] * 78, [-1] * 78, [True] * 78])
def test_anything_but_indices_fails_by_name(result):
    def broken(population, n, rng):
        return result

    with pytest.raises(ValueError, match="broken must return 78 whole numbers from 0 to 39"):
        small(StandardGPRegressor, selection=broken).fit(X, y)


@pytest.mark.parametrize(("selection", "pressure"), [("rank", 0.5), ("exponential_rank", 1)])
def test_the_pressure_must_suit_the_ranking(selection, pressure):
    with pytest.raises(ValueError, match=f'rank_pressure.*under selection="{selection}"'):
        small(StandardGPRegressor, selection=selection, rank_pressure=pressure).fit(X, y)


@pytest.mark.parametrize("method", [*METHODS, SymbolicRegressor])
def test_a_callback_sees_the_population_and_its_errors(method):
    seen = []

    class Keep(Measure):
        name = "best_member"

        def measure(self, generation):
            seen.append((generation.population, generation.X, generation.y))
            return generation.population.fitness.min()

    settings = {"generations": 2, "clip": True, "random_state": 0}
    if method is SymbolicRegressor:
        model = method(**settings)
    else:
        model = small(method, weighted_fitness=True, **settings)
    model.set_params(callbacks=[Keep()]).fit(X, y)
    population, rows, target = seen[-1]
    assert list(population.expressions) == list(model.population_)
    assert_array_equal(population.fitness, model.population_.fitness)
    assert_allclose(np.sqrt((population.errors() ** 2).mean(axis=1)), population.losses)
    assert_allclose(population.errors(), model.population_.errors(rows, target), atol=1e-9)
    assert not (population.errors().flags.writeable or population.fitness.flags.writeable)
    if method is StandardGPRegressor:
        assert_array_equal(model.history_["best_member"], model.history_["best_fitness"])
        assert population.fitness.min() < population.losses.min()

    stored = pickle.dumps(population)
    assert target[:4].tobytes() not in stored
    assert_array_equal(pickle.loads(stored).fitness, population.fitness)
    for rowless in (pickle.loads(stored), model.population_):
        with pytest.raises(ValueError, match="Pass both X and y"):
            rowless.errors()
