"""Levenberg-Marquardt on the inner constants of many sums, with their weights projected out.

See Kaufman, "A variable projection method for solving separable nonlinear least squares problems".
Every node keeps its values, so a derivative costs only the path from its constant to the root.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from .. import _operators as op
from .intervals import interval
from .jit import inlined, kernel, routine
from .operators import STEP, apply, arity
from .regression import Problems, dot, is_new, orthogonalise, solve, subtract
from .simd import address_of, splat, store

# A node's mask has a bit for each constant at or below it, and this one always.
MAX_CONSTANTS = 62
_EVERY_NODE = 1 << MAX_CONSTANTS
# The relative finite-difference step. It shrinks where it would move the outputs much further.
_DELTA = 1e-7
_LEAST_DELTA = 1e-13
_LARGEST_MOVE = 1e-5
# With its free steps, a model is evaluated at most this many times ``n_steps + 1``.
PASSES_PER_STEP = 4
_VALUE, _SHARE, _PER_STEP, _STEP, N_NUMBERS = range(5)


class Task(NamedTuple):
    """Models that share no term. ``owners`` has the first node that holds each node's number."""

    codes: np.ndarray
    consts: np.ndarray
    offsets: np.ndarray
    owners: np.ndarray
    # A row for each feature, and last one of ones.
    features: np.ndarray
    # Empty for no interval guard.
    box: np.ndarray
    # Unless it is empty, the rows of a problem see this matrix times a term's values.
    mixing: np.ndarray
    # The address of a C function that applies a user's primitive.
    primitive: int
    # The weight of every term, or 0 to fit them.
    weight: float
    most_constants: int
    n_steps: int
    # A fit ends when a step promises less than this share of the error, or the error is below this.
    tolerance: float
    floor: float


class Bench(NamedTuple):
    """Scratch space. ``values`` has a row for each node, and after those a stack."""

    values: np.ndarray
    masks: np.ndarray
    stack: np.ndarray
    bounds: np.ndarray
    # After the orthogonal columns come a spare row and two of residuals.
    basis: np.ndarray
    r: np.ndarray
    normal: np.ndarray
    work: np.ndarray
    firsts: np.ndarray
    numbers: np.ndarray


