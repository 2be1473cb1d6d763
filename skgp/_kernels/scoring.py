"""From a tree's sums over the rows to its scores."""

from typing import NamedTuple

import numpy as np

from .interpreter import FIRST_MOMENT, LOSS_SUM, MIXED_MOMENT, SECOND_MOMENT, SHIFT
from .jit import kernel

# The columns of a table of scores.
LOSS, FITNESS, INTERCEPT, SLOPE, VARIANCE, GBC = range(6)
N_SCORES = 6
# Outputs that vary by less than this share of their mean are a constant plus rounding.
_FLAT = 1e-11
# Below this share of unexplained variance, the moments give too few digits of the loss.
_NEARLY_EXACT = 1e-6


class Scaling(NamedTuple):
    """How outputs become predictions, and what is known of the target."""

    is_scaled: bool
    # Whether the loss is that of least squares, with nothing clipped.
    is_by_moments: bool
    mean: float
    unit: float
    # In the rows' unit.
    variance: float


@kernel
def fit_lines(
    sums: np.ndarray,
    scaling: Scaling,
    scores: np.ndarray,
    lines: np.ndarray,
    varies: np.ndarray,
    pending: np.ndarray,
) -> int:
    """Give each tree its line, and as its loss the sum over rows that ``run`` gives under it.

    Where only another run can tell that sum, the tree is ``pending``. Returns how many are.
    """
    n_pending = 0
    unit = scaling.unit
    for i in range(len(sums)):
        first = sums[i, FIRST_MOMENT]
        covariance = sums[i, MIXED_MOMENT]
        mean = sums[i, SHIFT] + first
        variance = sums[i, SECOND_MOMENT] - first * first
        varies[i] = variance > (_FLAT * mean) * (_FLAT * mean)
        intercept = 0.0
        slope = 1.0
        loss = sums[i, LOSS_SUM]
        is_pending = False
        if scaling.is_scaled:
            slope = covariance / variance if varies[i] else 0.0
            loss = scaling.variance - slope * covariance + 0.0 * variance
            slope *= unit
            intercept = scaling.mean - (slope * mean if varies[i] else 0.0)
            is_pending = not scaling.is_by_moments or loss < _NEARLY_EXACT * scaling.variance
        scores[i, LOSS] = loss
        scores[i, INTERCEPT] = intercept
        scores[i, SLOPE] = slope
        scores[i, VARIANCE] = variance / unit / unit - 2.0 * covariance / unit + scaling.variance
        scores[i, GBC] = 0.0
        lines[i, 0] = intercept / unit
        lines[i, 1] = slope / unit
        pending[i] = is_pending
        n_pending += is_pending
    return n_pending
