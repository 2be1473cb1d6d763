"""The summands of a tree: the operands of the additions and subtractions at its root."""

import numpy as np

from .. import _operators as op
from .jit import inlined, kernel
from .trees import depth_of, subtree_start

# A weight and its product.
WEIGHT_NODES = 2


@inlined
def _is_weighted(codes: np.ndarray, root: int) -> bool:
    if codes[root] != op.MUL:
        return codes[root] == op.CONST
    return codes[root - 1] == op.CONST or codes[subtree_start(codes, root - 1) - 1] == op.CONST


@kernel
def mark_unweighted(
    codes: np.ndarray,
    offsets: np.ndarray,
    max_size: int,
    max_depth: int,
    stack: np.ndarray,
    marked: np.ndarray,
) -> None:
    """Mark the roots of summands that lack a weight, from the last, while the limits leave room."""
    for tree in range(len(offsets) - 1):
        start = offsets[tree]
        stop = offsets[tree + 1]
        if depth_of(codes, start, stop, stack) >= max_depth:
            continue
        room = max_size - (stop - start)
        node = stop - 1
        while node >= start and room >= WEIGHT_NODES:
            if codes[node] != op.ADD and codes[node] != op.SUB:
                if node < stop - 1 and not _is_weighted(codes, node):
                    marked[node] = True
                    room -= WEIGHT_NODES
                node = subtree_start(codes, node)
            node -= 1
