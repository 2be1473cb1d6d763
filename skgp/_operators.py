"""The operators, a row each, and the node codes of a postfix tree.

A tree is an int32 array of codes and a float64 array of constants, of equal length. Feature ``j``
has the code ``~j``, which is negative. Only ``CONST``, ``LABEL`` and ``ENTRY`` nodes have a
constant. Stored models hold the codes, so renumbering one needs a migration.
"""

from collections.abc import Callable
from enum import IntFlag
from math import erf, log, pi, sqrt
from typing import Any, NamedTuple

import numpy as np

CONST = 0
# A multiple of 8, and below 64 so that a set of operators fits the bits of an integer.
FIRST_PRIMITIVE = 56
_FIRST_PRIMITIVE_OF_FORMAT_2 = 32
MAX_ARITY = 7

# The guards of a node, as bits. Stored models hold them.
ZERO = 1  # a divisor, or the argument of a logarithm, is exactly 0
DOMAIN = 2  # a root, logarithm or power is of a negative number; asin or acos of one past 1


class Interval(IntFlag):
    """How to bound an operator. Without a flag, its extremes lie at the ends of its arguments."""

    CORNERS = 0
    OF_MAGNITUDE = 1  # It takes the absolute value of its first argument.
    ROUNDED = 2  # Libraries differ on it by a few ulp, and it need not be monotonic to the last.
    POLE_AT_ZERO = 4  # Of its last argument.
    WAVE = 8  # It is 1 at its phase, and -1 half a turn on.
    POLES = 16  # At its phase, and every half turn from there.


class Operator(NamedTuple):
    name: str
    arity: int
    code: int
    # In NumPy, guards included. This defines the operator; its kernel follows.
    function: Callable[..., Any]
    # By each argument, as formula text in a and b.
    derivatives: tuple[str, ...]
    interval: Interval
    # The result's unit in those of a and b. "a = b" needs them alike, and "1" needs pure numbers.
    # "a < b" needs them alike and gives a pure number, as "any" does from any unit.
    unit: str
    # The nats that a node adds to the length of a formula.
    price: float
    guards: int = 0
    phase: float = 0.0
    # What the guard of the domain does to the first argument: "magnitude", or "clamp" to [-1, 1].
    domain: str = "magnitude"
    # f(-a) is this times f(a), where simplifying should use that.
    symmetry: float = 0.0


OPERATORS: dict[int, Operator] = {}


def _row(*columns: Any, **more: Any) -> int:
    operator = Operator(*columns, **more)
    OPERATORS[operator.code] = operator
    return operator.code


def _div(a: Any, b: Any) -> Any:
    quotient, zero = np.divide(a, b), np.equal(b, 0.0)
    return np.where(zero, 1.0, quotient) if zero.any() else quotient


def _pow(a: Any, b: Any) -> Any:
    if np.shape(b) == (1,):
        # NumPy rounds differently for a lone exponent, and a row must not depend on its company.
        return np.power(np.abs(a), np.repeat(b, 2))[:1]
    return np.power(np.abs(a), b)


def _sqrt(a: Any) -> Any:
    return np.sqrt(np.abs(a))


def _log(a: Any) -> Any:
    return np.log(np.abs(a) + (a == 0.0))


def _log10(a: Any) -> Any:
    return np.log10(np.abs(a) + (a == 0.0))


def _log2(a: Any) -> Any:
    return np.log2(np.abs(a) + (a == 0.0))


def _acos(a: Any) -> Any:
    return np.arccos(np.clip(a, -1.0, 1.0))


def _erf(a: Any) -> Any:
    # Not SciPy's, whose last bits differ from those of the kernel and of exported Python and C.
    return np.vectorize(erf, otypes=[np.float64])(a)


def _asin(a: Any) -> Any:
    return np.arcsin(np.clip(a, -1.0, 1.0))


def _less(a: Any, b: Any) -> Any:
    return np.less(a, b).astype(np.float64)


def _greater(a: Any, b: Any) -> Any:
    return _less(b, a)


