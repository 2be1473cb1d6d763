"""Weighted residuals, and what a fit leaves of the variances of its rows."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from .jacobian import ColumnSpace

# A row's variance is its weight to minus one of these: as for a precision, as for a sampling
# weight, or in between. Leaving the first costs as much deviance as a parameter does under AIC.
_WEIGHT_POWERS = np.array([1.0, 0.5, 0.0])
_PENALTIES = np.array([0.0, 2.0, 2.0])


class Residuals(NamedTuple):
    """Weighted as in the fit, and of a size near 1."""

    values: np.ndarray
    span: ColumnSpace
    # What a shift of the outputs is multiplied by, and the variances of ``values``, by row.
    roots: np.ndarray
    variances: np.ndarray
    # How many equal rows each stands for, and how much it weighs among its replicates.
    repeats: np.ndarray
    precisions: np.ndarray
    df: float

    @property
    def standardised(self) -> np.ndarray:
        return self.values / np.sqrt(self.variances)


class NoiseCovariance(NamedTuple):
    """The covariance of the standardised residuals, as an operator on columns."""

    times: Callable[[np.ndarray], np.ndarray]
    # That of one row, and the degrees of freedom that the estimate has: overall, and by parameter.
    variance: float
    df: float
    parameter_df: np.ndarray | None = None


def residual_variances(span: ColumnSpace, variances: np.ndarray) -> np.ndarray:
    """The diagonal of ``(I - H) V (I - H)``, for the hat matrix H and independent errors."""
    shared, local = np.split(span.basis, [span.n_shared], axis=1)
    of_curve = np.einsum("ij,ij->i", shared @ (shared.T * variances @ shared), shared)
    if span.n_local:
        by_block = span.block_sums(local**2 * variances[:, None])
        of_curve += (local**2 * by_block[span.row_blocks]).sum(axis=1)
    return np.maximum(variances * (1 - 2 * span.leverages) + of_curve, 1e-8 * variances)


def weight_power(span: ColumnSpace, values: np.ndarray, weights: np.ndarray) -> float:
    """The power of its weight by which a row's variance falls, as the residuals show it."""
    is_free = span.leverages < 1 - 1e-6
    if not (np.ptp(weights) and values[is_free].any()):
        return 1.0
    left = np.array([residual_variances(span, weights ** (1 - p)) for p in _WEIGHT_POWERS])
    left = left[:, is_free]
    squares = (values[is_free] / np.abs(values).max()) ** 2
    deviances = np.log(left).sum(axis=1) + len(squares) * np.log((squares / left).mean(axis=1))
    return float(_WEIGHT_POWERS[(deviances + _PENALTIES).argmin()])
