"""The rule of ``clip="auto"``: which formulas are held within limits, and within which."""

import sys
from collections.abc import Callable
from math import log
from typing import Any

import numpy as np

from ... import _operators as op
from ..._engine.budget import in_pieces, untimed
from ..._engine.rows import Rows
from ..._engine.trees import Trees
from ..._search.sums.archive import PLAIN_SIZE
from ...expression import Expression
from ...expression._evaluate import evaluate
from ...expression._formula import Formula
from .results import updated
from .run import Run

# A range is widened by this share of itself on each side.
_MARGIN = 0.5
# A very close fit has an RMSE below this share of the target's interquartile range.
_VERY_CLOSE = 0.01
# The description length of a node, in nats: a choice among some sixteen symbols.
_NODE_NATS = log(16)
# New rows may pass a feature's range by this share of it, or by the length of its tail. The tail
# is the outermost tenth of the rows, up to this many.
_NEAR = 0.1
_TAIL_ROWS = 4
_MAX_TRIAL_ROWS = 1_000
_BATCH_VALUES = 1 << 16

_KINKS = {op.ABS, op.MIN, op.MAX, op.LT, op.GT}
# From an operator's arguments, a value that is 0 at its singularity.
_SINGULAR: dict[int, Callable[..., np.ndarray]] = {
    op.DIV: lambda a, b: b,
    op.POW: lambda a, b: np.where(b < 0, a, 1.0),
    op.TAN: np.cos,
    **dict.fromkeys((op.LOG, op.LOG10, op.LOG2), lambda a: a),
}


def held(expression: Expression, model: Any, y_pred: np.ndarray, rows: Rows) -> Expression:
    """Give a model's expression its limits, unless it is meant to extrapolate."""
    formula = expression._formula
    is_law = getattr(model, "is_concise", False)
    if is_law or _is_very_close(formula, y_pred, rows) or _is_short_and_smooth(formula, rows.X):
        return expression
    return expression._with_limits(_limits(np.append(y_pred, formula.fallback), rows))


def stage_limits(run: Run) -> np.ndarray:
    """The limits of the best model of each generation but the last, on the search's rows."""
    rows = run.strategy.objective.rows
    engine = run.strategy.engine.unguarded
    outputs = np.full(len(rows), run.vocabulary.fallback)
    limits = np.tile(_limits(outputs, run.training), (max(0, run.generation), 1))
    stages = list(run.stages)
    for batch in in_pieces(len(stages), max(1, _BATCH_VALUES // len(rows)), untimed):
        generations, carries, trees = zip(*stages[batch], strict=True)
        updates = engine.outputs(Trees.pack(trees), rows)
        for generation, carry, update in zip(generations, carries, updates, strict=True):
            outputs = updated(outputs, carry, update)
            limits[generation:] = _limits(outputs, run.training)
    return limits


def _limits(y_pred: np.ndarray, rows: Rows) -> tuple[float, float]:
    """The target's widened range, on its side of 0, and wide enough for the predictions."""
    lowest, highest = rows.limits
    low, high = _widened(lowest, highest)
    low = max(low, 0.0 if lowest >= 0 else -sys.float_info.max)
    high = min(high, 0.0 if highest <= 0 else sys.float_info.max)
    finite = y_pred[np.isfinite(y_pred)]
    return float(finite.min(initial=low)), float(finite.max(initial=high))


def _widened(low: float, high: float) -> tuple[float, float]:
    margin = _MARGIN * (high - low)
    return low - margin, high + margin


def _is_very_close(formula: Formula, y_pred: np.ndarray, rows: Rows) -> bool:
    """And not by memorising: the formula must be shorter than what it says of the data.

    Each distinct constant can meet one row. Each further distinct row saves log(scale / RMSE) nats.
    """
    error = np.sqrt(rows.weights @ ((y_pred - rows.y) / rows.unit) ** 2)
    if not error < _VERY_CLOSE * np.ptp(rows.centred):
        return False
    # Against the variance, meeting one huge outlier would pass for a close fit.
    targets = np.unique(rows.centred)
    share = max(error / np.ptp(np.quantile(targets, [0.25, 0.75])), sys.float_info.epsilon)
    n_spare = min(len(targets), len(np.unique(y_pred))) - len(set(formula.constants()))
    return bool(share < _VERY_CLOSE and -n_spare * log(share) > _NODE_NATS * formula.size)


def _is_short_and_smooth(formula: Formula, X: np.ndarray) -> bool:
    """Near the data, no subtree may have a kink or a pole, or leave its own widened range."""
    if formula.size > PLAIN_SIZE or not _KINKS.isdisjoint(formula.codes):
        return False
    trial = _trial_rows(formula, X)
    n_seen = len(trial) // 2
    faults: list[Any] = []

    def visit(node: int, below: list[tuple[int, Any]]) -> tuple[int, Any]:
        """Return the first node of a subtree, and its values."""
        code = formula.codes[node]
        if code in (op.LABEL, op.ENTRY):
            return below[0]
        start = below[0][0] if below else node
        subtree = formula.codes[start : node + 1], formula.consts[start : node + 1]
        values = evaluate(*subtree, trial, formula.primitives, stand_ins=formula.stand_ins)
        low, high = _widened(np.fmin.reduce(values[:n_seen]), np.fmax.reduce(values[:n_seen]))
        faults.append(((values < low) | (values > high)).any())
        if code in _SINGULAR:
            distance = _SINGULAR[code](*(argument for _, argument in below))
            faults.append(not ((distance > 0).all() or (distance < 0).all()))
        return start, values

    formula.walk(visit)
    return not any(faults)


def _trial_rows(formula: Formula, X: np.ndarray) -> np.ndarray:
    """Some rows, with the extreme ones. Then the same, stretched to where new rows may lie."""
    columns = [j for j in formula.numeric_columns() if not np.isnan(X[:, j]).all()]
    extremes = [find(X[:, j]) for j in columns for find in (np.nanargmin, np.nanargmax)]
    seen = X[[*range(0, len(X), 1 + len(X) // _MAX_TRIAL_ROWS), *extremes]]
    stretched = seen.copy()
    for j in columns:
        ordered = np.sort(X[~np.isnan(X[:, j]), j])
        ends = _near_end(ordered), -_near_end(-ordered[::-1])
        stretched[:, j] = np.interp(seen[:, j], ordered[[0, -1]], ends)
    return np.vstack([seen, stretched])


def _near_end(ordered: np.ndarray) -> float:
    """How low a feature may be on a new row. If it is never negative, it can at most halve."""
    lowest = ordered[0]
    tail = ordered[min(_TAIL_ROWS, len(ordered) // 10)] - lowest
    end = lowest - max(tail, _NEAR * (ordered[-1] - lowest))
    return float(max(end, lowest / 2) if lowest >= 0 else end)
