"""Variants of weighted sums: a term is added or edited, with new constants taken from the data.

In postfix, to wrap a subtree or to combine it with another is to append to it. So each
routine writes at the end of a buffer, and returns the new end.
"""

import math
from typing import NamedTuple

import numpy as np

from .. import _operators as op
from .jit import inlined, kernel, routine
from .operators import arity, scalar
from .rng import below, uniform
from .trees import copy_nodes, subtree_start

# The longest subtree that is borrowed, and the most nodes that one edit can add.
MAX_BORROWED = 15
MAX_GROWTH = 80
# A parent with fewer nodes to spare takes no further term.
_LEAST_ROOM = 5
_ROUND_NUMBERS = (1.0, -1.0, 1.0, -1.0, 2.0, -2.0, 0.5, -0.5)


class Chances(NamedTuple):
    """How a family is made from its parent, and each variant's new term from an old one."""

    # The family gains or loses its intercept; adds a term, and does not replace one; drops a
    # further one, if the parent has room and if not.
    other_intercept: float = 0.1
    adding: float = 0.35
    second_drop: float = 0.1
    second_drop_if_full: float = 0.3
    # The new term is another model's as it is; or is no edit, when replacing and when adding.
    taken_over: float = 0.05
    from_scratch: float = 0.15
    from_scratch_if_adding: float = 0.5
    # An edit starts from another term than the one it replaces; borrows from its own model.
    other_source: float = 0.1
    same_model_donor: float = 0.6
    # Four of the five edits. Point mutation has the rest.
    replace: float = 0.15
    join: float = 0.47
    wrap: float = 0.18
    hoist: float = 0.12
    # The first three edit the whole term, and not a subtree.
    whole_term: float = 0.35
    # A new factor comes first in a difference or a quotient; is borrowed; is wrapped once more;
    # takes one more feature.
    factor_first: float = 0.25
    borrow: float = 0.3
    wrap_factor: float = 0.4
    longer_factor: float = 0.25
    # A new constant is a round number, as in a law; or is from ``const_range``. Otherwise it
    # comes from the data.
    round_number: float = 0.1
    ranged_number: float = 0.05


class Grammar(NamedTuple):
    """What terms are made of. An operator that is listed more often is drawn more often."""

    X: np.ndarray
    features: np.ndarray
    wrappers: np.ndarray
    # This one can be empty.
    joiners: np.ndarray
    # Bit ``code`` is set for each built-in operator in the function set, and bit 0 for constants.
    allowed: int
    const_low: float
    const_high: float
    chances: Chances


class Pen(NamedTuple):
    """The buffer being written, with the random state and scratch space."""

    codes: np.ndarray
    consts: np.ndarray
    state: np.ndarray
    stack: np.ndarray


class NodeRange(NamedTuple):
    """Some nodes of the old terms, with which the buffer starts."""

    start: int
    stop: int


@inlined
def _copy(pen: Pen, end: int, span: NodeRange) -> int:
    return copy_nodes(pen.codes, pen.consts, span.start, span.stop, pen.codes, pen.consts, end)


@inlined
def _put(pen: Pen, end: int, code: int, const: float) -> int:
    pen.codes[end] = code
    pen.consts[end] = const
    return end + 1


@inlined
def _pick(state: np.ndarray, options: np.ndarray) -> int:
    return options[below(state, len(options))]


@routine
def _sample(grammar: Grammar, pen: Pen, start: int, end: int) -> float:
    """The value of the last subtree on a random row; 1 if it has none."""
    row = grammar.X[below(pen.state, len(grammar.X))]
    top = 0
    stack = pen.stack
    for i in range(start, end):
        code = np.int64(pen.codes[i])
        if code >= op.FIRST_PRIMITIVE:
            return 1.0
        if code <= op.CONST:
            stack[top] = row[~code] if code < 0 else pen.consts[i]
        else:
            b = stack[top - 1]
            top -= arity(code)
            stack[top] = scalar(code, stack[top], b)
        top += 1
    return stack[0] if abs(stack[0]) < math.inf else 1.0


