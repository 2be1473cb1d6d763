"""One operator applied to a block of rows in memory."""

import math

from . import maths
from . import opcodes as op
from .jit import inlined, routine
from .simd import absolute, any_lane, load, peek, poke, root, store, where

# Bytes per vector.
STEP = 64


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
    elif code < op.FIRST_UNARY:
        _apply_other_binary(code, out, a, a_moves, b, b_moves, length)
    else:
        _apply_unary(code, out, a, a_moves, length)


@routine
def _apply_other_binary(
    code: int, out: int, a: int, a_moves: int, b: int, b_moves: int, length: int
) -> None:
    if code == op.POW:
        for i in range(0, length, 8):
            poke(out + i, math.pow(abs(peek(a + (i & a_moves))), peek(b + (i & b_moves))))
        return
    sign = 1.0 if code == op.MIN else -1.0
    for i in range(0, length, STEP):
        x, y = load(a + (i & a_moves)), load(b + (i & b_moves))
        store(out + i, where(x == x, where(x * sign < y * sign, x, y), x))


@routine
def _apply_unary(code: int, out: int, a: int, moves: int, length: int) -> None:
    if code == op.SQUARE:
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
    else:
        for i in range(0, length, 8):
            value = peek(a + (i & moves))
            if code == op.ASIN and abs(value) > 1.0:
                value = math.copysign(1.0, value)
            poke(out + i, math.asin(value) if code == op.ASIN else math.atan(value))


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
