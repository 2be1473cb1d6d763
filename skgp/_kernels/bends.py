"""Elementary steps from a variable to a shape, each with starting numbers drawn from the data.

Peaks, saturations, sigmoids and decays are all chains of two of these.
"""

import math
from typing import NamedTuple

import numpy as np

from .. import _operators as op
from .jit import inlined, kernel, routine
from .operators import STEP, apply, arity
from .rng import below, uniform
from .simd import address_of, load, peek, splat, store
from .trees import copy_nodes

# What a bend's postfix form has beside operators: its variable, and the kinds of number.
WORDS = "u", "1", "-1", "exponent", "rate", "centre", "margin", "frequency", "phase"
_U, _ONE, _MINUS_ONE, _EXPONENT, _RATE, _CENTRE, _MARGIN, _FREQUENCY, _PHASE = range(-1, -10, -1)


class Variables(NamedTuple):
    """What chains start from, with a row of values for each."""

    codes: np.ndarray
    consts: np.ndarray
    offsets: np.ndarray
    values: np.ndarray


@inlined
def _factor(state: np.ndarray, low: float, high: float) -> float:
    """Between two powers of ten."""
    return math.exp(math.log(10.0) * (low + (high - low) * uniform(state)))


@routine
def _draw(word: int, state: np.ndarray, u: int, n: int) -> float:
    """A number that suits a variable, which has ``n`` values at the address ``u``."""
    if word >= _MINUS_ONE:
        return 1.0 if word == _ONE else -1.0
    low = high = peek(u)
    for row in range(n):
        value = peek(u + 8 * row)
        low = value if value < low else low
        high = value if value > high else high
    value = peek(u + 8 * below(state, n))
    spin = uniform(state)
    sign = -1.0 if spin < 0.6 else 1.0
    if word == _EXPONENT:
        return -sign * _factor(state, -0.7, 0.7)
    if word == _RATE:  # Of the order of one over the gap between two rows.
        gap = abs(value - peek(u + 8 * below(state, n))) + 1e-6 * (high - low)
        return sign * _factor(state, -0.6, 0.8) / gap
    if word == _CENTRE:  # A shift that puts zero among the rows.
        return -value * (1 + 1e-9)
    if word == _MARGIN:  # A shift that keeps zero away from them.
        if sign < 0 and not low * high < 0:
            return value * _factor(state, -1.5, 1.0)
        gap = (high - low) * _factor(state, -2.5, 0.7)
        return gap - low if spin < 0.85 else -gap - high
    return _factor(state, 0.3, 1.3) / (high - low) if word == _FREQUENCY else math.pi * spin


@kernel
def write_chains(
    state: np.ndarray,
    bends: np.ndarray,
    variables: Variables,
    chains: np.ndarray,
    n_starts: int,
    stack: np.ndarray,
    codes: np.ndarray,
    consts: np.ndarray,
    offsets: np.ndarray,
) -> None:
    """Write each term ``n_starts`` times, with other numbers. A term is a product of two chains.

    ``chains`` goes by term and factor, and has a variable and then the bends to apply to it. Both
    are -1 for none. A row of ``bends`` ends at its first 0. The last row of ``stack`` is spare.
    """
    n_rows = stack.shape[1]
    end = 0
    length = 8 * n_rows
    bottom = address_of(stack)
    offsets[0] = 0
    for number in range(len(chains) * n_starts):
        for factor in range(2):
            chain = chains[number // n_starts, factor]
            start = end
            if chain[0] < 0:
                break
            first = variables.offsets[chain[0]]
            last = variables.offsets[chain[0] + 1]
            end = copy_nodes(variables.codes, variables.consts, first, last, codes, consts, end)
            u = address_of(variables.values) + chain[0] * length
            for level in range(1, len(chain)):
                if chain[level] < 0:
                    break
                middle = end
                top = bottom
                is_needed = level + 1 < len(chain) and chain[level + 1] >= 0
                for word in bends[chain[level]]:
                    if not word:
                        break
                    if word == _U:
                        end = copy_nodes(codes, consts, start, middle, codes, consts, end)
                    else:
                        value = _draw(word, state, u, n_rows) if word < 0 else 0.0
                        codes[end] = word if word > 0 else op.CONST
                        consts[end] = value if math.isfinite(value) else 1.0
                        end = end + 1
                    if is_needed:
                        other = top - length
                        top = top - length * arity(word)
                        if word > 0:
                            apply(word, top, top, -1, other, -1, length)
                        for i in range(0, length * (word < 0), STEP):
                            store(top + i, load(u + i) if word == _U else splat(consts[end - 1]))
                        top += length
                end = copy_nodes(codes, consts, middle, end, codes, consts, start)
                u = bottom + (len(stack) - 1) * length
                for i in range(0, length, STEP):
                    store(u + i, load(bottom + i))
            if factor:
                codes[end] = op.MUL
                consts[end] = 0.0
                end = end + 1
        offsets[number + 1] = end
