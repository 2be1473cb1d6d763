"""Bookkeeping for many sums. A row of ``members`` lists a sum's terms, with -1 for none."""

import math

import numpy as np

from .jit import kernel
from .trees import copy_nodes

# A term costs its own nodes, a weight, a product and a sum.
TERM_NODES = 3
# Of a model: its terms; its nodes; those in its linear part, beyond one; the nodes that it has room
# for; and whether it is within the limits.
N_TERMS, SIZE, IN_LINEAR_PART, SPARE, FITS, N_COUNTS = range(6)
# An archive keeps so many of each size; and of the best, which are each other's rivals.
_PER_SIZE, N_RIVALS = 3, 10
# Above this many nodes, sizes within a share of each other count as one.
_EVERY_SIZE, _ONE_SIZE = 64, 0.05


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
    row, n_terms, n_nodes = ends[0], ends[1], ends[2]
    for model in chosen:
        first = n_terms
        for place in range(members.shape[1]):
            term = members[model, place]
            if term >= 0:
                start, stop = offsets[term], offsets[term + 1]
                if len(to_members):
                    copy_nodes(codes, consts, start, stop, to_codes, to_consts, n_nodes)
                    to_offsets[n_terms + 1] = n_nodes + stop - start
                n_terms, n_nodes = n_terms + 1, n_nodes + stop - start
        for place in range(to_members.shape[1]):
            to_members[row, place] = first + place if first + place < n_terms else -1
        row += 1
    ends[0], ends[1], ends[2] = row, n_terms, n_nodes


@kernel
def count_nodes(
    codes: np.ndarray,
    offsets: np.ndarray,
    members: np.ndarray,
    has_intercept: np.ndarray,
    extra: np.ndarray,
    linear: int,
    limits: tuple[int, int, int, int],
    per_term: np.ndarray,
    counts: np.ndarray,
) -> None:
    """Each column has ``extra`` nodes. ``linear`` is the code of the linear part, which must be a
    term of its own, or 0. ``limits`` are the most nodes and terms, the further room for a linear
    part, and the nodes of a link."""
    max_size, max_terms, room, link = limits
    for term in range(len(offsets) - 1):
        nodes = in_linear = 0
        for node in range(offsets[term], offsets[term + 1]):
            nodes += 1
            if codes[node] < 0:
                nodes += extra[~codes[node]]
                in_linear += extra[~codes[node]] * (codes[node] == linear)
        per_term[term, 0], per_term[term, 1] = nodes, in_linear
    for model in range(len(members)):
        n_terms, size, in_linear, is_sound = 0, 2 * has_intercept[model] - 1, 0, True
        for place in range(members.shape[1]):
            term = members[model, place]
            if term >= 0:
                n_terms, size = n_terms + 1, size + per_term[term, 0] + TERM_NODES
                in_linear += per_term[term, 1]
                is_sound &= not per_term[term, 1] or offsets[term + 1] - offsets[term] == 1
        size = size + link if size > 1 else 1
        spare = max_size + (in_linear if in_linear < room else room) - size
        counts[N_TERMS, model], counts[SIZE, model], counts[SPARE, model] = n_terms, size, spare
        counts[IN_LINEAR_PART, model] = in_linear
        counts[FITS, model] = is_sound and spare >= 0 and n_terms <= max_terms


@kernel
def choose_members(
    ranked: np.ndarray,
    scores: np.ndarray,
    levels: np.ndarray,
    sizes: np.ndarray,
    in_linear_part: np.ndarray,
    bins: np.ndarray,
    kept: np.ndarray,
) -> int:
    """List in ``kept`` model 0, and then by size the best few of each. Returns their number.

    ``ranked`` goes by rising score. Of the models on one level, only the best counts.
    """
    kept[0], n_kept = 0, 1
    for rank in range(len(ranked)):
        model = ranked[rank]
        if not (model and sizes[model] > 1 and scores[model] < math.inf):
            continue
        own = sizes[model] - in_linear_part[model]
        if own > _EVERY_SIZE:
            own = min(own, _EVERY_SIZE + math.ceil(math.log(own / _EVERY_SIZE) / _ONE_SIZE))
        # Models with a linear part compete among themselves, by what else they have.
        bins[model], n_ahead = -own if in_linear_part[model] else own, 0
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
                kept[place], place = kept[place - 1], place - 1
            kept[place], n_kept = model, n_kept + 1
    return n_kept
