"""Rewriting keeps a term's values on the rows, and reads as a scientist writes."""

from contextlib import suppress

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from skgp import Expression, SymbolicRegressor
from skgp import _operators as op
from skgp._search.sums.algebra.rewriting import Algebra, Style
from skgp._search.sums.algebra.spelling import Speller, Unspellable
from tests.engine import reference as ref

X = ref.random_rows(40).X


def rewritten(text, style=Style.PLAIN, codes=None):
    tree = Speller(codes).total(Algebra(X, (), style).read(ref.parse(text)[0]))
    return str(Expression._from_postfix(*tree, ("x0", "x1", "x2")))


@pytest.mark.parametrize("style", [Style.PLAIN, *Style])
def test_random_trees_keep_their_values(style):
    trees = ref.random_trees(250, [*op.CODES, *ref.ARITHMETIC * 3], depths=(1, 4))
    rows, n_compared = ref.random_rows(40), 0
    for tree, expected in zip(trees, ref.outputs(trees, rows, guard=True), strict=True):
        if np.abs(expected).max() < 1e6:
            found = ref.evaluate(Speller().total(Algebra(X, (), style).read(tree)), X)
            assert_allclose(found, expected, rtol=1e-7, atol=1e-9)
            n_compared += 1
    assert n_compared > 150


@pytest.mark.parametrize(
    ("found", "written"),
    [
        ("sqrt(exp(-1.2*x0))", "exp(-0.6*x0)"),
        ("exp(-5.2*log(x2))", "1/x2**5.2"),
        ("x2*sqrt(x2)*2 + sqrt(x2)**3", "3*x2**1.5"),
        ("sqrt(x1)/sqrt(4*x2)", "0.5*sqrt(x1/x2)"),
        ("sin(-7.7*x0 + 20)", "-sin(7.7*x0 - 1.15044)"),
        ("sin(x0 + pi/2)", "cos(x0)"),
        ("x0*(log(x2) - log(x1))", "x0*log(x2/x1)"),
        ("(x1*(x0 < 1.2))**2", "x1**2*(x0 < 1.2)"),
        ("exp(x0)*exp(2*x0 + 1)", "2.71828*exp(3*x0)"),
        ("0.33333333333333333*x1*x0", "x0*x1/3"),
    ],
)
def test_a_term_reads_plainly(found, written):
    assert rewritten(found) == written


def test_denominators_are_cleared_and_a_sigmoid_shows_its_middle():
    assert rewritten("212/(0.064/x1 + 1)", Style.CLEARED) == "212*x1/(x1 + 0.064)"
    sigmoid = rewritten(f"1/(exp(-0.5*x2) + {np.exp(-2.2)})", Style.SIGMOID)
    assert sigmoid == "9.02501/(exp(-0.5*(x2 - 4.4)) + 1)"


def test_spelling_keeps_to_the_operators_allowed():
    codes = {op.CONST, op.ADD, op.MUL}
    assert rewritten("x0**2/4 - x1", codes=codes) == "0.25*(x0*x0) - 1*x1"
    with pytest.raises(Unspellable):
        rewritten("x0/x1", codes=codes)


FUNCTION_SETS = st.lists(st.sampled_from(sorted(op.CODES)), min_size=1, max_size=6, unique=True)


@settings(max_examples=25, deadline=None, derandomize=True)
@given(FUNCTION_SETS)
def test_any_function_set_spells_a_tree_rightly_or_not_at_all(names):
    codes = {op.CONST, *(op.CODES[name] for name in names)}
    trees, rows = (
        ref.random_trees(12, [*ref.ARITHMETIC, "sqrt", "square"], depths=(1, 3)),
        ref.random_rows(40),
    )
    for tree, expected in zip(trees, ref.outputs(trees, rows, guard=True), strict=True):
        with suppress(Unspellable):
            spelt = Speller(codes).total(Algebra(X, (), Style.CLEARED).read(tree))
            assert set(spelt.codes[spelt.codes >= 0].tolist()) <= codes | {op.NEG}
            if np.abs(expected).max() < 1e6:
                assert_allclose(ref.evaluate(spelt, X), expected, rtol=1e-7, atol=1e-9)


@pytest.mark.slow
@settings(max_examples=12, deadline=None, derandomize=True)
@given(st.one_of(st.just(["add", "mul"]), FUNCTION_SETS))
def test_a_search_keeps_to_any_function_set(names):
    model = SymbolicRegressor(function_set=names, generations=2, random_state=0)
    formula = model.fit(X[:, :2], (X[:, 0] - X[:, 1]) ** 2 / 3).expression_._formula
    allowed = {op.CONST, op.ADD, op.MUL, op.NEG, *(op.CODES[name] for name in names)}
    assert {code for code in formula.codes if code >= 0} <= allowed
