"""Errors in the features: effective variances, and orthogonal distance regression.

It minimises ``sum(((y - f(x + d))/sigma)**2) + sum((d/sigma_X)**2)`` over the parameters and each
row's shift d. With the best shifts in place that is weighted least squares, of which the minimum
gives new shifts. See Britt and Luecke, "The estimation of parameters in nonlinear, implicit
models".
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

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
# On fewer rows than these, a formula takes about as long as on one.
_STACKED_ROWS = 4_096
# A found formula is rounded to a tenth of each standard error. Its fit ends at a gain in
# chi-squared that is worth a hundredth of one, or it would follow flat valleys and kinks for long.
_FOUND_GAIN = 1e-4
_FOUND_STEPS = 40

# From features to the values of a formula.
Curve = Callable[[np.ndarray], np.ndarray]


def with_effective_variances(curve: Curve, rows: Rows) -> Rows:
    """Each ``sigma**2`` gains ``sum((df/dx * sigma_X)**2)``."""
    assert rows.sigma_X is not None
    return _widened(rows, rows.X, rows.y, _effects(curve, rows.X, rows.sigma_X))


def shifted_rows(form: Form, rows: Rows) -> Rows:
    """The least-squares problem at the points of the curve that are nearest to the rows."""
    if (sigma_X := rows.sigma_X) is None:
        return rows
    sigma = rows.sigma
    assert sigma is not None
    curve = partial(_outputs, form)

    def distances(at: np.ndarray, shifts: np.ndarray) -> np.ndarray:
        errors = (rows.y[at] - curve(rows.X[at] + shifts * sigma_X[at])) / sigma[at]
        return np.nan_to_num(errors**2 + (shifts**2).sum(axis=1), nan=np.inf, posinf=np.inf)

    # In deviations. Each row takes Gauss-Newton steps, which it shortens while they fail.
    shifts, X, effects = np.zeros((3, *rows.X.shape))
    target = np.empty(len(rows))
    lengths = np.ones(len(rows))
    at = np.arange(len(rows))
    nearest = distances(at, shifts)
    for _ in range(_MAX_SHIFTS):
        X[at] = rows.X[at] + shifts[at] * sigma_X[at]
        effects[at] = _effects(curve, X[at], sigma_X[at], max(1, _STACKED_ROWS // len(at)))
        target[at] = rows.y[at] + (effects[at] * shifts[at]).sum(axis=1)
        shares = (target[at] - curve(X[at])) / (sigma[at] ** 2 + (effects[at] ** 2).sum(axis=1))
        steps = np.nan_to_num(effects[at] * shares[:, None] - shifts[at]) * lengths[at, None]
        is_moving = np.abs(steps).max(axis=1) >= 1e-7
        if not is_moving.any():
            break
        at = at[is_moving]
        moved = shifts[at] + steps[is_moving]
        reached = distances(at, moved)
        is_better = reached <= nearest[at]
        shifts[at[is_better]] = moved[is_better]
        nearest[at] = np.minimum(nearest[at], reached)
        lengths[at] = np.where(is_better, np.minimum(1.5 * lengths[at], 1.0), lengths[at] / 4)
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


def orthogonal_fit(
    form: Form, rows: Rows, bounds: np.ndarray | None = None, *, is_given: bool = False
) -> Form:
    """Downhill from the values that the form holds."""
    tolerance = 1e-11 if is_given else max(_FOUND_GAIN / len(rows), 1e-11)
    settings: dict[str, Any] = {} if is_given else {"n_steps": _FOUND_STEPS}

    def chi_squared(form: Form) -> tuple[float, Rows]:
        shifted = shifted_rows(form, rows)
        assert rows.sigma is not None
        errors = (shifted.y - _outputs(form, shifted.X)) / shifted.sigma
        return float(rows.weights @ (errors * (rows.sigma / rows.sigma.min())) ** 2), shifted

    least, shifted = chi_squared(form)
    for _ in range(_MAX_ROUNDS):
        fit = converge(form, shifted, form.values[None], bounds=bounds, **settings)
        step = fit.values[0] - form.values
        for halving in range(_MAX_HALVINGS):
            trial = form.with_values(form.values + step / 2**halving)
            reached, nearer = chi_squared(trial)
            if reached <= least * (1 + 1e-12):
                break
            if not is_given and reached <= least * (1 + tolerance):
                return form
        else:
            return form
        gain = least - reached
        form = trial
        least = reached
        shifted = nearer
        if not gain > tolerance * least:
            break
    return form


def _outputs(form: Form, X: np.ndarray) -> np.ndarray:
    return form.outputs(X, form.values[None])[0]


def _effects(curve: Curve, X: np.ndarray, sigma_X: np.ndarray, n_stacked: int = 1) -> np.ndarray:
    """``df/dx * sigma_X``, by central differences; 0 where the formula ends.

    The curve gets so many copies of the rows at once, each with another feature moved.
    """
    effects = np.zeros(sigma_X.shape)
    uncertain = np.flatnonzero(sigma_X.any(axis=0))
    for first in range(0, len(uncertain), n_stacked):
        columns = uncertain[first : first + n_stacked]
        steps = np.zeros((len(columns), *X.shape))
        steps[np.arange(len(columns)), :, columns] = _DIFFERENCE_STEP * sigma_X.T[columns]
        up, down = (curve(moved.reshape(-1, X.shape[1])) for moved in (X + steps, X - steps))
        effects[:, columns] = (up - down).reshape(-1, len(X)).T / (2 * _DIFFERENCE_STEP)
    return np.where(np.isfinite(effects), effects, 0.0)


def _widened(rows: Rows, X: np.ndarray, y: np.ndarray, effects: np.ndarray) -> Rows:
    assert rows.sigma is not None
    sigma = np.hypot(rows.sigma, np.hypot.reduce(effects, axis=1))
    weights = rows.weights * (rows.sigma / sigma) ** 2
    return Rows(X, y, weights, sigma, rows.counts, rows.given_weights)
