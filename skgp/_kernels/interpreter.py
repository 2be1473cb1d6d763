"""Run a program over blocks of rows."""

import numpy as np

from .jit import inlined, kernel
from .losses import add_moments, block_loss
from .operators import STEP, apply
from .program import CONSTANT, FINISH, SLOT
from .simd import address_of, load, peek, store

# What to do with a tree's outputs; they combine with |.
SUM_MOMENTS = 1
SUM_LOSS = 2
KEEP_OUTPUTS = 4
# The rows of a block of ``targets``.
TARGET, CENTRED, WEIGHT = range(3)
# The columns of ``sums``.
FIRST_MOMENT, SECOND_MOMENT, MIXED_MOMENT, SHIFT, LOSS_SUM = range(5)
N_SUMS = 5


@inlined
def _locate(operand: int, scratch: int, features: int, pool: int, length: int) -> tuple[int, int]:
    kind = operand & 3
    base = scratch if kind == SLOT else features
    if kind == CONSTANT:
        return pool + (operand >> 2) * STEP, 0
    return base + (operand >> 2) * length, -1


@kernel
def run(
    program: np.ndarray,
    pool: np.ndarray,
    features: np.ndarray,
    targets: np.ndarray,
    start: int,
    stop: int,
    scratch: np.ndarray,
    tasks: int,
    loss_kind: int,
    lines: np.ndarray,
    sums: np.ndarray,
    outputs: np.ndarray,
) -> None:
    """Run blocks ``start`` to ``stop``. ``features`` has just these: (blocks, features, rows).

    A tree's row of ``sums`` gets its three moments, their shift, and its loss. ``scratch`` has
    room for the program's slots, and for a vector more, so that they can start on a cache line.
    """
    length = 8 * features.shape[2]
    slots = (address_of(scratch) + STEP - 1) & -STEP
    constants = address_of(pool)
    for block in range(start, stop):
        columns = address_of(features[block - start])
        rows = address_of(targets[block])
        weights = rows + WEIGHT * length
        for step in range(len(program)):
            code = np.int64(program[step, 0])
            out = np.int64(program[step, 1])
            a, a_moves = _locate(program[step, 2], slots, columns, constants, length)
            if code != FINISH:
                b, b_moves = _locate(program[step, 3], slots, columns, constants, length)
                apply(code, slots + out * length, a, a_moves, b, b_moves, length)
                continue
            if tasks & SUM_MOMENTS:
                if block == start:
                    sums[out, SHIFT] = peek(a)
                add_moments(a, a_moves, rows + CENTRED * length, weights, length, sums[out])
            if tasks & SUM_LOSS:
                line = lines[out]
                sums[out, LOSS_SUM] += block_loss(
                    loss_kind, a, a_moves, rows, weights, length, line
                )
            if tasks & KEEP_OUTPUTS:
                place = address_of(outputs[out]) + block * length
                for i in range(0, length, STEP):
                    store(place + i, load(a + (i & a_moves)))
