"""Rates that are no polynomials, the totals that a system conserves, and rivals of other forms."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from skgp import DynamicsRegressor, Expression
from skgp._engine.budget import Budget
from skgp._engine.trees import Tree
from skgp._search.dynamics.choosing import simplified
from skgp._search.dynamics.equations import RateTerm, Shape
from skgp._search.dynamics.fitting import SystemFit
from skgp._search.dynamics.judging import Judge
from skgp._search.dynamics.rivals import contests
from skgp._search.dynamics.weak import weak_form
from tests.dynamics.systems import ALL_CODES, prepared, solved

NAMES = "u", "v", "w", "z"


def measured(rates, starts, noise=0.0, n_times=80):
    times = np.linspace(0, 8, n_times)
    values = np.vstack([solved(lambda _, x: rates(*x), start, times) for start in starts])
    values += noise * np.random.default_rng(0).normal(size=values.shape)
    run = np.repeat(np.arange(len(starts)), n_times)
    X = pd.DataFrame({"t": np.tile(times, len(starts)), "run": run})
    return X, pd.DataFrame(values, columns=NAMES[: values.shape[1]])


def judged(X, y, *systems):
    """The judge, and each system of (rate, weight, text) fitted."""
    equations, runs = prepared(X, y, run="run")
    judge = Judge(equations, runs, weak_form(runs), 64, ALL_CODES)
    found = []
    for system in systems:
        trees = (Tree(*Expression.parse(text, NAMES)._postfix(NAMES, ())) for *_, text in system)
        terms = [RateTerm(*row[:2], Shape(tree)) for row, tree in zip(system, trees, strict=True)]
        filled = equations.filled(tuple(terms))
        shooting = judge.shooting(filled.system)
        fit = SystemFit(shooting, shooting.trial(filled.values, judge.weak.states))
        found.append(judge.of(filled, fit.improved(30, 1e-8)))
    return judge, *found


def enzyme(s, e, c, p):
    bound = 0.9 * s * e - 0.4 * c
    return [-bound, 0.7 * c - bound, bound - 0.7 * c, 0.7 * c]


def grazing(u, v):
    eaten = u * v / (u + 1.6)
    return [1.1 * u - 0.2 * u**2 - 1.3 * eaten, 0.8 * eaten - 0.4 * v]


GRAZING = [
    (0, 1.1, "u"),
    (0, -0.2, "u**2"),
    (0, -1.3, "u*v/(u + 1.55)"),
    (1, 0.8, "u*v/(u + 1.65)"),
    (1, -0.4, "v"),
]


@pytest.mark.parametrize("noise", [0.0, 0.02])
def test_the_conserved_totals_are_those_of_the_reactions(noise):
    runs = prepared(*measured(enzyme, [[4, 1, 0, 0], [2, 2, 0.1, 0.5]], noise), run="run")[1]
    assert_array_equal(weak_form(runs).totals, [[0, 1, 1, 0], [1, 0, 1, 1]])


def test_an_open_system_conserves_nothing():
    runs = prepared(*measured(grazing, [[3, 1], [1, 2.5]], 0.02), run="run")[1]
    assert not len(weak_form(runs).totals)


def test_two_rates_share_a_half_saturation_but_not_their_weights():
    judge, apart = judged(*measured(grazing, [[3, 1], [1, 2.5]], 0.005), GRAZING)
    shared = simplified(judge, apart, Budget())
    assert_allclose(sorted(shared.filled.values), [0.2, 0.4, 0.8, 1.1, 1.3, 1.6], rtol=0.05)


def test_a_number_that_the_data_puts_at_one_is_not_fitted():
    X, y = measured(lambda u: [1.3 - 0.3 * u - 2 * np.exp(-u)], [[0.8], [6]], 0.002)
    judge, free = judged(X, y, [(0, 1.3, "1"), (0, -0.3, "u"), (0, -2, "exp(-0.9*u)")])
    assert_allclose(sorted(simplified(judge, free, Budget()).filled.values), [0.3, 1.3, 2], 0.05)


def test_a_rival_contests_a_term_that_it_lacks_but_not_one_that_it_spells_otherwise():
    system = [*GRAZING, (1, 1e-3, "u")]
    respelt = [*system[:3], (1, 0.4, "v"), (1, -1.28, "v/(u + 1.6)"), system[-1]]
    data = measured(grazing, [[3, 1], [1, 2.5]], 0.002)
    _, best, *rivals = judged(*data, system, respelt, [*system, (0, 1e-3, "v")], GRAZING)
    assert [contests(rival, best) for rival in rivals] == [False, False, True]


def test_a_slow_term_in_another_rate_is_another_claim():
    X, y = measured(
        lambda u, v: [0.5 - 0.5 * u - u * v**2, u * v**2 - 0.02 * v], [[1.4, 0.2]], 0.02
    )
    common = [(0, 0.5, "1"), (0, -0.5, "u"), (0, -1.0, "u*v**2"), (1, 1.0, "u*v**2")]
    _, right, wrong = judged(X, y, [*common, (1, -0.02, "v")], [*common, (0, -0.02, "v")])
    assert contests(right, wrong)


@pytest.mark.slow
@pytest.mark.parametrize(
    "rate",
    [
        lambda u, v: 2 / (1 + np.exp(-3 * (v - 1.4))) - 0.8 * u,
        lambda u, v: 2.2 * u**2 / (u**2 + v + 0.6) - 0.6 * u,
        lambda u, v: 2.5 / (v**2 + 1.3) - 1.6 * u / (u + 2.2),
    ],
)
def test_a_curve_beside_a_polynomial_is_found(rate):
    X, y = measured(lambda u, v: [rate(u, v), u - 0.3 * v**2], [[4, 0.1], [0.3, 5]])
    model = DynamicsRegressor(run="run", equations={"v": "u - 0.3*v**2"}, generations=6)
    model.set_params(random_state=0).fit(X, y)
    points = np.random.default_rng(0).uniform(0, 6, (20, 2))
    assert_allclose(model.predict_rates(points)[:, 0], rate(*points.T), rtol=1e-3, atol=1e-3)


@pytest.mark.slow
def test_an_incidence_by_frequency_is_found_through_the_conserved_total():
    def rates(u, v, w):
        infected = 1.4 * u * v / (u + v + w)
        return [-infected, infected - 0.4 * v, 0.4 * v]

    X, y = measured(rates, [[95, 5, 0], [30, 2, 10], [9, 1, 0]], 0.05, 30)
    given = {"u": "-f(u, v, w)", "v": "f(u, v, w) - 0.4*v", "w": "0.4*v"}
    model = DynamicsRegressor(run="run", equations=given, generations=1, random_state=0).fit(X, y)
    points = np.random.default_rng(0).uniform(1, 500, (20, 3))
    assert_allclose(model.predict_rates(points)[:, 0], rates(*points.T)[0], rtol=0.02)


@pytest.mark.slow
def test_misfit_earns_no_curve_on_the_pelts_of_the_hudsons_bay_company():
    """In thousands, from 1900 to 1920."""
    hare = "30 47.2 70.2 77.4 36.3 20.6 18.1 21.4 22 25.4 27.1 40.3 57 76.6 52.3 19.5 11.2 7.6 14.6"
    lynx = "4 6.1 9.8 35.2 59.4 41.7 19 13 8.3 9.1 7.4 8 12.3 19.5 45.7 51.1 29.7 15.8 9.7"
    y = np.array([f"{hare} 16.2 24.7".split(), f"{lynx} 10.1 8.6".split()], float).T
    model = DynamicsRegressor(generations=4, random_state=0).fit(np.arange(21.0)[:, None], y)
    assert_allclose(sorted(model.constants_.values()), [0.026, 0.51, 0.87], rtol=0.05)
