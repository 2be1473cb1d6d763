"""Interval arithmetic. An interval that cannot be shown to be finite has NaN at both ends."""

import math

import numpy as np

from . import opcodes as op
from .jit import inlined, kernel, routine

# Elementary functions differ by a few ulp between libraries, and need not be monotonic.
_SLACK = 2e-15


@inlined
def _least(a: float, b: float) -> float:
    return a if a < b else b


@inlined
def _most(a: float, b: float) -> float:
    return a if a > b else b


@inlined
def _passes(low: float, high: float, phase: float) -> bool:
    """Whether ``phase`` plus whole turns may lie in the interval."""
    margin = 1e-9 + 1e-15 * (abs(low) + abs(high))
    first = np.ceil((low - margin - phase) / math.tau)
    return first * math.tau + phase <= high + margin


@routine
def _monotonic(code: int, x: float) -> float:
    if code == op.EXP:
        return math.exp(x)
    if code == op.LOG:
        return math.log(x)
    if code == op.TANH:
        return math.tanh(x)
    if code == op.ATAN:
        return math.atan(x)
    if code == op.ASIN:
        return math.asin(_most(-1.0, _least(1.0, x)))
    return 1.0 / (1.0 + math.exp(-x))


@routine
def interval(code: int, a0: float, a1: float, b0: float, b1: float) -> tuple[float, float]:
    """Bound ``code(a, b)``. A unary operator takes its argument's interval twice."""
    if a0 != a0 or b0 != b0:
        return math.nan, math.nan
    if code == op.SQUARE or code == op.SQRT or code == op.LOG or code == op.ABS or code == op.POW:
        a0, a1 = _most(0.0, _most(a0, -a1)), _most(a1, -a0)
    slack = 0.0
    if code == op.ADD:
        low, high = a0 + b0, a1 + b1
    elif code == op.SUB:
        low, high = a0 - b1, a1 - b0
    elif code <= op.POW:
        if code == op.MUL:
            p, q, r, s = a0 * b0, a0 * b1, a1 * b0, a1 * b1
        elif code == op.POW:
            p, q, r, s = math.pow(a0, b0), math.pow(a0, b1), math.pow(a1, b0), math.pow(a1, b1)
            slack = _SLACK
        elif b0 <= 0.0 <= b1:
            return math.nan, math.nan
        else:
            p, q, r, s = a0 / b0, a0 / b1, a1 / b0, a1 / b1
        low, high = _least(_least(p, q), _least(r, s)), _most(_most(p, q), _most(r, s))
    elif code == op.MIN:
        low, high = _least(a0, b0), _least(a1, b1)
    elif code == op.MAX:
        low, high = _most(a0, b0), _most(a1, b1)
    elif code == op.SQUARE:
        low, high = a0 * a0, a1 * a1
    elif code == op.SQRT:
        low, high = math.sqrt(a0), math.sqrt(a1)
    elif code == op.ABS:
        low, high = a0, a1
    elif code == op.NEG:
        low, high = -a1, -a0
    elif code == op.SIN or code == op.COS:
        if code == op.SIN:
            peak, p, q = math.pi / 2, math.sin(a0), math.sin(a1)
        else:
            peak, p, q = 0.0, math.cos(a0), math.cos(a1)
        low = -1.0 if _passes(a0, a1, peak + math.pi) else _least(p, q)
        high = 1.0 if _passes(a0, a1, peak) else _most(p, q)
        slack = _SLACK
    else:
        low, high, slack = _monotonic(code, a0), _monotonic(code, a1), _SLACK
    low, high = low - slack * abs(low), high + slack * abs(high)
    if low > -math.inf and high < math.inf:
        return low, high
    return math.nan, math.nan


@kernel
def bound(code: int, a: np.ndarray, b: np.ndarray, out: np.ndarray) -> None:
    """``interval`` for Python, which walks the trees that hold users' primitives."""
    out[0], out[1] = interval(code, a[0], a[1], b[0], b[1])
