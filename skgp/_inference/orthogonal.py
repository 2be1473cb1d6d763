"""Errors in the features: effective variances, and orthogonal distance regression.

It minimises ``sum(((y - f(x + d))/sigma)**2) + sum((d/sigma_X)**2)`` over the parameters and each
row's shift d. With the best shifts in place that is weighted least squares, of which the minimum
gives new shifts. See Britt and Luecke, "The estimation of parameters in nonlinear, implicit
models".
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from .._engine.forms import Form
from .._engine.rows import Rows
from .descent import converge
from .linearised import LinearisedFit

_MAX_ROUNDS = 100
_MAX_SHIFTS = 30
_MAX_HALVINGS = 12
# In a feature's own deviations.
_DIFFERENCE_STEP = 1e-3

# From features to the values of a formula.
Curve = Callable[[np.ndarray], np.ndarray]


def with_effective_variances(curve: Curve, rows: Rows) -> Rows:
    """Each ``sigma**2`` gains ``sum((df/dx * sigma_X)**2)``."""
    return _widened(rows, rows.X, rows.y, _effects(curve, rows.X, rows))


def shifted_rows(form: Form, rows: Rows) -> Rows:
    """The least-squares problem at the points of the curve that are nearest to the rows."""
    if rows.sigma_X is None:
        return rows
    assert rows.sigma is not None
    curve = partial(_outputs, form)

    def distances(shifts: np.ndarray) -> np.ndarray:
        errors = (rows.y - curve(rows.X + shifts * rows.sigma_X)) / rows.sigma
        return np.nan_to_num(errors**2 + (shifts**2).sum(axis=1), nan=np.inf, posinf=np.inf)

    # In deviations. Each row takes Gauss-Newton steps, which it halves while they fail.
    shifts = np.zeros(rows.X.shape)
    lengths = np.ones(len(rows))
    nearest = distances(shifts)
    for _ in range(_MAX_SHIFTS):
        X = rows.X + shifts * rows.sigma_X
        effects = _effects(curve, X, rows)
        target = rows.y + (effects * shifts).sum(axis=1)
        shares = (target - curve(X)) / (rows.sigma**2 + (effects**2).sum(axis=1))
        steps = np.nan_to_num(effects * shares[:, None] - shifts) * lengths[:, None]
        if np.abs(steps).max() < 1e-7:
            break
        reached = distances(shifts + steps)
        is_better = reached <= nearest
        shifts[is_better] += steps[is_better]
        nearest = np.minimum(nearest, reached)
        lengths = np.where(is_better, np.minimum(1.5 * lengths, 1.0), lengths / 4)
    return _widened(rows, X, target, effects)


def with_set_values(fit: LinearisedFit, X: np.ndarray) -> LinearisedFit:
    """For the tests of fit: the residuals, at the given values of each feature whose values repeat.

    The shifts follow the residuals, so among the rows of one setting they would make a pattern.
    """
    rows = fit.rows
    X = np.where([len(np.unique(column)) < len(column) for column in X.T], X, rows.X)
    moved = replace(fit, rows=Rows(X, rows.y, rows.weights, rows.sigma))
    roots = np.sqrt(rows.weights)
    residuals = moved.span.projected_out((fit.errors * roots)[:, None])[:, 0] / roots
    return replace(fit, rows=Rows(X, moved.outputs + residuals, rows.weights, rows.sigma))


def orthogonal_fit(form: Form, rows: Rows, bounds: np.ndarray | None = None) -> Form:
    """Downhill from the values that the form holds."""

    def chi_squared(form: Form) -> tuple[float, Rows]:
        shifted = shifted_rows(form, rows)
        assert rows.sigma is not None
        errors = (shifted.y - _outputs(form, shifted.X)) / shifted.sigma
        return float(rows.weights @ (errors * (rows.sigma / rows.sigma.min())) ** 2), shifted

    least, shifted = chi_squared(form)
    for _ in range(_MAX_ROUNDS):
        step = converge(form, shifted, form.values[None], bounds=bounds).values[0] - form.values
        for halving in range(_MAX_HALVINGS):
            trial = form.with_values(form.values + step / 2**halving)
            reached, nearer = chi_squared(trial)
            if reached <= least * (1 + 1e-12):
                break
        else:
            return form
        gain = least - reached
        form = trial
        least = reached
        shifted = nearer
        if not gain > 1e-11 * least:
            break
    return form


def _outputs(form: Form, X: np.ndarray) -> np.ndarray:
    return form.outputs(X, form.values[None])[0]


def _effects(curve: Curve, X: np.ndarray, rows: Rows) -> np.ndarray:
    """``df/dx * sigma_X``, by central differences; 0 where the formula ends."""
    assert rows.sigma_X is not None
    effects = np.zeros(rows.sigma_X.shape)
    for column in np.flatnonzero(rows.sigma_X.any(axis=0)):
        step = np.zeros(X.shape)
        step[:, column] = _DIFFERENCE_STEP * rows.sigma_X[:, column]
        effects[:, column] = (curve(X + step) - curve(X - step)) / (2 * _DIFFERENCE_STEP)
    return np.where(np.isfinite(effects), effects, 0.0)


def _widened(rows: Rows, X: np.ndarray, y: np.ndarray, effects: np.ndarray) -> Rows:
    assert rows.sigma is not None
    sigma = np.hypot(rows.sigma, np.hypot.reduce(effects, axis=1))
    weights = rows.weights * (rows.sigma / sigma) ** 2
    return Rows(X, y, weights, sigma, rows.counts, rows.given_weights)
