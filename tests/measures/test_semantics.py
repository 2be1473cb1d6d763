import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import skgp
from skgp import Expression, Primitive, StandardGPRegressor, SymbolicRegressor, scorers
from skgp import _operators as op
from skgp.callbacks import Diversity, Redundancy
from skgp.expression._evaluate import apply
from skgp.measures import _semantics, diversity, redundancy
from tests.common.estimators import ESTIMATORS, make_data, small

X, y = make_data(30)


def same(a, b):
    return np.allclose(a, b, rtol=1e-10, atol=0)


def slow_diversity(outputs):
    distinct = []
    for row in outputs:
        row = row if np.isfinite(row).all() else np.full(len(row), np.inf)
        if not any(same(row, other) for other in distinct):
            distinct.append(row)
    return len(distinct) / len(outputs)


def needed_nodes(expression):
    formula = expression._formula

    def visit(node, children):
        """The outputs and the size left of a node, and then of each of its descendants."""
        code = formula.codes[node]
        if children:
            outputs = apply(code, [child[0][0] for child in children], formula.primitives)
        else:
            outputs = np.full(len(X), formula.consts[node]) if code == op.CONST else X[:, ~code]
        below = [entry for child in children for entry in child]
        sizes = [1 + sum(child[0][1] for child in children)]
        sizes += [size for other, size in below if same(other, outputs)]
        return [(outputs, 1 if same(outputs, outputs[0]) else min(sizes)), *below]

    return formula.walk(visit)[0][1]


@pytest.mark.parametrize(
    ("text", "left"),
    [
        ("a", 1),
        ("a + a + a", 5),
        ("a + (b - b)", 1),
        ("a*(b/b + 2)", 3),
        ("(a + b) - b", 1),
        ("(a*b*c)/(c*b) + c", 3),
        ("max(a, a - b)*c", 3),
        ("sin(2)*exp(a - a)", 1),
        ("abs(a - b) + (b - a)", 8),
        ("1/(exp(60*(a - 2)) + b)", 10),
        ("a + 1e7", 3),
    ],
)
def test_worked_redundancies(text, left):
    expression = Expression.parse(text, ["a", "b", "c"])
    assert redundancy(expression, X) == pytest.approx(1 - left / expression.size)


@pytest.mark.parametrize("extra", ["max", Primitive("mean", lambda a, b: (a + b) / 2, 2)])
@pytest.mark.parametrize("at_once", [1, 1 << 21])
def test_both_measures_follow_their_slow_references(at_once, extra, monkeypatch):
    monkeypatch.setattr(_semantics, "_VALUES_AT_ONCE", at_once)
    model = small(StandardGPRegressor, function_set=["add", "mul", "div", extra], generations=6)
    model.set_params(callbacks=[Diversity(), Redundancy()], init_depth=(1, 4), const_range=(1, 2))
    history = model.fit(X, y).history_
    population = model.population_
    expected = 1 - sum(map(needed_nodes, population)) / population.sizes.sum()
    assert 0 < expected < 1
    assert_allclose([history["redundancy"][-1], redundancy(population, X)], expected)
    outputs = population.errors(X, y) + y
    assert history["diversity"][-1] == diversity(outputs) == slow_diversity(outputs) < 1


def test_diversity_ignores_rounding_and_has_one_class_of_failures():
    a, b, c = X.T
    assert diversity([a + b + c, c + b + a, 0 * a, -0.0 * a, a, -a, a * (1 + 1e-8)]) == 5 / 7
    assert diversity([[np.nan, 1], [2, np.inf], [1, 2], [2, 1]]) == 0.75


@pytest.mark.parametrize("cls", ESTIMATORS)
def test_every_estimator_takes_them_and_searches_as_before(cls):
    target = np.digitize(y, [3, 6]) if cls is skgp.SymbolicClassifier else y
    model = small(cls, generations=2, callbacks=[Diversity(), Redundancy()]).fit(X, target)
    history = model.history_
    assert ((history["diversity"] > 0) & (history["diversity"] <= 1)).all()
    assert ((history["redundancy"] >= 0) & (history["redundancy"] < 1)).all()
    assert model.pareto_front_ == small(cls, generations=2).fit(X, target).pareto_front_
    assert -1 < scorers.neg_redundancy(model, X, target) <= 0


def test_labels_and_gaps():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"kind": rng.choice(list("abcd"), 200), "x": rng.normal(size=200)})
    target = frame["kind"].map(dict(zip("abcd", [1, 5, 2, 9], strict=True))) + 3 * frame["x"]
    frame.loc[::7, "x"] = np.nan
    model = SymbolicRegressor(generations=3, random_state=0, callbacks=[Redundancy()])
    model.fit(frame, target)
    assert model.history_["redundancy"][-1] == pytest.approx(redundancy(model.population_, frame))
    of_one_kind = frame[frame["kind"] == "a"]
    assert redundancy(model.expression_, of_one_kind) > redundancy(model.expression_, frame)
    size = model.expression_.size
    assert redundancy(model.expression_, frame[:1]) == pytest.approx(1 - 1 / size)


def test_the_scorer_sees_the_rows_as_the_estimator_does():
    gp = small(StandardGPRegressor, function_set=["abs", "add", "mul"], generations=10)
    pipeline = make_pipeline(StandardScaler(), gp).fit(X, y)
    expected = redundancy(gp.expression_, pipeline[0].transform(X))
    assert scorers.neg_redundancy(pipeline, X, y) == -expected


@pytest.mark.parametrize("expressions", ["a + b", [], None, [1]])
def test_only_expressions_have_a_redundancy(expressions):
    with pytest.raises(ValueError, match="must be an Expression"):
        redundancy(expressions, X)
