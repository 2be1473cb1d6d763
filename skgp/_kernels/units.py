"""What the units of the features add to the price of a term.

A unit is a row: the exponent of each dimension, and last the logarithm of its size. A constant is
taken for a pure number until a sum or a function needs it to have a unit.
"""

import math

import numpy as np

from .. import _operators as op
from .jit import inlined, kernel, routine
from .operators import arity
from .pricing import AS_APPROXIMATION, AS_LAW, DIMENSIONAL, FITTED, PARAMETERS, is_simple
from .prior import PRIOR

TOLERANCE = 1e-7
_ONE_FACTOR = op.OPERATORS[op.MUL].price + PRIOR.constant
_RULES = op.by_code("unit", "1")
_IS_ALIKE = (_RULES == "a = b") | (_RULES == "a < b")
_IS_TEST = _RULES == "a < b"
# The result's unit is that of a to the first of these, times that of b to the second.
_POWERS = {"a": (1, 0), "a*b": (1, 1), "a/b": (1, -1), "a**2": (2, 0), "a**0.5": (0.5, 0)}
POWERS = np.array([_POWERS.get(rule, (0, 0)) for rule in _RULES], float)
# After a subtree's unit, the stack has the node of a constant that scales it, or -1, and its power.
_NODE = -2
_POWER = -1


@inlined
def _has_dimension_of(a: np.ndarray, b: np.ndarray, n: int) -> bool:
    gap = 0.0
    for i in range(n - 1):
        gap += abs(a[i] - b[i])
    return not gap > TOLERANCE


@routine
def _suit(
    subtree: np.ndarray,
    wanted: np.ndarray,
    consts: np.ndarray,
    costs: np.ndarray,
    owners: np.ndarray,
    holders: np.ndarray,
) -> bool:
    """Give a subtree the wanted unit through its constant, and say whether that can be done."""
    n = len(subtree) - 2
    node = int(subtree[_NODE])
    is_alike = _has_dimension_of(subtree, wanted, n)
    gap = wanted[n - 1] - subtree[n - 1]
    if is_alike and abs(gap) <= TOLERANCE:
        return True
    if node < 0:
        return False
    coherent = consts[node] * math.exp(gap / subtree[_POWER])
    near = np.rint(2 * coherent) / 2
    if is_alike and is_simple(near) and abs(coherent - near) < TOLERANCE:
        # It only converts, as from millimetres to metres.
        costs[FITTED] -= owners[node] == node
        costs[AS_LAW] -= _ONE_FACTOR * (abs(near) == 1)
        owners[node] = -1
    elif consts[node]:
        costs[DIMENSIONAL] += not is_alike
        # In other units it would not be simple.
        costs[FITTED] += is_simple(consts[node])
        if holders[node] < 0:
            costs[PARAMETERS] += 1
            holders[node] = node
    for i in range(n):
        subtree[i] = wanted[i]
    return True


@inlined
def _readiness(subtree: np.ndarray, pure: np.ndarray, consts: np.ndarray) -> int:
    """Of two sides of a sum, the readier takes the other's unit."""
    if subtree[_NODE] < 0:
        return 0
    value = consts[int(subtree[_NODE])]
    is_pure = _has_dimension_of(subtree, pure, len(subtree) - 2)
    return 1 + 4 * (value == 0) + 2 * (not is_simple(value)) + (not is_pure)


@kernel
def price_units(
    codes: np.ndarray,
    consts: np.ndarray,
    offsets: np.ndarray,
    units: np.ndarray,
    target: np.ndarray,
    stack: np.ndarray,
    costs: np.ndarray,
    owners: np.ndarray,
    holders: np.ndarray,
) -> None:
    """Add to what ``price_terms`` gave. A term whose units cannot agree costs infinitely much.

    The last row of ``stack`` stays zero. A ``target`` of NaN suits any term.
    """
    n = len(target)
    pure = stack[len(stack) - 1]
    for term in range(len(offsets) - 1):
        top = 0
        is_sound = True
        cost = costs[term]
        for node in range(offsets[term], offsets[term + 1]):
            code = np.int64(codes[node])
            last = top - 1
            top = top - arity(code)
            a = stack[top]
            b = stack[max(last, 0)]
            top += 1
            if code <= op.CONST:
                for i in range(n):
                    a[i] = units[~code, i] if code < 0 else 0.0
                a[_NODE] = -1 if code < 0 else node
                a[_POWER] = 1.0
                continue
            p = q = 0.0
            if code == op.POW and codes[node - 1] == op.CONST:
                p = consts[node - 1]
            elif code < op.FIRST_PRIMITIVE:
                p = POWERS[code, 0]
                q = POWERS[code, 1]
            if code < op.FIRST_PRIMITIVE and _IS_ALIKE[code]:
                if _readiness(a, pure, consts) > _readiness(b, pure, consts):
                    is_sound &= _suit(a, b, consts, cost, owners, holders)
                else:
                    is_sound &= _suit(b, a, consts, cost, owners, holders)
                a[_NODE] = min(a[_NODE], b[_NODE])
                a[_POWER] = math.nan
                p = 0.0 if _IS_TEST[code] else 1.0
            elif not p:
                for at in range(top - 1, last + 1):
                    is_suited = _suit(stack[at], pure, consts, cost, owners, holders)
                    is_sound &= is_suited or code in op.LOGARITHMS
                    # The logarithm of a quantity is in fact that of its ratio to some other.
                    cost[AS_LAW] += _ONE_FACTOR * (not is_suited)
                    cost[DIMENSIONAL] += not is_suited
            if q and _readiness(b, b, consts) > _readiness(a, a, consts):
                a[_NODE] = b[_NODE]
                a[_POWER] = q * b[_POWER]
            else:
                a[_NODE] = a[_NODE] if p else -1.0
                a[_POWER] = p * a[_POWER]
            for i in range(n):
                a[i] = p * a[i] + q * b[i]
        cost[DIMENSIONAL] += not _has_dimension_of(stack[0], target, n)
        if not is_sound:
            cost[AS_LAW] = cost[AS_APPROXIMATION] = math.inf
