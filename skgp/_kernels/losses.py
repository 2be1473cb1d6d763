"""Sums over a block of a tree's outputs, from which losses and linear scaling follow."""

import numpy as np

from .jit import inlined, kernel
from .maths import clamp
from .operators import STEP
from .simd import LANES, Vector, absolute, address_of, fma, load, poke, splat, store, total, where

# The losses of a row that the kernels can sum by themselves.
SQUARED, ABSOLUTE, CANBERRA = range(3)


@inlined
def row_loss(kind: int, target: Vector, prediction: Vector) -> Vector:
    error = prediction - target
    if kind == SQUARED:
        return error * error
    if kind == ABSOLUTE:
        return absolute(error)
    scale = absolute(target) + absolute(prediction)
    return where(scale == 0.0, 0.0, absolute(error) / scale)


@inlined
def add_moments(
    outputs: int, moves: int, centred: int, weights: int, length: int, sums: np.ndarray
) -> None:
    """Add to the weighted sums of d, d * d and d * target, where d is output - ``sums[3]``.

    The shift is one of the outputs, so the variance does not cancel away.
    """
    shift = sums[3]
    first = second = mixed = splat(0.0)
    for i in range(0, length, STEP):
        d = load(outputs + (i & moves)) - shift
        weighted = d * load(weights + i)
        first = first + weighted
        second = fma(weighted, d, second)
        mixed = fma(weighted, load(centred + i), mixed)
    sums[0] += total(first)
    sums[1] += total(second)
    sums[2] += total(mixed)


@inlined
def block_loss(
    kind: int, outputs: int, moves: int, target: int, weights: int, length: int, line: np.ndarray
) -> float:
    """The weighted loss of outputs taken through ``line``: intercept, slope, floor, ceiling."""
    intercept, slope, low, high = line[0], line[1], line[2], line[3]
    loss = splat(0.0)
    for i in range(0, length, STEP):
        scaled = load(outputs + (i & moves)) * slope + intercept
        # Clipping must not hide an overflow.
        prediction = fma(scaled, 0.0, clamp(scaled, low, high))
        loss = fma(row_loss(kind, load(target + i), prediction), load(weights + i), loss)
    return total(loss)


@kernel
def graph_sums(
    outputs: np.ndarray,
    lines: np.ndarray,
    kind: int,
    target: np.ndarray,
    weights: np.ndarray,
    starts: np.ndarray,
    neighbours: np.ndarray,
    gaps: np.ndarray,
    lanes: np.ndarray,
    sums: np.ndarray,
) -> None:
    """Per tree: the loss with each row over 1 + its far neighbours, and the far neighbours.

    Eight trees go at once, one to a lane, so that a neighbour costs one load for all.
    ``lanes`` is scratch with a vector per row, and ``gaps`` and ``sums`` are padded by a vector.
    """
    base = address_of(lanes)
    for first in range(0, len(outputs), LANES):
        for lane in range(LANES):
            tree = first + lane if first + lane < len(outputs) else first
            intercept, slope = lines[tree, 0], lines[tree, 1]
            low, high = lines[tree, 2], lines[tree, 3]
            for row in range(len(target)):
                value = outputs[tree, np.uint64(row)] * slope + intercept
                value = low if value < low else value
                poke(base + row * STEP + 8 * lane, high if value > high else value)
        loss = far_in_all = splat(0.0)
        gap = load(address_of(gaps) + 8 * first)
        for row in range(len(target)):
            own = load(base + row * STEP)
            far = splat(0.0)
            for edge in range(starts[row], starts[row + 1]):
                other = load(base + np.int64(neighbours[np.uint64(edge)]) * STEP)
                far = far + where(absolute(own - other) >= gap, 1.0, 0.0)
            loss = fma(row_loss(kind, splat(target[row]), own), weights[row] / (far + 1.0), loss)
            far_in_all = far_in_all + far
        store(address_of(sums[0]) + 8 * first, loss)
        store(address_of(sums[1]) + 8 * first, far_in_all)
