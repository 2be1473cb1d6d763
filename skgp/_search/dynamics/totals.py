"""The conservation laws that the data shows: sets of states whose sum stays level in every run."""

import numpy as np

from .runs import Runs

# Up to so many states, every set is tried. Beyond, only that of them all.
_MAX_STATES = 14
# A state takes part if it moves by so many deviations of its noise.
_MOVES = 2.0


def conserved(runs: Runs, states: np.ndarray, deviations: np.ndarray) -> np.ndarray:
    """A row of 0 and 1 for each of some independent totals, the smallest first.

    ``states`` are smoothed, by knot. A total is level if it varies less than half as much as the
    noise of its measurements, which has those ``deviations``.
    """
    means = np.add.reduceat(states, runs.offsets[:-1]) / np.diff(runs.offsets)[:, None]
    centred = states - means[runs.run_of]
    members = np.flatnonzero((runs.counts > 0) & (centred.std(axis=0) > _MOVES * deviations))
    n = len(members)
    sets = np.arange(1, 2**n)[:, None] >> np.arange(n) & 1 if n <= _MAX_STATES else np.ones((1, n))
    covariance = centred[:, members].T @ centred[:, members] / len(centred)
    ratios = np.sum(sets @ covariance * sets, axis=1) / (sets @ deviations[members] ** 2)
    order = np.lexsort((ratios, sets.sum(axis=1)))
    totals = np.zeros((0, runs.n_states), int)
    for chosen in sets[order[ratios[order] < 0.5]]:
        more = np.vstack([totals, np.isin(np.arange(runs.n_states), members[chosen > 0])])
        totals = more if np.linalg.matrix_rank(more) == len(more) else totals
    return totals
