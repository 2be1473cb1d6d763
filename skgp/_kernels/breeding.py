"""Crossover and mutation."""

from typing import NamedTuple

import numpy as np

from .._operators import MAX_ARITY
from .jit import inlined, kernel, routine
from .operators import arity
from .rng import below, uniform
from .trees import Alphabet, copy_nodes, depth_of, put_leaf, put_tree, subtree_start

SUBTREE, POINT, SWAP = range(3)
UNCHANGED, CROSSED, MUTATED = range(3)
_SWAP_ATTEMPTS = 50


class Variation(NamedTuple):
    """How children are made, and the limits that they must keep."""

    p_reproduction: float
    p_mutation: float
    mutation: int
    branch_depth: int
    branch_size: int
    max_depth: int
    max_size: int


@routine
def _replace_node(
    state: np.ndarray, alphabet: Alphabet, codes: np.ndarray, consts: np.ndarray, at: int
) -> None:
    """Put another node of the same arity, if the function set has one."""
    old = codes[at]
    seen = 0
    if arity(old) == 0:
        put_leaf(state, alphabet, codes, consts, at)
    for code in alphabet.functions:
        if code != old and arity(code) == arity(old):
            seen += 1
            if below(state, seen) == 0:
                codes[at] = code


@routine
def _disjoint_roots(state: np.ndarray, codes: np.ndarray, start: int, stop: int) -> tuple[int, int]:
    """The roots, in order, of two subtrees of which neither holds the other; or -1 twice."""
    for _ in range(_SWAP_ATTEMPTS):
        left = start + below(state, stop - start)
        right = start + below(state, stop - start)
        if left < subtree_start(codes, right):
            return left, right
    return -1, -1


@inlined
def is_new_and_within_depth(
    codes: np.ndarray,
    consts: np.ndarray,
    start: int,
    stop: int,
    new_codes: np.ndarray,
    new_consts: np.ndarray,
    at: int,
    end: int,
    max_depth: int,
    stack: np.ndarray,
) -> bool:
    """Of the child from ``at`` to ``end``, whose parent is from ``start`` to ``stop``."""
    if end - at > max_depth + 1 and depth_of(new_codes, at, end, stack) > max_depth:
        return False
    if end - at != stop - start:
        return True
    for i in range(stop - start):
        if new_codes[at + i] != codes[start + i] or new_consts[at + i] != consts[start + i]:
            return True
    return False


@kernel
def room_to_breed(
    offsets: np.ndarray, parents: np.ndarray, donors: np.ndarray, variation: Variation
) -> int:
    """The most nodes that ``breed`` can write, and the most that its stack can hold."""
    n_nodes = MAX_ARITY
    for i in range(len(parents)):
        graft = offsets[donors[i] + 1] - offsets[donors[i]]
        graft = graft if graft > variation.branch_size else variation.branch_size
        n_nodes += offsets[parents[i] + 1] - offsets[parents[i]] + graft
    return n_nodes


@kernel
def breed(
    state: np.ndarray,
    alphabet: Alphabet,
    variation: Variation,
    codes: np.ndarray,
    consts: np.ndarray,
    offsets: np.ndarray,
    parents: np.ndarray,
    donors: np.ndarray,
    stack: np.ndarray,
    new_codes: np.ndarray,
    new_consts: np.ndarray,
    new_offsets: np.ndarray,
    made_by: np.ndarray,
) -> int:
    """Make a child of each parent. Write those that differ from it and keep the limits.

    Notes in ``made_by`` how each came about, and returns their number.
    """
    new_offsets[0] = n_children = 0
    for child in range(len(parents)):
        made_by[child] = UNCHANGED
        if uniform(state) < variation.p_reproduction:
            continue
        start = offsets[parents[child]]
        stop = offsets[parents[child] + 1]
        crossing = uniform(state) >= variation.p_mutation
        at = new_offsets[n_children]
        root = start + below(state, stop - start)
        # The child is the parent with the nodes from ``cut`` up to ``rest`` replaced.
        if crossing or variation.mutation == SUBTREE:
            cut = subtree_start(codes, root)
            rest = root + 1
        elif variation.mutation == POINT:
            cut = rest = stop
        else:
            root, other = _disjoint_roots(state, codes, start, stop)
            if root < 0:
                continue
            cut = subtree_start(codes, root)
            rest = other + 1
        end = copy_nodes(codes, consts, start, cut, new_codes, new_consts, at)
        if crossing:
            first = offsets[donors[child]]
            last = first + below(state, offsets[donors[child] + 1] - first)
            first = subtree_start(codes, last)
            end = copy_nodes(codes, consts, first, last + 1, new_codes, new_consts, end)
        elif variation.mutation == SUBTREE:
            depth = variation.branch_depth
            size = variation.branch_size
            free = np.int64(0)
            end = put_tree(state, alphabet, free, depth, size, stack, new_codes, new_consts, end)
        elif variation.mutation == POINT:
            _replace_node(state, alphabet, new_codes, new_consts, at + root - start)
        else:
            second = subtree_start(codes, rest - 1)
            for first, last in ((second, rest), (root + 1, second), (cut, root + 1)):
                end = copy_nodes(codes, consts, first, last, new_codes, new_consts, end)
        if end - at + stop - rest > variation.max_size:
            continue
        end = copy_nodes(codes, consts, rest, stop, new_codes, new_consts, end)
        if is_new_and_within_depth(
            codes, consts, start, stop, new_codes, new_consts, at, end, variation.max_depth, stack
        ):
            made_by[child] = CROSSED if crossing else MUTATED
            n_children += 1
            new_offsets[n_children] = end
    return n_children
