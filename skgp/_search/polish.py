"""Tune the constants of a finished formula under the run's own fitness."""

from contextlib import suppress
from dataclasses import replace

import numpy as np

from .._kernels import opcodes as op
from .budget import OutOfTime
from .evaluation import Evaluator
from .trees import Tree, Trees

_ROUNDS = 25
_DAMPINGS = 10.0 ** np.arange(-12, 3, 2)
_WORTHWHILE = 1e-7


def polish(formula: Tree, evaluator: Evaluator) -> Tree:
    """Return the formula with constants that are at least as fit. Stops at the deadline.

    Each round tries Levenberg-Marquardt steps on the residuals, reweighted to suit the loss.
    They may not help a fitness that is no sum of squares, so it also nudges each constant.
    """
    evaluator = replace(evaluator, scaling=False)
    places = np.flatnonzero(formula.codes == op.CONST)
    values, reach = formula.consts[places], 0.1
    if not len(places):
        return formula

    def variants(rows_of_values: np.ndarray) -> Trees:
        n = len(rows_of_values)
        consts = np.tile(formula.consts, (n, 1))
        consts[:, places] = rows_of_values
        return Trees.sized(np.tile(formula.codes, n), consts.ravel(), [formula.size] * n)

    least_squares = evaluator.loss == "rmse" and not evaluator.weighted
    with suppress(OutOfTime):
        for _ in range(_ROUNDS):
            scales = np.where(values == 0, 1.0, np.abs(values))
            probes = np.vstack([values, values + np.diag(1e-7 * scales)])
            outputs = replace(evaluator, guard=False).outputs(variants(probes))
            steps = [np.zeros(len(values)), *(_descents(outputs, evaluator) * 1e-7 * scales)]
            if not least_squares:
                steps += [*np.diag(reach * scales), *np.diag(-reach * scales)]
            fitness = evaluator.score(variants(values + steps), timed=True).fitness
            values = values + steps[fitness.argmin()]
            if not fitness.min() < fitness[0] - _WORTHWHILE * abs(fitness[0]):
                reach /= 4
                if least_squares or reach < 1e-5:
                    break
    return variants(values[None])[0]


def _descents(outputs: np.ndarray, evaluator: Evaluator) -> np.ndarray:
    """A step for each damping, in multiples of the probes that gave ``outputs[1:]``."""
    rows = evaluator.rows
    residuals, weights = (rows.y - outputs[0]) / rows.unit, rows.weights
    if evaluator.loss in ("mae", "canberra"):
        weights = weights / np.maximum(np.abs(residuals), 1e-4 * np.abs(residuals).mean())
    if evaluator.loss == "canberra":
        weights = weights / np.maximum(np.abs(rows.y) + np.abs(outputs[0]), 1e-9 * rows.unit)
    slopes = (outputs[1:] - outputs[0]) / rows.unit
    curvature, gradient = (slopes * weights) @ slopes.T, slopes @ (weights * residuals)
    if not np.isfinite(curvature.sum() + gradient.sum()):
        return np.empty((0, len(slopes)))
    norms = np.sqrt(np.where(curvature.diagonal() > 0, curvature.diagonal(), 1.0))
    levels, axes = np.linalg.eigh(curvature / norms / norms[:, None])
    return (gradient / norms @ axes / (np.abs(levels) + _DAMPINGS[:, None])) @ axes.T / norms
