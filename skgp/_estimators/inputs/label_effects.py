"""The effects of labels in a quick additive fit, by backfitting.

So a label is not credited with what other features explain. The fit has only as many features as
a formula has room for, since the labels must stand in for the rest.
"""

from collections.abc import Mapping, Sized
from typing import NamedTuple

import numpy as np

from ..._engine.rows import Rows
from ..._losses import Loss
from ..._search.sums.labels.pooling import Pooled, pooled

# Its bins for a number; its passes, of which the first add features; and the rows of doubt in an
# effect.
_BINS = 8
_PASSES = 5
_ADDING_PASSES = 3
_PRIOR_ROWS = 3.0
# Level 0 is a gap, and level 1 any rare label.
_FIRST_LABEL = 2


class Effects(NamedTuple):
    """Of each label that has enough rows: its index, its effect, and one over that's variance."""

    labels: np.ndarray
    values: np.ndarray
    precisions: np.ndarray
    # Of all the labels.
    counts: np.ndarray
    offsets: Pooled


class AdditiveFit:
    """``least`` is the rows that a label needs for an effect of its own."""

    def __init__(self, X: np.ndarray, categories: Mapping[int, Sized], least: int) -> None:
        self.X = X
        self.categories = categories
        self.levels = [_levels(x, j in categories, least) for j, x in enumerate(X.T)]

    def effects(self, rows: Rows, loss: Loss, n_features: int) -> dict[int, Effects]:
        y = rows.y
        sums = loss.link.to_sum(np.full(len(y), loss.best_constant(y, rows.weights)))
        parts: dict[int, np.ndarray] = {}
        for number in range(1, _PASSES + 1):
            weights, target = loss.working(y, sums, rows.weights)
            weights = weights / weights.mean()
            residuals = (target - sums) / rows.unit
            for j in parts:
                residuals += parts[j]
                parts[j] = self._smoothed(j, weights, residuals)
                residuals -= parts[j]
            if number <= _ADDING_PASSES:
                self._add(parts, weights, residuals, n_features * number // _ADDING_PASSES)
            # Under a link, a whole step from a constant can overshoot.
            steps = sums + np.outer([1, 0.5, 0.2], target - residuals * rows.unit - sums)
            sums = steps[loss.of_each(y, loss.link.to_prediction(steps), rows.weights).argmin()]
        return {
            j: self._effects_of(j, weights, residuals + parts.get(j, 0.0), rows.unit)
            for j in self.categories
        }

    def _add(
        self, parts: dict[int, np.ndarray], weights: np.ndarray, residuals: np.ndarray, most: int
    ) -> None:
        """Those that gain most, unless one that came before has taken half of that gain."""
        noise = np.mean(weights * residuals**2)

        def gain(j: int) -> float:
            totals = np.bincount(self.levels[j], weights) + _PRIOR_ROWS
            pulls = np.bincount(self.levels[j], weights * residuals)
            return float(np.sum(pulls**2 / totals - 2 * noise * (1 - _PRIOR_ROWS / totals)))

        gains = {j: gain(j) for j in range(len(self.levels)) if j not in parts}
        for j in sorted(gains, key=lambda j: -gains[j]):
            if len(parts) < most and gains[j] > 0 and gain(j) > gains[j] / 2:
                parts[j] = self._smoothed(j, weights, residuals)
                residuals -= parts[j]

    def _smoothed(self, j: int, weights: np.ndarray, residuals: np.ndarray) -> np.ndarray:
        """A mean for each level; for a number, beside a straight line."""
        line = np.zeros(len(weights))
        if j not in self.categories:
            x = self.X[:, j] - np.nanmean(self.X[:, j])
            x = np.nan_to_num(x / np.nanmax(np.abs(x)))
            line = np.nan_to_num(x * ((weights * x) @ residuals) / (weights @ x**2))
        level = self.levels[j]
        totals = np.bincount(level, weights) + _PRIOR_ROWS
        return line + (np.bincount(level, weights * (residuals - line)) / totals)[level]

    def _effects_of(self, j: int, weights: np.ndarray, partial: np.ndarray, unit: float) -> Effects:
        level = self.levels[j]
        totals = np.bincount(level, weights)
        means = np.bincount(level, weights * partial) / (totals + _PRIOR_ROWS)
        noise = np.mean(weights * (partial - means[level]) ** 2) or 1.0
        labels = np.flatnonzero(totals[_FIRST_LABEL:])
        places = labels + _FIRST_LABEL
        indices = np.nan_to_num(self.X[:, j], nan=-1.0).astype(np.intp)
        centred = partial - np.average(partial, weights=weights)
        offsets = pooled(indices, len(self.categories[j]), weights, centred)
        offsets = offsets._replace(effects=offsets.effects * unit)
        counts = np.bincount(level)[_FIRST_LABEL:]
        return Effects(labels, means[places], totals[places] / noise, counts, offsets)


def _levels(values: np.ndarray, is_category: bool, least: int) -> np.ndarray:
    gaps = np.isnan(values)
    if is_category:
        levels = np.where(gaps, 0, values + _FIRST_LABEL).astype(np.intp)
        return np.where((np.bincount(levels)[levels] < least) & ~gaps, 1, levels)
    edges = np.quantile(values[~gaps], np.arange(1, _BINS) / _BINS) if not gaps.all() else []
    return np.where(gaps, 0, 1 + np.searchsorted(edges, values))
