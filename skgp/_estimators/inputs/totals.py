"""A row of totals, as a spreadsheet has at its foot."""

import warnings

import numpy as np

from ...expression._categories import UNSEEN

# A total is at least so many times any of its parts. The last of a doubling series is only twice.
_LEAST_RATIO = 4.0
# It may have been rounded, and so may its parts.
_TOLERANCE = 1e-4


def without_totals(X: np.ndarray, y: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The weights, with 0 for a row whose target is the sum of all the others.

    A feature must bear that out: by being such a sum too, a gap, or a label that no other row has.
    """
    sizes = np.abs(y)
    row = int(sizes.argmax())
    is_far = np.count_nonzero(sizes > sizes[row] / _LEAST_RATIO) == 1
    if not (is_far and weights[row] and _is_total(y, row)):
        return weights
    is_unlike = np.isnan(X[row]) | (X[row] == UNSEEN)
    if not (is_unlike | _is_total(X, row)).any():
        return weights
    warnings.warn(
        f"Row {row}, counted from 0, looks like a row of totals: its target, {y[row]:g}, is the "
        "sum of all the others. It is left out of the fit. Drop it from the table.",
        stacklevel=2,
    )
    return np.where(np.arange(len(y)) == row, 0.0, weights)


def _is_total(values: np.ndarray, row: int) -> np.ndarray:
    with np.errstate(all="ignore"):
        return np.abs(np.nansum(values / values[row], axis=0) - 2) < _TOLERANCE