@routine
def _with_constant(grammar: Grammar, pen: Pen, start: int, end: int, code: int) -> int:
    """Apply a binary operator to the last subtree and a constant that suits it, if allowed."""
    if not grammar.allowed & 1 or (code < op.FIRST_PRIMITIVE and not grammar.allowed >> code & 1):
        return end
    chance = uniform(pen.state)
    if chance >= grammar.chances.round_number and code == op.POW:
        const = 5 * uniform(pen.state) - 2
    elif chance < grammar.chances.round_number:
        const = _ROUND_NUMBERS[below(pen.state, len(_ROUND_NUMBERS))]
    elif chance > 1 - grammar.chances.ranged_number:
        const = grammar.const_low + uniform(pen.state) * (grammar.const_high - grammar.const_low)
    else:
        const = 0.0
        spread = 0.0
        for i in range(4 if code == op.MUL or code == op.DIV else 1):
            value = _sample(grammar, pen, start, end)
            spread += abs(value - const) if i else 0.0
            const = value
        if code == op.MUL or code == op.DIV:
            const = (spread if spread > 0 else 1.0) * (0.1 + uniform(pen.state))
            const = const if uniform(pen.state) < 0.5 else -const
            const = 1 / const if code == op.MUL else const
        elif code == op.ADD and uniform(pen.state) < 0.7:
            const = -const
    return _put(pen, _put(pen, end, op.CONST, const), code, 0.0)


@routine
def _wrap(grammar: Grammar, pen: Pen, start: int, end: int) -> int:
    """Apply a function to the last subtree, perhaps after a shift and a scale."""
    code = _pick(pen.state, grammar.wrappers)
    if arity(code) > 2:
        for _ in range(arity(code) - 1):
            end = _put(pen, end, ~_pick(pen.state, grammar.features), 0.0)
        return _put(pen, end, code, 0.0)
    # Only these change shape with the scale of their argument.
    scaled = code >= op.EXP and code != op.ABS and code != op.NEG
    for step in (op.ADD, op.MUL):
        if step == op.ADD:
            chance = 0.0 if code == op.EXP else 0.5 - 0.3 * grammar.chances.round_number
        else:
            chance = 0.9 - 0.7 * grammar.chances.round_number if scaled else 0.0
        if arity(code) == 1 and uniform(pen.state) < chance:
            end = _with_constant(grammar, pen, start, end, step)
    if arity(code) == 2:
        return _with_constant(grammar, pen, start, end, code)
    return _put(pen, end, code, 0.0)


@routine
def _factor(grammar: Grammar, pen: Pen, end: int, donor: NodeRange) -> int:
    """Write a small new tree: some features or a subtree of the donor, perhaps wrapped."""
    start = end
    codes = pen.codes
    first, last = donor
    if last > first and uniform(pen.state) < grammar.chances.borrow:
        root = first + below(pen.state, last - first)
        cut = subtree_start(codes, root)
        if root - cut < MAX_BORROWED and codes[root] != op.CONST:
            end = _copy(pen, end, NodeRange(cut, root + 1))
    if end == start:
        end = _put(pen, end, ~_pick(pen.state, grammar.features), 0.0)
        while (
            len(grammar.joiners)
            and end - start < 9
            and uniform(pen.state) < grammar.chances.longer_factor
        ):
            end = _put(pen, end, ~_pick(pen.state, grammar.features), 0.0)
            end = _put(pen, end, _pick(pen.state, grammar.joiners), 0.0)
    for _ in range(3):
        if uniform(pen.state) > grammar.chances.wrap_factor:
            break
        end = _wrap(grammar, pen, start, end)
    return end


@inlined
def _weigh(grammar: Grammar, pen: Pen, partner: int, start: int, end: int) -> int:
    if not grammar.allowed & 1 or not grammar.allowed >> op.MUL & 1 or partner == start:
        return end
    ratio = 0.0
    for low, high in ((partner, start), (start, end)):
        size = abs(_sample(grammar, pen, low, high)) + abs(_sample(grammar, pen, low, high))
        ratio = size if low == partner else ratio / size
    ratio = ratio * uniform(pen.state) if 0 < ratio < math.inf else 1.0
    return _put(pen, _put(pen, end, op.CONST, ratio), op.MUL, 0.0)


@routine
def _join(grammar: Grammar, pen: Pen, start: int, old: NodeRange, donor: NodeRange) -> int:
    """Combine the subtree with a new factor."""
    joiner = _pick(pen.state, grammar.joiners)
    chances = grammar.chances
    if joiner != op.MUL and uniform(pen.state) < chances.factor_first:
        return _put(pen, _copy(pen, _factor(grammar, pen, start, donor), old), joiner, 0.0)
    middle = _copy(pen, start, old)
    end = _factor(grammar, pen, middle, donor)
    is_sum = joiner == op.ADD or joiner == op.SUB
    if is_sum and uniform(pen.state) > 0.3 + 0.6 * chances.round_number:
        # A summand needs a weight, which brings it to the size of its partner.
        end = _weigh(grammar, pen, start, middle, end)
    return _put(pen, end, joiner, 0.0)


