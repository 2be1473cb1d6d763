"""Readings of the thesis that the estimators have no parameter for. They use private names."""

import numpy as np
from sklearn.preprocessing import minmax_scale

from skgp import DynOpEqRegressor, StandardGPRegressor
from skgp._engine.rows import Rows
from skgp._search.gp.dynopeq import DynOpEq
from skgp.callbacks import GBC, GBLA


class ScaledGraphRegressor(StandardGPRegressor):
    """Rows are close by their features scaled to [0, 1]. The programs still see the raw ones."""

    def _neighbourhood(self, rows, weighs):
        return super()._neighbourhood(Rows(minmax_scale(rows.X), rows.y, rows.weights), weighs)


class _ByTargetRange:
    def _takes_own_range(self, estimator):
        return False


class TargetGBC(_ByTargetRange, GBC):
    name = "gbc, target's range"


class TargetGBLA(_ByTargetRange, GBLA):
    name = "gbla, target's range"


class _InverseWeights(DynOpEq):
    def open_bins(self):
        bins, fitness = self.bins_of(self.population), self.population.fitness
        counts = np.bincount(bins)
        weights = np.where(counts > 0, counts / np.bincount(bins, fitness), 0)
        return np.maximum(1, self.population_size * weights / weights.sum() + 0.5).astype(np.int64)


class InverseWeightsRegressor(DynOpEqRegressor):
    """A bin's capacity is in proportion to 1 / its mean loss."""

    def _strategy(self, split, **common):
        return _InverseWeights(
            bin_width=self.bin_width,
            max_attempts=self.max_attempts,
            max_openings=np.inf,
            **self._settings(split, **common),
        )
