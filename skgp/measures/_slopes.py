"""Multi-slope complexity."""

import numpy as np
from numpy.typing import ArrayLike

from skgp.measures._validation import Floats, check_rows

_TIE = 1e-12  # as a share of the column's range


def multi_slope_complexity(X: ArrayLike, y_pred: ArrayLike) -> float:
    """Total change of slope of the outputs along a feature, averaged over the features.

    The rows are sorted by each feature in turn, and the absolute differences of successive
    slopes are summed. Outputs are averaged over tied values, and a feature with fewer than
    three distinct values counts as 0.

    Parameters
    ----------
    X : array-like of shape (n_samples, n_features)
        The rows.
    y_pred : array-like of shape (n_samples,)
        The model's outputs on them.

    Returns
    -------
    float
        In units of the output per unit of the features.

    Examples
    --------
    >>> from skgp.measures import multi_slope_complexity
    >>> multi_slope_complexity([[-1], [0], [1]], [1, 0, 1])
    2.0
    """
    rows, outputs = check_rows(X, y_pred=y_pred)
    return SlopeOrder(rows).complexity(outputs)


class SlopeOrder:
    """The columns of X, sorted once and laid end to end, with ties merged into points."""

    def __init__(self, X: Floats) -> None:
        n_rows, self._n_features = X.shape
        order = np.argsort(X.T, axis=1)
        values = np.take_along_axis(X.T, order, axis=1)
        tolerance = _TIE * values[:, -1:] - _TIE * values[:, :1]
        opens_point = np.ones(values.shape, dtype=bool)
        opens_point[:, 1:] = np.diff(values, axis=1) > tolerance

        self._order = order.ravel()
        self._starts = np.flatnonzero(opens_point)
        self._counts = np.diff(self._starts, append=values.size)
        feature = self._starts // n_rows
        self._steps = np.diff(values.ravel()[self._starts])
        self._within_feature = feature[2:] == feature[:-2]

    def complexity(self, y_pred: Floats) -> float:
        with np.errstate(all="ignore"):
            # Without its offset, a constant output averages to exactly 0 over any tie.
            heights = (y_pred - y_pred.min()).take(self._order)
            if len(self._starts) < len(heights):
                heights = np.add.reduceat(heights, self._starts) / self._counts
            bends = np.abs(np.diff(np.diff(heights) / self._steps))
            return float(bends.sum(where=self._within_feature) / self._n_features)
