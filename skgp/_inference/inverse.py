"""Inverse prediction: the value of a feature at which the formula gives a reading.

The interval holds the values whose prediction interval holds the reading. For a line that is
Fieller's. See Greenwell and Schubert Kabban, "investr: An R Package for Inverse Estimation".
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from .._engine.forms import Form
from ..expression import Expression
from .intervals import interval
from .model import FittedModel

# Solutions are sought between so many even points, and as many that crowd towards the lower end.
_N_POINTS = 200
_BISECTIONS = 64
# In standard errors: where an end of the interval is sought. Beyond them it is infinite.
_STEPS = 2.0 ** np.arange(-1, 40, 0.5)
# Of the way across a cell of the grid, so much may be left at a solution. More is a jump or a pole.
_LEFT_AT_A_SOLUTION = 1e-6


def reading_deviations(model: FittedModel, predictions: np.ndarray) -> np.ndarray:
    """The standard deviation of one new observation, or of one trial, at each prediction."""
    noise = model.noise
    if noise.family.kind == "binomial":
        dispersion = 1.0 if noise.is_scale_known else np.fmax(noise.dispersion, 1.0)
        return np.sqrt(dispersion * np.maximum(predictions * (1 - predictions), 0.0))
    deviations = model.calibration.deviations(noise, predictions)
    return deviations * np.abs(predictions) if model.calibration.log_normal else deviations


@dataclass(frozen=True, eq=False)
class InverseProblem:
    """Methods take values of the feature with a row for each reading, and answer in that shape."""

    model: FittedModel
    expression: Expression
    column: int
    # For each reading: the other features, and the observations of which it is the mean.
    X: np.ndarray
    readings: np.ndarray
    replicates: np.ndarray
    # Of one observation, if the user knows it.
    sigma: np.ndarray | None
    coverage: float

    def solved(self) -> np.ndarray:
        """A row for each reading: the value, its standard error, and the ends of its interval."""
        values = self._solutions()
        errors = self._standard_errors(values)
        low, high = (self._end(values, side * errors) for side in (-1, 1))
        return np.hstack([values, errors, low, high])

    @cached_property
    def _form(self) -> Form:
        assert self.model.form is not None
        return self.model.form.restored(self.expression, is_strict=True)

    @cached_property
    def _range(self) -> np.ndarray:
        place = self._form.formula.numeric_columns().index(self.column)
        return self.model.calibration.box[:, place]

    @cached_property
    def _quantile(self) -> float:
        assert self.model.parameters.covariance is not None
        return self.model.parameters.covariance.quantile(self.coverage)

    def _rows(self, values: np.ndarray) -> np.ndarray:
        rows = np.repeat(self.X, values.shape[1], axis=0)
        rows[:, self.column] = values.ravel()
        return rows

    def _predictions(self, values: np.ndarray) -> np.ndarray:
        """NaN outside the formula's domain."""
        rows = self._rows(values)
        (outputs,) = self._form.outputs(
            rows, self.model.parameters.values[None, : len(self._form.names)]
        )
        predictions = np.where(np.isfinite(outputs), self.expression._predict(rows), np.nan)
        return predictions.reshape(values.shape)

    def _gaps(self, values: np.ndarray) -> np.ndarray:
        return self._predictions(values) - self.readings[:, None]

    def _solutions(self) -> np.ndarray:
        low, high = self._range
        shares = np.union1d(np.linspace(0, 1, _N_POINTS), np.geomspace(1e-12, 1, _N_POINTS))
        # A little wider, so that rounding cannot lose a solution at an end.
        margin = 1e-9 * (high - low)
        points = np.unique([low - margin, *(low + shares * (high - low)), high + margin])
        gaps = self._gaps(np.tile(points, (len(self.X), 1)))
        is_above = gaps > 0
        crosses = (is_above[:, 1:] != is_above[:, :-1]) & ~np.isnan(np.diff(gaps))
        # Each reading's cells with a crossing come first.
        cells = np.argsort(~crosses, axis=1, kind="stable")[:, : crosses.sum(axis=1).max(initial=1)]
        each = np.arange(len(self.X))[:, None]
        found = _bisected(
            lambda values: (self._gaps(values) > 0) == is_above[each, cells],
            points[cells],
            points[cells + 1],
        )
        left = np.abs(self._gaps(found)) - 1e-12 * np.abs(self.readings[:, None])
        is_solution = crosses[each, cells]
        is_solution &= left <= _LEFT_AT_A_SOLUTION * np.abs(np.diff(gaps)[each, cells])
        for row in np.flatnonzero(is_solution.sum(axis=1) != 1)[:1]:
            raise self._unsolved(self.readings[row], found[row, is_solution[row]], gaps[row])
        return found[is_solution][:, None]

    def _unsolved(self, reading: float, solutions: np.ndarray, gaps: np.ndarray) -> ValueError:
        name = self.expression.feature_names[self.column]
        where = "within the data's range, {:g} to {:g},".format(*self._range)
        if len(solutions):
            return ValueError(
                f"{len(solutions)} values of {name!r} {where} give the reading {reading:g}, such "
                f"as {solutions[0]:.4g} and {solutions[1]:.4g}. To have one solution, fit only "
                "the rows on one side of the turn."
            )
        return ValueError(
            f"No value of {name!r} {where} gives the reading {reading:g}, so it has no solution. "
            f"There the formula goes from {np.fmin.reduce(gaps) + reading:.4g} to "
            f"{np.fmax.reduce(gaps) + reading:.4g}."
        )

    def _margins(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The predictions, and how far below and above them a reading may lie."""
        model = self.model
        centres = self._predictions(values)
        band = interval(model, self.expression, self._rows(values), self.coverage, "curve")
        of_curve = np.abs(band.reshape(2, *values.shape) - centres)
        if self.sigma is None:
            deviations = reading_deviations(model, centres.ravel()).reshape(values.shape)
        else:
            deviations = self.sigma[:, None]
        of_noise = self._quantile * deviations / np.sqrt(self.replicates[:, None])
        margins = np.hypot(of_curve, of_noise) * model.calibration.optimism
        if model.calibration.log_normal:
            margins = np.abs(centres * np.expm1(np.reshape([-1, 1], (2, 1, 1)) * margins / centres))
        return centres, margins[0], margins[1]

    def _standard_errors(self, values: np.ndarray) -> np.ndarray:
        """By the delta method."""
        low, high = self._range
        steps = 1e-6 * np.minimum(high - low, np.maximum(np.abs(values), 1e-3 * (high - low)))
        around = self._predictions(values + steps * [-1, 0, 1])
        slopes = np.nanmean(np.diff(around), axis=1, keepdims=True) / steps
        # A narrow band is nearly straight on any scale.
        narrow = replace(self, coverage=0.68)
        _, below, above = narrow._margins(values)
        errors = np.sqrt(below) * np.sqrt(above) / narrow._quantile / np.abs(slopes)
        return np.where(np.isnan(errors), np.inf, errors)

    def _allows(self, values: np.ndarray) -> np.ndarray:
        centres, below, above = self._margins(values)
        readings = self.readings[:, None]
        return (centres - below <= readings) & (readings <= centres + above)

    def _end(self, values: np.ndarray, errors: np.ndarray) -> np.ndarray:
        """On the side of the signed errors."""
        width = np.ptp(self._range)
        points = values + errors.clip(-width / 8, width / 8) * np.append(0, _STEPS)
        is_allowed = self._allows(points)
        is_allowed[:, 0] = True
        each = np.arange(len(values))[:, None]
        first_out = is_allowed.argmin(axis=1, keepdims=True)
        ends = _bisected(self._allows, points[each, first_out - 1], points[each, first_out])
        is_open = is_allowed.all(axis=1, keepdims=True) & (errors != 0)
        return np.where(is_open, np.copysign(np.inf, errors), ends)


def _bisected(
    holds: Callable[[np.ndarray], np.ndarray], inside: np.ndarray, outside: np.ndarray
) -> np.ndarray:
    """The last points at which it holds."""
    for _ in range(_BISECTIONS):
        middle = inside + (outside - inside) / 2
        is_inside = holds(middle)
        inside = np.where(is_inside, middle, inside)
        outside = np.where(is_inside, outside, middle)
    return inside
