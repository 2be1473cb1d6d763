"""The acceptance rule of operator equalisation, and the distances that niching bins by."""

import math

import numpy as np

from .jit import kernel
from .losses import CANBERRA, row_loss
from .operators import STEP
from .simd import address_of, fma, load, splat, total

REJECTED, ACCEPTED, FOUNDER = range(3)
_VECTORS_BETWEEN_CHECKS = 4


@kernel
def admit(
    bins: np.ndarray,
    fitness: np.ndarray,
    room: np.ndarray,
    bin_best: np.ndarray,
    run_best: float,
    wanted: int,
    verdicts: np.ndarray,
) -> int:
    """Judge children in turn, until ``wanted`` have entered or one founds a bin.

    A bin outside ``room`` does not exist yet. Returns the number of children judged.
    """
    for i in range(len(bins)):
        own = bins[i]
        verdicts[i] = REJECTED
        if own < 0 or own >= len(room):
            if fitness[i] < run_best:
                verdicts[i] = FOUNDER
                return i + 1
        elif room[own] > 0 or fitness[i] < bin_best[own]:
            verdicts[i] = ACCEPTED
            room[own] -= 1
            bin_best[own] = fitness[i] if fitness[i] < bin_best[own] else bin_best[own]
            run_best = fitness[i] if fitness[i] < run_best else run_best
            wanted -= 1
            if wanted == 0:
                return i + 1
    return len(bins)


@kernel
def update_nearest(
    outputs: np.ndarray,
    prototypes: np.ndarray,
    order: np.ndarray,
    weights: np.ndarray,
    nearest: np.ndarray,
    distances: np.ndarray,
) -> None:
    """Move each output to any prototype in ``order`` that is nearer than its ``distances``.

    The distance is Canberra's, with weights that sum to 1. Its partial sums only grow, so
    most prototypes are left after a few rows. Of equally near ones the lowest wins.
    """
    length, stride = 8 * len(weights), _VECTORS_BETWEEN_CHECKS * STEP
    for i in range(len(outputs)):
        own = address_of(outputs[i])
        for prototype in order:
            other, sums, distance, done = address_of(prototypes[prototype]), splat(0.0), 0.0, 0
            while done < length and distance <= distances[i]:
                for at in range(done, done + stride if done + stride < length else length, STEP):
                    gaps = row_loss(np.int64(CANBERRA), load(own + at), load(other + at))
                    sums = fma(gaps, load(address_of(weights) + at), sums)
                distance, done = total(sums), done + stride
            tied = distance == distances[i] and (nearest[i] < 0 or prototype < nearest[i])
            if (distance < distances[i] or tied) and distance < math.inf:
                nearest[i], distances[i] = prototype, distance
