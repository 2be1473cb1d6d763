"""Mixtures of operators, the user's own, and local search."""

import numpy as np
import pytest

from skgp import DynOpEqRegressor, Expression, NSGA2Regressor, Primitive, StandardGPRegressor
from skgp._engine.trees import Tree, Trees
from skgp._search.gp.local_search import with_weights
from tests.methods.watching import POPULATION_METHODS, keys, make_data, small, watch

X, y = make_data()
NAMES = ["x0", "x1", "x2"]


def regrow(parent, rng):
    branch = Expression.random(parent.feature_names, max_depth=2, random_state=rng)
    return parent.replace(rng.integers(parent.size), branch)


def graft(parent, donor, rng):
    return parent.replace(rng.integers(parent.size), donor.subtree(rng.integers(donor.size)))


@pytest.mark.parametrize("method", POPULATION_METHODS)
def test_all_of_it_combines_repeats_and_keeps_the_limits(method):
    settings = {
        "crossover": {graft: 1, "size_fair": 1, "one_point": 1},
        "mutation": {regrow: 2, "hoist": 1, "shrink": 1, "constant": 1, "swap": 1},
        "local_search": 1,
        "max_size": 19,
        "max_depth": 4,
        "refresh_rate": 2,
    }
    whole = small(method, generations=4, **settings)
    for population in watch(whole, lambda strategy: strategy.population.trees):
        assert population.sizes.max() <= 15
    assert max(member.depth for member in whole.population_) <= 6
    parts = small(method, generations=2, warm_start=True, **settings).fit(X, y)
    assert list(parts.set_params(generations=4).fit(X, y).population_) == list(whole.population_)


def test_operators_are_drawn_by_their_shares():
    calls = []

    def counting(name):
        return lambda parent, *rest: calls.append(name) or parent

    model = small(StandardGPRegressor, population_size=1001, generations=3, init_depth=(1, 1))
    mutation = {counting("often"): 3, counting("seldom"): 1, counting("never"): 0}
    model.set_params(mutation=mutation, crossover=counting("crossed"))
    model.set_params(p_reproduction=0.2, p_mutation=0.5).fit(X, y)
    shares = [calls.count(name) / 3000 for name in ("crossed", "often", "seldom", "never")]
    assert shares == pytest.approx([0.4, 0.3, 0.1, 0], abs=0.04)
    assert model.n_evaluations_ == 1001


def test_a_mixture_of_one_is_that_operator():
    alone = small(StandardGPRegressor, mutation="point").fit(X, y)
    mixed = small(StandardGPRegressor, mutation={"point": 2, "hoist": 0}).fit(X, y)
    assert list(alone.population_) == list(mixed.population_)


@pytest.mark.parametrize("limit", [{"max_size": 12}, {"max_depth": 3}])
def test_a_child_over_a_limit_is_its_parent(limit):
    large = Expression.parse("x0 + x1 + x2 + x0*x1 + x2", NAMES)
    model = small(StandardGPRegressor, p_mutation=1.0, mutation=lambda *_: large, **limit)
    first, *_, last = watch(model, lambda strategy: keys(strategy.population))
    assert set(last) <= set(first)
    assert model.n_evaluations_ == 40


@pytest.mark.parametrize(
    ("answer", "message"),
    [
        (lambda: 1 / 0, "raised ZeroDivisionError"),
        (lambda: "x0", "must return an Expression"),
        (lambda: Expression.parse("z", ["z"]), "returned no formula of this fit.*'z'"),
    ],
)
@pytest.mark.parametrize("kind", ["mutation", "crossover"])
def test_a_faulty_function_fails_by_name(kind, answer, message):
    def faulty(*_):
        return answer()

    with pytest.raises(ValueError, match=f"The {kind} faulty {message}"):
        small(StandardGPRegressor, **{kind: faulty}).fit(X, y)


@pytest.mark.parametrize("value", ["hoist", {}, {"subtree": 0}, {"subtree": -1}, {"swap": 1}])
def test_what_is_no_crossover_is_refused(value):
    with pytest.raises(ValueError, match="'crossover' of StandardGPRegressor"):
        StandardGPRegressor(crossover=value).fit(X, y)


@pytest.mark.parametrize(
    ("name", "value", "others"),
    [
        ("crossover", "one_point", {"p_mutation": 1.0}),
        ("mutation_depth", 2, {"mutation": {"hoist": 1, "point": 1}}),
        ("local_search", 2, {"const_range": None}),
        ("replacement_pressure", 0.2, {}),
    ],
)
def test_an_idle_setting_gets_a_warning(name, value, others):
    with pytest.warns(UserWarning, match=f"^{name}=.* has no effect"):
        small(StandardGPRegressor, generations=0, **others, **{name: value}).fit(X, y)


