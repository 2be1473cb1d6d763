"""``inverse_predict``."""

import warnings
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..._inference.derived import Estimate
from ..._inference.inverse import InverseProblem
from ...expression._names import brief
from ...expression._table import Table
from ..inputs import data
from ..inputs.categories import warn_of_unseen
from ..inputs.columns import feature_position
from .constants import checked_coverage

# Each reading takes a few hundred rows, so only so many values of the features are solved at once.
_BATCH_VALUES = 1 << 12


class InverseMixin:
    """For the regressors that have an ``UncertaintyMixin``."""

    def inverse_predict(
        self: Any,
        y: ArrayLike,
        X: ArrayLike | None = None,
        feature: str | int | None = None,
        replicates: ArrayLike = 1,
        coverage: float = 0.95,
        *,
        sigma: ArrayLike | None = None,
    ) -> Estimate:
        """Read the curve backwards: give the value of a feature that leads to each reading.

        The error and the interval allow for the reading's own noise and for the errors of the
        constants. They take the form of the formula as given.

        Parameters
        ----------
        y : float or array-like of shape (n_readings,)
            The readings.
        X : array-like or data frame, default=None
            The other features that the formula uses, in one row or in a row for each reading.
            A column for ``feature`` may be left out, and is not read.
        feature : str or int, default=None
            The name or position of the feature to solve for. By default, the formula's only
            numeric one, or the only one that a frame ``X`` lacks.
        replicates : float or array-like of shape (n_readings,), default=1
            How many observations each reading is the mean of. With ``np.inf`` it is a level of
            the curve itself, without noise. For a proportion these are the trials, and 1 is
            taken as ``np.inf``, which gives an ED50.
        coverage : float, default=0.95
            The share of such intervals that hold the true value, between 0 and 1.
        sigma : float or array-like of shape (n_readings,), default=None
            The standard deviation of one observation, if ``fit`` got ``sigma``. By default, that
            of the training rows with similar predictions.

        Returns
        -------
        named tuple
            ``value``, ``standard_error``, ``low`` and ``high``: arrays, or numbers if ``y`` is one
            number and ``X`` has at most one row. An end that the data does not bound is infinite.

        Raises
        ------
        ValueError
            If a reading has no solution within the range of the training rows, or several.

        Examples
        --------
        >>> from skgp import FormulaRegressor
        >>> X, y = [[0], [1], [2], [3], [4]], [0.1, 2.1, 3.9, 6.2, 7.9]
        >>> model = FormulaRegressor(formula="a*x0 + b").fit(X, y)
        >>> print("{:.2f} ± {:.2f}, from {:.2f} to {:.2f}".format(*model.inverse_predict(5)))
        2.49 ± 0.08, from 2.23 to 2.75
        """
        self._covariance("inverse_predict", ValueError)
        model = self._fitted_
        coverage = checked_coverage(coverage)
        if sigma is not None and not model.noise.has_sigma:
            raise ValueError("inverse_predict takes sigma only if fit was given sigma.")
        table = None if X is None else Table(X)
        column = _solved_column(self, feature, table)
        rows = _other_features(self, table, column)
        readings = data.checked_target(self, np.atleast_1d(y), len(np.atleast_1d(y)))
        n = max(len(rows), len(readings))
        if {len(rows), len(readings)} - {1, n}:
            raise ValueError(f"y has {len(readings)} readings, but X has {len(rows)} rows.")
        rows = np.broadcast_to(rows, (n, rows.shape[1]))
        readings = np.broadcast_to(readings, n)
        counts = _checked_replicates(replicates, n)
        if model.noise.family.kind == "binomial":
            counts = np.where(counts == 1, np.inf, counts)
        deviations = data.checked_sigma(sigma, n)

        found = []
        size = max(1, _BATCH_VALUES // rows.shape[1])
        # The search for an end passes far outside the data, where the formula may overflow.
        with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
            for batch in (slice(start, start + size) for start in range(0, n, size)):
                problem = InverseProblem(
                    model,
                    self.expression_,
                    column,
                    rows[batch],
                    readings[batch],
                    counts[batch],
                    None if deviations is None else deviations[batch],
                    coverage,
                )
                found.append(problem.solved())
        fields = np.vstack(found).T
        return Estimate(*(fields[:, 0].tolist() if n == 1 and not np.ndim(y) else fields))


def _solved_column(estimator: Any, feature: str | int | None, table: Table | None) -> int:
    formula = estimator.expression_._formula
    names = formula.feature_names
    numeric = formula.numeric_columns()
    if not numeric:
        raise ValueError(
            f"The formula {estimator.expression_} has no numeric feature to solve for."
        )
    choices = brief([names[j] for j in numeric])
    if feature is not None:
        if (column := feature_position(feature, names, "feature")) not in numeric:
            raise ValueError(
                f"The formula does not use {names[column]!r} as a number. Set feature to one of "
                f"{choices}."
            )
        return column
    given = (table and table.names) or ()
    candidates = [j for j in numeric if names[j] not in given] or numeric
    if len(candidates) > 1:
        raise ValueError(f"Set feature to the one to solve for, out of {choices}.")
    return candidates[0]


def _other_features(estimator: Any, table: Table | None, column: int) -> np.ndarray:
    """As an expression takes them, with zeros in the columns that are not needed."""
    formula = estimator.expression_._formula
    names = formula.feature_names
    needed = [j for j in formula.columns() if j != column]
    places = {} if table is None else _places(table, names, formula.named, column)
    if absent := [names[j] for j in needed if j not in places]:
        raise ValueError(f"X must give the formula's other features, but lacks {brief(absent)}.")
    if table is None:
        return np.zeros((1, len(names)))
    rows = np.zeros((table.n_rows, len(names)))
    categories = {j: labels for j, labels in estimator._categories_in_.items() if j in needed}
    for j in needed:
        if j in categories:
            rows[:, j] = table.indices(places[j], dict(enumerate(categories[j])))
            warn_of_unseen(table, places[j], rows[:, j], categories[j])
            continue
        values = table.numbers(places[j])
        rows[:, j] = values
        if j in formula.columns(None) and not np.isfinite(values).all():
            raise table.error(places[j], "contains NaN or infinity")
    return rows


def _places(table: Table, names: tuple[str, ...], is_named: bool, column: int) -> dict[int, int]:
    """By feature, its column in the table."""
    if table.names and is_named:
        return {j: table.names.index(name) for j, name in enumerate(names) if name in table.names}
    if table.n_columns not in (len(names), len(names) - 1):
        raise ValueError(
            f"X has {table.n_columns} columns, but must have the {len(names)} features of fit, "
            "with or without the one to solve for."
        )
    present = [j for j in range(len(names)) if j != column or table.n_columns == len(names)]
    return {j: place for place, j in enumerate(present)}


def _checked_replicates(replicates: Any, n: int) -> np.ndarray:
    counts = np.asarray(replicates)
    if counts.dtype.kind not in "iuf" or counts.shape not in ((), (n,)) or not (counts >= 1).all():
        raise ValueError(
            f"replicates must be a number of at least 1, or one for each of the {n} readings. Got "
            f"{replicates!r:.80}."
        )
    return np.broadcast_to(counts.astype(float), n)
