"""Predicting, storing, and formulas of great size."""

import copy
import json
import pickle
import pickletools
import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from skgp import Expression
from skgp.expression import _expression, _parse
from skgp.expression._evaluate import evaluate
from tests.expression.trees import fitted, run_python, run_sympy

AB = ("a", "b")


def test_every_container_gives_the_float64_result():
    expression = Expression.parse("a*b", AB)
    X = np.array([[100_000, 100_000], [1, 0], [3, 4]])
    read_only = X.astype(float)
    read_only.flags.writeable = False
    for rows in (
        X.tolist(),
        X.astype(np.int32),
        X.astype(np.float32),
        np.asfortranarray(X, dtype=float),
        np.repeat(read_only, 2, axis=1)[:, ::2],
        read_only,
        pd.DataFrame(X),
        pd.DataFrame(X, columns=AB),
        pl.DataFrame(X, schema=AB),
    ):
        assert_array_equal(expression.predict(rows), [1e10, 0, 12])
    assert_array_equal(expression.predict(X > 0), [1, 0, 1])


@pytest.mark.parametrize(
    ("X", "message"),
    [
        ([[np.nan, 1]], "NaN"),
        ([[np.inf, 1]], "infinity"),
        ([[1, 2, 3]], "3 features"),
        ([1, 2], "2D"),
        ([["a", 1]], "string"),
    ],
)
def test_bad_rows_are_refused(X, message):
    with pytest.raises(ValueError, match=message):
        Expression.parse("a", AB).predict(X)


def test_overflow_gives_the_training_mean_and_one_warning():
    X = [[0, 0], [1e300, 0], [1e3, 0]]
    with pytest.warns(RuntimeWarning, match="2 of 3 rows") as caught:
        assert_array_equal(fitted("exp(a)", [[1, 1]], AB, fallback=7).predict(X), [1, 7, 7])
    assert [warning.filename for warning in caught] == [__file__]
    with pytest.warns(RuntimeWarning, match="NaN"):
        assert_array_equal(Expression.parse("exp(a)", AB).predict(X), [1, np.nan, np.nan])


def test_a_row_does_not_depend_on_its_company():
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.uniform(0, 9, 33_000), rng.choice([0.5, 2, -1], 33_000)])
    expression = Expression.parse("a**b", AB)
    values = expression.predict(X)
    assert_allclose(values, X[:, 0] ** X[:, 1])
    assert_array_equal([expression._predict(row[None])[0] for row in X[-500:]], values[-500:])


def test_no_array_is_shared():
    X, codes, consts = np.ones((3, 1)), np.array([-1], dtype=np.int32), np.zeros(1)
    assert not np.shares_memory(evaluate(codes, consts, X), X)
    expression = Expression._from_postfix(codes, consts, ("a",))
    codes[0] = 0
    assert str(expression) == "a"
    with pytest.raises(AttributeError, match="immutable"):
        expression.size = 3


def test_equality_is_by_content():
    expression = Expression.parse("a + 1", AB)
    assert len({expression, Expression.parse("add(a, 1.0)", AB), copy.deepcopy(expression)}) == 1
    assert expression != Expression.parse("a + 2", AB)
    assert expression != Expression.parse("a + 1", ["a", "c"])
    assert expression != fitted("a + 1", [[1, 1]], AB, fallback=2)
    assert expression != "a + 1"


def test_postfix_for_other_features_and_nodes():
    expression = Expression.parse("b - 2", AB)
    codes, consts = expression._postfix(["b", "c"], ())
    assert (codes.tolist(), consts.tolist()) == ([-1, 0, 2], [0, 2, 0])
    assert expression._nodes() == [("b", ()), ("2", ()), ("sub", (0, 1))]
    with pytest.raises(ValueError, match="feature 'b'"):
        expression._postfix(["a"], ())


