"""Polynomials, ratios and sparse sums by linear algebra; and laws that are taken apart."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from skgp import Expression, SymbolicRegressor
from skgp._engine.trees import Tree
from skgp._search.sums.algebra.factoring import Factoring
from skgp._search.sums.algebra.relations import Relations
from skgp._search.sums.algebra.rewriting import Algebra, Style
from skgp._search.sums.algebra.spelling import Speller
from skgp._search.sums.algebra.surrogate import Column, Surrogate
from skgp.expression._evaluate import evaluate


def parse(text):
    names = [f"x{j}" for j in range(4)]
    return Tree(*Expression.parse(text, names)._postfix(names, ()))


def sample(text, n_features, low, high, n_rows=200, seed=0):
    law = Expression.parse(text, [f"x{j}" for j in range(n_features)])
    X = np.random.default_rng(seed).uniform(low, high, (n_rows, n_features))
    return law, X, law.predict(X)


def assert_found(text, n_features, low, high, spare=4, **settings):
    law, X, y = sample(text, n_features, low, high)
    model = SymbolicRegressor(random_state=0, **settings).fit(X, y)
    _, new, truth = sample(text, n_features, low, high, seed=1)
    assert_allclose(model.predict(new), truth, rtol=1e-7, atol=1e-9, err_msg=str(model.expression_))
    assert model.expression_.size <= law.size + spare, model.expression_


def drawn_polynomial(rng, n_features, degree, n_terms, signs=(-1, 1)):
    products = {
        tuple(sorted(rng.integers(n_features, size=rng.integers(1, degree + 1))))
        for _ in range(n_terms)
    }
    return " + ".join(
        "*".join([f"({rng.choice(signs) * rng.uniform(0.5, 3):.2f})", *(f"x{j}" for j in product)])
        for product in sorted(products)
    )


@pytest.mark.slow
@pytest.mark.parametrize(
    ("text", "n_features", "low", "high"),
    [
        ("x0**5 + x0**4 + x0**3 + x0**2 + x0", 1, -1, 1),
        ("x0**4 - x0**3 + x1**2 - x1", 2, -3, 3),
        ("(x0 - 1)/(x1 - 1)", 2, 1.5, 10),
        ("x0*x1*(x2 - x3 - x4*(x5 - x6))", 7, 0.5, 5),
        ("1 - exp(-x0*x1**x2)", 3, 0.2, 2),
        ("sqrt((x0 + 2.5*x1)/(x2 + x0*x1))", 3, 1, 9),
        ("log(x0**2 + 3*x0*x1 + 7)", 2, 1, 9),
        ("x0*exp(-x1/(x2 + x0))", 3, 1, 9),
        ("0.3*x0**2 - 1.2*x0*exp(-0.4*x1) + 0.7*sin(sqrt(x0))", 2, 0.1, 6),
        ("2.1*x0**0.37 - 0.6*x1*log(x0 + 1) + 0.4*x1**3", 2, 0.1, 4),
        ("0.4*x0*log(x1 + 1) + 1.3*x0*exp(-0.35*x0) - 0.2*x0**0.6", 2, 0.1, 8),
        ("x0*x1**2*x2**2/(x3*x4*(x2**2 + 3)**2)", 5, 0.2, 6),
        ("sqrt(x0**2 + 2*x0*x1*cos(x2 - x3) + x1**2)", 4, 0.2, 6),
        ("7.3*x0**3 + 7.95*(x1 - 287)*exp(-x0)", 2, 0.1, 6),
    ],
)
def test_exact_rows_give_the_formula(text, n_features, low, high):
    assert_found(text, n_features, low, high)


@pytest.mark.parametrize("seed", range(6))
def test_polynomials_and_ratios_that_are_drawn_at_random_are_found(seed):
    rng = np.random.default_rng(seed)
    n_features = 1 + seed % 3
    text = drawn_polynomial(rng, n_features, 4, 4)
    if seed % 2:
        text = f"({text})/(1 + {drawn_polynomial(rng, n_features, 2, 2, [1])})"
    assert_found(text, n_features, 0.2, 4, spare=2)


@pytest.mark.slow
def test_a_ratio_is_found_under_noise():
    text = "(3*x0*x1 + 7*x2)/(x0 + 0.4*x1*x2)"
    _, new, truth = sample(text, 3, 0.3, 15, seed=9)
    errors = []
    for seed in range(3):
        _, X, y = sample(text, 3, 0.5, 10, 120, seed)
        y *= np.random.default_rng(seed).normal(1, 0.01, len(y))
        model = SymbolicRegressor(random_state=seed).fit(X, y)
        errors.append(np.abs(model.predict(new) / truth - 1).max())
    assert np.median(errors) < 0.02


@pytest.mark.parametrize("n_rows", [2, 3, 5])
def test_a_few_rows_get_no_more_terms_than_they_can_test(n_rows):
    _, X, y = sample("x0*exp(-x1) + sin(9*x0)", 2, 0.5, 3, n_rows)
    model = SymbolicRegressor(generations=3, random_state=0).fit(X, y)
    assert len(model.terms_) < n_rows


@pytest.mark.parametrize("function", [np.exp, np.log1p, np.sqrt, np.tanh])
def test_a_pade_approximant_is_no_exact_relation(function):
    x = np.random.default_rng(0).uniform(0.5, 2, 300)
    assert Relations(x[:, None], function(x), np.ones(300)).exact(True) == []


def test_an_exact_relation_comes_in_its_lowest_terms():
    x = np.random.default_rng(0).uniform(0.5, 2, 100)
    (relation,) = Relations(x[:, None], (x**3 - 1) / (x**2 - 1), np.ones(100)).exact(True)
    assert sorted(relation.exponents[~relation.is_below, 0]) == [0, 1, 2]
    assert sorted(relation.exponents[relation.is_below, 0]) == [0, 1]
    assert_allclose(relation.coefficients, relation.coefficients[0])


def test_rows_of_little_weight_do_not_hide_a_relation():
    rng = np.random.default_rng(0)
    X = rng.uniform(0.5, 2, (100, 2))
    y = X[:, 0] / (X[:, 1] + 0.7) + rng.normal(0, [1e-4, 1.0], (50, 2)).ravel()
    relations = Relations(X, y, np.tile([1.0, 1e-8], 50))
    best = relations.stepwise(*relations.dense(1, 1), 8, True)[0]
    terms = set(zip(map(tuple, best.exponents), best.is_below, strict=True))
    assert terms == {((1, 0), False), ((0, 1), True), ((0, 0), True)}


@pytest.mark.slow
@pytest.mark.parametrize(
    "functions", [["add", "mul"], ["add", "sub", "mul", "square"], ["add", "mul", "div"]]
)
def test_only_the_function_set_is_used(functions):
    _, X, y = sample("exp(x0/(x1 + 1))*x2", 3, 0.5, 3)
    model = SymbolicRegressor(function_set=functions, generations=4, random_state=0).fit(X, y)
    barred = ["exp", "log", "sqrt", "sin", "cos", *["/"] * ("div" not in functions)]
    assert not any(name in str(model.expression_) for name in barred)


@pytest.mark.parametrize(
    "text",
    [
        "(x0 + x1)*(x2 - x3)",
        "x0*x1*(x2 - x3*(x1 + 2.7))",
        "square(square(x0 - 1.7)) + 5",
        "square(x0 - x1) + square(x2 + 3.3) + 7",
        "square(1 - square(x0))/x1",
        "(x0 - 310)*exp(x1) + x2",
    ],
)
def test_factoring_undoes_multiplying_out(text):
    X = np.random.default_rng(0).uniform(1, 2, (20, 4))
    tree = parse(text)
    speller = Speller()
    expanded = Algebra(X, (), Style.EXPANDED).read(tree)
    factored = speller.total(Factoring(speller, 1e-9).shortest(expanded))
    assert_allclose(evaluate(*factored, X, ()), evaluate(*tree, X, ()), rtol=1e-8)
    assert factored.size <= tree.size < speller.total(expanded).size + 1


@pytest.mark.parametrize("seed", range(20))
def test_factoring_keeps_the_values_and_never_lengthens(seed):
    rng = np.random.default_rng(seed)
    X = rng.uniform(1, 2, (20, 3))
    algebra = Algebra(X, (), Style.EXPANDED)
    first, second = (drawn_polynomial(rng, 3, 2, 3) for _ in range(2))
    total = algebra.read(
        parse(f"({first} + 1)*({second})" + ["", "/x0", " + x1", " - 2"][seed % 4])
    )
    speller = Speller()
    factored = speller.total(Factoring(speller, 1e-9).shortest(total))
    expanded = speller.total(total)
    assert_allclose(evaluate(*factored, X, ()), evaluate(*expanded, X, ()), atol=1e-7)
    assert factored.size <= expanded.size


def structure_of(text, is_logarithmic):
    """The features in each column of each group, and the linear weights."""
    _, X, y = sample(text, 5, 1, 4, 320)
    surrogate = Surrogate(X, y, y ** (-2.0 * is_logarithmic), is_logarithmic)
    columns = [Column(Tree.node(~j), X[:, j], np.eye(5)[j]) for j in range(5)]
    fit = surrogate.separated(surrogate.reduced(surrogate.fit([columns])))
    groups = [sorted(sorted({*(~c.tree.codes[c.tree.codes < 0])}) for c in g) for g in fit.groups]
    return sorted(groups), fit.linear_weights


@pytest.mark.parametrize(
    ("text", "is_logarithmic", "groups"),
    [
        ("x0**2/x4*log(1 + x1*x2/x3)", True, [[[1, 2, 3]]]),
        ("x0**2/x4*(2 + sin(x1))*(x2 + exp(x3)*x2**2)", True, [[[1]], [[2], [3]]]),
        ("2*x0 - x4 + tanh((x1 - x2)/3) + x3**3/9", False, [[[1, 2]], [[3]]]),
    ],
)
def test_a_close_polynomial_shows_the_pieces_of_a_law(text, is_logarithmic, groups):
    found, weights = structure_of(text, is_logarithmic)
    assert found == groups
    assert_allclose(weights[[0, 4]], [2, -1], atol=0.01)
