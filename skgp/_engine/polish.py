"""Tune the constants of a finished formula under the run's own fitness."""

from contextlib import suppress
from functools import partial

import numpy as np

from .. import _operators as op
from .._losses import reach_of
from .budget import Clock, OutOfTime, untimed
from .least_squares import Linearisation, levenberg_marquardt
from .objective import Objective
from .population import FITNESS
from .programs import Engine
from .trees import Tree, Trees

_LAPS = 4
_STEPS = 25
_WORTHWHILE = 1e-7
_DIFFERENCE_STEP = 1e-7
# A kink is rounded off less and less, so that the optimum is that of the loss itself.
_SOFTNESSES = 0.5, 0.1, 0.01
# A bold first step can land on a plateau, such as that of an exponential that has died away.
_CAUTIOUS = 10.0
# Past this many constants times rows, steps come from a sample. All the rows still judge them.
_MAX_DERIVATIVES = 1 << 22


def polish(
    formula: Tree,
    engine: Engine,
    objective: Objective,
    clock: Clock = untimed,
    groups: np.ndarray | None = None,
) -> Tree:
    """Return the formula with constants that are at least as fit. Stops at the deadline.

    ``groups`` numbers the constants to tune, by node, with -1 for the rest. Nodes of one number
    keep one value.
    """
    groups = each_constant(formula) if groups is None else groups
    if groups.max() < 0:
        return formula
    near = objective
    best = (np.inf, formula)
    if (stride := (groups.max() + 1) * len(objective.rows) // _MAX_DERIVATIVES + 1) > 1:
        sample = objective.rows.take(np.arange(0, len(objective.rows), stride))
        near = Objective(sample, objective.loss)

    def linearise(softness: float, values: np.ndarray) -> Linearisation:
        nonlocal best
        trial = with_constants(formula, groups, values)
        fitness = objective.score(engine, trial, clock=clock).fitness
        if not fitness[0] <= best[0]:
            return Linearisation(fitness, np.zeros((1, values.size, values.size + 1)), values)
        best = fitness[0], trial[0]
        sums, differences, steps = linearised(trial[0], groups, engine, near, clock)
        normal = normal_equations(near, sums, differences, softness, near.rows.unit)
        return Linearisation(fitness, normal[None], steps[None])

    is_smooth = objective.loss.is_squares and not objective.is_weighted
    damping = _CAUTIOUS
    with suppress(OutOfTime):
        for _ in range(_LAPS):
            before = best[0]
            for softness in _SOFTNESSES[: 1 if is_smooth else None]:
                start = constants_of(best[1], groups)[None]
                local = partial(linearise, softness)
                levenberg_marquardt(local, start, _STEPS, _WORTHWHILE, damping)
                damping = 1e-2
            if not best[0] < before - 1e3 * _WORTHWHILE * abs(best[0]):
                break
    return best[1]


def each_constant(formula: Tree) -> np.ndarray:
    """The groups that leave every constant free."""
    is_constant = formula.codes == op.CONST
    return np.where(is_constant, np.cumsum(is_constant) - 1, -1)


def constants_of(formula: Tree, groups: np.ndarray) -> np.ndarray:
    values = np.empty(groups.max() + 1)
    values[groups[groups >= 0]] = formula.consts[groups >= 0]
    return values


def with_constants(formula: Tree, groups: np.ndarray, values: np.ndarray) -> Trees:
    """A copy for each row of values."""
    consts = np.where(groups >= 0, values[:, groups], formula.consts)
    n = len(values)
    return Trees.sized(np.tile(formula.codes, n), consts.ravel(), [formula.size] * n)


def linearised(
    formula: Tree, groups: np.ndarray, engine: Engine, objective: Objective, clock: Clock = untimed
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The outputs before the link, their forward difference by each constant, and the steps."""
    values = constants_of(formula, groups)
    steps = _DIFFERENCE_STEP * np.where(values == 0, 1.0, np.abs(values))
    stepped = with_constants(formula, groups, np.vstack([values, values + np.diag(steps)]))
    sums = objective.loss.link.to_sum(engine.unguarded.outputs(stepped, objective.rows, clock))
    return sums[0], sums[1:] - sums[0], steps


def normal_equations(
    objective: Objective, sums: np.ndarray, differences: np.ndarray, softness: float, unit: float
) -> np.ndarray:
    """Of the step along ``differences`` that lowers the fitness most, with the right side last."""
    rows = objective.rows
    loss = objective.loss
    if not (loss.is_opaque or objective.is_weighted):
        weights, target = loss.working(rows.y, sums, rows.weights, softness)
        columns = np.vstack([differences, target - sums]) / unit
        return np.einsum("ar,br->ab", columns[:-1] * (weights / weights.sum()), columns)

    # Only its values are known. Try it along directions that change the outputs in unrelated ways.
    def fitness(shifts: np.ndarray) -> np.ndarray:
        return objective.judge(loss.link.to_prediction(sums + shifts))[:, FITNESS]

    reach = softness * reach_of(fitness, rows.y - sums)
    shifts = np.nan_to_num(differences / reach, posinf=0.0, neginf=0.0)
    overlaps = np.einsum("ar,br->ab", shifts * rows.weights, shifts)
    norms = np.sqrt(np.where(overlaps.diagonal() > 0, overlaps.diagonal(), 1.0))
    levels, axes = np.linalg.eigh(overlaps / norms / norms[:, None])
    lengths = np.sqrt(levels[levels > 1e-12])
    axes = axes[:, levels > 1e-12]
    directions = (axes / lengths / norms[:, None]).T @ shifts * reach
    values = fitness(np.vstack([0 * sums, directions, -directions]))
    up, down = np.nan_to_num(values[1:] - values[0], posinf=0.0).reshape(2, -1)
    bend = np.maximum(up + down, 0.02 * np.abs(up - down))
    back = axes * lengths * norms[:, None]
    return np.column_stack([back * bend @ back.T, back @ (down - up) / 2])
