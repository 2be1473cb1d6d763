"""The acceptance rule of operator equalisation, and the distances that niching bins by."""

from typing import Any

import numpy as np

from .jit import inlined, kernel
from .losses import CANBERRA, row_loss
from .operators import STEP
from .simd import address_of, fma, load, splat, store, total

REJECTED, ACCEPTED, FOUNDER = range(3)
# The rows whose signs share an integer.
WORD_ROWS = 64
_ROUNDING = 1e-12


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
        home = bins[i]
        verdicts[i] = REJECTED
        if home < 0 or home >= len(room):
            if fitness[i] < run_best:
                verdicts[i] = FOUNDER
                return i + 1
        elif room[home] > 0 or fitness[i] < bin_best[home]:
            verdicts[i] = ACCEPTED
            room[home] -= 1
            bin_best[home] = fitness[i] if fitness[i] < bin_best[home] else bin_best[home]
            run_best = fitness[i] if fitness[i] < run_best else run_best
            wanted -= 1
            if wanted == 0:
                return i + 1
    return len(bins)


@inlined
def _count_bits(word: Any) -> Any:
    # LLVM knows this idiom, and makes one instruction of it.
    word -= (word >> np.uint64(1)) & np.uint64(0x5555555555555555)
    pairs = np.uint64(0x3333333333333333)
    word = (word & pairs) + ((word >> np.uint64(2)) & pairs)
    word = (word + (word >> np.uint64(4))) & np.uint64(0x0F0F0F0F0F0F0F0F)
    return np.int64((word * np.uint64(0x0101010101010101)) >> np.uint64(56))


@kernel
def scale_outputs(outputs: np.ndarray, lines: np.ndarray, n_rows: int, signs: np.ndarray) -> None:
    """Take outputs through their line (intercept, slope), and set a bit for each negative one."""
    for i in range(len(outputs)):
        first_row = address_of(outputs[i])
        intercept = lines[i, 0]
        slope = lines[i, 1]
        for at in range(first_row, first_row + 8 * outputs.shape[1], STEP):
            store(at, load(at) * slope + intercept)
        for word in range(signs.shape[1]):
            first = word * WORD_ROWS
            bits = np.uint64(0)
            for row in range(WORD_ROWS if first + WORD_ROWS < n_rows else n_rows - first):
                bits |= np.uint64(outputs[i, np.uint64(first + row)] < 0.0) << np.uint64(row)
            signs[i, word] = bits


@kernel
def find_nearest(
    outputs: np.ndarray,
    signs: np.ndarray,
    prototypes: np.ndarray,
    prototype_signs: np.ndarray,
    weights: np.ndarray,
    least_weight: float,
    threshold: float,
    opposed: np.ndarray,
    nearest: np.ndarray,
) -> None:
    """The nearest prototype of each output within ``threshold``, or -1. Of equals the lowest wins.

    The distance is Canberra's, with weights that sum to 1. A row on which the signs differ adds
    its whole weight, so counting bits bounds the distance from below. That rules out most
    prototypes unseen, and the rest after a few rows. ``opposed`` is scratch for those counts.
    """
    length = 8 * len(weights)
    n_words = signs.shape[1]
    weight = address_of(weights)
    for i in range(len(outputs)):
        likeliest = 0
        for prototype in range(len(prototypes)):
            count = 0
            for word in range(n_words):
                count += _count_bits(signs[i, word] ^ prototype_signs[prototype, word])
            opposed[prototype] = count
            likeliest = prototype if count < opposed[likeliest] else likeliest
        output = address_of(outputs[i])
        best = -1
        shortest = threshold
        for turn in range(len(prototypes)):
            prototype = likeliest if turn == 0 else 0 if turn == likeliest else turn
            other = address_of(prototypes[prototype])
            ahead = opposed[prototype]
            sums = splat(0.0)
            distance = 0.0
            word = 0
            while word < n_words and distance + ahead * least_weight <= shortest + _ROUNDING:
                start = 8 * WORD_ROWS * word
                stop = 8 * WORD_ROWS * (word + 1)
                for at in range(start, stop if stop < length else length, STEP):
                    gaps = row_loss(np.int64(CANBERRA), load(output + at), load(other + at))
                    sums = fma(gaps, load(weight + at), sums)
                ahead -= _count_bits(signs[i, word] ^ prototype_signs[prototype, word])
                distance = total(sums)
                word = word + 1
            tied = distance == shortest and (best < 0 or prototype < best)
            if word == n_words and (distance < shortest or tied):
                best = prototype
                shortest = distance
        nearest[i] = best
