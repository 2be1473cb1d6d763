"""Limits belong to an expression, but stand outside its tree."""

import json
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from skgp import Expression
from tests.expression.trees import run_python, run_sympy

pytestmark = pytest.mark.filterwarnings("ignore:The formula")
X = np.array([[-4.0], [0.0], [1.0], [2.0], [5.0]])


def held(text="x*x*x + x - x", limits=(-1.0, 10.0)):
    tree = Expression.parse(text, ["x"])._postfix(["x"], ())
    return Expression._from_postfix(*tree, ["x"], fallback=2.5)._with_limits(limits)


def test_predict_warns_only_when_the_limits_bind(recwarn):
    assert_array_equal(held().predict([[-1], [2]]), [-1, 8])
    assert not recwarn
    with pytest.warns(RuntimeWarning, match="limits, -1 to 10, on 2 of 5 rows"):
        assert_array_equal(held().predict(X), [-1, 0, 1, 8, 10])


def test_the_formula_is_the_same_without_them():
    model = held()
    free = model.without_limits()
    assert model.limits == (-1, 10)
    assert free.limits is None
    assert_array_equal(free.predict(X), X[:, 0] ** 3)
    for read in str, Expression.to_latex, Expression.size.fget, Expression.depth.fget:
        assert read(model) == read(free)
    assert len({model, held(), free, held(limits=(-1.0, 11.0))}) == 3


def test_a_prompt_and_a_notebook_show_them():
    assert repr(held("2*x")) == "<Expression 2*x, held within [-1, 10]>"
    assert held("2*x")._repr_latex_().endswith(r"\text{held within } [-1, 10]$")


@pytest.mark.parametrize("guards", ["auto", "all", "none"])
@pytest.mark.parametrize("run", [run_python, run_sympy])
def test_python_and_sympy_have_them(run, guards):
    for model in held(), held("exp(x) - 3"), held("30"), held("(x > 1)*20 - 5"):
        assert_allclose(run(model, X, guards=guards), model.predict(X))


@pytest.mark.parametrize("run", [run_python, run_sympy])
def test_an_overflow_gives_the_training_mean(run):
    model = held("exp(x)")
    assert_array_equal(model.predict([[9], [1000]]), [10, 2.5])
    assert_array_equal(run(model, [[9], [1000]], guards="all"), [10, 2.5])


def test_they_survive_storage_and_simplifying():
    model = held(limits=(-0.1, 10 / 3))
    assert Expression.from_json(model.to_json()) == pickle.loads(pickle.dumps(model)) == model
    assert model.simplify().size < model.size
    assert_array_equal(model.simplify().predict(X), model.predict(X))


def test_the_slope_is_that_of_predict():
    model, rows = held(), X + 0.01
    slope = (model.predict(rows + 1e-6) - model.predict(rows - 1e-6)) / 2e-6
    assert_allclose(model.diff("x").predict(rows), slope, 1e-6)
    assert model.diff("x").limits is None


@pytest.mark.parametrize(
    "change",
    [{"limits": ends} for ends in ([1], [0, 5, 9], [9, 0], [3, 9], [0, "inf"], [0, True], None)]
    + [{"fallback": "nan"}],
)
def test_stored_limits_are_checked(change):
    with pytest.raises(ValueError, match="at limits"):
        Expression.from_json(json.dumps(json.loads(held().to_json()) | change))
