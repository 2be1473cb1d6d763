"""Turn many trees into one straight-line program that computes each distinct subtree once.

Children share most of their subtrees with their siblings, so the program of a generation
is several times shorter than its trees. An instruction is ``(code, out, a, b)``. An operand
is ``4 * index + kind``.
"""

from typing import NamedTuple

import numpy as np

from .. import _operators as op
from .intervals import interval
from .jit import inlined, kernel, routine
from .operators import arity
from .simd import LANES

SLOT, FEATURE, CONSTANT = range(3)
# The instruction that hands operand ``a`` over as the output of tree ``out``.
FINISH = 0


class Workspace(NamedTuple):
    """Room to compile trees in. All have a row for each node or tree, but ``table`` has four."""

    table: np.ndarray
    stack: np.ndarray
    nodes: np.ndarray
    bounds: np.ndarray
    program: np.ndarray
    pool: np.ndarray

    @classmethod
    def holding(cls, n: int) -> "Workspace":
        """For trees whose nodes and roots number ``n``."""
        nodes = np.empty((n, 4), np.int32)
        program = np.empty((n, 4), np.int32)
        table = np.empty(4 * n + 1, np.int32)
        stack = np.empty(n + 1, np.int32)
        return cls(table, stack, nodes, np.empty((n, 2)), program, np.empty((n // 2 + 1, LANES)))


@inlined
def _hash(code: int, a: int, b: int) -> int:
    return (((a << 29) + (b << 5) + code) * 0x2545F4914F6CDD1D) >> 36


@routine
def _rehash(table: np.ndarray, nodes: np.ndarray, n_keys: int) -> int:
    """Enter the nodes in as much of the table as suits ``n_keys``. Returns its length less 1."""
    mask = 1
    while mask < 4 * n_keys and 2 * mask + 1 < len(table):
        mask = 2 * mask + 1
    for place in range(mask + 1):
        table[place] = -1
    for node in range(len(nodes)):
        if nodes[node, 0] != FINISH:
            place = _hash(nodes[node, 0], nodes[node, 2], nodes[node, 3]) & mask
            while table[place] >= 0:
                place = (place + 1) & mask
            table[place] = node
    return mask


@routine
def _share_subtrees(
    codes: np.ndarray,
    consts: np.ndarray,
    const_bits: np.ndarray,
    offsets: np.ndarray,
    table: np.ndarray,
    stack: np.ndarray,
    nodes: np.ndarray,
    pool: np.ndarray,
) -> int:
    """Write the distinct subtrees to ``nodes``, and return their number.

    Constants take a node too, with the code -1, and a row of ``pool``. ``table`` is room for
    a hash table. Most subtrees are repeats, so it starts small enough for the cache, and grows.
    """
    n_nodes = n_constants = mask = 0
    for tree in range(len(offsets) - 1):
        n_keys = n_nodes + offsets[tree + 1] - offsets[tree]
        if 2 * n_keys > mask + 1:
            mask = _rehash(table, nodes[:n_nodes], n_keys + (offsets[-1] >> 4))
        top = 0
        for i in range(offsets[tree], offsets[tree + 1]):
            code = int(codes[i])
            if code < 0:
                stack[top] = 4 * ~code + FEATURE
                top += 1
                continue
            if code == op.CONST:
                code = -1
                a = const_bits[i] >> 32
                b = const_bits[i] << 32 >> 32
            elif code >= op.FIRST_PRIMITIVE or arity(code) == 0:
                raise ValueError("A tree holds a code that is no operator.")
            else:
                b = stack[top - 1]
                top -= arity(code)
                a = stack[top]
            place = _hash(code, a, b) & mask
            node = table[place]
            while node >= 0 and not (
                (nodes[node, 0] == code) & (nodes[node, 2] == a) & (nodes[node, 3] == b)
            ):
                place = (place + 1) & mask
                node = table[place]
            if node < 0:
                node = table[place] = n_nodes
                nodes[node, 0] = code
                nodes[node, 1] = -1
                nodes[node, 2] = a
                nodes[node, 3] = b
                n_nodes += 1
                if code < 0:
                    nodes[node, 1] = n_constants
                    for lane in range(LANES):
                        pool[n_constants, lane] = consts[i]
                    n_constants += 1
            stack[top] = 4 * nodes[node, 1] + CONSTANT if code < 0 else 4 * node + SLOT
            top += 1
        nodes[n_nodes, 0] = FINISH
        nodes[n_nodes, 1] = tree
        nodes[n_nodes, 2] = nodes[n_nodes, 3] = stack[0]
        n_nodes += 1
    return n_nodes


@inlined
def _end(operand: int, side: int, bounds: np.ndarray, box: np.ndarray, pool: np.ndarray) -> float:
    if operand & 3 == SLOT:
        return bounds[operand >> 2, side]
    return box[operand >> 2, side] if operand & 3 == FEATURE else pool[operand >> 2, 0]


@routine
def _drop_unbounded(
    nodes: np.ndarray, pool: np.ndarray, box: np.ndarray, bounds: np.ndarray, kept: np.ndarray
) -> None:
    """Drop the trees that have no finite interval over ``box``."""
    for node in range(len(nodes)):
        code = np.int64(nodes[node, 0])
        a = nodes[node, 2]
        b = nodes[node, 3]
        if code < 0:
            continue
        low = _end(a, 0, bounds, box, pool)
        high = _end(a, 1, bounds, box, pool)
        if code == FINISH:
            if low != low:
                kept[nodes[node, 1]] = False
                nodes[node, 0] = -1
        else:
            bounds[node, 0], bounds[node, 1] = interval(
                code, low, high, _end(b, 0, bounds, box, pool), _end(b, 1, bounds, box, pool)
            )


@routine
def assign_slots(nodes: np.ndarray, free: np.ndarray, program: np.ndarray) -> int:
    """Give each value a scratch slot while it is needed. Fill ``program`` from its end.

    Returns the first instruction, and leaves the number of slots in ``free[0]``.
    """
    n_slots = n_free = 0
    first = len(program)
    for node in range(len(nodes) - 1, -1, -1):
        code = nodes[node, 0]
        out = nodes[node, 1]
        if code < 0 or out < 0:
            continue
        if code != FINISH:
            free[n_free] = out
            n_free += 1
        first -= 1
        program[first, 0] = code
        program[first, 1] = out
        for column in range(2, 4):
            operand = nodes[node, column]
            if operand & 3 == SLOT:
                source = operand >> 2
                if nodes[source, 1] < 0:
                    if n_free == 0:
                        free[0] = n_slots
                        n_slots += 1
                    else:
                        n_free -= 1
                    nodes[source, 1] = free[n_free]
                operand = 4 * nodes[source, 1] + SLOT
            program[first, column] = operand
    free[0] = n_slots
    return first


@routine
def link_trees(
    codes: np.ndarray,
    consts: np.ndarray,
    const_bits: np.ndarray,
    offsets: np.ndarray,
    box: np.ndarray,
    work: Workspace,
    kept: np.ndarray,
) -> int:
    """Write the distinct subtrees to ``work.nodes``, and return their number.

    The interval guard, which is off if ``box`` has no rows, says which trees are ``kept``.
    """
    for i in range(len(offsets) - 1):
        kept[i] = True
    n_nodes = _share_subtrees(
        codes, consts, const_bits, offsets, work.table, work.stack, work.nodes, work.pool
    )
    if len(box):
        _drop_unbounded(work.nodes[:n_nodes], work.pool, box, work.bounds, kept)
    return n_nodes


@routine
def keep_only(nodes: np.ndarray, wanted: np.ndarray) -> None:
    """Undo ``assign_slots``, so that it can write the program of some of the trees."""
    for node in range(len(nodes)):
        if nodes[node, 0] > FINISH:
            nodes[node, 1] = -1
        elif nodes[node, 0] == FINISH and not wanted[nodes[node, 1]]:
            nodes[node, 0] = -1


@kernel
def compile_trees(
    codes: np.ndarray,
    consts: np.ndarray,
    const_bits: np.ndarray,
    offsets: np.ndarray,
    box: np.ndarray,
    work: Workspace,
    kept: np.ndarray,
) -> int:
    """Write the end of ``work.program``, and return as ``assign_slots`` does on ``work.stack``."""
    n_nodes = link_trees(codes, consts, const_bits, offsets, box, work, kept)
    return assign_slots(work.nodes[:n_nodes], work.stack, work.program)
