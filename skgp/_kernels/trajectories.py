"""Integrate pieces of trajectories, for many trials of a system's constants.

Lane 0 is the trial itself. Each further lane is a copy with one constant or one start moved by a
finite-difference step. All lanes take the same steps in time, so their differences are smooth and
give the sensitivities. That is Bock's internal numerical differentiation.

The method is Euler's, extrapolated to the order that the tolerance needs, and linearly implicit
once a piece turns out stiff (Hairer and Wanner, Solving Ordinary Differential Equations II).
"""

import math
from typing import NamedTuple

import numpy as np

from .. import _operators as op
from .jit import kernel, routine
from .operators import scalar

MAX_ORDER = 6
# So many steps from one time to the next are taken as a sign of stiffness.
_STIFF_AFTER = 12
_LOGARITHMS = op.LOGARITHMS


class Code(NamedTuple):
    """Registers hold the states, the inputs, the constants, the numbers, and then the results."""

    steps: np.ndarray  # operator, first argument, second argument
    numbers: np.ndarray
    rates: np.ndarray  # the register of each state's rate


class Course(NamedTuple):
    """The distinct times of all runs, with what is known at each, and the pieces to integrate."""

    times: np.ndarray
    inputs: np.ndarray
    means: np.ndarray
    precisions: np.ndarray  # 0 where a state was not measured
    pieces: np.ndarray  # the first time, the last, and one past the last whose values count
    sizes: np.ndarray  # of the states, below which the tolerance is absolute
    tolerance: float
    steps_per_time: int
    spare_steps: int


class Work(NamedTuple):
    registers: np.ndarray  # registers by lanes
    table: np.ndarray  # MAX_ORDER + 4 by states by lanes
    matrices: np.ndarray  # 2 by states by states


@routine
def _rates(
    code: Code, course: Course, registers: np.ndarray, at: int, elapsed: float, out: np.ndarray
) -> None:
    """At the states in the first registers, so long after the time ``at``."""
    n_states, n_lanes = out.shape
    share = elapsed / (course.times[at + 1] - course.times[at])
    for j in range(course.inputs.shape[1]):
        value = course.inputs[at, j] + share * (course.inputs[at + 1, j] - course.inputs[at, j])
        for lane in range(n_lanes):
            registers[n_states + j, lane] = value
    first = len(registers) - len(code.steps)
    for i in range(len(code.steps)):
        operator = code.steps[i, 0]
        a = code.steps[i, 1]
        b = code.steps[i, 2]
        to = first + i
        if operator == op.MUL:
            for lane in range(n_lanes):
                registers[to, lane] = registers[a, lane] * registers[b, lane]
        elif operator == op.ADD:
            for lane in range(n_lanes):
                registers[to, lane] = registers[a, lane] + registers[b, lane]
        elif operator == op.SUB:
            for lane in range(n_lanes):
                registers[to, lane] = registers[a, lane] - registers[b, lane]
        else:
            for lane in range(n_lanes):
                x = registers[a, lane]
                y = registers[b, lane]
                if y == 0.0 and (operator == op.DIV or operator in _LOGARITHMS):
                    registers[to, lane] = 1.0 if operator == op.DIV else 0.0
                else:
                    registers[to, lane] = scalar(operator, x, y)
    for state in range(n_states):
        for lane in range(n_lanes):
            out[state, lane] = registers[code.rates[state], lane]


@routine
def _invert(jacobian: np.ndarray, length: float, out: np.ndarray) -> None:
    """Invert ``1 - length*jacobian`` by Gauss-Jordan. A vanishing pivot only fails the step."""
    n = len(out)
    for i in range(n):
        for j in range(n):
            out[i, j] = (1.0 if i == j else 0.0) - length * jacobian[i, j]
    for i in range(n):
        pivot = out[i, i]
        out[i, i] = 1.0
        for j in range(n):
            out[i, j] /= pivot
        for other in range(n):
            if other != i:
                share = out[other, i]
                out[other, i] = 0.0
                for j in range(n):
                    out[other, j] -= share * out[i, j]