@intrinsic
def _call(_: Any, function: Any, code: Any, out: Any, arguments: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        kind = ir.FunctionType(ir.VoidType(), [ir.IntType(64)] * 3)
        builder.call(builder.inttoptr(values[0], kind.as_pointer()), values[1:])
        return context.get_dummy_value()

    return types.void(*[types.int64] * 4), generate


@routine
def _run(task: Task, bench: Bench, term: int, origin: int, bits: int, delta: float) -> int:
    """Evaluate the nodes whose masks meet ``bits``, and return the address of the term's values.

    With a finite-difference step ``delta`` on those constants, the nodes' stored values stay.
    """
    length = 8 * task.features.shape[1]
    stack = bench.stack
    top = 0
    values = address_of(bench.values)
    stop = task.offsets[term + 1]
    for node in range(task.offsets[term], stop):
        code = np.int64(task.codes[node])
        local = node - origin
        last = top - 1
        top = top - arity(code)
        address = values + local * length
        moves = -np.int64(code != op.CONST or node + 1 == stop)
        if code < 0:
            address = address_of(task.features) + ~code * length
        elif bench.masks[local] & bits:
            if delta:
                # Apart from the stack, where the result of its own operator would overwrite it.
                place = len(bench.values) - 1 if code == op.CONST else len(bench.masks) + top
                address = values + place * length
            if code == op.CONST:
                for i in range(0, length if moves else STEP, STEP):
                    store(address + i, splat(task.consts[node] + delta))
            elif code >= op.FIRST_PRIMITIVE:
                _call(task.primitive, code, address, address_of(stack[top]))
            else:
                a = stack[top]
                b = stack[last]
                apply(code, address, a[0], a[1], b[0], b[1], length)
        stack[top, 0] = address
        stack[top, 1] = moves
        top += 1
    return stack[0, 0]


@routine
def _is_bounded(task: Task, bounds: np.ndarray, term: int) -> bool:
    top = 0
    for node in range(task.offsets[term], task.offsets[term + 1] * (len(task.box) > 0)):
        code = np.int64(task.codes[node])
        low = high = task.consts[node]
        if code < 0:
            low = task.box[~code, 0]
            high = task.box[~code, 1]
        elif code >= op.FIRST_PRIMITIVE:
            return True
        elif code != op.CONST:
            last = top - 1
            top = top - arity(code)
            a = bounds[top]
            b = bounds[last]
            low, high = interval(code, a[0], a[1], b[0], b[1])
        if low != low:
            return False
        bounds[top, 0] = low
        bounds[top, 1] = high
        top += 1
    return True


@routine
def _add_column(task: Task, bench: Bench, column: int, roots: int, slot: int, n: int) -> int:
    """Put a column, as the rows see it and less its part along ``n`` others, in the basis."""
    fit = 8 * bench.basis.shape[1]
    spare = bench.basis[len(bench.basis) - 3]
    for row in range(len(task.mixing)):
        spare[row] = dot(address_of(task.mixing[row]), column, 8 * task.mixing.shape[1])
    column = address_of(spare) if len(task.mixing) else column
    orthogonalise(column, roots, address_of(bench.basis), slot, n, fit, fit, bench.r)
    return address_of(bench.basis[slot])


@routine
def _absorb(task: Task, bench: Bench, column: int, roots: int, n: int, residual: int) -> int:
    """Take a column off the residual. Returns the size of the basis, or -1 if it adds nothing."""
    fit = 8 * bench.basis.shape[1]
    r = bench.r
    direction = _add_column(task, bench, column, roots, n, n)
    r[len(r) - 1, n] = task.weight or dot(direction, residual, fit) / r[n, n]
    subtract(residual, residual, r[len(r) - 1, n], direction, fit)
    return n if task.weight else n + 1 if is_new(r, n) else -1


@inlined
def _mark(task: Task, bench: Bench, start: int, stop: int) -> int:
    """List the constants to tune, from the last since a new term comes last, and set the masks."""
    k = top = 0
    for node in range(stop - 1, start - 1, -1):
        if task.owners[node] == node and k < task.most_constants:
            bench.firsts[k] = node
            bench.numbers[_VALUE, k] = task.consts[node]
            bench.numbers[_SHARE, k] = _DELTA
            k += 1
    for node in range(start, stop):
        mask = _EVERY_NODE
        for _ in range(arity(task.codes[node])):
            top -= 1
            mask |= bench.stack[top, 0]
        for p in range(k * (task.owners[node] >= 0)):
            mask |= int(task.owners[node] == bench.firsts[p]) << p
        bench.masks[node - start] = bench.stack[top, 0] = mask
        top += 1
    return k


@routine
def _set_constants(task: Task, bench: Bench, start: int, stop: int, k: int, share: float) -> None:
    numbers = bench.numbers
    for p in range(k):
        move = share * numbers[_STEP, p] * numbers[_PER_STEP, p]
        value = numbers[_VALUE, p] + (move if math.isfinite(move) else 0.0)
        for node in range(bench.firsts[p], stop):
            if task.owners[node] == bench.firsts[p]:
                task.consts[node] = value


@inlined
def _linearise(
    task: Task, bench: Bench, first: int, last: int, roots: int, n: int, k: int, residual: int
) -> None:
    """The Gauss-Newton equations here. The terms that have constants come last in the basis."""
    r = bench.r
    numbers = bench.numbers
    fit = 8 * bench.basis.shape[1]
    origin = task.offsets[first]
    weights = r[len(r) - 1]
    spare = address_of(bench.values[len(bench.masks)])
    for j in range(n - 1, -1, -1):
        for later in range(j + 1, n):
            weights[j] -= r[j, later] * weights[later]
    place = n
    p = 0
    for term in range(last - 1, first - 1, -1):
        root = task.offsets[term + 1] - 1 - origin
        place -= bench.masks[root] != _EVERY_NODE
        while p < k and bench.firsts[p] >= task.offsets[term]:
            value = numbers[_VALUE, p]
            delta = (value + numbers[_SHARE, p] * (abs(value) or 1.0)) - value
            moved = _run(task, bench, term, origin, 1 << p, delta)
            weight = task.weight
            subtract(spare, moved, 1.0, address_of(bench.values[root]), 8 * bench.values.shape[1])
            direction = _add_column(task, bench, spare, roots, n + p, n)
            for j in range(p + 1):
                bench.normal[j, p] = dot(direction, address_of(bench.basis[n + j]), fit)
            bench.normal[p, k] = dot(direction, residual, fit)
            weight = weight or weights[place]
            numbers[_PER_STEP, p] = delta / weight
            shorter = numbers[_SHARE, p] * _LARGEST_MOVE / abs(weight) / math.sqrt(r[n + p, n + p])
            if shorter < numbers[_SHARE, p]:
                numbers[_SHARE, p] = max(shorter, _LEAST_DELTA)
            p += 1


@kernel
def tune(
    task: Task,
    bench: Bench,
    problems: Problems,
    problem_of: np.ndarray,
    ends: np.ndarray,
    has_intercept: np.ndarray,
) -> int:
    """Improve ``task.consts``, and return the number of steps tried.

    Model ``i`` has the terms from ``ends[i]`` to ``ends[i + 1]``.
    """
    n_tried = 0
    fit = 8 * problems.n_training
    ones = address_of(task.features[len(task.features) - 1])
    base = address_of(bench.basis[len(bench.basis) - 2])
    residual = base + fit
    for model in range(len(problem_of)):
        first = ends[model]
        last = ends[model + 1]
        origin = task.offsets[first]
        stop = task.offsets[last]
        k = _mark(task, bench, origin, stop)
        if not k:
            continue
        roots = address_of(problems.roots[problem_of[model]])
        subtract(base, address_of(problems.targets[problem_of[model]]), 0.0, roots, fit)
        n_fixed = _absorb(task, bench, ones, roots, 0, base) if has_intercept[model] else 0
        for term in range(first, last):
            if bench.masks[task.offsets[term + 1] - 1 - origin] == _EVERY_NODE and n_fixed >= 0:
                column = _run(task, bench, term, origin, _EVERY_NODE, 0.0)
                n_fixed = _absorb(task, bench, column, roots, n_fixed, base)

        lowest = math.inf
        damping = 1e-3
        steps_left = task.n_steps + 1
        for step in range(PASSES_PER_STEP * steps_left):
            n_tried += step > 0
            subtract(residual, base, 0.0, roots, fit)
            n = n_fixed
            bits = _EVERY_NODE - 1 if step else _EVERY_NODE
            for term in range(first, last):
                if bench.masks[task.offsets[term + 1] - 1 - origin] != _EVERY_NODE and n >= 0:
                    if not _is_bounded(task, bench.bounds, term):
                        n = -1
                        break
                    column = _run(task, bench, term, origin, bits, 0.0)
                    n = _absorb(task, bench, column, roots, n, residual)
            error = dot(residual, residual, fit) if n >= 0 else math.inf
            # A step that halves the error may be closing in on a law, and is free.
            steps_left -= not (step and error < lowest / 2)
            if error < lowest:
                lowest = error
                damping = max(damping / 20, 1e-14)
                for p in range(k):
                    bench.numbers[_VALUE, p] = task.consts[bench.firsts[p]]
                if not steps_left or error < task.floor:
                    break
                _linearise(task, bench, first, last, roots, n, k, residual)
            elif not (step and steps_left) or damping > 1e5:
                break
            else:
                # An early failure means a poor start, and a late one only too long a step.
                damping = damping * 30 + 0.3 if step < 3 else damping * 10 + 1e-7
            solve(bench.normal, k, damping, bench.work, bench.numbers[_STEP])
            promise = 0.0
            for p in range(k):
                promise += bench.numbers[_STEP, p] * bench.normal[p, k]
            if abs(promise) < task.tolerance * lowest and damping < 1e-3:
                break
            _set_constants(task, bench, origin, stop, k, 1.0)
        _set_constants(task, bench, origin, stop, k, 0.0)
    return n_tried
