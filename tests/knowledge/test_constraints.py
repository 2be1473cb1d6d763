"""Monotonic and interaction constraints hold for every formula that is reported."""

from itertools import combinations

import numpy as np
import pandas as pd
import pytest

from skgp import Expression, SymbolicClassifier, SymbolicRegressor
from skgp import _operators as op
from skgp._engine.trees import Tree, Trees
from skgp._engine.variation import Breeder
from skgp._estimators.core.alphabet import make_alphabet
from skgp._kernels.monotonicity import PROVED
from skgp._search.sums.constraints.monotonicity import monotonicity_verdicts
from skgp.expression._evaluate import evaluate
from tests.common.estimators import After

rng = np.random.default_rng(0)
X = pd.DataFrame(rng.uniform(0, 3, (80, 3)), columns=["a", "b", "c"])
y = np.sin(2 * X["a"]) + X["a"] * X["c"] - (X["b"] - 1) ** 2 + rng.normal(0, 0.05, 80)


def proved(trees, box):
    members, weights = np.arange(len(trees))[:, None], np.ones((len(trees), 1))
    return monotonicity_verdicts(trees, members, weights, box, np.array([1.0, 0.0]), 400) == PROVED


def steps_along(function, box, column):
    """Differences along lines that cross the box, relative to the values."""
    lines = np.random.default_rng(0).uniform(*box.T, (20, 1, len(box))).repeat(300, axis=1)
    lines[:, :, column] = np.linspace(*box[column], 300)
    values = function(lines.reshape(-1, len(box))).reshape(20, 300)
    return np.diff(values) / (1 + np.abs(values[:, 1:]))


def assert_monotonic(model, directions):
    box = np.column_stack([X.min(), X.max()])
    for entry in model.pareto_front_:
        for name, sign in directions.items():

            def predict(rows, expression=entry.expression):
                return expression.predict(pd.DataFrame(rows, columns=X.columns))

            assert (sign * steps_along(predict, box, X.columns.get_loc(name))).min() > -1e-12


@pytest.mark.slow
@pytest.mark.parametrize("box", [[[-2.0, 1.5], [-1.0, 2.0]], [[0.0, 0.9], [0.5, 3.0]]])
def test_what_is_proved_to_rise_does(box):
    breeder = Breeder(np.array([1], np.uint64), make_alphabet(list(op.CODES), 2, (-2, 2)))
    trees, box = breeder.ramped(1500, "half_and_half", (1, 3), 30), np.array(box)
    rising = [t for t, ok in zip(trees, proved(trees, box), strict=True) if ok and -1 in t.codes]
    assert len(rising) > 200
    for tree in rising:
        with np.errstate(all="ignore"):
            steps = steps_along(lambda rows, tree=tree: evaluate(*tree, rows, ()), box, 0)
        assert not (steps < -1e-12).any(), Expression._from_postfix(*tree, ["x", "z"])


@pytest.mark.parametrize(
    ("text", "rises"),
    [
        *((text, True) for text in ("x/(1 + x)", "sqrt(x)*z", "x**0.3", "x - sin(x)/2", "1/z")),
        *((text, True) for text in ("(x > 2)", "x - 0.5*max(x - 1, 0)", "z*tanh(40*x)")),
        *((text, False) for text in ("x - 0.001*(x > 2)", "x*(z - 1.01)", "(x < 2)", "log(x)")),
        *((text, True) for text in ("log10(x + 1)", "x - log2(x + 2)", "sinh(x) - x", "erf(x)")),
        *((text, True) for text in ("cosh(x)", "-acos(x/20)", "1.2*x - erf(x)")),
        *((text, False) for text in ("log10(x)", "log2(x)", "x - log2(x + 1)", "cosh(x - 1)")),
        *((text, False) for text in ("acos(x/20)", "1.1*x - erf(x)", "sinh(x) - 1.1*x")),
        ("x - 0.01*exp(-1e6*(x - 1.234)**2)", False),
    ],
)
def test_the_proof_sees_through_kinks_and_misses_no_narrow_dip(text, rises):
    tree = Tree(*Expression.parse(text, ["x", "z"])._postfix(["x", "z"], ()))
    assert proved(Trees.pack([tree]), np.array([[0.0, 10.0], [1.0, 2.0]]))[0] == rises


@pytest.mark.slow
@pytest.mark.parametrize("settings", [{}, {"loss": "mae", "clip": True}])
def test_the_whole_front_is_monotonic(settings):
    directions = {"a": 1, "b": -1}
    model = SymbolicRegressor(monotonic_cst=directions, generations=8, random_state=0, **settings)
    assert_monotonic(model.fit(X, y), directions)
    assert model.score(X, y) > 0.8


def test_constraints_hold_after_ctrl_c_and_when_a_warm_start_adds_them():
    def interrupt():
        raise KeyboardInterrupt

    model = SymbolicRegressor(generations=4, warm_start=True, random_state=0).fit(X, y)
    with pytest.raises(AssertionError):
        assert_monotonic(model, {"b": -1})
    model.set_params(monotonic_cst=[0, -1, 0], generations=9, callbacks=[After(6, interrupt)])
    with pytest.raises(KeyboardInterrupt):
        model.fit(X, y)
    assert model.stop_reason_ == "interrupt"
    assert_monotonic(model, {"b": -1})


