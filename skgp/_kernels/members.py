"""Bookkeeping for many sums. A row of ``members`` lists a sum's terms, with -1 for none."""

import numpy as np

from .jit import kernel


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
def list_terms(
    members: np.ndarray, chosen: np.ndarray, listed: np.ndarray, renumbered: np.ndarray
) -> int:
    """List the terms of the chosen models end to end, and return how many there are."""
    n = 0
    for model in range(len(chosen)):
        first = n
        for place in range(members.shape[1]):
            renumbered[model, place] = -1
            term = members[chosen[model], place]
            if term >= 0:
                listed[n], renumbered[model, n - first] = term, n
                n += 1
    return n


@kernel
def count_nodes(
    codes: np.ndarray,
    offsets: np.ndarray,
    extra: np.ndarray,
    members: np.ndarray,
    per_term: np.ndarray,
    counts: np.ndarray,
) -> None:
    """For each model: its terms; their nodes, with each column's ``extra``; the last column's."""
    for term in range(len(offsets) - 1):
        nodes = last = 0
        for node in range(offsets[term], offsets[term + 1]):
            own = extra[~codes[node]] if codes[node] < 0 else 0
            nodes += 1 + own
            last += own * (~codes[node] == len(extra) - 1)
        per_term[term, 0], per_term[term, 1] = nodes, last
    for model in range(len(members)):
        for place in range(members.shape[1]):
            term = members[model, place]
            if term >= 0:
                counts[0, model] += 1
                counts[1, model] += per_term[term, 0]
                counts[2, model] += per_term[term, 1]
