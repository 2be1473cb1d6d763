"""A number for each label of a category."""

import json
import pickle
import re

import numpy as np
import pytest
import sympy
from numpy.testing import assert_allclose, assert_array_equal

from skgp import Expression, Primitive
from skgp import _operators as op
from skgp._engine.trees import Tree, Trees
from skgp._estimators.core.results import Vocabulary
from skgp._estimators.inputs.encoding import Encoding
from skgp.expression import _evaluate
from skgp.expression._categories import UNSEEN, lookup
from tests.expression.trees import HOSTILE, run_python, run_sympy

NAMES = ("t", "kind")
TEXT = 'lookup(kind, {"a": 1.5, "b": -4}, 2)'


def parse(text, **options):
    return Expression.parse(text, NAMES, **options)


def built(labels, values, typical=2.0, **options):
    tree = lookup(1, typical, values)
    return Expression._from_postfix(*tree, NAMES, categories={1: labels}, **options)


def test_gaps_unseen_labels_and_later_indices_get_the_typical_value():
    model = built(["a", "b", "c"], [1.5, -4])
    assert (str(model), model.size, model.depth) == (TEXT, 3, 1)
    assert model == parse(TEXT) != parse(TEXT.replace("-4", "-5"))
    rows = [[0, label] for label in ("a", "b", "c", "A", None)]
    assert_array_equal(model.predict(rows), [1.5, -4, 2, 2, 2])
    indices = np.array([[0, index] for index in (0, 1, 2, UNSEEN, np.nan)])
    assert_array_equal(model._predict(indices), [1.5, -4, 2, 2, 2])
    assert str(built([], [])) == "2"


def test_a_chunk_of_rows_takes_one_step_whatever_the_labels(monkeypatch):
    calls, gather = [], _evaluate._OPERATORS[op.LOOKUP]
    monkeypatch.setitem(_evaluate._OPERATORS, op.ENTRY, None)
    monkeypatch.setitem(_evaluate._OPERATORS, op.LOOKUP, lambda *a: calls.append(1) or gather(*a))
    values = np.random.default_rng(0).normal(size=50_000)
    indices = np.random.default_rng(1).integers(len(values), size=40_000)
    found = _evaluate.evaluate(*lookup(0, 0.0, values), indices[:, None].astype(float))
    assert_array_equal(found, values[indices])
    assert len(calls) == 3


@pytest.mark.parametrize(
    "labels", [HOSTILE, [f"S{k}" for k in range(2000)], [-3, 0.5, True, "1", 10**20]]
)
def test_every_form_keeps_labels_and_values(labels):
    values = np.random.default_rng(0).normal(size=len(labels))
    model = built(labels, values)
    rows, expected = [[0, label] for label in [*labels, "other", None]], [*values, 2, 2]
    for copy in (
        parse(format(model, ".17g")),
        Expression.from_json(model.to_json()),
        pickle.loads(pickle.dumps(model)),
        model.simplify(),
    ):
        assert copy == model and copy.size == 3
        assert_array_equal(copy.predict(rows), expected)
    assert_array_equal(run_python(model, rows), expected)
    assert_allclose(run_sympy(model, rows), expected, 1e-15)
    bare = re.sub(r"\\[{}&\\]", "", model.to_latex())
    assert bare.count("&") == len(labels) + 1 and bare.count("{") == bare.count("}")
    assert len(repr(model)) < 2000 and len(model._nodes()) == 3


def test_latex_and_sympy():
    assert parse(TEXT).to_latex() == (
        r"\left.\begin{cases}1.5 & \mathrm{kind} = \mathrm{a} \\ -4 & \mathrm{kind} = \mathrm{b} "
        r"\\ 2 & \text{otherwise}\end{cases}\right\}"
    )
    symbolic, kind = parse("t*lookup(kind, {1: 3, 2: 4}, 5)").to_sympy(), sympy.Symbol("kind")
    assert [symbolic.diff("t").subs(kind, label) for label in (1, 2.0, 7)] == [3, 4, 5]
    for text in TEXT, "(kind == 'a')", "is_missing(kind)":
        assert kind in parse(text).to_sympy().evalf().free_symbols


def test_lookups_and_tests_may_list_other_labels_in_any_order():
    text = f'100*(kind in ("z", "b")) + {TEXT} + 10*lookup(kind, {{"c": 3, "a": -pi,}}, 0)**2'
    rows = [[0, label] for label in "abczy"]
    expected = [1.5 + 10 * np.pi**2, 96, 92, 102, 2]
    for model in parse(text), parse(format(parse(text), ".17g")):
        assert_allclose(model.predict(rows), expected)


