"""Choosing parents, and ranking by Pareto dominance."""

import numpy as np

from .jit import kernel
from .rng import below


@kernel
def tournaments(
    state: np.ndarray, fitness: np.ndarray, tie_break: np.ndarray, size: int, winners: np.ndarray
) -> None:
    """Draw ``size`` entrants with replacement for each winner. Lower wins on both keys."""
    for i in range(len(winners)):
        best = below(state, len(fitness))
        for _ in range(size - 1):
            other = below(state, len(fitness))
            tied = (fitness[other] == fitness[best]) & (tie_break[other] < tie_break[best])
            best = other if (fitness[other] < fitness[best]) | tied else best
        winners[i] = best


@kernel
def rank_fronts(
    points: np.ndarray, last: np.ndarray, previous: np.ndarray, out: np.ndarray
) -> None:
    """Number the Pareto fronts of lexicographically sorted points, from 0.

    Only earlier points can dominate a point, and whoever is dominated from one front is
    dominated from all before it, so its front is found by bisection. ``last`` and ``previous``
    are scratch that links each front's members.
    """
    n_fronts = 0
    n_objectives = points.shape[1]
    for i in range(len(points)):
        repeated = i > 0
        for k in range(n_objectives):
            repeated = repeated and points[i, k] == points[i - 1, k]
        if repeated:
            out[i] = out[i - 1]
            continue
        low = 0
        high = n_fronts
        while low < high:
            middle = (low + high) // 2
            member = last[middle]
            dominated = False
            while member >= 0 and not dominated:
                dominated = True
                for k in range(1, n_objectives):
                    dominated &= points[member, k] <= points[i, k]
                member = previous[member]
            if dominated:
                low = middle + 1
            else:
                high = middle
        if low == n_fronts:
            last[low] = -1
            n_fronts += 1
        out[i] = low
        previous[i] = last[low]
        last[low] = i


@kernel
def filter_by_rows(
    state: np.ndarray,
    errors: np.ndarray,
    epsilons: np.ndarray,
    counts: np.ndarray,
    orders: np.ndarray,
    pool: np.ndarray,
    winners: np.ndarray,
) -> None:
    """For each order of the rows, keep those within a row's epsilon of the best that are left.

    ``errors`` has shape (rows, kinds). Of the kinds left at the end, one wins in proportion to its
    entry in ``counts``. ``pool`` is scratch.
    """
    for i in range(len(winners)):
        n_left = len(pool)
        for k in range(n_left):
            pool[k] = k
        for row in orders[i]:
            if n_left == 1:
                break
            best = np.inf
            n_kept = 0
            for k in range(n_left):
                error = errors[row, np.uint64(pool[k])]
                best = error if error < best else best
            for k in range(n_left):
                kind = pool[np.uint64(n_kept)] = pool[k]
                n_kept += not errors[row, np.uint64(kind)] > best + epsilons[row]
            n_left = n_kept
        seen = 0
        for k in range(n_left):
            seen += counts[pool[k]]
            if below(state, seen) < counts[pool[k]]:
                winners[i] = pool[k]
