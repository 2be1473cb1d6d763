import numpy as np
import pytest

from skgp import SecondChanceRegressor, StandardGPRegressor
from tests.methods.watching import (
    POPULATION_METHODS,
    keys,
    make_data,
    record,
    small,
    started,
    watch,
)


@pytest.mark.parametrize(
    ("rate", "pressure", "size", "expected"),
    [(2, 0.25, 50, 12), (3, 0.5, 40, 20), (5, 0.29, 100, 29), (4, 1.0, 40, 39)],
)
def test_the_worst_give_way_to_individuals_of_refresh_rate_generations_before(
    rate, pressure, size, expected
):
    settings = {"refresh_rate": rate, "replacement_pressure": pressure, "population_size": size}
    strategy = started(small(SecondChanceRegressor, warm_start=True, **settings))
    broods, draws = record(strategy, "offspring"), record(strategy, "select")
    before_merges = [strategy.population]
    for generation in range(1, 3 * rate + 2):
        elite = strategy.best
        strategy.advance(generation)
        bred = broods[-1]
        assert keys(bred)[:1] == keys(elite)
        before_merges.append(bred)
        if generation % rate:
            assert keys(strategy.population) == keys(bred)
            continue
        assert len(draws[-1]) == expected
        returned = before_merges[generation - rate].take(draws[-1])
        stayed = bred.take(np.argsort(bred.fitness, kind="stable")[: size - expected])
        assert sorted(keys(strategy.population)) == sorted(keys(stayed) + keys(returned))
        assert strategy.population.loss.min() == strategy.best.loss[0]


def test_those_who_return_are_drawn_by_the_runs_own_selection():
    model = small(SecondChanceRegressor, refresh_rate=3, tournament_size=2000, generations=3)
    populations = watch(model, lambda strategy: strategy.population)
    assert (populations[3].loss == populations[0].loss.min()).sum() >= 20
    assert (populations[2].loss == populations[0].loss.min()).sum() < 20


@pytest.mark.parametrize("selection", ["tournament", "rank", "proportional"])
def test_without_pressure_it_is_standard_gp(selection):
    def run(method, **parameters):
        return watch(small(method, selection=selection, **parameters), lambda s: keys(s.population))

    standard = run(StandardGPRegressor)
    assert run(SecondChanceRegressor, replacement_pressure=0.0) == standard
    pressed = run(SecondChanceRegressor, refresh_rate=5)
    assert pressed[:5] == standard[:5]
    assert pressed[5] != standard[5]


@pytest.mark.parametrize("method", POPULATION_METHODS)
def test_every_population_method_merges_and_keeps_its_best(method):
    def run(**parameters):
        return watch(small(method, generations=5, **parameters), lambda s: s.population)

    plain = run(refresh_rate=None)
    merged = run(refresh_rate=4)
    assert list(map(keys, run(refresh_rate=4, replacement_pressure=0))) == list(map(keys, plain))
    assert list(map(keys, merged[:4])) == list(map(keys, plain[:4]))
    assert sum(key in keys(plain[0]) for key in keys(merged[4])) >= 20
    assert merged[4].loss.min() == plain[4].loss.min()
    assert len(merged[5]) == 40


@pytest.mark.parametrize("method", POPULATION_METHODS)
def test_a_warm_start_goes_on_with_the_saved_population_or_begins_to_save(method):
    whole = small(method, refresh_rate=3, generations=7).fit(*make_data())
    parts = small(method, refresh_rate=3, generations=4, warm_start=True).fit(*make_data())
    parts.set_params(generations=7).fit(*make_data())
    assert list(parts.population_) == list(whole.population_)
    late = small(method, refresh_rate=None, generations=2, warm_start=True).fit(*make_data())
    assert late.set_params(refresh_rate=2, generations=5).fit(*make_data()).n_generations_ == 5
