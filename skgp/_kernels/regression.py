"""Least squares and leave-one-out errors for many weighted sums of terms.

A vector holds the training rows and then some probe rows, which take no part in a fit but
are carried through it, to show what a model does outside the data.
"""

import math
from typing import NamedTuple

import numpy as np

from .jit import inlined, kernel, routine
from .maths import clamp
from .operators import STEP
from .simd import address_of, fma, load, splat, store, total, where

# Mean squares: of the residuals; of those with each row left out; of the excess on probe rows;
# of the last term's part that the others lack; of the weighted terms but the first, added up; of
# that first, which is any intercept; and of what terms explain by one or two rows.
TRAINING, LEFT_OUT, EXCESS, NOVELTY, BULK, LEAD, UNEARNED, N_ERRORS = range(8)
# A term adds nothing if the others explain all but this share of its squared length.
_REDUNDANT = 1e-13


class Problems(NamedTuple):
    """A row each."""

    # The square roots of the weights, which are 1 on probe rows, and the targets times them.
    roots: np.ndarray
    targets: np.ndarray
    n_training: int
    # Predictions on probe rows beyond these two count as excess.
    bands: np.ndarray
    # For all alike: the observations that each row stands for, of which only one is left out.
    counts: np.ndarray


@routine
def dot(a: int, b: int, length: int) -> float:
    even = odd = splat(0.0)
    for i in range(0, length, 2 * STEP):
        even = fma(load(a + i), load(b + i), even)
        odd = fma(load(a + i + STEP), load(b + i + STEP), odd)
    return total(even + odd)


@inlined
def subtract(out: int, a: int, factor: float, b: int, length: int) -> None:
    for i in range(0, length, STEP):
        store(out + i, fma(load(b + i), -factor, load(a + i)))


@routine
def orthogonalise(
    column: int, roots: int, basis: int, slot: int, n: int, fit: int, length: int, r: np.ndarray
) -> None:
    """Modified Gram-Schmidt: put a weighted column, less its projection, in ``slot``.

    The basis has ``n`` columns. ``r`` has their squared lengths on its diagonal, and gets overlaps.
    """
    out = basis + slot * length
    factor = 0.0
    other = roots
    # Each pass takes off one part, and already measures the next.
    for j in range(n + 1):
        following = basis + j * length if j < n else out
        even = splat(0.0)
        odd = splat(0.0)
        for i in range(0, length, STEP):
            part = load(other + i)
            left = fma(part, factor, load(out + i)) if j else part * load(column + i)
            store(out + i, left)
            if i < fit:
                even, odd = odd, fma(left, load(following + i), even)
        if j < n:
            r[j, slot] = total(even + odd) / r[j, j]
            factor = -r[j, slot]
            other = following
        else:
            r[slot, slot] = total(even + odd)


@inlined
def overlap_with_terms(r: np.ndarray, n: int) -> float:
    """The squared length of column ``n`` that the earlier ones explain, the first aside."""
    whole = 0.0
    for j in range(1, n):
        whole += r[j, n] * r[j, n] * r[j, j]
    return whole


@inlined
def is_new(r: np.ndarray, n: int) -> bool:
    offset = r[0, n] * r[0, n] * r[0, 0] if n else 0.0
    return _REDUNDANT * (overlap_with_terms(r, n) + 1e-9 * offset) < r[n, n] < math.inf


