from itertools import permutations

import numpy as np
import pytest

from skgp._engine.budget import untimed
from skgp._engine.population import N_SCORES, Scored
from skgp._engine.rows import Rows
from skgp._engine.trees import Trees
from skgp._estimators.core.parameters import SELECTIONS
from skgp._search.gp import selection as gp
from tests.engine import reference as ref

N_DRAWS = 100_000


def shares(method, fitness, sizes=None, tournament_size=2, lexicographic=False, **own):
    fitness = np.array(fitness, float)
    sizes = np.ones(len(fitness), np.int64) if sizes is None else np.array(sizes)
    trees = Trees.sized(np.full(sizes.sum(), -1, np.int32), np.zeros(sizes.sum()), sizes)
    errors = np.array(own.get("errors", fitness[:, None]), float)
    rows = Rows(errors.T, np.zeros(errors.shape[1]), own.get("weights"))
    individuals = Scored(trees, np.tile(fitness[:, None], N_SCORES))
    selection = {
        "tournament": gp.Tournament(tournament_size, lexicographic),
        "rank": gp.LinearRank(own.get("pressure")),
        "exponential_rank": gp.ExponentialRank(own.get("pressure")),
        "proportional": gp.Proportional(),
        "lexicase": gp.Lexicase(),
    }[method]
    # Here a row's features are the errors on it.
    candidates = gp.Candidates(individuals, fitness, rows, lambda rows: rows.X.T)
    drawn = selection.draw(candidates, own.get("n", N_DRAWS), ref.breeder(), untimed)
    return np.bincount(drawn, minlength=len(fitness)) / len(drawn)


def about(weights):
    return pytest.approx(np.array(weights) / np.sum(weights), abs=0.006)


@pytest.mark.parametrize("size", [1, 2, 4, 10])
def test_a_tournament_goes_to_the_best_of_entrants_drawn_with_replacement(size):
    no_better = np.array([3, 5, 1, 4, 2])
    expected = no_better**size - (no_better - 1) ** size
    assert shares("tournament", [3, -1, np.inf, 2, 1e9], tournament_size=size) == about(expected)


def test_only_a_lexicographic_tournament_breaks_ties_by_size():
    fitness, sizes = [1, 1, 2], [9, 5, 1]
    assert shares("tournament", fitness, sizes) == about([4, 4, 1])
    assert shares("tournament", fitness, sizes, lexicographic=True) == about([3, 5, 1])


def test_rank_selection_is_linear_in_rank_and_shares_ties():
    assert shares("rank", [5, 1e-9, np.inf, 5, 1e30]) == about([3.5, 5, 1, 3.5, 2])


@pytest.mark.parametrize("scale", [1e-200, 1, 1e200])
def test_proportional_selection_goes_by_the_inverse_of_the_fitness(scale):
    found = shares("proportional", scale * np.array([np.inf, 1, 4, 2, np.inf]))
    assert found == about([0, 4, 1, 2, 0])
    assert found[0] == found[-1] == 0


def test_proportional_selection_with_a_fitness_of_zero_or_less():
    assert shares("proportional", [1, 0, 2, 0]) == about([0, 1, 0, 1])
    assert (np.diff(shares("proportional", [-3, -1, 0, 5])) < 0).all()


@pytest.mark.parametrize("fitness", [0, 3, np.inf])
@pytest.mark.parametrize("method", SELECTIONS)
def test_equals_have_equal_chances(method, fitness):
    assert shares(method, [fitness] * 4) == about([1] * 4)


@pytest.mark.parametrize("pressure", [1, 1.4, 2])
def test_linear_ranking_runs_from_two_less_the_pressure_to_the_pressure(pressure):
    expected = np.linspace(2 - pressure, pressure, 5)[[2, 4, 0, 3, 1]]
    assert shares("rank", [5, 0, np.inf, 1, 9], pressure=pressure) == about(expected)


def test_exponential_ranking_falls_by_the_pressure_with_each_rank_and_shares_ties():
    found = shares("exponential_rank", [5, 0, np.inf, 5, 9], pressure=0.5)
    assert found == about([6, 16, 1, 6, 2])
    assert shares("exponential_rank", [0, 1, 2, 3]) == about(np.exp(-np.arange(4)))


def lexicase_chances(errors, weights):
    """Go through every order of the rows."""
    errors, chances = np.abs(errors), np.zeros(len(errors))
    epsilons = np.median(np.abs(errors - np.median(errors, axis=0)), axis=0)
    for order in map(list, permutations(range(len(weights)))):
        pool = np.arange(len(errors))
        for row in order:
            pool = pool[errors[pool, row] <= errors[pool, row].min() + epsilons[row]]
        chance = np.prod(weights[order] / np.cumsum(weights[order][::-1])[::-1])
        chances[pool] += chance / len(pool)
    return chances


@pytest.mark.parametrize("weights", [[1, 1, 1, 1], [8, 1, 3, 0.1]])
@pytest.mark.parametrize("seed", range(3))
def test_lexicase_gives_the_chances_of_its_definition(seed, weights):
    errors = np.random.default_rng(seed).normal(size=(9, 4))[[*range(9), 0, 0, 3]]
    weights, with_failure = np.array(weights, float), np.vstack([np.full(4, np.inf), errors])
    found = shares("lexicase", [np.inf, *[1] * 12], errors=with_failure, weights=weights)
    assert found == about([0, *lexicase_chances(errors, weights)])


def test_lexicase_favours_specialists_on_a_sample_of_many_rows():
    halves = np.arange(4 * gp.MAX_LEXICASE_ROWS) < 2 * gp.MAX_LEXICASE_ROWS
    errors = np.array([9 * halves, 9 * ~halves, *[1 + 0 * halves] * 3])
    found = shares("lexicase", errors.mean(axis=1), errors=errors, n=2000)
    assert found == pytest.approx([0.5, 0.5, 0, 0, 0], abs=0.08)
