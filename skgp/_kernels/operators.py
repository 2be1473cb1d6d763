"""The operators' kernels: each on a pair of numbers, and the common ones on vectors too."""

import math

from .. import _operators as op
from . import maths
from .jit import inlined, routine
from .simd import Vector, absolute, any_lane, load, peek, poke, root, store, where

# Bytes per vector.
STEP = 64
_ARITIES = op.by_code("arity", 0)


@inlined
def arity(code: int) -> int:
    if code >= op.FIRST_PRIMITIVE:
        return code & op.MAX_ARITY
    return _ARITIES[code if code > 0 else op.CONST]


@inlined
def scalar(code: int, a: float, b: float) -> float:
    """``code(a, b)``, without the guards against zero. A unary operator ignores ``b``."""
    if code == op.ADD:
        return a + b
    if code == op.SUB:
        return a - b
    if code == op.MUL:
        return a * b
    return a / b if code == op.DIV else _other_scalar(code, a, b)


@routine
def _other_scalar(code: int, a: float, b: float) -> float:
    if code == op.POW:
        return math.pow(abs(a), b)
    if code == op.MIN:
        return a if a < b else b
    if code == op.MAX:
        return a if a > b else b
    if code == op.LT:
        return 1.0 if a < b else 0.0
    if code == op.GT:
        return 1.0 if a > b else 0.0
    if code == op.SQUARE:
        return a * a
    if code == op.SQRT:
        return math.sqrt(abs(a))
    if code == op.LOG:
        return math.log(abs(a))
    if code == op.EXP:
        return math.exp(a)
    if code == op.SIN:
        return math.sin(a)
    if code == op.COS:
        return math.cos(a)
    if code == op.TAN:
        return math.tan(a)
    if code == op.ASIN:
        return math.asin(math.copysign(1.0, a) if abs(a) > 1.0 else a)
    if code == op.ATAN:
        return math.atan(a)
    if code == op.TANH:
        return math.tanh(a)
    if code == op.ABS:
        return abs(a)
    if code == op.NEG:
        return -a
    if code == op.LOGISTIC:
        return 1.0 / (1.0 + math.exp(-a))
    if code == op.LOG10:
        return math.log10(abs(a))
    if code == op.LOG2:
        return math.log2(abs(a))
    if code == op.SINH:
        return math.sinh(a)
    if code == op.COSH:
        return math.cosh(a)
    if code == op.ACOS:
        return math.acos(math.copysign(1.0, a) if abs(a) > 1.0 else a)
    if code == op.ERF:
        return math.erf(a)
    raise ValueError("An operator has no kernel.")


@inlined
def apply(code: int, out: int, a: int, a_moves: int, b: int, b_moves: int, length: int) -> None:
    """Write ``code(a, b)`` to ``out``, which may be one of them. Addresses and length in bytes.

    An operand's ``moves`` is -1, or 0 for a constant, of which only one vector is stored.
    """
    if code == op.MUL:
        for i in range(0, length, STEP):
            store(out + i, load(a + (i & a_moves)) * load(b + (i & b_moves)))
    elif code == op.ADD:
        for i in range(0, length, STEP):
            store(out + i, load(a + (i & a_moves)) + load(b + (i & b_moves)))
    elif code == op.SUB:
        for i in range(0, length, STEP):
            store(out + i, load(a + (i & a_moves)) - load(b + (i & b_moves)))
    elif code == op.DIV:
        for i in range(0, length, STEP):
            divisor = load(b + (i & b_moves))
            store(out + i, where(divisor == 0.0, 1.0, load(a + (i & a_moves)) / divisor))
    else:
        _apply_other(code, out, a, a_moves, b, b_moves, length)


@routine
def _apply_other(
    code: int, out: int, a: int, moves: int, b: int, b_moves: int, length: int
) -> None:
    if code == op.MIN or code == op.MAX:
        sign = 1.0 if code == op.MIN else -1.0
        for i in range(0, length, STEP):
            x, y = load(a + (i & moves)), load(b + (i & b_moves))
            store(out + i, where(x == x, where(x * sign < y * sign, x, y), x))
    elif code == op.LT or code == op.GT:
        sign = 1.0 if code == op.LT else -1.0
        for i in range(0, length, STEP):
            x, y = load(a + (i & moves)), load(b + (i & b_moves))
            store(out + i, where(x * sign < y * sign, 1.0, 0.0))
    elif code == op.SQUARE:
        for i in range(0, length, STEP):
            x = load(a + (i & moves))
            store(out + i, x * x)
    elif code == op.SQRT:
        for i in range(0, length, STEP):
            store(out + i, root(absolute(load(a + (i & moves)))))
    elif code == op.EXP:
        for i in range(0, length, STEP):
            store(out + i, maths.exp(load(a + (i & moves))))
    elif code == op.LOG:
        for i in range(0, length, STEP):
            store(out + i, maths.log(load(a + (i & moves))))
    elif code == op.POW:
        for i in range(0, length, STEP):
            store(out + i, _power(load(a + (i & moves)), load(b + (i & b_moves))))
    elif code == op.SIN or code == op.COS:
        _apply_wave(code == op.COS, out, a, moves, length)
    elif code == op.TANH:
        for i in range(0, length, STEP):
            store(out + i, maths.tanh(load(a + (i & moves))))
    elif code == op.LOGISTIC:
        for i in range(0, length, STEP):
            store(out + i, 1.0 / (1.0 + maths.exp(0.0 - load(a + (i & moves)))))
    elif code == op.ABS:
        for i in range(0, length, STEP):
            store(out + i, absolute(load(a + (i & moves))))
    elif code == op.NEG:
        for i in range(0, length, STEP):
            store(out + i, load(a + (i & moves)) * -1.0)
    elif code == op.LOG10 or code == op.LOG2:
        # Not a multiple of the vectors' log, which would miss the whole numbers at whole powers.
        for i in range(0, length, 8):
            value = peek(a + (i & moves))
            poke(out + i, 0.0 if value == 0.0 else scalar(code, value, value))
    else:
        for i in range(0, length, 8):
            poke(out + i, scalar(code, peek(a + (i & moves)), peek(b + (i & b_moves))))


@inlined
def _power(base: Vector, exponent: Vector) -> Vector:
    """``|base|**exponent``. Its error, in ulp, grows as the logarithm of the result."""
    logarithm = where(base == 0.0, -math.inf, maths.log(base))
    # x**0 and 1**x are 1, even if x is infinite or NaN.
    return maths.exp(
        where(exponent == 0.0, 0.0, where(logarithm == 0.0, 0.0, exponent * logarithm))
    )


@inlined
def _apply_wave(cosine: bool, out: int, a: int, moves: int, length: int) -> None:
    half_turns = 0.5 if cosine else 0.0
    for i in range(0, length, STEP):
        x = load(a + (i & moves))
        huge = absolute(x) > maths.TRIGONOMETRIC_LIMIT
        # Huge arguments pass through, and stand out: no sine is that large.
        store(out + i, where(huge, x, maths.shifted_sin(x, half_turns)))
        if any_lane(huge):
            for lane in range(out + i, out + i + STEP, 8):
                value = peek(lane)
                if abs(value) > maths.TRIGONOMETRIC_LIMIT:
                    poke(lane, math.cos(value) if cosine else math.sin(value))
