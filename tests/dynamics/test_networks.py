"""Linear and mass-action systems, which are solved for all rates at once."""

from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import nnls

from skgp import DynamicsRegressor
from skgp._engine.budget import Budget
from skgp._estimators.dynamics import regressor
from skgp._search.dynamics.attempts import _with_constant_holes
from skgp._search.dynamics.equations import RateTerm, Shape
from skgp._search.dynamics.fitting import SystemFit
from skgp._search.dynamics.judging import Judge
from skgp._search.dynamics.plain import PlainSearch
from skgp._search.dynamics.products import products
from skgp._search.dynamics.reactions import Reactions, SubsetSearch, WeakSystem
from skgp._search.dynamics.variational import linearised
from skgp._search.dynamics.weak import weak_form
from tests.dynamics.systems import ALL_CODES, SIR, epidemic, prepared, solved


def chain(n, seed):
    """Each state flows into the next, and all starts in the first."""
    constants = np.linspace(1, 0.3, n)[:-1]
    matrix = np.diag(constants, -1) - np.diag(np.append(constants, 0))
    times = np.linspace(0, 25, 100)
    values = solved(lambda _, x: matrix @ x, np.eye(n)[0], times)
    return matrix, times[:, None], values + np.random.default_rng(seed).normal(0, 0.02, (100, n))


@pytest.fixture
def no_search(monkeypatch):
    monkeypatch.setattr(regressor, "finalists", lambda *_: pytest.fail("A rate was searched."))


@pytest.mark.parametrize("seed", range(5))
def test_the_selection_finds_the_best_of_all_subsets(seed):
    rng = np.random.default_rng(seed)
    reactions = Reactions.of([[0], [1]], np.ones((2, 2), bool))
    design = rng.normal(size=(40, 4)) + rng.normal(size=(40, 1))
    columns = (design[:, 2 * reactions.rates + reactions.monomials[:, None]] * reactions.signs).sum(
        2
    )
    n = columns.shape[1]
    target = columns[:, rng.choice(n, 2, replace=False)] @ [2.0, 1.0] + rng.normal(0, 0.5, 40)
    prices = 3.0 + np.count_nonzero(reactions.signs, axis=1)

    def cost(subset):
        squares = nnls(columns[:, subset], target)[1] ** 2
        deviance = squares if squares < 40 else 40 * (1 + np.log(squares / 40))
        return deviance / 2 + prices[subset].sum() + len({*reactions.monomials[subset]})

    regression = WeakSystem(design.T @ design, target @ design, target @ target, 40)
    found = SubsetSearch(regression, reactions, prices, np.ones(2)).search((), np.arange(n), rng)
    subsets = [list(subset) for size in (1, 2, 3, 4) for subset in combinations(range(n), size)]
    assert found.cost == pytest.approx(min(map(cost, subsets)))


def test_the_linearised_trajectories_lead_from_a_rough_fit_to_the_rates():
    equations, runs = prepared(*epidemic(0.01, times=np.linspace(0, 14, 300)), SIR)
    weak = weak_form(runs)
    shooting = Judge(equations, runs, weak, 64, ALL_CODES).shooting(equations.outer)
    fit = SystemFit(shooting, shooting.trial(np.array([0.00204, 0.44]), weak.states))
    shapes = [*map(Shape, products([0, 1], ALL_CODES, 2, 9))]
    gram, moments, _, _ = linearised(fit, [0, 1], shapes)
    true = [3, 6, 8]
    weights = np.linalg.solve(gram[np.ix_(true, true)], moments[true])
    assert_allclose(weights, [-0.002, -0.45, 0.002], rtol=2e-3)


@pytest.mark.slow
@pytest.mark.parametrize(("n", "seed"), [(5, 0), (10, 4)])
def test_a_chain_is_found_with_one_constant_for_each_flow(n, seed):
    matrix, X, y = chain(n, seed)
    model = DynamicsRegressor(generations=1, random_state=0).fit(X, y)
    found = model.predict_rates(np.eye(n)).T
    assert ((found != 0) == (matrix != 0)).all()
    assert_allclose(found, matrix, rtol=0.15)
    assert len(model.constants_) < n
    assert model.verdict_ == "law"