def seeded(formula, **parameters):
    """A population of one formula, whose children differ from it in a constant."""
    settings = {"mutation": "constant", "p_mutation": 1.0, "p_reproduction": 0.0}
    settings |= {"population_size": 5, "initial_expressions": [formula] * 5, "generations": 1}
    return small(StandardGPRegressor, **settings | parameters)


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"linear_scaling": False},
        {"loss": "mae"},
        {"function_set": ["add", Primitive("wave", np.sin, 1)]},
    ],
)
def test_local_search_finds_the_constants_and_the_children_keep_them(settings):
    formula = "wave(1.4*x0) + 0.5*x1" if "function_set" in settings else "sin(1.4*x0) + 0.5*x1"
    target = np.sin(1.7 * X[:, 0]) + 0.3 * X[:, 1]
    model = seeded(formula, local_search=10, **settings).fit(X, target)
    assert model.population_.losses.min() < 1e-6
    assert seeded(formula, **settings).fit(X, target).population_.losses.min() > 1e-4


def test_local_search_follows_the_sample_weights():
    target = np.sin(1.7 * X[:, 0]) + 3.0 * (np.arange(len(X)) < 10)
    weights = np.where(np.arange(len(X)) < 10, 1e-12, 1.0)
    model = seeded("sin(1.4*x0)", local_search=10).fit(X, target, weights)
    assert model.predict(X[10:]) == pytest.approx(target[10:], abs=1e-4)


@pytest.mark.parametrize("settings", [{}, {"loss": "quantile"}, {"weighted_fitness": True}])
def test_local_search_makes_no_child_worse(settings):
    plain, tuned = (
        small(StandardGPRegressor, generations=1, local_search=steps, **settings).fit(X, y)
        for steps in (0, 2)
    )
    assert (tuned.population_.fitness <= plain.population_.fitness).all()
    assert (tuned.population_.fitness < plain.population_.fitness).any()


@pytest.mark.parametrize(
    ("formula", "limits", "expected"),
    [
        ("x0 - (sin(x1 + x0) + x1)", (50, 9), "x0*1 - (sin(x1 + x0)*1 + x1*1)"),
        ("2*sin(x0) + x1*3 + 4 + x0*x1", (50, 9), "2*sin(x0) + x1*3 + 4 + x0*x1*1"),
        ("sin(x0 + x1)", (50, 9), "sin(x0 + x1)"),
        ("x0 + x1", (6, 9), "x0 + x1*1"),
        ("x0 + x1", (50, 1), "x0 + x1"),
    ],
)
def test_summands_get_weights_within_the_limits(formula, limits, expected):
    given, wanted = (
        Tree(*Expression.parse(text, ["x0", "x1"])._postfix(("x0", "x1"), ()))
        for text in (formula, expected)
    )
    weighted = list(with_weights(Trees.pack([given] * 2), *limits))
    assert [tree.equals(wanted) for tree in weighted] == [True, True]


@pytest.mark.parametrize("functions", [["add", "mul"], ["add", "sub"]])
def test_local_search_weighs_summands_only_if_it_may_multiply(functions):
    model = seeded("x0 + x1 + 0.5", local_search=5, function_set=functions)
    model.fit(X, 3 * X[:, 0] - 0.7 * X[:, 1])
    assert (model.population_.losses.min() < 1e-6) == ("mul" in functions)


@pytest.mark.parametrize("method", [StandardGPRegressor, DynOpEqRegressor, NSGA2Regressor])
def test_local_search_keeps_to_max_size(method):
    assert small(method, local_search=1, max_size=15).fit(X, y).population_.sizes.max() <= 15


def test_the_steps_count_as_evaluations_within_the_budget():
    def steps(n, target):
        # Five founders, four children, and the judging of the one that is tuned.
        return seeded("sin(1.4*x0)", local_search=n).fit(X, target).n_evaluations_ - 10

    assert steps(1, y) == 1
    assert 2 <= steps(1000, np.sin(1.7 * X[:, 0])) < 30
    model = small(StandardGPRegressor, local_search=7, generations=None, max_evaluations=333)
    assert model.fit(X, y).n_evaluations_ == 333


def test_threads_do_not_change_local_search():
    data = make_data(1200)
    one, two = (
        small(StandardGPRegressor, local_search=2, population_size=200, generations=2, n_jobs=n)
        for n in (1, 2)
    )
    assert list(one.fit(*data).population_) == list(two.fit(*data).population_)
