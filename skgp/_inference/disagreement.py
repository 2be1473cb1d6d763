"""Whether a rival predicts otherwise than a formula, on its rows or somewhat beyond them."""

from collections.abc import Collection
from typing import NamedTuple, Self

import numpy as np

from .._engine.rows import Rows
from .noise.variance import VarianceFunction

_MAX_ROWS = 200
# A law should hold with each range half as long again.
_STRETCH = 1.5
# A rival predicts otherwise from this many deviations of the noise, or this share of the signal.
_OF_THE_NOISE = 1.5
_OF_THE_SIGNAL = 0.5
# A close fit leaves less than this share of the variance.
_CLOSE = 0.1


class TrialRows(NamedTuple):
    """Some training rows, which have the targets ``y``; then those stretched up; and towards 0."""

    X: np.ndarray
    y: np.ndarray
    unit: float

    @classmethod
    def of(cls, rows: Rows, labelled: Collection[int]) -> Self:
        chosen = np.random.default_rng(0).permutation(len(rows))[:_MAX_ROWS]
        X = rows.X[chosen]
        low = np.nan_to_num(np.fmin.reduce(X))
        trials = np.array([X, low + (X - low) * _STRETCH, np.where(low > 0, X / _STRETCH, X)])
        trials[:, :, list(labelled)] = X[:, list(labelled)]
        return cls(trials.reshape(-1, X.shape[1]), rows.y[chosen], rows.unit)

    def fits_closely(self, outputs: np.ndarray) -> bool:
        errors = (self.y - outputs[: len(self.y)]) / self.unit
        return bool(np.mean(errors**2) < _CLOSE * np.var(self.y / self.unit))

    def disagree(self, outputs: np.ndarray, rival: np.ndarray, variance: VarianceFunction) -> bool:
        """In the root mean square of any of the three parts."""
        n = len(self.y)
        deviations = variance.deviations(outputs)
        scale = np.sqrt(np.mean(((self.y - outputs[:n]) / self.unit / deviations[:n]) ** 2))
        signal = np.std(outputs / self.unit)
        bearable = np.minimum(_OF_THE_NOISE * scale * deviations, _OF_THE_SIGNAL * signal)
        gaps = ((rival - outputs) / self.unit / (bearable + 1e-9)) ** 2
        return not gaps.reshape(-1, n).mean(axis=1).max() <= 1