def _is_missing(a: Any) -> Any:
    return np.isnan(a).astype(np.float64)


def _fill(a: Any, b: Any) -> Any:
    return np.where(np.isnan(a), b, a)


def _mark(a: Any, index: float) -> Any:
    """Mark the rows that have the label of the node's own constant, for ``in`` to find."""
    return np.where(a == index, np.inf, a)


def _is_marked(a: Any) -> Any:
    return np.isinf(a).astype(np.float64)


def _look_up(a: Any, table: Any) -> Any:
    """``table`` holds the typical value, and then the value of each label's index."""
    return table[np.where((a >= 0) & (a < len(table) - 1), a + 1, 0).astype(np.intp)]


def _logistic(a: Any) -> Any:
    return 1.0 / (1.0 + np.exp(-a))


_EXACT, _EVEN, _ROUNDED = Interval.CORNERS, Interval.OF_MAGNITUDE, Interval.ROUNDED
_WAVE, _POLES, _POLE = Interval.WAVE | _ROUNDED, Interval.POLES | _ROUNDED, Interval.POLE_AT_ZERO
_BY_POWER = "b*pow(a, b - 1)*((a > 0) - (a < 0))", "pow(a, b)*log(a)"
_BY_ASIN, _BY_ACOS = ("(abs(a) < 1)/sqrt(1 - a**2)",), ("-(abs(a) < 1)/sqrt(1 - a**2)",)
_BY_LOG10, _BY_LOG2 = (f"{1 / log(10)}/a",), (f"{1 / log(2)}/a",)
_BY_ERF = (f"{2 / sqrt(pi)}*exp(-a**2)",)

ADD = _row("add", 2, 1, np.add, ("1", "1"), _EXACT, "a = b", 1.8)
SUB = _row("sub", 2, 2, np.subtract, ("1", "-1"), _EXACT, "a = b", 1.8)
MUL = _row("mul", 2, 3, np.multiply, ("b", "a"), _EXACT, "a*b", 1.8)
DIV = _row("div", 2, 4, _div, ("1/b", "-a/b**2"), _POLE, "a/b", 1.8, ZERO)
POW = _row("pow", 2, 5, _pow, _BY_POWER, _EVEN | _ROUNDED, "a**b", 2.5, DOMAIN)
MIN = _row("min", 2, 6, np.minimum, ("(a < b)", "1 - (a < b)"), _EXACT, "a = b", 5.0)
MAX = _row("max", 2, 7, np.maximum, ("(a > b)", "1 - (a > b)"), _EXACT, "a = b", 5.0)
SQUARE = _row("square", 1, 8, np.square, ("2*a",), _EVEN, "a**2", 2.5)
SQRT = _row("sqrt", 1, 9, _sqrt, ("0.5*sqrt(a)/a",), _EVEN, "a**0.5", 2.5, DOMAIN)
LOG = _row("log", 1, 10, _log, ("1/a",), _EVEN | _ROUNDED, "1", 2.5, ZERO | DOMAIN)
EXP = _row("exp", 1, 11, np.exp, ("exp(a)",), _ROUNDED, "1", 2.5)
SIN = _row("sin", 1, 12, np.sin, ("cos(a)",), _WAVE, "1", 6.0, phase=pi / 2, symmetry=-1)
COS = _row("cos", 1, 13, np.cos, ("-sin(a)",), _WAVE, "1", 6.0, symmetry=1)
ASIN = _row("asin", 1, 14, _asin, _BY_ASIN, _ROUNDED, "1", 6.0, DOMAIN, domain="clamp", symmetry=-1)
ATAN = _row("atan", 1, 15, np.arctan, ("1/(1 + a**2)",), _ROUNDED, "1", 5.0, symmetry=-1)
TANH = _row("tanh", 1, 16, np.tanh, ("1 - tanh(a)**2",), _ROUNDED, "1", 6.0, symmetry=-1)
ABS = _row("abs", 1, 17, np.abs, ("(a > 0) - (a < 0)",), _EVEN, "a", 3.5, symmetry=1)
NEG = _row("neg", 1, 18, np.negative, ("-1",), _EXACT, "a", 1.0)
LOGISTIC = _row("logistic", 1, 19, _logistic, ("logistic(a)*logistic(-a)",), _ROUNDED, "1", 3.5)
TAN = _row("tan", 1, 20, np.tan, ("1 + tan(a)**2",), _POLES, "1", 7.0, phase=pi / 2, symmetry=-1)
LT = _row("lt", 2, 21, _less, ("0", "0"), _EXACT, "a < b", 3.5)
GT = _row("gt", 2, 22, _greater, ("0", "0"), _EXACT, "a < b", 3.5)
LOG10 = _row("log10", 1, 23, _log10, _BY_LOG10, _EVEN | _ROUNDED, "1", 2.5, ZERO | DOMAIN)
LOG2 = _row("log2", 1, 24, _log2, _BY_LOG2, _EVEN | _ROUNDED, "1", 2.5, ZERO | DOMAIN)
SINH = _row("sinh", 1, 25, np.sinh, ("cosh(a)",), _ROUNDED, "1", 6.0, symmetry=-1)
COSH = _row("cosh", 1, 26, np.cosh, ("sinh(a)",), _EVEN | _ROUNDED, "1", 6.0, symmetry=1)
ACOS = _row("acos", 1, 27, _acos, _BY_ACOS, _ROUNDED, "1", 6.0, DOMAIN, domain="clamp")
ERF = _row("erf", 1, 32, _erf, _BY_ERF, _ROUNDED, "1", 6.0, symmetry=-1)
LOGARITHMS = LOG, LOG10, LOG2

