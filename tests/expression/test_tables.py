"""Comparisons, categories and gaps, and the frames that hold them."""

import json
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import sympy
from numpy.testing import assert_allclose, assert_array_equal

from skgp import Expression
from skgp import _operators as op
from skgp.expression._categories import membership
from skgp.expression._table import Table
from skgp.plotting import ExpressionTreeDisplay
from tests.expression.trees import HOSTILE, random_table_models, run_python, run_sympy

NAMES = ("age", "region")
TEXT = '0.4*(region in ("north", "east")) + 2*(fill(age, 41) < 24.5) - 8*is_missing(region)'
COLUMNS = {"age": [20, None, 50, 24.5], "region": ["east", "north", None, "west"]}
EXPECTED = [2.4, 0.4, -8, 0]


def parse(text):
    return Expression.parse(text, NAMES)


@pytest.mark.parametrize(
    "X",
    [
        pd.DataFrame(COLUMNS),
        pd.DataFrame(COLUMNS).convert_dtypes(),
        pd.DataFrame(COLUMNS).convert_dtypes().to_numpy(),
        pd.DataFrame(COLUMNS).astype({"region": "category"}),
        pd.DataFrame(COLUMNS, dtype=object),
        pl.DataFrame(COLUMNS, strict=False),
        pl.DataFrame(COLUMNS, schema={"age": pl.Float32, "region": pl.Categorical}),
        pa.table(COLUMNS),
        pa.table(COLUMNS | {"region": pa.array(COLUMNS["region"]).dictionary_encode()}),
        list(zip(*COLUMNS.values(), strict=True)),
    ],
)
def test_every_container_gives_the_same_values(X):
    assert_array_equal(parse(TEXT).predict(X), EXPECTED)
    if not isinstance(X, pa.Table):  # Its conversion to NumPy loses the gaps of a dictionary.
        assert_array_equal(run_python(parse(TEXT), X), EXPECTED)
    table = Table(X)
    assert [table.is_categorical(0), table.is_categorical(1)] == [False, True]
    assert table.labels(1) == ("east", "north", "west")
    matrix = table.matrix({1: ["north", "east"]})
    assert_array_equal(matrix, [[20, 1], [np.nan, 0], [50, np.nan], [24.5, -1]])


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame, pa.table])
def test_a_frame_needs_only_the_columns_in_use_in_any_order(frame):
    expression = Expression.parse("a - 2*c", ["a", "b", "c"])
    assert expression.predict(frame({"c": [1], "a": [5]})) == 3
    assert expression.predict(frame({"note": ["x"], "c": [1], "b": [None], "a": [5]})) == 3
    with pytest.raises(ValueError, match=r"lacks the columns \['c'\]"):
        expression.predict(frame({"a": [1], "b": [1], "d": [1]}))
    with pytest.raises(ValueError, match="'c' of X holds dates"):
        expression.predict(frame({"a": [1], "c": np.array(["2020-01-01"], "datetime64[ms]")}))
    unnamed = Expression.parse("x0 - x2", ["x0", "x1", "x2"])
    assert unnamed.predict(frame({"x2": [1], "x0": [5]})) == 4
    assert unnamed.predict(frame({"x2": [1], "x1": [0], "x0": [5]})) == 4
    assert unnamed.predict(frame({"x1": [5], "x2": [0], "x3": [1]})) == 4


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame, pa.table])
@pytest.mark.parametrize("labels", [(-3, 2**60 + 1, 2**60), (0.1, -2.5, 1e30), (True, False)])
def test_labels_may_be_numbers_or_booleans(frame, labels):
    X = frame({"region": list(labels)})
    found = Table(X).labels(0)
    assert [(type(label), label) for label in found] == [(type(x), x) for x in sorted(labels)]
    for label in labels:
        expression = parse(f"(region == {label})")
        assert str(Expression.from_json(expression.to_json())) == f"(region == {label})"
        assert_array_equal(expression.predict(X), [other == label for other in labels])


def test_other_labels_are_refused_by_column():
    X = pd.DataFrame({"pairs": [(1, 2), (3, 4)], "lists": [[1], [2]]})
    for column, name in enumerate(X):
        with pytest.raises(ValueError, match=f"column '{name}' of X holds"):
            Table(X).labels(column)


