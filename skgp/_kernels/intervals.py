"""Interval arithmetic. An interval that cannot be shown to be finite has NaN at both ends.

Ends in falling order stand for values of either sign, whose size lies between them.
"""

import math

import numpy as np

from .. import _operators as op
from .jit import inlined, kernel, routine
from .operators import arity, scalar

_RULES = op.by_code("interval", 0)
_PHASES = op.by_code("phase", 0.0)
_OF_MAGNITUDE, _ROUNDED, _POLE_AT_ZERO, _WAVE, _POLES = map(int, op.Interval)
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


@inlined
def _sizes(low: float, high: float) -> tuple[float, float]:
    return (high, low) if low > high else (_most(0.0, _most(low, -high)), _most(high, -low))


@routine
def interval(code: int, a0: float, a1: float, b0: float, b1: float) -> tuple[float, float]:
    """Bound ``code(a, b)``. A unary operator takes its argument's interval twice."""
    keeps_gap = (a0 > a1 or b0 > b1) and (code == op.MUL or code == op.DIV or code == op.NEG)
    if keeps_gap and a0 == a0 and b0 == b0:
        a0, a1 = _sizes(a0, a1)
        b0, b1 = _sizes(b0, b1)
        code = op.ABS if code == op.NEG else code
    if a0 > a1:
        a0, a1 = (a1, a0) if _RULES[code] & _OF_MAGNITUDE else (-a0, a0)
    b0, b1 = (-b0, b0) if b0 > b1 else (b0, b1)
    low, high = _between_ends(code, a0, a1, b0, b1)
    return (high, low) if keeps_gap and 0 < low < high else (-high if keeps_gap else low, high)


@inlined
def _between_ends(code: int, a0: float, a1: float, b0: float, b1: float) -> tuple[float, float]:
    rule = _RULES[code]
    phase = _PHASES[code]
    if a0 != a0 or b0 != b0 or (rule & _POLE_AT_ZERO and b0 <= 0.0 <= b1):
        return math.nan, math.nan
    if rule & _POLES and (_passes(a0, a1, phase) or _passes(a0, a1, phase + math.pi)):
        return math.nan, math.nan
    if rule & _OF_MAGNITUDE:
        a0, a1 = _sizes(a0, a1)
    p = scalar(code, a0, b0)
    q = scalar(code, a1, b1)
    low = _least(p, q)
    high = _most(p, q)
    if arity(code) == 2:
        p = scalar(code, a0, b1)
        q = scalar(code, a1, b0)
        low = _least(low, _least(p, q))
        high = _most(high, _most(p, q))
    if rule & _WAVE:
        low = -1.0 if _passes(a0, a1, phase + math.pi) else low
        high = 1.0 if _passes(a0, a1, phase) else high
    if rule & _ROUNDED:
        low = low - _SLACK * abs(low)
        high = high + _SLACK * abs(high)
    if low > -math.inf and high < math.inf:
        return low, high
    return math.nan, math.nan


@kernel
def bound(code: int, a: np.ndarray, b: np.ndarray, out: np.ndarray) -> None:
    """``interval`` for Python, which walks the trees that hold users' primitives."""
    out[0], out[1] = interval(code, a[0], a[1], b[0], b[1])
