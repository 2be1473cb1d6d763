"""Making, measuring and copying postfix trees. A subtree is the slice that ends at its root."""

from typing import NamedTuple

import numpy as np

from .. import _operators as op
from .jit import inlined, kernel, routine
from .operators import arity
from .rng import below, uniform
from .simd import move


class Alphabet(NamedTuple):
    """What random trees are made of."""

    functions: np.ndarray
    n_features: int
    p_constant: float
    const_low: float
    const_high: float


@inlined
def subtree_start(codes: np.ndarray, root: int) -> int:
    missing = arity(codes[root])
    while missing > 0:
        root -= 1
        missing += arity(codes[root]) - 1
    return root


@routine
def depth_of(codes: np.ndarray, start: int, stop: int, stack: np.ndarray) -> int:
    """Walk from the root, with the depths of the nodes still to come on the stack."""
    stack[0] = deepest = 0
    top = 1
    for i in range(stop - 1, start - 1, -1):
        top -= 1
        depth = stack[top]
        deepest = depth if depth > deepest else deepest
        n_children = arity(codes[i])
        stack[top] = stack[top + 1] = depth + 1
        for child in range(2, n_children):
            stack[top + child] = depth + 1
        top += n_children
    return deepest


@inlined
def copy_nodes(
    codes: np.ndarray,
    consts: np.ndarray,
    start: int,
    stop: int,
    to_codes: np.ndarray,
    to_consts: np.ndarray,
    at: int,
) -> int:
    """Copy a slice, and return where the copy ends."""
    n = stop - start
    if n > 0:
        move(codes, start, n, to_codes, at)
        move(consts, start, n, to_consts, at)
        # For builds with bounds checks, which do not see into ``move``.
        to_codes[at + n - 1] = to_codes[at + n - 1]
    return at + n


@routine
def put_leaf(
    state: np.ndarray, alphabet: Alphabet, codes: np.ndarray, consts: np.ndarray, at: int
) -> None:
    if uniform(state) < alphabet.p_constant:
        codes[at] = op.CONST
        share = uniform(state)
        consts[at] = alphabet.const_low + share * (alphabet.const_high - alphabet.const_low)
    else:
        codes[at] = ~below(state, alphabet.n_features)
        consts[at] = 0.0


@routine
def put_tree(
    state: np.ndarray,
    alphabet: Alphabet,
    full_depth: int,
    max_depth: int,
    max_size: int,
    stack: np.ndarray,
    codes: np.ndarray,
    consts: np.ndarray,
    at: int,
) -> int:
    """Write a random tree, and return where it ends.

    Nodes above ``full_depth`` are functions, and those from there to ``max_depth`` are
    functions or leaves with equal chance. Where ``max_size`` leaves no room, they are leaves.
    """
    stack[0] = 0
    top = 1
    end = at
    while top > 0:
        top -= 1
        depth = stack[top]
        code = alphabet.functions[below(state, len(alphabet.functions))]
        fits = depth < max_depth and end - at + 1 + top + arity(code) <= max_size
        if fits and (depth < full_depth or uniform(state) < 0.5):
            codes[end] = code
            consts[end] = 0.0
            for _ in range(arity(code)):
                stack[top] = depth + 1
                top += 1
        else:
            put_leaf(state, alphabet, codes, consts, end)
        end += 1
    for i in range((end - at) // 2):
        left = at + i
        right = end - 1 - i
        codes[left], codes[right] = codes[right], codes[left]
        consts[left], consts[right] = consts[right], consts[left]
    return end


@kernel
def random_trees(
    state: np.ndarray,
    alphabet: Alphabet,
    full_depths: np.ndarray,
    max_depths: np.ndarray,
    max_size: int,
    stack: np.ndarray,
    codes: np.ndarray,
    consts: np.ndarray,
    offsets: np.ndarray,
) -> None:
    offsets[0] = 0
    for i in range(len(max_depths)):
        offsets[i + 1] = put_tree(
            state,
            alphabet,
            full_depths[i],
            max_depths[i],
            max_size,
            stack,
            codes,
            consts,
            offsets[i],
        )


@kernel
def gather(
    codes: np.ndarray,
    consts: np.ndarray,
    offsets: np.ndarray,
    chosen: np.ndarray,
    to_codes: np.ndarray,
    to_consts: np.ndarray,
) -> None:
    at = np.int64(0)
    for tree in chosen:
        at = copy_nodes(codes, consts, offsets[tree], offsets[tree + 1], to_codes, to_consts, at)


@kernel
def gather_share(
    codes: np.ndarray,
    consts: np.ndarray,
    offsets: np.ndarray,
    first: int,
    chosen: np.ndarray,
    to_codes: np.ndarray,
    to_consts: np.ndarray,
    to_offsets: np.ndarray,
) -> None:
    """Copy those of the chosen that are among these trees, which are numbered from ``first``."""
    for i in range(len(chosen)):
        tree = chosen[i] - first
        if 0 <= tree < len(offsets) - 1:
            start = offsets[tree]
            stop = offsets[tree + 1]
            copy_nodes(codes, consts, start, stop, to_codes, to_consts, to_offsets[i])
