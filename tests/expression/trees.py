"""Random trees and data, and a slow, obvious evaluator."""

import math

import numpy as np

from skgp import Expression
from skgp import _operators as op
from skgp.expression._categories import lookup, membership

NAMES = ("x0", "x1", "x2")
ARITHMETIC = [op.ADD, op.SUB, op.MUL, op.DIV]
ALGEBRAIC = [*ARITHMETIC, op.ADD, op.MUL, op.SQUARE, op.NEG]
EVERYTHING = [*op.CODES.values(), *ARITHMETIC]
CONSTANTS = [0.0, 1.0, -1.0, 2.0, -2.0, 3.0, 0.5, -1.5, math.pi]
HOSTILE = [
    *("N", "E", "I", "gamma", "lambda", "a b", "a_b", "a%", "θ", "_x", "", "1", "x²", "a|b"),
    *("pi", "e", "inf", "sin", "np", "X", "y", 'say "hi"', "it's", "back\\slash", "two\nlines"),
    *("\r\u2028\x00", "$\\input{file}$", "'''\nraise SystemExit\n'''", "{a}^~&#"),
]


def random_postfix(rng, operators, depth):
    if depth == 0 or rng.random() < 0.15:
        if rng.random() < 0.65:
            return [(~int(rng.integers(len(NAMES))), 0.0)]
        return [(op.CONST, float(rng.choice(CONSTANTS) if rng.random() < 0.7 else rng.normal()))]
    code = int(rng.choice(operators))
    children = [random_postfix(rng, operators, depth - 1) for _ in range(op.arity(code))]
    if len(children) == 2 and rng.random() < 0.1:
        children[1] = children[0]
    return [node for child in children for node in child] + [(code, 0.0)]


def random_rows(rng):
    """Return positive rows, signed rows, or small integers, on which guards fire often."""
    kind = rng.integers(3)
    if kind == 2:
        return rng.integers(-2, 3, (12, len(NAMES))).astype(float)
    return rng.uniform(-2 if kind else 0.5, 2, (12, len(NAMES)))


def random_models(seed, count, operators=EVERYTHING, depth=4):
    """Yield expressions with their training rows, on which every node is of ordinary size."""
    rng = np.random.default_rng(seed)
    while count:
        codes, consts = zip(*random_postfix(rng, operators, depth), strict=True)
        X, seen = random_rows(rng), []
        for row in X:
            reference(codes, consts, row, seen)
        if all(value == 0 or 1e-6 < abs(value) < 1e6 for value in seen):
            count -= 1
            known = X if rng.random() < 0.8 else None
            yield Expression._from_postfix(codes, consts, NAMES, fallback=0.25, X=known), X


TABLE_NAMES = ("a", "b", "kind", "zone")
LABELS = {2: ("north", "North", "it's", 'say "hi"', "*"), 3: (0, 2, -7)}
STAND_INS = {0: 0.5, 1: -1.0}


def random_table_leaf(rng):
    """Return the nodes of a part that reads a row, and its value as a function of the row."""
    kind, column = rng.integers(6), int(rng.integers(2))
    if kind == 0:
        column = int(rng.integers(4))
        return [(~column, 0), (op.IS_MISSING, 0)], lambda row: float(row[column] is None)
    if kind == 1:
        labels = LABELS[column + 2]
        chosen = rng.choice(len(labels), rng.integers(1, 3), replace=False)
        nodes = list(zip(*membership(column + 2, chosen), strict=True))
        return nodes, lambda row: float(row[column + 2] in [labels[index] for index in chosen])
    if kind == 5:
        labels = LABELS[column + 2]
        values = rng.choice(CONSTANTS, rng.integers(1, len(labels) + 1))
        nodes = list(zip(*lookup(column + 2, -0.75, values), strict=True))
        return nodes, lambda row: dict(zip(labels, values, strict=False)).get(
            row[column + 2], -0.75
        )
    value = 3.0 if kind == 2 else STAND_INS[column]
    nodes = [(~column, 0), (op.CONST, value), (op.FILL, 0)] if kind == 2 else [(~column, 0)]
    return nodes, lambda row: value if row[column] is None else row[column]