@pytest.mark.parametrize(
    ("groups", "allowed"),
    [("no_interactions", []), ([["b"]], ["ac"]), ([{0, 1}, {1, 2}], ["ab", "bc"])],
)
def test_features_that_are_kept_apart_only_add_up(groups, allowed):
    model = SymbolicRegressor(interaction_cst=groups, generations=6, random_state=0).fit(X, y)
    moved = X[::-1].reset_index(drop=True)
    for p, q in combinations("abc", 2):
        corners = [X.assign(**moved[list(names)]) for names in ("", p, q, p + q)]
        mixed = [
            np.abs(np.dot([1, -1, -1, 1], [*map(formula.predict, corners)])).max()
            for formula in (entry.expression.without_limits() for entry in model.pareto_front_)
        ]
        assert max(mixed) < 1e-6 or p + q in allowed
        assert max(mixed) > 1 or p + q != "ac" or "ac" not in allowed


def test_pairwise_keeps_three_features_out_of_a_term():
    model = SymbolicRegressor(interaction_cst="pairwise", generations=3, random_state=0)
    assert model.fit(X, X["a"] * X["b"] + X["c"]).stop_reason_ == "exact"
    assert model.fit(X, X.prod(axis=1)).stop_reason_ == "generations"


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"monotonic_cst": {"d": 1}}, r"monotonic_cst names \['d'\]"),
        ({"monotonic_cst": [1, 0]}, "each of the 3 features"),
        ({"monotonic_cst": {"a": 2}}, "is 2 for 'a'"),
        ({"interaction_cst": [0, 1]}, "must list groups"),
        ({"interaction_cst": [[0, 3]]}, "holds 3"),
        ({"interaction_cst": "none"}, "'pairwise'"),
        ({"initial_expressions": ["a*b"], "interaction_cst": "no_interactions"}, "keeps apart"),
        ({"initial_expressions": ["c", "-a"], "monotonic_cst": {"a": 1}}, r"\[1\].*monotonic_cst"),
        ({"initial_expressions": ["1/(a - 1)"]}, "not finite"),
    ],
)
def test_what_cannot_be_met_is_named(settings, message):
    with pytest.raises(ValueError, match=message):
        SymbolicRegressor(**settings).fit(X, y)


@pytest.mark.parametrize("clip", [False, True])
def test_a_search_goes_on_from_an_edited_formula(clip):
    edited = "sin(2.2*a) + a*c - 2*(b - 0.5)**2"
    seeds = [f"min(max({edited}, -9), 9)" if clip else edited]
    model = SymbolicRegressor(initial_expressions=seeds, generations=0, clip=clip).fit(X, y)
    assert model.score(X, y) > 0.999


def table_with_gaps():
    table = X.assign(b=X["b"].mask(X.index % 5 == 0), kind=np.resize(["p", "q", "r"], 80))
    target = (X["a"] - 1) ** 2 * (table["kind"] == "p") + table["b"].fillna(-2) + 0.01 * y
    return table, target


@pytest.mark.slow
def test_constraints_reach_the_tests_of_categories_and_gaps():
    table, target = table_with_gaps()
    model = SymbolicRegressor(monotonic_cst={"a": 1, "b": 1}, generations=6, random_state=0)
    grid = table.assign(kind="p", b=1.0, c=1.0).sort_values("a")
    for entry in model.fit(table, target).pareto_front_:
        assert np.diff(entry.expression.predict(grid)).min() > -1e-12
    assert model.score(table, target) > 0.9
    model.set_params(monotonic_cst=None, interaction_cst="no_interactions").fit(table, target)
    assert np.ptp(model.predict(grid) - model.predict(grid.assign(kind="q"))) < 1e-9
    with pytest.raises(ValueError, match=r"cannot order the categories \['kind'\]"):
        model.set_params(monotonic_cst={"kind": 1}).fit(table, target)


@pytest.mark.slow
def test_a_printed_formula_with_categories_and_gaps_is_a_start():
    table, target = table_with_gaps()
    seed = '(a - 1)**2*(kind == "p") + fill(b, 1.5) - 3*is_missing(b)'
    model = SymbolicRegressor(initial_expressions=[seed], generations=0, random_state=0)
    printed = str(model.fit(table, target).expression_)
    again = SymbolicRegressor(initial_expressions=[printed], generations=0, random_state=0)
    assert again.fit(table, target).score(table, target) > 0.999


def test_a_classifier_keeps_its_constraints_also_across_steps():
    rows = pd.concat([X] * 4)
    odds = 4 * (rows["a"] > 1) - 3 * (rows["a"] > 2.3) + 2 * (rows["b"] - 1.5) - 1.5
    labels = odds > np.random.default_rng(0).logistic(size=320)
    directions = {"a": 1, "b": 1}
    model = SymbolicClassifier(monotonic_cst=directions, generations=5, random_state=0)
    assert_monotonic(model.fit(rows, labels), directions)
    assert model.score(rows, labels) > max(labels.mean(), 1 - labels.mean()) + 0.05
    with pytest.raises(ValueError, match="monotonic_cst needs two classes"):
        model.fit(X, np.arange(80) % 3)
