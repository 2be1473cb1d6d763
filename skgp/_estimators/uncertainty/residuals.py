"""Gross outliers among the residuals."""

import numpy as np
from scipy import special

# An outlier is gross past this many deviations, if chance would also give one this seldom.
_GROSS = 5.0
_FALSE_ALARMS = 1e-3


def gross_outliers(scores: np.ndarray, freedom: int, floor: float) -> tuple[np.ndarray, np.ndarray]:
    """Positions, the worst first, and how many deviations of the other rows they are off.

    Each is judged against the rows that fit better, so that outliers cannot hide each other. See
    Rosner, "Percentage points for a generalized ESD many-outlier procedure".
    """
    order = np.argsort(-np.abs(scores))
    sizes = np.abs(scores[order])
    n_tried = max(0, min(len(scores) // 10 + 1, freedom - 2, 1_000))
    left = freedom - 1 - np.arange(n_tried)
    beyond = np.cumsum(sizes[::-1] ** 2)[::-1][1 : n_tried + 1] * freedom / len(scores)
    deviations = np.maximum(np.sqrt(beyond / left), floor)
    limits = np.maximum(_GROSS, -special.stdtrit(left, _FALSE_ALARMS / 2 / len(scores)))
    count = np.flatnonzero(sizes[:n_tried] > limits * deviations).max(initial=-1) + 1
    return order[:count], sizes[:count] / (deviations[count - 1] if count else 1.0)
