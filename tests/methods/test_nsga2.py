from collections import Counter

import numpy as np
import pytest

from skgp import NSGA2Regressor, StandardGPRegressor
from skgp._engine.population import GBC, VARIANCE, Scored
from skgp._search.gp.nsga2 import best_first, crowding, fronts
from tests.methods.watching import keys, make_data, record, small, started


def slow_fronts(points):
    ranks, left, rank = np.empty(len(points), int), np.isfinite(points).all(axis=1), 0
    failed = ~left
    while left.any():
        rivals = points[left]
        beaten = [((rivals <= p).all(axis=1) & (rivals < p).any(axis=1)).any() for p in points]
        front = left & ~np.array(beaten)
        ranks[front], left, rank = rank, left & ~front, rank + 1
    ranks[failed] = rank
    return ranks


def slow_crowding(points, ranks):
    distances = np.zeros(len(points))
    for rank in set(ranks[np.isfinite(points).all(axis=1)]):
        for values in points.T:
            order = sorted(np.flatnonzero(ranks == rank), key=values.__getitem__)
            extent = values[order[-1]] - values[order[0]]
            for low, own, high in zip(order, order[1:], order[2:], strict=False):
                distances[own] += (values[high] - values[low]) / extent if extent else 0
            distances[[order[0], order[-1]]] = np.inf
    return distances


def slow_order(points, eliminate_duplicates):
    rows = points.tolist()
    failed = [i for i, row in enumerate(rows) if not np.isfinite(row).all()]
    sound = [i for i in range(len(rows)) if i not in failed]
    copies = [i for i in sound if eliminate_duplicates and rows[i] in rows[:i]]
    distinct = [i for i in sound if i not in copies]
    ranks = slow_fronts(points)
    distances = dict(zip(distinct, slow_crowding(points[distinct], ranks[distinct]), strict=True))
    distinct.sort(key=lambda i: (ranks[i], -distances[i], rows[i][0]))
    copies.sort(key=lambda i: (ranks[i], rows[i][0]))
    return distinct + copies, failed


@pytest.mark.parametrize("p_not_finite", [0, 0.1, 1])
@pytest.mark.parametrize("n_values", [1, 4, 10**6])
@pytest.mark.parametrize("n_objectives", [2, 3, 4])
def test_fronts_and_crowding_agree_with_brute_force(n_objectives, n_values, p_not_finite):
    rng = np.random.default_rng(0)
    for n in 1, 2, 3, 5, 20, 40, 90:
        points = rng.integers(n_values, size=(n, n_objectives)).astype(float)
        spoilt = rng.random(points.shape) < p_not_finite
        points[spoilt] = rng.choice([np.nan, np.inf, -np.inf], spoilt.sum())
        ranks = slow_fronts(points)
        assert list(fronts(points)) == list(ranks)
        assert crowding(points, ranks) == pytest.approx(slow_crowding(points, ranks))


@pytest.mark.parametrize("eliminate_duplicates", [False, True])
@pytest.mark.parametrize("n_values", [1, 3, 17])
@pytest.mark.parametrize("n_objectives", [2, 3])
def test_distinct_points_come_before_copies_and_those_before_failures(
    n_objectives, n_values, eliminate_duplicates
):
    rng = np.random.default_rng(0)
    for n in 1, 2, 5, 30, 90:
        points = rng.integers(n_values, size=(n, n_objectives)).astype(float)
        spoilt = rng.random(points.shape) < 0.05
        points[spoilt] = rng.choice([np.nan, np.inf], spoilt.sum())
        sound, failed = slow_order(points, eliminate_duplicates)
        order = best_first(points, eliminate_duplicates).tolist()
        assert order[: len(sound)] == sound
        assert sorted(order[len(sound) :]) == failed


def test_by_default_copies_do_not_take_over_the_population():
    def n_points(**parameters):
        model = small(NSGA2Regressor, generations=30, **parameters).fit(*make_data())
        return len(set(zip(model.population_.losses, model.population_.sizes, strict=True)))

    for seed in range(3):
        assert n_points(random_state=seed) == 40
        assert n_points(random_state=seed, eliminate_duplicates=False) < 40


def test_dominance_needs_only_one_objective_to_be_better():
    assert list(fronts(np.array([[1.0, 2], [1, 3], [1, 2], [0, 9]]))) == [0, 1, 0, 0]


@pytest.mark.parametrize("objectives", [("size",), ("variance",), ("size", "variance"), ("gbc",)])
@pytest.mark.parametrize("eliminate", [False, True])
def test_parents_and_children_survive_by_front_and_then_by_crowding(objectives, eliminate):
    strategy = started(small(NSGA2Regressor, objectives=objectives, eliminate_duplicates=eliminate))
    broods = record(strategy, "offspring")
    for generation in range(1, 7):
        parents = strategy.population
        strategy.advance(generation)
        everyone = Scored.concatenate([parents, broods[-1]])
        columns = {
            "size": everyone.formulas(scaled=True).sizes,
            "variance": everyone.scores[:, VARIANCE],
            "gbc": everyone.scores[:, GBC],
        }
        points = np.column_stack([everyone.loss, *(columns[name] for name in objectives)])
        assert np.ptp(points[np.isfinite(everyone.loss)], axis=0).all()
        sound, _ = slow_order(points, eliminate)
        expected = everyone.take(np.array(sound[:40]))
        assert Counter(keys(strategy.population)) == Counter(keys(expected))
        assert strategy.population.loss.min() == strategy.best.loss[0] == everyone.loss.min()


@pytest.mark.parametrize("crowded", [False, True])
def test_parents_are_drawn_by_loss_unless_selection_is_crowded(crowded):
    """The first seed is fitter than the second, but dominated by the third."""
    seeds = ["x2 * x2 + 0.5 + (x0 - x0)", "x1", "x2 * x2"]
    settings = {"population_size": 3, "initial_expressions": seeds, "linear_scaling": False}
    model = small(NSGA2Regressor, crowded_selection=crowded, selection="rank", **settings)
    X, _ = make_data()
    strategy = started(model.set_params(p_reproduction=1.0), X, X[:, 2] ** 2 + 0.01)
    drawn, start = record(strategy, "select"), strategy.population
    for _ in range(100):
        strategy.population = start
        strategy.advance(1)
    counts = np.bincount(np.concatenate(drawn))
    assert list(counts.argsort()) == ([0, 1, 2] if crowded else [1, 0, 2])


def test_the_size_objective_keeps_the_population_small():
    nsga2, standard = (
        small(method, population_size=100, generations=30).fit(*make_data())
        for method in (NSGA2Regressor, StandardGPRegressor)
    )
    assert nsga2.history_["mean_size"][-1] < standard.history_["mean_size"][-1] / 2


def test_a_function_serves_as_the_named_objective_does():
    named = small(NSGA2Regressor, objectives=["size"]).fit(*make_data())
    given = small(NSGA2Regressor, objectives=[lambda population: population.sizes])
    assert list(given.fit(*make_data()).population_) == list(named.population_)


@pytest.mark.parametrize("answer", [lambda p: 1 / 0, lambda p: 3.0, lambda p: ["a"] * len(p)])
def test_a_faulty_objective_fails_by_name(answer):
    def faulty(population):
        return answer(population)

    with pytest.raises(ValueError, match="The objective faulty"):
        small(NSGA2Regressor, objectives=["size", faulty]).fit(*make_data())