# The names that are valid in function_set: the operators above, which have kernels.
CODES = {operator.name: code for code, operator in OPERATORS.items()}

# These read a feature's gaps or labels, and exist in fitted models only.
IS_MISSING = _row("is_missing", 1, 28, _is_missing, ("0",), _EXACT, "any", 2.5)
FILL = _row("fill", 2, 29, _fill, ("1 - is_missing(a)", "is_missing(a)"), _EXACT, "a = b", 2.5)
LABEL = _row("label", 1, 30, _mark, ("0",), _EXACT, "any", 1.0)
IN = _row("in", 1, 31, _is_marked, ("0",), _EXACT, "any", 2.5)
# An entry appends its own constant to the table below it, which starts as the typical value.
ENTRY = _row("entry", 1, 33, np.append, ("1",), _EXACT, "a", 0.0)
LOOKUP = _row("lookup", 2, 34, _look_up, ("0", "0"), _EXACT, "b", 2.5)


def primitive_code(index: int, arity: int) -> int:
    """Return the code of a user's primitive, which carries its arity in the low bits."""
    return FIRST_PRIMITIVE + (index << 3) + arity


def primitive_index(code: int) -> int:
    """Return the position of a primitive in the tuple that travels with the tree."""
    return (code - FIRST_PRIMITIVE) >> 3


def from_format_2(codes: Any) -> Any:
    """Return a code or an array of them, stored in format 1 or 2, as they are numbered now."""
    shift = FIRST_PRIMITIVE - _FIRST_PRIMITIVE_OF_FORMAT_2
    return codes + shift * (codes >= _FIRST_PRIMITIVE_OF_FORMAT_2)


def arity(code: int) -> int:
    """Return the number of arguments of a node."""
    if code <= CONST:
        return 0
    if code >= FIRST_PRIMITIVE:
        return code & MAX_ARITY
    if code not in OPERATORS:
        raise ValueError(f"No operator has the code {code}.")
    return OPERATORS[code].arity


def by_code(column: str, default: Any) -> np.ndarray:
    """A column of the table as an array that codes index, with ``default`` for the unused ones."""
    rows = map(OPERATORS.get, range(FIRST_PRIMITIVE))
    return np.array([getattr(row, column, default) for row in rows])
