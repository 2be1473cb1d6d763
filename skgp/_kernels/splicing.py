"""The further crossovers and mutations. They have a kernel apart, which most runs never compile."""

import math

import numpy as np

from .. import _operators as op
from .breeding import CROSSED, MUTATED, UNCHANGED, Variation, is_new_and_within_depth
from .jit import inlined, kernel, routine
from .operators import arity
from .rng import below, uniform
from .trees import Alphabet, copy_nodes, put_leaf, subtree_start

HOIST, SHRINK, CONSTANT, SIZE_FAIR, ONE_POINT = range(5)
# The standard deviation of a change to a constant, as a share of it.
_RELATIVE_STEP = 0.1
_SIZE_FAIR_ATTEMPTS = 50


@inlined
def _size(codes: np.ndarray, root: int) -> int:
    return root + 1 - subtree_start(codes, root)


@routine
def _random_node(
    state: np.ndarray, codes: np.ndarray, start: int, stop: int, constant: bool
) -> int:
    """A constant, or else a function, by reservoir sampling; -1 if there is none."""
    chosen = -1
    seen = 0
    for node in range(start, stop):
        if codes[node] == op.CONST if constant else codes[node] > op.CONST:
            seen += 1
            chosen = node if below(state, seen) == 0 else chosen
    return chosen


@routine
def _size_fair_root(state: np.ndarray, codes: np.ndarray, start: int, stop: int, size: int) -> int:
    """A subtree to take the place of one of ``size`` nodes, and as large on average; or -1.

    See Langdon, "Size fair and homologous tree crossovers for tree genetic programming".
    """
    smaller = equal = larger = -1
    n_smaller = n_equal = n_larger = shortfall = excess = 0
    for node in range(start, stop):
        gap = _size(codes, node) - size
        if gap < 0:
            n_smaller += 1
            shortfall -= gap
            smaller = node if below(state, n_smaller) == 0 else smaller
        elif gap == 0:
            n_equal += 1
            equal = node if below(state, n_equal) == 0 else equal
        elif gap <= size + 1:
            n_larger += 1
            excess += gap
            larger = node if below(state, n_larger) == 0 else larger
    if not (n_smaller and n_larger) or (n_equal and uniform(state) * size < 1.0):
        return equal
    mean_shortfall = shortfall / n_smaller
    mean_excess = excess / n_larger
    return larger if uniform(state) * (mean_shortfall + mean_excess) < mean_shortfall else smaller


@routine
def _common_point(
    state: np.ndarray, codes: np.ndarray, start: int, root: int, other: int
) -> tuple[int, int]:
    """A place that two trees share, below nodes of equal arity all the way from their roots."""
    chosen = root, other
    seen = 0
    while root >= start:
        seen += 1
        if below(state, seen) == 0:
            chosen = root, other
        if arity(codes[root]) != arity(codes[other]):
            root = subtree_start(codes, root)
            other = subtree_start(codes, other)
        root -= 1
        other -= 1
    return chosen


@kernel
def splice(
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
    kind: int,
) -> int:
    """As ``breed``, with every child made by the one operator ``kind``."""
    new_offsets[0] = n_children = 0
    for child in range(len(parents)):
        made_by[child] = UNCHANGED
        start = offsets[parents[child]]
        stop = offsets[parents[child] + 1]
        donor_start = offsets[donors[child]]
        donor_stop = offsets[donors[child] + 1]
        # The subtree at ``root`` gives way to the one at ``graft``.
        root = graft = -1
        if kind == ONE_POINT:
            root, graft = _common_point(state, codes, start, stop - 1, donor_stop - 1)
        elif kind == SIZE_FAIR:
            for _ in range(_SIZE_FAIR_ATTEMPTS):
                root = start + below(state, stop - start)
                graft = _size_fair_root(state, codes, donor_start, donor_stop, _size(codes, root))
                if graft >= 0:
                    break
        else:
            root = graft = _random_node(state, codes, start, stop, kind == CONSTANT)
            if root >= 0 and kind == HOIST:
                graft = root - 1 - below(state, _size(codes, root) - 1)
        if graft < 0:
            continue
        at = new_offsets[n_children]
        cut = subtree_start(codes, root)
        end = copy_nodes(codes, consts, start, cut, new_codes, new_consts, at)
        if kind == SHRINK:
            put_leaf(state, alphabet, new_codes, new_consts, end)
            end += 1
        else:
            first = subtree_start(codes, graft)
            end = copy_nodes(codes, consts, first, graft + 1, new_codes, new_consts, end)
        if kind == CONSTANT:
            # The Box-Muller transform.
            radius = math.sqrt(-2.0 * math.log(1.0 - uniform(state)))
            normal = radius * math.cos(math.tau * uniform(state))
            new_consts[end - 1] += _RELATIVE_STEP * (abs(consts[root]) or 1.0) * normal
        if end - at + stop - root - 1 > variation.max_size:
            continue
        end = copy_nodes(codes, consts, root + 1, stop, new_codes, new_consts, end)
        if is_new_and_within_depth(
            codes, consts, start, stop, new_codes, new_consts, at, end, variation.max_depth, stack
        ):
            made_by[child] = CROSSED if kind >= SIZE_FAIR else MUTATED
            n_children += 1
            new_offsets[n_children] = end
    return n_children
