"""Prove by interval arithmetic that a weighted sum never falls along a feature, within a box.

It is branch and bound on interval slopes: a slope is that of any chord, so a kink has a range of
them and a step an infinite one.
"""

import math
from typing import NamedTuple

import numpy as np

from .. import _operators as op
from .intervals import interval
from .jit import inlined, kernel, routine
from .operators import arity

PROVED, DOUBTED, REFUTED = range(3)
_WHOLE = -1.0
_INF = math.inf
_JUMPS_AT_ZERO = op.by_code("guards", 0) == op.ZERO | op.DOMAIN  # The logarithms.


class Claim(NamedTuple):
    """The terms, and the scratch space for a proof about them."""

    codes: np.ndarray
    consts: np.ndarray
    offsets: np.ndarray
    # The part of the box that is being looked at.
    part: np.ndarray
    # For each halving that led to it: the column, its ends before, and if the upper half is on.
    path: np.ndarray
    # The ends of a subtree's value, and of its slope.
    stack: np.ndarray


@inlined
def _product(a: float, b: float) -> float:
    return 0.0 if a == 0 or b == 0 else a * b


@routine
def _times(a0: float, a1: float, b0: float, b1: float) -> tuple[float, float]:
    p = _product(a0, b0)
    q = _product(a0, b1)
    r = _product(a1, b0)
    s = _product(a1, b1)
    if p != p or q != q or r != r or s != s:
        return -_INF, _INF
    return min(min(p, q), min(r, s)), max(max(p, q), max(r, s))


@inlined
def _inverse(a: float) -> float:
    return 1 / a if a > 0 else _INF


@routine
def _by_first(
    code: int, a0: float, a1: float, b0: float, b1: float, v0: float, v1: float
) -> tuple[float, float]:
    """The slope of an operator by its first argument, where its value is from v0 to v1."""
    near = max(0.0, max(a0, -a1))
    far = max(a1, -a0)
    s0 = 1.0 if a0 >= 0 else -1.0
    s1 = 1.0 if a1 > 0 or a0 >= 0 else -1.0
    if code == op.ADD or code == op.SUB:
        return 1.0, 1.0
    if code == op.NEG:
        return -1.0, -1.0
    if code == op.MUL:
        return b0, b1
    if v0 != v0:
        return -_INF, _INF
    if code == op.DIV:
        return 1 / b1, 1 / b0
    if code == op.POW:
        low, high = interval(op.POW, a0, a1, b0 - 1, b1 - 1)
        low, high = _times(b0, b1, low, high) if low == low else _times(b0, b1, 0.0, _INF)
        return _times(s0, s1, low, high)
    if code == op.MIN:
        return 1.0 if a1 <= b0 else 0.0, 1.0 if a0 < b1 or a1 <= b0 else 0.0
    if code == op.MAX:
        return 1.0 if a0 >= b1 else 0.0, 1.0 if a1 > b0 or a0 >= b1 else 0.0
    if code == op.LT:
        return -_INF if v0 < v1 else 0.0, 0.0
    if code == op.GT:
        return 0.0, _INF if v0 < v1 else 0.0
    if code == op.SQUARE:
        return 2 * a0, 2 * a1
    if code == op.ABS:
        return s0, s1
    if code == op.SQRT:
        return _times(s0, s1, 0.5 * _inverse(v1), 0.5 * _inverse(v0))
    if _JUMPS_AT_ZERO[code] and near > 0:
        rate = 1.0 if code == op.LOG else 1 / math.log(2.0 if code == op.LOG2 else 10.0)
        return rate / a1, rate / a0
    if code == op.EXP:
        return v0, v1
    if code == op.SIN:
        return interval(op.COS, a0, a1, a0, a1)
    if code == op.COS:
        return interval(op.SIN, -a1, -a0, -a1, -a0)
    if code == op.TAN:
        low, high = interval(op.SQUARE, v0, v1, v0, v1)
        return 1 + low, 1 + high
    if code == op.ASIN or code == op.ACOS:
        low = 0.0
        high = _INF
        if far < 1:
            low = 1 / math.sqrt(1 - near * near)
            high = 1 / math.sqrt(1 - far * far)
        return (low, high) if code == op.ASIN else (-high, -low)
    if code == op.SINH:
        return math.cosh(near), math.cosh(far)
    if code == op.COSH:
        return math.sinh(a0), math.sinh(a1)
    if code == op.ERF:
        rate = 2 / math.sqrt(math.pi)
        return rate * math.exp(-far * far), rate * math.exp(-near * near)
    if code == op.ATAN:
        return 1 / (1 + far * far), 1 / (1 + near * near)
    if code == op.TANH or code == op.LOGISTIC:
        rate = 1.0 if code == op.TANH else 0.5
        return (rate / math.cosh(rate * far)) ** 2, (rate / math.cosh(rate * near)) ** 2
    return -_INF, _INF


@routine
def _by_second(
    code: int, a0: float, a1: float, b0: float, b1: float, v0: float, v1: float
) -> tuple[float, float]:
    if code == op.SUB:
        return -1.0, -1.0
    if code == op.DIV:
        return _times(-v1, -v0, 1 / b1, 1 / b0)
    if code == op.POW:
        low, high = interval(op.LOG, a0, a1, a0, a1)
        return (-_INF, _INF) if a0 <= 0 <= a1 else _times(v0, v1, low, high)
    mirrored = op.GT if code == op.LT else op.LT if code == op.GT else code
    return _by_first(mirrored, b0, b1, a0, a1, v0, v1)


