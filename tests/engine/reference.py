"""Slow and obvious versions of what the engine does, and random material to try them on."""

import math

import numpy as np

from skgp import Expression
from skgp import _operators as op
from skgp._engine.objective import Objective
from skgp._engine.programs import Engine
from skgp._engine.rows import Rows
from skgp._engine.trees import Tree, Trees
from skgp._engine.variation import Breeder
from skgp._estimators.core.alphabet import make_alphabet
from skgp._losses import make_loss

OPERATORS = {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "div": lambda a, b: np.where(b == 0, 1.0, a / b),
    "pow": lambda a, b: np.abs(a) ** b,
    "min": np.minimum,
    "max": np.maximum,
    "lt": lambda a, b: np.where(a < b, 1.0, 0.0),
    "gt": lambda a, b: np.where(a > b, 1.0, 0.0),
    "square": np.square,
    "sqrt": lambda a: np.sqrt(np.abs(a)),
    "log": lambda a: np.where(a == 0, 0.0, np.log(np.abs(a))),
    "log10": lambda a: np.where(a == 0, 0.0, np.log10(np.abs(a))),
    "log2": lambda a: np.where(a == 0, 0.0, np.log2(np.abs(a))),
    "sinh": np.sinh,
    "cosh": np.cosh,
    "acos": lambda a: np.arccos(np.clip(a, -1, 1)),
    "erf": np.vectorize(math.erf, otypes=[float]),
    "exp": np.exp,
    "sin": np.sin,
    "cos": np.cos,
    "tan": np.tan,
    "asin": lambda a: np.arcsin(np.clip(a, -1, 1)),
    "atan": np.arctan,
    "tanh": np.tanh,
    "abs": np.abs,
    "neg": np.negative,
    "logistic": lambda a: 1 / (1 + np.exp(-a)),
}
NAMES = {code: name for name, code in op.CODES.items()}
ARITHMETIC = ("add", "sub", "mul", "div")
# IEEE 754 fixes the result of these to the last bit.
EXACT = (*ARITHMETIC, "min", "max", "square", "sqrt", "abs", "neg")
N_FEATURES = 3


def breeder(functions=ARITHMETIC, seed=0, n_features=N_FEATURES, const_range=(-2.0, 2.0)):
    return Breeder(np.array([seed], np.uint64), make_alphabet(functions, n_features, const_range))


def random_trees(n, functions=ARITHMETIC, seed=0, depths=(0, 4)):
    return breeder(functions, seed).ramped(n, "half_and_half", depths, 200)


def random_rows(n, seed=0, weighted=True):
    rng = np.random.default_rng(seed)
    X = rng.uniform([-2, 0.5, 1], [2, 3, 9], (n, N_FEATURES))
    y = X[:, 0] * X[:, 1] + np.sqrt(X[:, 2]) + rng.normal(0, 0.3, n)
    return Rows(X, y, rng.uniform(0.1, 3, n) if weighted else None)


def outputs(trees, rows, guard=False, primitives=()):
    return Engine(primitives, rows.box if guard else None).outputs(trees, rows)


def score(trees, rows, loss="rmse", scaling=False, guard=False, primitives=(), n_threads=1, **more):
    engine = Engine(primitives, rows.box if guard else None, n_threads)
    return Objective(rows, make_loss(loss), **more).score(engine, trees, scaling)


def parse(*texts, primitives=()):
    names = [f"x{j}" for j in range(N_FEATURES)]
    parsed = (Expression.parse(text, names, primitives=primitives) for text in texts)
    return Trees.pack([Tree(*formula._postfix(names, primitives)) for formula in parsed])


def nested(tree):
    """A leaf is ``(code, constant)``; a function is ``(code, 0.0, *children)``."""
    stack = []
    for code, const in zip(tree.codes.tolist(), tree.consts.tolist(), strict=True):
        first = len(stack) - op.arity(code)
        assert first >= 0, "a node lacks arguments"
        stack[first:] = [(code, const, *stack[first:])]
    (root,) = stack
    return root


def flat(node):
    return Tree.joined(*map(flat, node[2:]), Tree.node(*node[:2]))


def subtrees(node):
    yield node
    for child in node[2:]:
        yield from subtrees(child)


def leaf_depths(node):
    return [1 + depth for child in node[2:] for depth in leaf_depths(child)] or [0]


def evaluate(tree, X):
    def value(node):
        code, const, *children = node
        if not children:
            return X[:, ~code] if code < 0 else np.full(len(X), const)
        return OPERATORS[NAMES[code]](*map(value, children))

    return value(nested(tree))


def loss_of(name, y, y_pred, weights):
    errors = np.abs(y - y_pred)
    if name == "rmse":
        return np.sqrt(np.average(errors**2, weights=weights))
    if name == "canberra":
        errors = np.where(errors == 0, 0, errors / (np.abs(y) + np.abs(y_pred)))
    return np.average(errors, weights=weights)


def assert_within_ulps(found, expected, ulps):
    finite = np.isfinite(expected)
    np.testing.assert_array_equal(found[~finite], expected[~finite])
    gaps = np.abs(found - expected)[finite] / np.spacing(np.abs(expected[finite]))
    assert (gaps <= np.broadcast_to(ulps, finite.shape)[finite]).all()


def allowed_ulps(name, expected):
    """``pow`` is ``exp(b*log|a|)``, so the two roundings of that exponent are magnified."""
    return 4 + 4 * np.abs(OPERATORS["log"](expected)) if name == "pow" else 4