@routine
def _step(
    code: Code, course: Course, work: Work, at: int, elapsed: float, length: float, is_stiff: bool
) -> int:
    """Advance the states and return the order that it took, or leave them and return 0."""
    registers = work.registers
    table = work.table
    jacobian = work.matrices[0]
    inverse = work.matrices[1]
    states = table[-1]
    first = table[-2]
    rates = table[-3]
    change = table[-4]
    n_states, n_lanes = states.shape
    for i in range(n_states):
        for lane in range(n_lanes):
            registers[i, lane] = states[i, lane]
    _rates(code, course, registers, at, elapsed, first)
    for j in range(n_states if is_stiff else 0):
        increment = 1e-7 * (abs(states[j, 0]) + course.sizes[j])
        registers[j, 0] += increment
        _rates(code, course, registers, at, elapsed, rates)
        registers[j, 0] = states[j, 0]
        for i in range(n_states):
            jacobian[i, j] = (rates[i, 0] - first[i, 0]) / increment
    for order in range(1, MAX_ORDER + 1):
        part = length / order
        if is_stiff:
            _invert(jacobian, part, inverse)
        for substep in range(order):
            if substep:
                _rates(code, course, registers, at, elapsed + substep * part, rates)
            derivatives = rates if substep else first
            for i in range(n_states):
                for lane in range(n_lanes):
                    derivative = 0.0 if is_stiff else derivatives[i, lane]
                    for j in range(n_states if is_stiff else 0):
                        derivative += inverse[i, j] * derivatives[j, lane]
                    change[i, lane] = (change[i, lane] if substep else 0.0) + part * derivative
                    registers[i, lane] = states[i, lane] + change[i, lane]
        # Aitken and Neville's extrapolation to a step of length 0.
        for column in range(order):
            gain = (order - column - 1) / (column + 1)
            for i in range(n_states):
                for lane in range(n_lanes):
                    earlier = table[column, i, lane]
                    table[column, i, lane] = change[i, lane]
                    if gain:
                        change[i, lane] += gain * (change[i, lane] - earlier)
        is_close = order > 2
        for i in range(n_states if is_close else 0):
            allowed = course.tolerance * (abs(states[i, 0]) + course.sizes[i])
            is_close &= abs(change[i, 0] - table[order - 2, i, 0]) <= allowed
        if is_close:
            for i in range(n_states):
                for lane in range(n_lanes):
                    states[i, lane] += change[i, lane]
            return order
    return 0


@routine
def _follow(
    code: Code, course: Course, work: Work, piece: int, path: np.ndarray, products: np.ndarray
) -> bool:
    """False if the piece uses up its steps, as it does where it blows up."""
    first = course.pieces[piece, 0]
    last = course.pieces[piece, 1]
    stop = course.pieces[piece, 2]
    states = work.table[-1]
    row = work.table[0, 0]
    n_states, n_lanes = states.shape
    left = course.spare_steps + course.steps_per_time * (last - first)
    length = course.times[last] - course.times[first]
    is_stiff = False
    for at in range(first, last + 1):
        for i in range(n_states if at < stop else 0):
            path[at, i] = states[i, 0]
            if course.precisions[at, i] > 0:
                for lane in range(n_lanes):
                    row[lane] = (states[i, lane] if lane else course.means[at, i]) - states[i, 0]
                for a in range(n_lanes):
                    weighted = course.precisions[at, i] * row[a]
                    for b in range(n_lanes):
                        products[i, a, b] += weighted * row[b]
        gap = course.times[at + 1] - course.times[at] if at < last else 0.0
        elapsed = 0.0
        n_steps = 0
        while elapsed < gap:
            is_last = length * 1.05 >= gap - elapsed
            taken = gap - elapsed if is_last else length
            order = _step(code, course, work, at, elapsed, taken, is_stiff)
            left = left - 1
            n_steps = n_steps + 1
            is_stiff |= n_steps > _STIFF_AFTER
            if left < 0 or taken < 1e-14 * gap:
                return False
            if order:
                elapsed = gap if is_last else elapsed + taken
                length = max(length, taken * (1.1 + 0.7 * (MAX_ORDER - order)))
            else:
                length = 0.4 * taken
    return math.isfinite(states[0, 0])


@kernel
def integrate(
    code: Code,
    course: Course,
    work: Work,
    values: np.ndarray,
    increments: np.ndarray,
    paths: np.ndarray,
    products: np.ndarray,
    ends: np.ndarray,
) -> None:
    """``values`` and ``increments`` have, by trial and piece, the starts and then the constants.

    ``products``, by trial, piece and state, gains the weighted products of the residual (lane 0)
    and each copy's departure. ``ends`` gets the last states. A trial that fails stops there.
    """
    registers = work.registers
    states = work.table[-1]
    n_states, n_lanes = states.shape
    n_inputs = course.inputs.shape[1]
    n_values = values.shape[2]
    for j in range(len(code.numbers)):
        for lane in range(n_lanes):
            registers[n_inputs + n_values + j, lane] = code.numbers[j]
    for trial in range(len(values)):
        for piece in range(len(course.pieces)):
            for j in range(n_values):
                to = states[j] if j < n_states else registers[n_inputs + j]
                for lane in range(n_lanes):
                    increment = increments[trial, piece, j] if lane == j + 1 else 0.0
                    to[lane] = values[trial, piece, j] + increment
            if not _follow(code, course, work, piece, paths[trial], products[trial, piece]):
                products[trial, piece, 0, 0, 0] = math.inf
                break
            for i in range(n_states):
                for lane in range(n_lanes):
                    ends[trial, piece, i, lane] = states[i, lane]