def test_a_value_gets_the_digits_that_it_needs_even_for_a_label_of_one_row():
    X = np.zeros((5000, 2))
    X[1, 1] = 1
    model = built(["a", "b"], [1.7e9, 1.7e9 + 512.25], 1.7e9, X=X)
    assert_allclose(parse(str(model)).predict([[0, "b"]]) - 1.7e9, 512.25, 1e-4)
    assert f"{built(['a'], [1.23456], 7.891):.2g}" == 'lookup(kind, {"a": 1.2}, 7.9)'


def test_derivatives_and_simplifying_treat_it_as_one_factor():
    assert str(parse(f"{TEXT}*t*t").diff("t")) == f"2*t*{TEXT}"
    assert str(parse(f"{TEXT} + t + {TEXT}").simplify()) == f"2*{TEXT} + t"
    other = TEXT.replace("-4", "4")
    assert parse(f"{TEXT} - {other}").simplify().predict([[0, "b"]]) == -8
    with pytest.raises(ValueError, match="is a category"):
        parse(TEXT).diff("kind")


def test_values_follow_their_labels_to_another_table():
    model, names = parse(f'(kind == "b") + t*{TEXT} - {TEXT}'), ("kind", "t")
    categories = {0: ("new", "b")}
    tree = model._postfix(names, (), categories)
    moved = Expression._from_postfix(*tree, names, categories=categories)
    assert_array_equal(moved.predict([["new", 3], ["b", 3]]), model.predict([[3, "new"], [3, "b"]]))
    with pytest.raises(ValueError, match="all of which 'kind' lacks"):
        parse(TEXT)._postfix(names, (), {0: ("A", "B")})
    with pytest.raises(ValueError, match="categories or gaps"):
        parse(TEXT)._postfix(names, ())


def test_a_tree_over_the_columns_of_a_search_keeps_its_lookup():
    filled = Tree(*parse("fill(t, 5)")._postfix(NAMES, (), {}))
    columns = Trees.pack([filled, Tree.node(op.CONST)])
    encoding = Encoding({1: ("a", "b")}, {0: 5.0}, columns, np.zeros(2))
    tree = Tree.joined(Tree(*lookup(1, 2, [1.5, -4])), Tree.node(~0), Tree.node(op.MUL))
    model = Vocabulary(NAMES, True, (), 0.0, None, encoding).expression(tree)
    assert str(model) == f"{TEXT}*fill(t, 5)"
    assert list(encoding.sizes(Trees.pack([tree]))) == [model.size] == [7]


def test_a_primitive_may_have_its_name():
    model = parse(f"lookup(t) + {TEXT}", primitives=[Primitive("lookup", np.negative, 1)])
    assert model.predict([[1, "a"]]) == 0.5


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("lookup(kind, 2)", "0: lookup.. takes a table"),
        ("lookup({1: 2}, 3)", "0: lookup.. takes a feature first"),
        ("lookup(t + 1, {1: 2}, 3)", "takes a feature first"),
        ("lookup(t, kind, {1: 2}, 3)", "takes a feature first"),
        ("lookup(kind, {}, 3)", "14: expected a label"),
        ("lookup(kind, {1: 2, 1.0: 3}, 3)", "20: the label 1.0 is listed twice"),
        ("lookup(kind, {1: t}, 3)", "17: expected a number"),
        ("lookup(kind, {1: 1e999}, 3)", "expected a number"),
        ("lookup(kind, {1: 2})", "19: expected ','"),
        ("lookup(kind, {1: 2", "expected ',' or '}'"),
        ("lookup(kind, {1: 2,", "expected a label"),
        ("kind*lookup(kind, {1: 2}, 3)", "cannot also be used as a number"),
        ("fill(lookup(kind, {1: 2}, 3), 4)", "takes a feature and a number"),
    ],
)
def test_malformed_text_is_refused_with_its_place(text, message):
    with pytest.raises(ValueError, match=message):
        parse(text)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"codes": [-2, 0, op.LOOKUP]}, r"codes\[2\]"),
        ({"codes": [0, 0, op.ENTRY, op.LOOKUP]}, r"codes\[2\]"),
        ({"codes": [-2, 0, op.ENTRY, op.ADD]}, r"codes\[2\]"),
        ({"labels": [[1, "a"], [0, "b"]]}, r"labels\[0\]"),
        ({"labels": [[0, "a"], [1, "a"]]}, r"labels\[1\]"),
        ({"constants": [2, 1.5]}, "expected 3 numbers"),
        ({"categories": []}, "at categories"),
        ({"format": 2}, r"codes\[2\]"),
    ],
)
def test_malformed_json_is_refused_with_its_place(change, message):
    with pytest.raises(ValueError, match=message):
        Expression.from_json(json.dumps(json.loads(parse(TEXT).to_json()) | change))
