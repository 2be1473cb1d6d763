"""The curves that a rate may hold, with starting numbers that suit the states."""

from collections.abc import Iterator
from functools import lru_cache
from itertools import combinations, product

import numpy as np

from ... import _operators as op
from ..._engine.trees import Tree, Trees
from ..sums.algebra.building import call, operators_of
from ..sums.curves.sums import CurveBatch, curve_sums
from ..sums.models import arguments_of
from ..sums.problem import Problem
from ..sums.proposers import library
from ..sums.proposers.enumeration import FormBatch, enumeration
from .equations import Shape, values_of
from .products import MAX_PRODUCTS, products

_STARTS = 6
_MAX_STEPS = 3
_MAX_PAIRS = 3
_DRAW_ROWS = 12
_MAX_HILL = 6
_FEW_VARIABLES = 3
# Where a rate is half saturated, as a share of the variable's largest value.
_HALF_POINTS = np.geomspace(0.003, 3, 8)
# Beside the largest value of a trinomial's first term: that of its second, and its constant.
_SECOND_TERMS = np.array([0.2, 1.1, 6.0])
_CONSTANTS = np.array([0.02, 0.11, 0.6])


def factors(problem: Problem, rng: np.random.Generator) -> Iterator[Trees]:
    """Three kinds, each of which holds the one before.

    They are Michaelis and Menten's saturations; Hill's, other plain functions of one variable, and
    trinomials below the line; and the known curves and small forms of some pairs.
    """
    rules = problem.rules
    variables = rules.features.tolist()

    def allowed(trees: list[Tree]) -> Trees:
        return Trees.pack([tree for tree in trees if rules.allow(*operators_of(tree))])

    yield allowed(list(_saturations(problem, 1)))
    plain = list(_saturations(problem, _MAX_HILL))
    for j in variables:
        functions = library.factors(j, problem.points.X[:, j], rules)
        plain += [tree for tree in functions if not Shape(tree).is_monomial]
    plain += _over_trinomials(problem) if len(variables) <= _FEW_VARIABLES else []
    yield (packed := allowed(plain))
    pairs = rng.permutation(list(combinations(variables, min(2, len(variables)))))[:_MAX_PAIRS]
    yield Trees.concatenate([packed, *(_of_pair(problem, pair, rng) for pair in pairs.tolist())])


def complements(term: Tree) -> list[Tree]:
    """For ``u/(x + K)``, that is ``u*x/(x + K)``. Beside a term in ``u``, either says the other."""
    if len(term.codes) < 3 or term.codes[-1] != op.DIV or term.codes[-2] != op.ADD:
        return []
    parts = arguments_of(arguments_of(term)[1])
    return [call(op.MUL, term, part) for part in parts if part.codes.min() < 0]


def _saturations(problem: Problem, highest: int) -> Iterator[Tree]:
    """``1/(x**n + K)``, with whole exponents, which need no ``pow``."""
    for j in problem.rules.features.tolist():
        halves = _HALF_POINTS * np.abs(problem.points.X[:, j]).max()
        for power, raised in enumerate(products([j], problem.rules.codes, highest, highest), 1):
            yield from (call(op.DIV, 1.0, call(op.ADD, raised, half**power)) for half in halves)


def _over_trinomials(problem: Problem) -> Iterator[Tree]:
    """``1/(u + a*v + b)`` for two monomials, as in competition and inhibition by the substrate."""
    rules = problem.rules
    monomials = products(rules.features.tolist(), rules.codes, 2, MAX_PRODUCTS)
    tops = np.abs(values_of([*map(Shape, monomials)], problem.points.X)).max(axis=0)
    for (u, top), (v, other) in combinations(zip(monomials, tops, strict=True), 2):
        for a, b in product(_SECOND_TERMS * top / other, _CONSTANTS * top):
            yield call(op.DIV, 1.0, call(op.ADD, call(op.ADD, u, call(op.MUL, a, v)), b))


def _of_pair(problem: Problem, pair: list[int], rng: np.random.Generator) -> Trees:
    codes = problem.rules.codes
    curves, forms = _batches(codes, len(pair))
    orders = (pair, pair[::-1])[: len(pair)]
    parts = [curves.started(problem.rows, order, rng).terms for order in orders if curves]
    X = problem.points.X[:, pair]
    rows = [*rng.integers(len(X), size=_DRAW_ROWS), *X.argmin(0), *X.argmax(0)]
    constants = enumeration(codes, len(pair)).drawn(X[rows], _STARTS, rng)
    return Trees.concatenate([*parts, forms.models(constants, pair).terms])


@lru_cache(8)
def _batches(codes: frozenset[int], n_features: int) -> tuple[CurveBatch | None, FormBatch]:
    """Only those of one term, since the search adds the terms itself."""
    sums = {
        each.skeleton.form[1:]: each
        for each in curve_sums()
        if each.codes <= codes and len(each.curve.features) <= n_features
        if len(each.skeleton.terms) == 1
    }
    forms = enumeration(codes, n_features)
    small = [j for j in forms.outermost if forms.forms[j].size <= _MAX_STEPS]
    small = [j for j in small if forms.forms[j].step != "sum"]
    curves = CurveBatch(list(sums.values()), _STARTS) if sums else None
    return curves, FormBatch(forms, small, _STARTS)
