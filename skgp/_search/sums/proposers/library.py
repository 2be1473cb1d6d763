"""The plain functions of one feature, of which many laws are a sparse sum.

A function with a number in it comes with a few values that suit the feature. They are only starts.
"""

from collections.abc import Iterator
from itertools import combinations_with_replacement

import numpy as np

from .... import _operators as op
from ...._engine.trees import Tree
from ..algebra.building import call, operators_of
from ..algebra.spelling import FEATURE, Speller
from ..constraints.rules import Rules
from ..points import ONE

# Where a function bends, as quantiles of the feature; and how often it falls by e over the range.
_PLACES = 0.1, 0.4, 0.8
_RATES = -8.3, -2.7, -0.9, 1.1, 3.3
_EXPONENTS = -0.6, 1 / 3, 0.7, 1.4, 2.6


def factors(feature: int, values: np.ndarray, rules: Rules) -> list[Tree]:
    """Those that the function set can say."""
    x = Tree.node(~feature)
    size = x
    if values.min() < 0:
        size = call(op.ABS, x) if rules.allow(op.ABS) else call(op.SQRT, call(op.SQUARE, x))
    found = [*_without_numbers(x, size), *_with_numbers(x, size, values)]
    return [tree for tree in found if rules.allow(*operators_of(tree))]


def monomials_up_to(degree: int, features: np.ndarray, rules: Rules) -> list[Tree]:
    speller = Speller(rules.codes)
    chosen = (
        product
        for n in range(1, degree + 1)
        for product in combinations_with_replacement(features.tolist(), n)
    )
    powers = ({(FEATURE, j, ()): float(product.count(j)) for j in product} for product in chosen)
    return [speller.product(1.0, tuple(each.items())) for each in powers]


def _without_numbers(x: Tree, size: Tree) -> Iterator[Tree]:
    square = call(op.SQUARE, x)
    root = call(op.SQRT, x)
    logarithm = call(op.LOG, call(op.ADD, size, ONE))
    yield from (x, square, call(op.MUL, square, x), call(op.SQUARE, square), root, logarithm)
    yield from (call(op.DIV, ONE, u) for u in (x, square))
    yield from (call(code, x) for code in (op.LOG, op.EXP, op.TANH))
    yield from (call(op.DIV, ONE, call(op.ADD, u, ONE)) for u in (size, square))
    yield from (call(op.DIV, ONE, call(op.EXP, u)) for u in (x, square))
    yield from (call(code, u) for code in (op.SIN, op.COS) for u in (x, square, root, logarithm))
    if size is not x:
        yield from (size, call(op.DIV, ONE, call(op.EXP, size)))


def _with_numbers(x: Tree, size: Tree, values: np.ndarray) -> Iterator[Tree]:
    span = np.ptp(values)
    square = call(op.SQUARE, x)
    yield from (call(op.POW, x, exponent) for exponent in _EXPONENTS)
    yield from (call(op.EXP, call(op.MUL, rate / span, x)) for rate in _RATES)
    yield from (call(op.SIN, call(op.MUL, radians / span, x)) for radians in (1.3, 2.7, 4.3, 6.1))
    places = np.quantile([values, np.abs(values)], _PLACES, axis=1) * 1.01
    for place, scale in places:
        yield call(op.EXP, call(op.DIV, -scale, x))
        yield call(op.EXP, call(op.MUL, -(scale**-2), square))
        yield call(op.LOG, call(op.ADD, call(op.MUL, 1 / scale, size), ONE))
        for power, u in (1, size), (2, square), (4, call(op.SQUARE, square)):
            yield call(op.DIV, ONE, call(op.ADD, u, scale**power))
        offset = call(op.SUB, x, place)
        yield call(op.EXP, call(op.MUL, -41 / span**2, call(op.SQUARE, offset)))
        yield call(op.DIV, ONE, call(op.ADD, call(op.EXP, call(op.MUL, -17 / span, offset)), ONE))