def table_rows():
    """Return rows with integers, floats, gaps, and labels that no model has seen."""
    rng = np.random.default_rng(0)
    values = [-2, -1, 0, 1, 3, None], [-1.75, -0.3, 0.0, 0.6, 1.0, 2.25, None]
    values += [*LABELS[2], "new", None], [*LABELS[3], 9, None]
    return [[column[rng.integers(len(column))] for column in values] for _ in range(24)]


def random_table_models(seed, count, depth=4):
    """Yield models with categories and gaps, the rows, and the reference's values."""
    rng, rows = np.random.default_rng(seed), table_rows()
    while count:
        tree, seen = random_postfix(rng, EVERYTHING, depth), []
        leaves, functions = zip(*(random_table_leaf(rng) for _ in NAMES), strict=True)
        codes, consts = zip(*tree, strict=True)
        expected = [reference(codes, consts, [f(row) for f in functions], seen) for row in rows]
        if all(value == 0 or 1e-6 < abs(value) < 1e6 for value in seen):
            count -= 1
            nodes = [n for node in tree for n in (leaves[~node[0]] if node[0] < 0 else [node])]
            options = {"categories": LABELS, "stand_ins": STAND_INS, "fallback": 0.25}
            tree = zip(*nodes, strict=True)
            yield Expression._from_postfix(*tree, TABLE_NAMES, **options), rows, expected


REFERENCE = {
    op.ADD: lambda a, b: a + b,
    op.SUB: lambda a, b: a - b,
    op.MUL: lambda a, b: a * b,
    op.DIV: lambda a, b: a / b if b else 1.0,
    op.POW: lambda a, b: abs(a) ** b,
    op.MIN: min,
    op.MAX: max,
    op.LT: lambda a, b: float(a < b),
    op.GT: lambda a, b: float(a > b),
    op.SQUARE: lambda a: a * a,
    op.SQRT: lambda a: math.sqrt(abs(a)),
    op.LOG: lambda a: math.log(abs(a)) if a else 0.0,
    op.EXP: math.exp,
    op.SIN: math.sin,
    op.COS: math.cos,
    op.TAN: math.tan,
    op.ASIN: lambda a: math.asin(max(-1, min(1, a))),
    op.ATAN: math.atan,
    op.TANH: math.tanh,
    op.LOG10: lambda a: math.log10(abs(a)) if a else 0.0,
    op.LOG2: lambda a: math.log2(abs(a)) if a else 0.0,
    op.SINH: math.sinh,
    op.COSH: math.cosh,
    op.ACOS: lambda a: math.acos(max(-1, min(1, a))),
    op.ERF: math.erf,
    op.ABS: abs,
    op.NEG: lambda a: -a,
    op.LOGISTIC: lambda a: 1 / (1 + math.exp(-a)),
}


def reference(codes, consts, row, seen=None):
    stack = []
    for code, const in zip(codes, consts, strict=True):
        if code <= op.CONST:
            value = float(row[~code] if code < 0 else const)
        else:
            arguments = [stack.pop() for _ in range(op.arity(code))][::-1]
            try:
                value = REFERENCE[code](*arguments)
            except (ArithmeticError, ValueError):
                value = math.nan
        stack.append(value)
        if seen is not None:
            seen.append(value)
    return stack[0]


def fitted(text, X, names=NAMES, **options):
    """Return a formula as an estimator would after training on ``X``."""
    parsed, X = Expression.parse(text, names), np.asarray(X, dtype=float)
    return Expression._from_postfix(parsed._codes, parsed._consts, names, X=X, **options)


def run_python(expression, X, *arguments, **options):
    module = {}
    exec(expression.to_python(**options), module)
    return module["predict"](X, *arguments)


def run_sympy(expression, X, **options):
    import sympy

    symbols = [sympy.Symbol(name) for name in expression.feature_names]
    function = sympy.lambdify(symbols, expression.to_sympy(**options), dummify=True)
    numeric, columns = expression._formula.numeric_columns(), np.asarray(X, dtype=object).T
    columns = [column.astype(float) if j in numeric else column for j, column in enumerate(columns)]
    with np.errstate(all="ignore"):
        return np.broadcast_to(function(*columns), len(X))