@pytest.mark.slow
def test_an_exact_linear_system_ends_the_fit(no_search):
    """A quarter of a car, after a step in the road."""
    matrix = np.array([[0, 1, 0, 0], [-64, -4, 64, 4], [0, 0, 0, 1], [320, 20, -3520, -20]])
    push = np.array([0, 0, 0, 320])
    times = np.linspace(0, 4, 2001)
    y = solved(lambda _, x: matrix @ x + push, np.zeros(4), times)
    model = DynamicsRegressor(random_state=0).fit(times[:, None], y)
    assert model.verdict_ == "exact"
    assert_allclose(model.predict_rates(np.eye(4)), matrix.T + push, rtol=1e-4, atol=1e-3)


@pytest.mark.parametrize("n_runs", [1, 4])
def test_a_long_chain_is_recoverable_only_from_varied_runs(n_runs):
    matrix = chain(12, 0)[0]
    rng = np.random.default_rng(0)
    times = np.linspace(0, 5, 40)
    X = pd.DataFrame({"t": np.tile(times, n_runs), "run": np.repeat(range(n_runs), 40)})
    starts = rng.uniform(0.1, 2, (n_runs, 12))
    y = np.vstack([solved(lambda _, x: matrix @ x, start, times) for start in starts])
    y = pd.DataFrame(y + rng.normal(0, 0.01, y.shape)).add_prefix("x")
    equations, runs = prepared(X, y, run="run")
    judge = Judge(equations, runs, weak_form(runs), 64, ALL_CODES)
    shapes = [*map(Shape, products(range(12), ALL_CODES, 1, 12))]
    terms = tuple(RateTerm(i, matrix[i, j], shapes[j]) for i, j in np.argwhere(matrix).tolist())
    true = judge.judged(terms, _with_constant_holes(judge, rng))
    assert PlainSearch(judge, rng).is_recoverable(true) == (n_runs > 1)


def test_what_is_not_recoverable_is_no_law(monkeypatch):
    monkeypatch.setattr(PlainSearch, "is_recoverable", lambda *_: False)
    model = DynamicsRegressor(generations=1, random_state=0).fit(*epidemic(1))
    assert model.verdict_ == "undecided"
    assert "too few or too alike" in " ".join(str(model.summary()).split())


def test_a_reaction_of_two_states_has_one_constant(no_search):
    def rates(_, x):
        bound = 0.7 * x[0] * x[1] - 0.2 * x[2]
        return [-bound, -bound, bound]

    times = np.linspace(0, 6, 40)
    starts = [1, 2, 0], [1.5, 0.5, 0.3], [0.1, 0.2, 2]
    X = pd.DataFrame({"t": np.tile(times, 3), "run": np.repeat([0, 1, 2], 40)})
    y = np.vstack([solved(rates, start, times) for start in starts])
    model = DynamicsRegressor(run="run", random_state=0).fit(X, y)
    assert_allclose(sorted(model.constants_.values()), [0.2, 0.7], rtol=1e-5)


def test_a_plain_system_is_in_hand_when_time_runs_out(monkeypatch, no_search):
    monkeypatch.setattr(Budget, "out_of_time", True)
    times = np.linspace(0, 100, 2500)
    y = np.column_stack([np.sin(2 * times), np.cos(2 * times)])
    y += np.random.default_rng(0).normal(0, 0.01, y.shape)
    model = DynamicsRegressor(max_time=5, random_state=0).fit(times[:, None], y)
    assert_allclose(model.predict_rates(np.eye(2)), [[0, -2], [2, 0]], atol=0.01)


def test_rivals_do_not_repeat_the_model_with_an_idle_term():
    model = DynamicsRegressor(generations=2, random_state=0).fit(*epidemic(20))
    assert len(model._record_["rivals"]) <= 2