@kernel
def fit_sums(
    problems: Problems,
    problem_of: np.ndarray,
    outputs: np.ndarray,
    members: np.ndarray,
    jacobian: np.ndarray,
    work: np.ndarray,
    r: np.ndarray,
    held: np.ndarray,
    errors: np.ndarray,
    weights: np.ndarray,
    row_errors: np.ndarray,
    normal: np.ndarray,
) -> None:
    """Fit each row of ``members``, which lists rows of ``outputs``, with -1 for none.

    Gram-Schmidt goes on from where a model's list parts from that of the model before, so
    a variant in the last term costs one projection. A redundant term gives infinite errors.
    ``row_errors``, unless it is empty, gets the weighted residuals of both kinds. ``normal`` gets
    the Gauss-Newton equations of the rows listed in ``jacobian``, the terms projected out.

    A leave-one-out residual is ``r/(1 - h)``, where h is the row's leverage (Allen's PRESS).
    """
    length = 8 * problems.roots.shape[1]
    fit = 8 * problems.n_training
    basis = address_of(work[0])
    residuals = address_of(work[1])
    slack = address_of(work[2])
    gains = r[-1]
    lengths = r[-2]
    solution = r[-3]
    unearned = r[-4]
    n_held = roots = 0
    for model in range(len(members)):
        problem = problem_of[model]
        if model == 0 or problem != problem_of[model - 1]:
            n_held = 0
            roots = address_of(problems.roots[problem])
            for i in range(0, length, STEP):
                store(residuals + i, load(address_of(problems.targets[problem]) + i))
            for i in range(0, fit, STEP):
                store(slack + i, load(address_of(problems.counts) + i))
        n = 0
        sound = True
        for term in members[model]:
            if term < 0 or not sound:
                continue
            if n >= n_held or held[n] != term:
                n_held = n
                orthogonalise(address_of(outputs[term]), roots, basis, n, n, fit, length, r)
                sound = is_new(r, n)
                if not sound:
                    continue
                direction = basis + n * length
                before = residuals + n * length
                gains[n] = dot(direction, before, fit) / r[n, n]
                subtract(before + length, before, gains[n], direction, length)
                before = slack + n * length
                share = -1.0 / r[n, n]
                squares = splat(0.0)
                for i in range(0, fit, STEP):
                    q = load(direction + i)
                    leverage = q * share * q
                    store(before + length + i, load(before + i) + leverage)
                    squares = fma(leverage, leverage / load(slack + i), squares)
                # The leverages add up to 1, so this is Kish's effective number of rows.
                n_rows = 1 / total(squares)
                unearned[n] = gains[n] * gains[n] * r[n, n] * min(max(3 - n_rows, 0.0), 1.0)
                held[n] = term
                n_held = n + 1
                lengths[n] = overlap_with_terms(r, n) + r[n, n]
            n += 1
        if not sound:
            errors[model, TRAINING] = errors[model, LEFT_OUT] = math.inf
            continue

        residual = residuals + n * length
        free = slack + n * length
        training = unseen = excess = splat(0.0)
        for i in range(0, fit, STEP):
            error = load(residual + i)
            left = load(free + i) / load(slack + i)
            # A row that alone fixes a weight cannot be predicted: it gets about the largest error.
            without = where(left > 1e-8, error / left, load(roots + i))
            training = fma(error, error, training)
            unseen = fma(without, without, unseen)
            if len(row_errors):
                store(address_of(row_errors[model, TRAINING]) + i, error)
                store(address_of(row_errors[model, LEFT_OUT]) + i, without)
        for i in range(fit, length, STEP):
            prediction = 0.0 - load(residual + i)
            beyond = prediction - clamp(
                prediction, problems.bands[problem, 0], problems.bands[problem, 1]
            )
            excess = fma(beyond, beyond, excess)
        errors[model, TRAINING] = total(training)
        errors[model, LEFT_OUT] = total(unseen)
        errors[model, EXCESS] = total(excess)

        errors[model, NOVELTY] = r[n - 1, n - 1] if n else 0.0
        j = n
        for place in range(members.shape[1] - 1, -1, -1):
            if members[model, place] >= 0:
                j -= 1
                solution[j] = gains[j]
                for later in range(j + 1, n):
                    solution[j] -= r[j, later] * solution[later]
                weights[model, place] = solution[j]
                errors[model, BULK if j else LEAD] += solution[j] * solution[j] * lengths[j]
                errors[model, UNEARNED] += unearned[j]

        for p in range(jacobian.shape[1]):
            if jacobian[model, p] >= 0:
                column = address_of(outputs[jacobian[model, p]])
                direction = basis + (n + p) * length
                n_held = n
                orthogonalise(column, roots, basis, n + p, n, fit, length, r)
                for j in range(p + 1):
                    overlap = dot(direction, basis + (n + j) * length, fit)
                    normal[model, p, j] = normal[model, j, p] = overlap
                normal[model, p, jacobian.shape[1]] = dot(direction, residual, fit)


@routine
def solve(
    normal: np.ndarray, width: int, damping: float, work: np.ndarray, steps: np.ndarray
) -> None:
    """Marquardt's damped step, by elimination. A positive definite matrix needs no pivoting.

    The equations are scaled to a unit diagonal. An unknown with no finite derivative gets no step.
    """
    scales = work[width]
    scales[width] = 1.0
    for i in range(width):
        scales[i] = 1 / math.sqrt(normal[i, i])
    for i in range(width):
        for j in range(i, width + 1):
            scaled = normal[i, j] * scales[i] * scales[j]
            work[i, j] = scaled if math.isfinite(scaled) else 0.0
        work[i, i] += damping
    for i in range(width):
        for below in range(i + 1, width):
            share = work[i, below] / work[i, i]
            for j in range(below, width + 1):
                work[below, j] -= share * work[i, j]
    for i in range(width - 1, -1, -1):
        for later in range(i + 1, width):
            work[i, width] -= work[i, later] * work[later, width]
        work[i, width] /= work[i, i]
        step = work[i, width] * scales[i]
        steps[i] = step if math.isfinite(step) else 0.0


@kernel
def solve_damped(
    normal: np.ndarray, damping: np.ndarray, work: np.ndarray, steps: np.ndarray
) -> None:
    for model in range(len(normal)):
        solve(normal[model], normal.shape[1], damping[model], work, steps[model])