@pytest.mark.slow
def test_a_pickle_holds_public_names_and_loads_in_a_new_process():
    stored = pickle.dumps(Expression.parse("a/b", AB))
    strings = {value for _, value, _ in pickletools.genops(stored) if isinstance(value, str)}
    assert {s for s in strings if s[0] != "{"} == {"skgp", "Expression", "json", "primitives"}
    script = "import pickle, sys; print(pickle.load(sys.stdin.buffer).predict([[1, 4]]))"
    result = subprocess.run([sys.executable, "-c", script], input=stored, capture_output=True)
    assert result.stdout.strip() == b"[0.25]", result.stderr
    with pytest.raises(ValueError, match=r"format 5.*Upgrade skgp"):
        pickle.loads(stored.replace(b'"format":4', b'"format":5'))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"format": 5}, "Upgrade skgp"),
        ({"format": "1"}, "at format"),
        ({"codes": [-3, 0, 4]}, r"codes\[0\]"),
        ({"codes": [-1, 0, 55]}, r"codes\[2\]"),
        ({"codes": [-1, 0, 58]}, r"codes\[2\]"),
        ({"codes": [-1, 0, 2**32 + 4]}, r"codes\[2\]"),
        ({"codes": [-1, 0, True]}, r"codes\[2\]"),
        ({"codes": [0, 4, -1]}, r"codes\[1\]: the operator lacks"),
        ({"codes": [-1, 0]}, "one tree, found 2"),
        ({"codes": []}, "one tree, found 0"),
        ({"constants": []}, "at constants"),
        ({"constants": [10**400]}, r"constants\[0\]"),
        ({"feature_names": [1, 2]}, r"feature_names\[0\]"),
        ({"feature_names": ["a", "a"]}, "repeated"),
        ({"guards": [[0, 1]]}, r"guards\[0\]"),
        ({"guards": [[2]]}, r"guards\[0\]"),
        ({"fallback": []}, "at fallback"),
    ],
)
def test_malformed_json_is_refused_with_its_place(change, message):
    document = json.loads(Expression.parse("a/2", AB).to_json())
    with pytest.raises(ValueError, match=message):
        Expression.from_json(json.dumps(document | change))


@pytest.mark.parametrize(
    ("text", "message"),
    [('{"format": }', "position 11"), ("[" * 100_000, "nested"), ("[]", "object"), ("{}", "miss")],
    ids=["syntax", "nesting", "array", "empty"],
)
def test_text_that_is_no_stored_form_is_refused(text, message):
    with pytest.raises(ValueError, match=message):
        Expression.from_json(text)


def test_size_limits_bind_text_but_not_pickles(monkeypatch):
    expression = Expression.parse("a + b + a + b", AB)
    stored = expression.to_json()
    monkeypatch.setattr(_expression, "MAX_NODES", 6)
    monkeypatch.setattr(_parse, "MAX_NODES", 6)
    for text in str(expression), "(" * 7:
        with pytest.raises(ValueError, match="limit of 6 nodes"):
            Expression.parse(text, AB)
    assert Expression.parse('-1.5e+3 * "a+a+a"**2 / b', ["a+a+a", "b"]).size == 6
    with pytest.raises(ValueError, match="limit of 6"):
        Expression.from_json(stored)
    with pytest.raises(ValueError, match="Pickle it"):
        expression.to_json()
    assert pickle.loads(pickle.dumps(expression)) == expression
    monkeypatch.setattr(_expression, "MAX_CHARACTERS", 10)
    with pytest.raises(ValueError, match="characters"):
        Expression.from_json(stored)
    with pytest.raises(ValueError, match="characters"):
        Expression.parse(" " * 11, AB)


@pytest.mark.parametrize(
    "text",
    ["sin(" * 5000 + "a" + ")" * 5000, "sin(b) - a*(" * 2500 + "a" + ")" * 2500],
    ids=["unary", "right-deep"],
)
def test_a_chain_5000_deep(text):
    expression, X = Expression.parse(text, AB), np.random.default_rng(0).random((5, 2))
    assert expression.depth >= 5000
    assert Expression.parse(str(expression), AB) == expression
    assert pickle.loads(pickle.dumps(expression)) == expression
    assert_array_equal(run_python(expression, X), expression.predict(X))
    assert_allclose(expression.simplify().predict(X), expression.predict(X))
    assert expression.to_latex().count(r"\sin") == text.count("sin")
    assert expression._repr_latex_() is None
    assert len(repr(expression)) < 40
    with pytest.raises(ValueError, match="too deeply for SymPy"):
        expression.to_sympy()


@pytest.mark.slow
def test_a_flat_sum_of_thousands_of_terms():
    weights = np.random.default_rng(0).normal(size=4000)
    terms = [f"{w:.17g}*(logistic(a*{i}) - logistic(b))" for i, w in enumerate(weights)]
    expression, X = Expression.parse(" + ".join(terms), AB), np.array([[0.001, 2], [0, -1]])
    expected = expression.predict(X)
    assert_array_equal(Expression.parse(format(expression, ".17g"), AB).predict(X), expected)
    assert_array_equal(run_python(expression, X), expected)
    assert "t5" not in expression.to_python()
    assert pickle.loads(pickle.dumps(expression)) == expression
    shorter = Expression.parse(" - ".join(terms[:150]), AB)
    assert_allclose(run_sympy(shorter, X), shorter.predict(X))
