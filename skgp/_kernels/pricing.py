"""What it takes to write a term down: its nodes, and the numbers that the data had to supply."""

import math

import numpy as np

from .. import _operators as op
from .intervals import interval
from .jit import inlined, kernel, routine
from .operators import arity
from .prior import PRIOR
from .trees import subtree_start

# Nats under the code for laws and under that for approximations; the parameters; those of them
# that are fitted to many digits; the constants that need a dimension; and the share of the error
# that a reader would give to be spared its oddities.
AS_LAW, AS_APPROXIMATION, PARAMETERS, FITTED, DIMENSIONAL, READING, N_COSTS = range(7)
# What a subtree is: a simple number, a fitted one, a quantity with a unit, or a pure number.
_SIMPLE, _FREE, _QUANTITY, _PURE = range(4)
_NEEDS_PURE = op.by_code("unit", "") == "1"
_IS_WAVE = (op.by_code("interval", 0) & op.Interval.WAVE) > 0
_HAS_DOMAIN = (op.by_code("guards", 0) & op.DOMAIN) > 0
_READS_INTERVAL = _IS_WAVE | _HAS_DOMAIN | np.isin(np.arange(op.FIRST_PRIMITIVE), (op.EXP, op.DIV))
_IS_LOG = np.isin(np.arange(op.FIRST_PRIMITIVE), op.LOGARITHMS)
_IS_CLAMPED = op.by_code("domain", "") == "clamp"


@inlined
def is_simple(value: float) -> bool:
    """A small multiple of a half is written, and not fitted."""
    return abs(value) <= 4 and 2 * value == np.floor(2 * value)


@inlined
def is_parameter(value: float, is_exponent: bool) -> bool:
    """Every number is one, but for 0, 1, -1 and a simple exponent, which are part of the form."""
    return not (value == 0 or abs(value) == 1 or (is_exponent and is_simple(value)))


@inlined
def _combined(code: int, a: float, b: float) -> tuple[int, bool]:
    """What a node is, from what its arguments are; and whether that takes a coincidence."""
    if code >= op.FIRST_PRIMITIVE or _NEEDS_PURE[code]:
        return _PURE, code < op.FIRST_PRIMITIVE and not _IS_LOG[code] and a == _QUANTITY
    if a != _QUANTITY and b != _QUANTITY:
        return _PURE, False
    if code == op.MUL or code == op.DIV:
        cancels = a == _FREE or b == _FREE or (code == op.DIV and a == b)
        return _PURE if cancels else _QUANTITY, False
    is_sum = code == op.ADD or code == op.SUB
    return _QUANTITY, is_sum and (a == _SIMPLE or b == _SIMPLE or a == b == _QUANTITY)


@inlined
def _is_origin(codes: np.ndarray, value: float, node: int, origins: np.ndarray) -> bool:
    """Whether a number within a term measures the feature before it from its origin."""
    if codes[node - 1] >= 0:
        return False
    origin = origins[~codes[node - 1]]
    shift = value if codes[node + 1] == op.SUB else -value
    return (codes[node + 1] == op.ADD or codes[node + 1] == op.SUB) and shift == origin


@routine
def _are_copies(codes: np.ndarray, consts: np.ndarray, first: int, second: int, stop: int) -> bool:
    """Whether two leaves have the same place in two equal subtrees."""
    parent = second
    height = 1
    while parent + 1 < stop and (height > 1 or parent == second):
        parent += 1
        height += 1 - arity(codes[parent])
    start = subtree_start(codes, parent)
    shift = second - first
    if parent - shift >= start or start < shift:
        return False
    for node in range(start, parent + 1):
        if codes[node] != codes[node - shift] or consts[node] != consts[node - shift]:
            return False
    return True


@inlined
def _is_unreadable(
    code: int, last: int, value: float, low: float, high: float, n_values: float
) -> bool:
    """Its argument takes so many values within these bounds, and ``last`` is the node before."""
    if code >= op.FIRST_PRIMITIVE:
        return False
    if code == op.EXP:
        return abs(high) > PRIOR.largest_argument
    if code == op.POW and (last != op.CONST or abs(value) > PRIOR.largest_exponent):
        return True
    if _IS_WAVE[code]:
        # With under two values to a period, it is a hash of them (Nyquist).
        return not math.pi / 2 <= high - low <= math.pi * n_values
    is_absolute = code == op.SQRT and last == op.SQUARE
    return _IS_CLAMPED[code] or is_absolute or (_HAS_DOMAIN[code] and low < 0)