@routine
def _point_mutation(grammar: Grammar, pen: Pen, end: int) -> int:
    """Change the last node for another of its kind."""
    old = np.int64(pen.codes[end - 1])
    options = grammar.joiners if arity(old) == 2 else grammar.wrappers
    if old == op.CONST:
        pen.consts[end - 1] *= math.exp(2 * uniform(pen.state) - 1)
    elif old < 0:
        pen.codes[end - 1] = ~_pick(pen.state, grammar.features)
    elif len(options):
        for _ in range(8):
            new = _pick(pen.state, options)
            pen.codes[end - 1] = new if arity(new) == arity(old) else pen.codes[end - 1]
    return end


@routine
def _hoist(pen: Pen, end: int, old: NodeRange) -> int:
    """Write one of the subtree's arguments in its place."""
    stop = old.stop - 1
    for _ in range(below(pen.state, arity(pen.codes[stop]))):
        stop = subtree_start(pen.codes, stop - 1)
    return _copy(pen, end, NodeRange(subtree_start(pen.codes, stop - 1), stop))


@routine
def _edit(grammar: Grammar, pen: Pen, end: int, term: NodeRange, donor: NodeRange) -> int:
    codes = pen.codes
    start, stop = term
    chances = grammar.chances
    spin = uniform(pen.state)
    joining = chances.replace + chances.join
    wrapping = joining + chances.wrap
    old = term
    if spin >= wrapping or uniform(pen.state) > chances.whole_term:
        root = start + below(pen.state, stop - start)
        old = NodeRange(subtree_start(codes, root), root + 1)
    end = _copy(pen, end, NodeRange(start, old.start))
    if spin < chances.replace:
        end = _factor(grammar, pen, end, donor)
    elif spin < joining and len(grammar.joiners):
        end = _join(grammar, pen, end, old, donor)
    elif spin < wrapping:
        end = _wrap(grammar, pen, end, _copy(pen, end, old))
    elif spin < 1 - chances.hoist or old.stop - old.start == 1:
        end = _point_mutation(grammar, pen, _copy(pen, end, old))
    else:
        end = _hoist(pen, end, old)
    return _copy(pen, end, NodeRange(old.stop, stop))


@kernel
def make_families(
    grammar: Grammar,
    pen: Pen,
    offsets: np.ndarray,
    n_terms: int,
    parents: np.ndarray,
    spare_nodes: np.ndarray,
    variants: np.ndarray,
    switches: np.ndarray,
) -> int:
    """For each parent: what is kept of it, and then that with each of some new terms.

    The new term comes last, so that a family shares all the rest of its least squares. The pen
    starts with the parents' ``n_terms`` terms, which have no gaps. Returns the terms at the end.
    ``switches`` gets whether a family has the other intercept.
    """
    state = pen.state
    chances = grammar.chances
    n_old = n_terms
    width = parents.shape[1]
    for parent in range(len(parents)):
        first = parents[parent, 0]
        count = 0
        while parents[parent, count] >= 0:
            count += 1
        is_full = count + 1 == width or spare_nodes[parent] < _LEAST_ROOM
        is_adding = uniform(state) < chances.adding and not is_full
        focus = first + below(state, count)
        second = first + below(state, count)
        if uniform(state) > (chances.second_drop_if_full if is_full else chances.second_drop):
            second = -1
        switches[parent] = uniform(state) < chances.other_intercept
        from_scratch = chances.from_scratch_if_adding if is_adding else chances.from_scratch
        for variant in range(variants.shape[1]):
            for place in range(width):
                term = parents[parent, place]
                is_dropped = term == second or (term == focus and not is_adding)
                variants[parent, variant, place] = -1 if is_dropped else term
            spin = uniform(state)
            other = below(state, n_old) if n_old else -1
            if not variant or spin > 1 - chances.taken_over:
                variants[parent, variant, width - 1] = other if variant else -1
                continue
            other = first + below(state, count) if spin < chances.same_model_donor else other
            donor = NodeRange(offsets[other], offsets[other + 1]) if other >= 0 else NodeRange(0, 0)
            spin = uniform(state)
            source = focus
            if is_adding or spin > 1 - chances.other_source:
                source = first + below(state, count)
            if spin < from_scratch or not count:
                end = _factor(grammar, pen, offsets[n_terms], donor)
            else:
                old = NodeRange(offsets[source], offsets[source + 1])
                end = _edit(grammar, pen, offsets[n_terms], old, donor)
            variants[parent, variant, width - 1] = n_terms
            offsets[n_terms + 1] = end
            n_terms += 1
    return n_terms