@pytest.mark.parametrize(
    ("text", "printed", "size", "depth"),
    [
        ("age<24.5", "(age < 24.5)", 3, 1),
        ("gt(age + 1, -2)", "(age + 1 > -2)", 5, 2),
        ("(1 < age) < 2*age", "((1 < age) < 2*age)", 7, 2),
        ("region == 'north'", '(region == "north")', 3, 1),
        ("-(region in(1,))", "-(region == 1)", 4, 2),
        ("2*(region in ('a', 'b', 'c'))", '2*(region in ("a", "b", "c"))', 7, 2),
        ("max(region == 1, age)", "max((region == 1), age)", 5, 2),
        ("fill(age, -1)*is_missing(age)", "fill(age, -1)*is_missing(age)", 6, 2),
    ],
)
def test_text_size_and_depth(text, printed, size, depth):
    expression = parse(text)
    assert (str(expression), expression.size, expression.depth) == (printed, size, depth)
    assert parse(printed) == expression


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("region*(region == 1)", "position 15: 'region' is a category"),
        ("(region == 1) + fill(region, 2)", "'region' is a category"),
        ("2*region == 1", "takes a feature on its left"),
        ("region == 1 + age", "position 12: put the test of a category in parentheses"),
        ("region == age", "expected a label"),
        ("region in ()", "expected a label"),
        ("region in 'a'", r"expected '\('"),
        ("region in ('a'", "expected ',' or"),
        ("1 < age < 2", "put each comparison in parentheses"),
        ("age <= 2", "there is no '<='"),
        ("is_missing(age + 1)", "takes a feature"),
        ("fill(1, age)", "takes a feature and a number"),
    ],
)
def test_misuse_is_refused(text, message):
    with pytest.raises(ValueError, match=message):
        parse(text)


def test_they_are_no_operators_for_the_search():
    assert {"lt", "gt"} <= set(op.CODES)
    assert not {"in", "label", "fill", "is_missing"} & set(op.CODES)
    with pytest.raises(ValueError, match="categories or gaps"):
        parse("fill(age, 1)")._postfix(NAMES, ())


def test_postfix_for_other_labels():
    expression = parse("region in ('b', 'a')")
    found = expression._postfix(["region"], (), {0: ["a", "c", "b"]})
    assert_array_equal(found, membership(0, [2, 0]))
    with pytest.raises(ValueError, match="label 'b', which 'region' lacks"):
        expression._postfix(["region"], (), {0: ["a"]})
    with pytest.raises(ValueError, match="category 'age' as a number"):
        parse("age")._postfix(NAMES, (), {0: [1]})


def test_only_the_labels_in_use_are_stored_and_the_fits_matrix_still_serves():
    ids = np.array([f"id{index}" for index in range(5000)])
    expression = Expression._from_postfix(*membership(0, [4999, 7]), ["id"], categories={0: ids})
    stored = expression.to_json()
    assert len(stored) < 400
    X = [["id7"], ["id8"], ["id4999"], ["new"], [None]]
    for copy in expression, Expression.from_json(stored):
        assert_array_equal(copy.predict(X), [1, 0, 1, 0, 0])
        assert_array_equal(copy._predict(Table(X).matrix({0: ids})), [1, 0, 1, 0, 0])
    assert expression == Expression.parse("id in ('id4999', 'id7')", ["id"])
    assert expression != Expression.parse("id in ('id4999', 'id8')", ["id"])


def test_a_stand_in_serves_outside_fill_and_is_missing_and_is_not_printed():
    text = "1/age + 10*is_missing(age) + 100*fill(age, 3)"
    tree, X = parse(text)._postfix(NAMES, (), {}), np.array([[np.nan, 0], [2, 0]])
    expression = Expression._from_postfix(*tree, NAMES, stand_ins={0: 4, 1: 9}, X=X)
    assert (str(expression), expression.to_latex()) == (text, parse(text).to_latex())
    assert expression != parse(text)
    for values in (
        expression.predict(X),
        run_python(expression, X),
        expression.simplify().predict(X),
    ):
        assert_array_equal(values, [310.25, 200.5])
    assert_allclose(run_sympy(expression, X, guards="all"), [310.25, 200.5])
    assert expression.to_sympy().subs("age", 2) == sympy.Rational(401, 2)
    with pytest.raises(ValueError, match="column 0 of X contains NaN"):
        parse(text).predict(X)
    zero = Expression._from_postfix(*tree, NAMES, stand_ins={0: 0}, X=X)
    assert str(zero).startswith("protected_div(1, age)")