@routine
def _slope(claim: Claim, term: int, column: int, where: float) -> tuple[float, float]:
    """Over the whole part, or at this share of its diagonal."""
    stack = claim.stack
    top = 0
    for node in range(claim.offsets[term], claim.offsets[term + 1]):
        code = np.int64(claim.codes[node])
        v0 = v1 = claim.consts[node]
        low = high = 1.0 if code == ~column else 0.0
        if code < 0:
            v0 = claim.part[~code, 0]
            v1 = claim.part[~code, 1]
            if where != _WHOLE:
                v0 = v1 = v0 + where * (v1 - v0)
        elif code > op.CONST:
            last = top - 1
            top = top - arity(code)
            a0 = stack[top, 0]
            a1 = stack[top, 1]
            b0 = stack[last, 0]
            b1 = stack[last, 1]
            v0 = v1 = math.nan
            if code < op.FIRST_PRIMITIVE and not (_JUMPS_AT_ZERO[code] and a0 <= 0 <= a1):
                v0, v1 = interval(code, a0, a1, b0, b1)
            for at in range(top, last + 1):
                if stack[at, 2] != 0 or stack[at, 3] != 0:
                    if code >= op.FIRST_PRIMITIVE:
                        p = -_INF
                        q = _INF
                    elif at == top:
                        p, q = _by_first(code, a0, a1, b0, b1, v0, v1)
                    else:
                        p, q = _by_second(code, a0, a1, b0, b1, v0, v1)
                    p, q = _times(p, q, stack[at, 2], stack[at, 3])
                    low = low + p
                    high = high + q
        stack[top, 0] = v0
        stack[top, 1] = v1
        stack[top, 2] = low
        stack[top, 3] = high
        top += 1
    return stack[0, 2], stack[0, 3]


@inlined
def _holds(claim: Claim, term: int, column: int) -> bool:
    found = False
    if term >= 0:
        for node in range(claim.offsets[term], claim.offsets[term + 1]):
            found |= claim.codes[node] == ~column
    return found


@routine
def _total_slope(
    claim: Claim, terms: np.ndarray, weights: np.ndarray, column: int, sign: float, where: float
) -> tuple[float, float]:
    low = high = 0.0
    for place in range(len(terms)):
        if _holds(claim, terms[place], column):
            p, q = _slope(claim, terms[place], column, where)
            p, q = _times(p, q, sign * weights[place], sign * weights[place])
            low = low + p
            high = high + q
    return low, high


@routine
def _least_halved(claim: Claim, terms: np.ndarray, column: int, depth: int) -> int:
    """Of the columns that the slope can depend on."""
    chosen = column
    fewest = depth + 1
    for term in terms:
        if _holds(claim, term, column):
            for node in range(claim.offsets[term], claim.offsets[term + 1]):
                other = ~int(claim.codes[node])
                times = 0
                if other >= 0 and claim.part[other, 0] < claim.part[other, 1]:
                    for level in range(depth):
                        times += claim.path[level, 0] == other
                    if times < fewest or (times == fewest and other == column):
                        chosen = other
                        fewest = times
    return chosen


@inlined
def _middle(low: float, high: float) -> float:
    middle = math.sqrt(low) * math.sqrt(high) if low > 0 else low / 2 + high / 2
    return min(max(middle, low), high)


@routine
def _verdict(
    claim: Claim, terms: np.ndarray, weights: np.ndarray, column: int, sign: float, n_parts: int
) -> int:
    part = claim.part
    path = claim.path
    depth = 0
    for where in (0.02, 0.98):
        if _total_slope(claim, terms, weights, column, sign, where)[1] < 0:
            return REFUTED
    for _ in range(n_parts):
        low, high = _total_slope(claim, terms, weights, column, sign, _WHOLE)
        if low >= 0:
            while depth and path[depth - 1, 3]:
                depth -= 1
                j = int(path[depth, 0])
                part[j, 0] = path[depth, 1]
                part[j, 1] = path[depth, 2]
            if not depth:
                return PROVED
            j = int(path[depth - 1, 0])
            path[depth - 1, 3] = 1.0
            part[j, 0] = part[j, 1]
            part[j, 1] = path[depth - 1, 2]
        elif _total_slope(claim, terms, weights, column, sign, 0.5)[1] < 0 or high < 0:
            return REFUTED
        elif depth == len(path):
            break
        else:
            j = _least_halved(claim, terms, column, depth)
            path[depth, 0] = j
            path[depth, 3] = 0.0
            path[depth, 1] = part[j, 0]
            path[depth, 2] = part[j, 1]
            part[j, 1] = _middle(part[j, 0], part[j, 1])
            depth += 1
    return DOUBTED


@kernel
def judge_monotonicity(
    claim: Claim,
    members: np.ndarray,
    weights: np.ndarray,
    box: np.ndarray,
    directions: np.ndarray,
    n_parts: int,
    verdicts: np.ndarray,
) -> None:
    """Give each model its worst verdict, from at most ``n_parts`` parts of the box a column."""
    for model in range(len(members)):
        verdicts[model] = PROVED
        for column in range(len(directions)):
            if directions[column] and verdicts[model] != REFUTED:
                for j in range(len(box)):
                    claim.part[j, 0] = box[j, 0]
                    claim.part[j, 1] = box[j, 1]
                sign = directions[column]
                of_column = _verdict(claim, members[model], weights[model], column, sign, n_parts)
                verdicts[model] = max(verdicts[model], of_column)
