"""Bookkeeping for many sums. A row of ``members`` lists a sum's terms, with -1 for none."""

import math

import numpy as np

from .jit import kernel
from .trees import copy_nodes

# A term costs its own nodes, a weight, a product and a sum.
TERM_NODES = 3
# Of a model: its terms; its nodes; those in its ridge term, beyond one; the nodes that it has room
# for; and whether it is within the limits.
N_TERMS, SIZE, IN_RIDGE_TERM, SPARE, FITS, N_COUNTS = range(6)
# An archive keeps so many of each size; and of the best, which are each other's rivals.
_PER_SIZE = 3
N_RIVALS = 10
# Above this many nodes, sizes within a share of each other count as one.
_EVERY_SIZE = 64
_ONE_SIZE = 0.05


@kernel
def add_up(members: np.ndarray, per_term: np.ndarray, totals: np.ndarray) -> None:
    """Add to each model's row of ``totals`` the rows of its terms."""
    for model in range(len(members)):
        for place in range(members.shape[1]):
            term = members[model, place]
            if term >= 0:
                for column in range(per_term.shape[1]):
                    totals[model, column] += per_term[term, column]


@kernel
def copy_models(
    codes: np.ndarray,
    consts: np.ndarray,
    offsets: np.ndarray,
    members: np.ndarray,
    chosen: np.ndarray,
    to_codes: np.ndarray,
    to_consts: np.ndarray,
    to_offsets: np.ndarray,
    to_members: np.ndarray,
    ends: np.ndarray,
) -> None:
    """Copy the chosen models without gaps, after ``ends``: so many models, terms and nodes.

    Without ``to_members`` it only moves the ends, which then give the room that is needed.
    """
    row = ends[0]
    n_terms = ends[1]
    n_nodes = ends[2]
    for model in chosen:
        first = n_terms
        for place in range(members.shape[1]):
            term = members[model, place]
            if term >= 0:
                start = offsets[term]
                stop = offsets[term + 1]
                if len(to_members):
                    copy_nodes(codes, consts, start, stop, to_codes, to_consts, n_nodes)
                    to_offsets[n_terms + 1] = n_nodes + stop - start
                n_terms = n_terms + 1
                n_nodes = n_nodes + stop - start
        for place in range(to_members.shape[1]):
            to_members[row, place] = first + place if first + place < n_terms else -1
        row += 1
    ends[0] = row
    ends[1] = n_terms
    ends[2] = n_nodes


@kernel
def count_nodes(
    codes: np.ndarray,
    offsets: np.ndarray,
    members: np.ndarray,
    has_intercept: np.ndarray,
    extra: np.ndarray,
    ridge: int,
    limits: tuple[int, int, int, int],
    per_term: np.ndarray,
    counts: np.ndarray,
) -> None:
    """Each column has ``extra`` nodes. ``ridge`` is the code of the ridge term, which must be a
    term of its own, or 0. ``limits`` are the most nodes and terms, the further room for a ridge
    term, and the nodes of a link."""
    max_size, max_terms, room, link = limits
    for term in range(len(offsets) - 1):
        nodes = in_ridge = 0
        for node in range(offsets[term], offsets[term + 1]):
            nodes += 1
            if codes[node] < 0:
                nodes += extra[~codes[node]]
                in_ridge += extra[~codes[node]] * (codes[node] == ridge)
        per_term[term, 0] = nodes
        per_term[term, 1] = in_ridge
    for model in range(len(members)):
        n_terms = 0
        size = 2 * has_intercept[model] - 1
        in_ridge = 0
        is_sound = True
        for place in range(members.shape[1]):
            term = members[model, place]
            if term >= 0:
                n_terms = n_terms + 1
                size = size + per_term[term, 0] + TERM_NODES
                in_ridge += per_term[term, 1]
                is_sound &= not per_term[term, 1] or offsets[term + 1] - offsets[term] == 1
        size = size + link if size > 1 else 1
        spare = max_size + (in_ridge if in_ridge < room else room) - size
        counts[N_TERMS, model] = n_terms
        counts[SIZE, model] = size
        counts[SPARE, model] = spare
        counts[IN_RIDGE_TERM, model] = in_ridge
        counts[FITS, model] = is_sound and spare >= 0 and n_terms <= max_terms


@kernel
def choose_members(
    ranked: np.ndarray,
    scores: np.ndarray,
    levels: np.ndarray,
    sizes: np.ndarray,
    in_ridge_term: np.ndarray,
    bins: np.ndarray,
    kept: np.ndarray,
) -> int:
    """List in ``kept`` model 0, and then by size the best few of each. Returns their number.

    ``ranked`` goes by rising score. Of the models on one level, only the best counts.
    """
    kept[0] = 0
    n_kept = 1
    for rank in range(len(ranked)):
        model = ranked[rank]
        if not (model and sizes[model] > 1 and scores[model] < math.inf):
            continue
        size = sizes[model] - in_ridge_term[model]
        if size > _EVERY_SIZE:
            size = min(size, _EVERY_SIZE + math.ceil(math.log(size / _EVERY_SIZE) / _ONE_SIZE))
        # Models with a ridge term compete among themselves, by what else they have.
        bins[model] = -size if in_ridge_term[model] else size
        n_ahead = 0
        for place in range(1, n_kept):
            n_ahead += bins[kept[place]] == bins[model]
        if n_ahead >= _PER_SIZE and n_kept > N_RIVALS:
            continue
        first = 0
        while first < rank and levels[ranked[first]] != levels[model]:
            first += 1
        if first == rank:
            place = n_kept
            while place > 1 and sizes[kept[place - 1]] > sizes[model]:
                kept[place] = kept[place - 1]
                place = place - 1
            kept[place] = model
            n_kept = n_kept + 1
    return n_kept
