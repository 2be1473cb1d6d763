"""Sections through a fitted formula: which features to draw it along, and its values there."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from skgp._estimators.inputs.columns import feature_position
from skgp._inference.noise.replicates import replicate_groups
from skgp.expression._table import Table

# The points of a lone curve, and the fewest of each among many or along a side of a surface.
_CURVE_POINTS = 500
_FEWEST_POINTS = 30
# A numeric feature with at most so many values gets a curve for each, without being asked.
_MAX_LEVELS = 10


@dataclass(frozen=True, eq=False)
class Sections:
    """``rows`` has the table as the estimator's expression takes it."""

    estimator: Any
    table: Table
    rows: np.ndarray

    @property
    def names(self) -> tuple[str, ...]:
        return self.estimator.expression_.feature_names

    def chosen(self, x: Any, by: Any) -> tuple[list[int], list[int]]:
        """The features along the axes, if any; and the columns whose values each get a curve."""
        groupers = list(self._categories)
        if by is not None:
            column = feature_position(by, self.names, "by")
            groupers = [column, *(j for j in groupers if j != column)]
        if x is not None:
            return self._given_axes(x, groupers), groupers
        varying = self._varying(groupers) or [j for j in self._numeric if j not in groupers]
        if len(varying) == 2 and by is None:
            counts = {j: len(np.unique(self.rows[:, j])) for j in varying}
            levels, other = sorted(varying, key=counts.__getitem__)
            if counts[levels] <= min(_MAX_LEVELS, len(self.rows) / 3):
                varying = [other]
                groupers = [levels, *groupers]
        is_drawable = len(varying) == 1 and np.isfinite(self.rows[:, varying]).all()
        return (varying, groupers) if is_drawable else ([], groupers[: by is not None])

    def labels(self, groupers: list[int]) -> np.ndarray | None:
        """Of each row: the numbers of one numeric column, or else text."""
        if not groupers:
            return None
        if len(groupers) == 1 and groupers[0] not in self.estimator._categories_in_:
            values = self.rows[:, groupers[0]]
            if np.isfinite(values).all():
                return values
        by_column = []
        for column in groupers:
            labels = self.table.labels(column)
            texts = np.array([*map(label_text, labels), "(missing)"])
            indices = self.table.indices(column, dict(enumerate(labels)))
            by_column.append(texts[np.nan_to_num(indices, nan=-1).astype(np.intp)])
        return np.array([", ".join(cells) for cells in zip(*by_column, strict=True)])

    def held(self, axes: list[int], groups: np.ndarray) -> np.ndarray:
        """The rows, with all but the ``axes`` at a typical value of their group."""
        held = self.rows.copy()
        for members in members_of(groups):
            for j in {*self._numeric, *self._categories} - {*axes}:
                values, counts = np.unique(self.rows[members, j], return_counts=True)
                median = counts.cumsum().searchsorted(len(members) / 2)
                held[members, j] = values[counts.argmax() if j in self._categories else median]
        return held

    def predictions(self, rows: np.ndarray) -> np.ndarray:
        return self.estimator.expression_._predict(rows)

    def surface(self, held: np.ndarray, axes: list[int]) -> tuple[np.ndarray, ...]:
        """Points along each of two features, and the predictions with a row for each second."""
        sides = [_points(held[:, j], _FEWEST_POINTS) for j in axes]
        mesh = np.stack(np.meshgrid(*sides), axis=-1)
        grid = np.tile(held[0], (mesh.size // 2, 1))
        grid[:, axes] = mesh.reshape(-1, 2)
        return *sides, self.predictions(grid).reshape(mesh.shape[:2])

    @cached_property
    def _numeric(self) -> list[int]:
        formula = self.estimator.expression_._formula
        if self.rows.shape[1] == 1 and not formula.categories:
            return [0]
        return [j for j in formula.columns() if j not in self._categories]

    @cached_property
    def _categories(self) -> list[int]:
        formula = self.estimator.expression_._formula
        numeric = formula.numeric_columns()
        return [j for j in formula.columns() if j not in numeric and j in formula.categories]

    def _varying(self, groupers: list[int]) -> list[int]:
        """The numeric features that differ among the rows of some curve."""
        labels = self.labels(groupers)
        groups = groups_of(labels, len(self.rows))
        n_groups = groups.max() + 1
        pairs = {j: np.column_stack([groups, self.rows[:, j]]) for j in self._numeric}
        return [j for j, pair in pairs.items() if replicate_groups(pair).max() >= n_groups]

    def _given_axes(self, x: Any, groupers: list[int]) -> list[int]:
        wanted = x if isinstance(x, list | tuple) else [x]
        axes = [feature_position(feature, self.names, "x") for feature in wanted]
        if len(axes) not in (1, 2) or len(set(axes)) < len(axes):
            raise ValueError(f"x must be one feature, or a pair for contours. Got {x!r:.80}.")
        for j in axes:
            if j in groupers or j in self.estimator._categories_in_:
                raise ValueError(
                    f"x must be a numeric feature other than by, not {self.names[j]!r}."
                )
            if not np.isfinite(self.rows[:, j]).all():
                raise ValueError(f"{self.names[j]!r} has gaps, which have no place on an axis.")
        return axes


def groups_of(labels: np.ndarray | None, n_rows: int) -> np.ndarray:
    return (
        np.zeros(n_rows, np.intp) if labels is None else np.unique(labels, return_inverse=True)[1]
    )


def members_of(groups: np.ndarray) -> Sequence[np.ndarray]:
    return np.split(np.argsort(groups, kind="stable"), np.cumsum(np.bincount(groups))[:-1])


def label_text(label: Any) -> str:
    return f"{label:.10g}" if isinstance(label, float) else str(label)


def grid_along(held: np.ndarray, column: int, groups: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Rows along the range that each group covers, and for each a row of its group."""
    n_points = max(_FEWEST_POINTS, _CURVE_POINTS // (groups.max() + 1))
    by_group = members_of(groups)
    places = [_points(held[members, column], n_points) for members in by_group]
    sources = np.repeat([members[0] for members in by_group], list(map(len, places)))
    grid = held[sources]
    grid[:, column] = np.concatenate(places)
    return grid, sources


def _points(values: np.ndarray, n: int) -> np.ndarray:
    """Even steps between the distinct values too, so that a logarithmic axis is smooth."""
    steps = np.linspace(0, 1, n)
    return np.union1d(np.quantile(np.unique(values), steps), values.min() + steps * np.ptp(values))
