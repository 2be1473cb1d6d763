"""The final weights of a sum, fitted on all the rows."""

from dataclasses import replace

import numpy as np

from ...._engine.least_squares import damped_steps
from ...._engine.objective import Objective
from ...._engine.polish import normal_equations
from ...._engine.programs import Engine
from ...._engine.rows import Rows
from ...._engine.trees import Trees
from ..models import SumModel

_CHUNK_ROWS = 1 << 14
_UNDAMPED = np.array([1e-15])


def refitted(model: SumModel, objective: Objective, engine: Engine) -> SumModel:
    """Take a Newton step on many rows, from weights that are right for a sample of them."""
    rows = objective.rows
    normal = 0.0
    centres = np.empty(0)
    for start in range(0, len(rows), _CHUNK_ROWS):
        chunk = rows.take(np.arange(start, min(start + _CHUNK_ROWS, len(rows))))
        parts = _contributions(model, chunk, engine)
        if not start:
            centres = parts.mean(axis=1) * (model.intercept is not None)
        level = np.full(len(chunk), rows.unit * (model.intercept is not None))
        sums = parts.sum(axis=0) + (model.intercept or 0)
        jacobian = np.vstack([parts - centres[:, None], level])
        of_chunk = normal_equations(
            Objective(chunk, objective.loss), sums, jacobian, 0.25, rows.unit
        )
        normal += of_chunk * rows.weights[start : start + _CHUNK_ROWS].sum()
    *changes, shift = damped_steps(np.array([normal]), _UNDAMPED)[0]
    return _changed(model, np.array(changes), shift * rows.unit - np.dot(centres, changes))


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
