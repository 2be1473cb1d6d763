"""The final weights of a sum: fitted on all the rows, and shrunk for having been picked."""

from dataclasses import replace

import numpy as np

from ...._engine.least_squares import damped_steps
from ...._engine.objective import Objective
from ...._engine.polish import normal_equations
from ...._engine.programs import Engine
from ...._engine.rows import Rows
from ...._engine.trees import Trees
from ...._kernels.pricing import AS_APPROXIMATION
from ..models import Models, SumModel
from ..problem import Problem

_CHUNK_ROWS = 1 << 14
_MAX_SHRINKAGE = 0.75
_UNDAMPED = np.array([1e-15])


def refitted(model: SumModel, objective: Objective, engine: Engine) -> SumModel:
    """Take a Newton step on many rows, from weights that are right for a sample of them."""
    rows, normal, centres = objective.rows, 0.0, np.empty(0)
    for start in range(0, len(rows), _CHUNK_ROWS):
        chunk = rows.take(np.arange(start, min(start + _CHUNK_ROWS, len(rows))))
        parts = _contributions(model, chunk, engine)
        if not start:
            centres = parts.mean(axis=1) * (model.intercept is not None)
        level = np.full(len(chunk), rows.unit * (model.intercept is not None))
        sums, slopes = (
            parts.sum(axis=0) + (model.intercept or 0),
            np.vstack([parts - centres[:, None], level]),
        )
        own = normal_equations(Objective(chunk, objective.loss), sums, slopes, 0.25, rows.unit)
        normal += own * rows.weights[start : start + _CHUNK_ROWS].sum()
    *changes, shift = damped_steps(np.array([normal]), _UNDAMPED)[0]
    return _changed(model, np.array(changes), shift * rows.unit - np.dot(centres, changes))


def shrunk(model: SumModel, problem: Problem, n_rows: int) -> SumModel:
    """By ridge regression on the loss's working problem.

    Of p features, the best useless one has a squared t statistic of about 2 ln p. So a weight
    shrinks by about t² / (t² + 2 ln p): much if it may be luck, and little if not. The whole sum
    shrinks towards the best constant too, if it explains little more than its price, which is
    about what the luckiest useless formula of its complexity would explain.
    """
    if model.linear_place is not None:
        return model
    rows, rules, has_intercept = problem.rows, problem.rules, model.intercept is not None
    parts = _contributions(model, rows, problem.engine) / rows.unit
    residuals = (rows.y - (model.intercept or 0)) / rows.unit - parts.sum(axis=0)
    centres = np.einsum("tr,r->t", parts, rows.weights) * has_intercept
    parts -= centres[:, None]
    error = np.average(residuals**2, weights=rows.weights)
    n_rows = int(n_rows * problem.likelihood.facts.n_rows // len(rows))
    noise = error / max(1, n_rows - len(parts) - has_intercept)
    ridge = np.full(len(parts), 2 * np.log(len(rules.features)) * noise)
    overlaps = np.einsum("ar,br->ab", parts * rows.weights, parts) + np.diag(ridge)
    changes = damped_steps(np.column_stack([overlaps, -ridge])[None], _UNDAMPED)[0]
    if has_intercept and rows.variance > error:
        price = (
            2 * problem.score.costs(Models.of([model.skeleton], len(parts)))[0, AS_APPROXIMATION]
        )
        price += np.log(len(rules.features)) * (model.sum.codes < 0).sum()
        luck = price * noise / (rows.variance - error)
        changes -= (1 + changes) * min(luck**2, _MAX_SHRINKAGE)
    return _changed(model, changes, -rows.unit * centres @ changes)


def _contributions(model: SumModel, rows: Rows, engine: Engine) -> np.ndarray:
    if not model.terms:
        return np.empty((0, len(rows)))
    return engine.unguarded.outputs(Trees.pack(model.terms), rows) * model.weights[:, None]


def _changed(model: SumModel, changes: np.ndarray, shift: float) -> SumModel:
    """The changes are relative, so that nothing large cancels."""
    if not np.isfinite([*changes, shift]).all():
        return model
    intercept = None if model.intercept is None else model.intercept + float(shift)
    return replace(model, weights=model.weights * (1 + changes), intercept=intercept)