def test_every_form_of_a_random_model_gives_the_references_values():
    for number, (expression, rows, expected) in enumerate(random_table_models(0, 120)):
        text, simple = format(expression, ".17g"), expression.simplify()
        values = expression.predict(rows)
        assert_allclose(values, expected, 1e-7, 1e-7, err_msg=text)
        assert_array_equal(run_python(expression, rows), values, text)
        assert_allclose(simple.predict(rows), values, 1e-7, 1e-7, err_msg=text)
        parsed = Expression.parse(text, expression.feature_names)
        assert format(parsed, ".17g") == text
        assert parsed.size == expression.size == len(expression._nodes()) >= simple.size
        for copy in (
            Expression.from_json(expression.to_json()),
            pickle.loads(pickle.dumps(expression)),
        ):
            assert copy == expression and copy.to_json() == expression.to_json()
        if number < 25:
            found = run_sympy(expression, rows, guards="all")
            assert_allclose(found, values, 1e-7, 1e-7, err_msg=text)


def test_labels_stay_text():
    codes, consts = membership(0, range(len(HOSTILE)))
    expression = Expression._from_postfix(codes, consts, ["in"], categories={0: HOSTILE})
    X, expected = [[label] for label in [*HOSTILE, "other"]], [1] * len(HOSTILE) + [0]
    assert str(expression).isprintable()
    assert Expression.parse(str(expression), ["in"]) == expression
    for values in expression.predict(X), run_python(expression, X), run_sympy(expression, X):
        assert_array_equal(values, expected)
    symbolic = expression.to_sympy()
    assert pickle.loads(pickle.dumps(symbolic)) == symbolic
    assert symbolic.free_symbols == {sympy.Symbol("in")}
    assert r"\input" not in expression.to_latex() + sympy.latex(symbolic)


def test_latex_and_the_tree():
    expression = parse("(age < 2)*(region in ('a', 'b')) + (region == 'c')")
    assert expression.to_latex() == (
        r"\left[\mathrm{age} < 2\right] \, \left[\mathrm{region} \in \left\{\mathrm{a}, \mathrm{b}"
        r"\right\}\right] + \left[\mathrm{region} = \mathrm{c}\right]"
    )
    assert expression._nodes()[6] == ("in", (3, 4, 5))
    texts = [text.get_text() for text in ExpressionTreeDisplay(expression).plot().texts_]
    assert " ".join(texts) == 'age 2 < region "a" "b" in mul region "c" == add'


@pytest.mark.parametrize(
    ("text", "simple"),
    [
        ("(region == 1) + (region == 2) + (region == 1)", "2*(region == 1) + (region == 2)"),
        ("(age < 1)*(age < 1) + (1 < 2) + (age > age)", "(age < 1) + 1"),
        ("(age + 0.1 + 0.2 < 1)", "(age + 0.1 + 0.2 < 1)"),
    ],
)
def test_simplify(text, simple):
    assert str(parse(text).simplify()) == simple


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"categories": []}, "at categories"),
        ({"categories": [0, 1]}, "at categories"),
        ({"labels": [[0, "a"]]}, "expected 2 labels"),
        ({"labels": [[0, "a"], [0, "b"]]}, r"labels\[1\]"),
        ({"labels": [[0, "a"], [1, "a"]]}, r"labels\[1\]"),
        ({"labels": [[-1, "a"], [1, "b"]]}, r"labels\[0\]"),
        ({"labels": [[0, None], [1, "b"]]}, r"labels\[0\]"),
        ({"codes": [-2, op.LABEL, op.LABEL]}, r"codes\[2\]"),
        ({"codes": [-2, op.IN]}, r"codes\[1\]"),
        ({"stand_ins": [[2, 1.0]]}, r"stand_ins\[0\]"),
        ({"stand_ins": [[0, float("nan")]]}, r"stand_ins\[0\]"),
        ({"digits": [[10**9, 1.0]]}, r"digits\[0\]"),
    ],
)
def test_malformed_json_is_refused_with_its_place(change, message):
    document = json.loads(parse("age*(region in ('a', 'b'))").to_json())
    with pytest.raises(ValueError, match=message):
        Expression.from_json(json.dumps(document | change))