@kernel
def price_terms(
    codes: np.ndarray,
    consts: np.ndarray,
    offsets: np.ndarray,
    prices: np.ndarray,
    coincidence: float,
    box: np.ndarray,
    origins: np.ndarray,
    n_values: np.ndarray,
    stack: np.ndarray,
    costs: np.ndarray,
    owners: np.ndarray,
    holders: np.ndarray,
) -> None:
    """``prices`` has a row for each operator, one for all primitives, and one for each feature.

    Constants in equal subtrees of a term are one number. ``holders`` gets, for each node that holds
    a parameter, the first node that holds it; and -1 for the others. ``owners`` gets the same for
    the fitted ones alone. A feature's origin is no parameter: its range gives it.
    """
    for term in range(len(offsets) - 1):
        top = 0
        cycles = 0.0
        last_read = 0
        n_features = 0
        for node in range(offsets[term], offsets[term + 1]):
            if 0 < codes[node] < op.FIRST_PRIMITIVE and _READS_INTERVAL[codes[node]]:
                last_read = node
        for column in range(N_COSTS):
            costs[term, column] = 0.0
        for node in range(offsets[term], offsets[term + 1]):
            code = int(codes[node])
            value = consts[node]
            row = op.FIRST_PRIMITIVE - code if code < 0 else min(code, op.FIRST_PRIMITIVE)
            costs[term, AS_LAW] += prices[row, AS_LAW]
            costs[term, AS_APPROXIMATION] += prices[row, AS_APPROXIMATION]
            owners[node] = -1
            holders[node] = -1
            low = value
            high = value
            kind = _FREE
            functions = 0.0
            bends = 0.0
            distinct = 1.0
            if code < 0:
                kind = _QUANTITY
                distinct = n_values[~code]
                low = box[~code, 0]
                high = box[~code, 1]
                first = offsets[term]
                while codes[first] != code:
                    first += 1
                n_features += first == node
            elif code == op.CONST and not (
                offsets[term] < node < offsets[term + 1] - 1
                and _is_origin(codes, value, node, origins)
            ):
                if is_parameter(value, node + 1 < offsets[term + 1] and codes[node + 1] == op.POW):
                    first = offsets[term]
                    while first < node and not (
                        consts[first] == value
                        and _are_copies(codes, consts, first, node, offsets[term + 1])
                    ):
                        first += 1
                    holders[node] = first
                    costs[term, PARAMETERS] += first == node
                if is_simple(value):
                    kind = _SIMPLE
                    costs[term, AS_LAW] += PRIOR.simple_number * (abs(value) != 1 and value != 0)
                else:
                    owners[node] = holders[node]
                    costs[term, FITTED] += holders[node] == node
            elif code != op.CONST:
                last = top - 1
                top = top - arity(code)
                a0 = stack[top, 0]
                a1 = stack[top, 1]
                kind, is_lucky = _combined(code, stack[top, 2], stack[last, 2])
                functions = max(stack[top, 3], stack[last, 3])
                is_function = code < op.FIRST_PRIMITIVE and _NEEDS_PURE[code]
                is_nested = functions > 0 and (is_function or code == op.SQRT or code == op.POW)
                is_lucky |= node + 1 == offsets[term + 1] and (code == op.ADD or code == op.SUB)
                oddity = coincidence * is_lucky + PRIOR.nesting * is_nested
                # A rate reads as exp(-k*t), and is as good as never the logarithm of 2.
                oddity += PRIOR.misuse * (code == op.POW and stack[last, 2] == _QUANTITY)
                if code == op.POW and codes[node - 1] == op.CONST and consts[node - 1]:
                    beyond = abs(math.log(abs(consts[node - 1]))) - math.log(PRIOR.usual_exponent)
                    oddity += PRIOR.exponent_tail * max(beyond, 0.0)
                oddity += PRIOR.misuse * (code == op.EXP and max(a0, -a1) > PRIOR.remote_argument)
                tests = stack[top, 4] * (code != op.DIV) + stack[last, 4] * (last > top)
                tests *= code != op.MUL
                oddity += PRIOR.misuse * tests
                distinct = stack[top, 6] * (stack[last, 6] if last > top else 1.0)
                is_odd = _is_unreadable(code, codes[node - 1], consts[node - 1], a0, a1, distinct)
                if code == op.DIV and codes[node - 1] == op.ADD:
                    is_odd = 0 <= stack[last, 0] < PRIOR.least_margin * stack[last, 1]
                costs[term, READING] += PRIOR.unreadable * (is_odd or tests > 0)
                bends = max(stack[top, 5], stack[last, 5])
                is_bend = code > op.DIV and code != op.SQUARE
                costs[term, READING] += PRIOR.involved * (is_bend and bends > 0)
                bends += is_bend
                if code < op.FIRST_PRIMITIVE and _HAS_DOMAIN[code]:
                    is_outside = max(-a0, a1) > 1 if _IS_CLAMPED[code] else a0 < 0
                    costs[term, AS_LAW] += PRIOR.misuse * is_outside
                costs[term, AS_LAW] += oddity
                costs[term, AS_APPROXIMATION] += oddity
                functions += is_function
                low = high = math.nan
                if code < op.FIRST_PRIMITIVE:
                    if node < last_read:
                        low, high = interval(code, a0, a1, stack[last, 0], stack[last, 1])
                    if _IS_WAVE[code] and a0 < a1:
                        cycles += math.log(1 + (a1 - a0) / math.tau)
                        # Far from zero, its last digits can pass for a phase.
                        has_phase = codes[node - 1] == op.ADD or codes[node - 1] == op.SUB
                        cycles += (
                            0.0 if has_phase else 2 * math.log(max(a1, -a0, a1 - a0) / (a1 - a0))
                        )
            stack[top, 0] = low
            stack[top, 1] = high
            stack[top, 2] = kind
            stack[top, 3] = functions
            stack[top, 4] = code == op.LT or code == op.GT
            stack[top, 5] = bends
            stack[top, 6] = distinct
            top += 1
        costs[term, READING] += PRIOR.involved * max(n_features - 2, 0)
        # A fitted frequency needs more digits the more cycles there are.
        if costs[term, FITTED]:
            costs[term, AS_LAW] += cycles
            costs[term, AS_APPROXIMATION] += cycles
