"""A smooth curve through noisy values: a P-spline, whose penalty is chosen by REML.

See Eilers and Marx, Flexible Smoothing with B-splines and Penalties.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.interpolate import BSpline
from scipy.linalg import cho_solve_banded, cholesky_banded
from scipy.ndimage import uniform_filter1d

DEGREE = 5
_MAX_SPANS = 20_000
_PENALTIES = 10.0 ** np.arange(-7, 9.1, 0.5)
# The penalty of a close curve, which passes all but through the values.
_CLOSE = 1e-4


class Smooth(NamedTuple):
    values: np.ndarray
    derivatives: np.ndarray
    variance: float  # of a value of precision 1 about the curve
    width: float  # the number of neighbouring values that the curve averages, roughly
    roughness: np.ndarray  # the size of its highest derivative


def smoothed(
    times: np.ndarray, y: np.ndarray, precisions: np.ndarray, at: np.ndarray, is_close: bool = False
) -> Smooth:
    """The times are distinct and in order. Beyond them the curve is level."""
    n = len(times)
    if n < 5:
        derivatives = np.interp(at, times, np.gradient(y, times)) if n > 1 else 0 * at
        return Smooth(np.interp(at, times, y), derivatives, 0.0, 1.0, 0 * at)
    knots = _knots(times)
    order = 3 if n > 7 else 2
    centre = y.mean()
    unit = precisions.mean()
    y = y - centre
    weights = precisions / unit
    basis = BSpline.design_matrix(times, knots, DEGREE)
    differences = sparse.identity(basis.shape[1], format="csr")
    for _ in range(order):
        differences = differences[1:] - differences[:-1]
    fit = lower_bands(basis.T @ sparse.diags(weights) @ basis, DEGREE)
    roughness = lower_bands(differences.T @ differences, DEGREE)
    right = basis.T @ (weights * y)
    options: list[tuple[float, float, float, np.ndarray]] = []
    for penalty in [_CLOSE] if is_close else _PENALTIES:
        factor = cholesky_banded(fit + penalty * roughness, lower=True, check_finite=False)
        found = cho_solve_banded((factor, True), right, check_finite=False)
        residuals = np.sqrt(weights) * (y - basis @ found)
        if options and _hold_a_wave(residuals):
            continue
        squares = residuals @ residuals + penalty * (np.diff(found, order) ** 2).sum()
        volume = 2 * np.log(factor[0]).sum() - differences.shape[0] * np.log(penalty)
        options.append(((n - order) * np.log(squares + 1e-300) + volume, penalty, squares, found))
    _, penalty, squares, found = min(options, key=lambda option: option[0])
    curve = BSpline(knots, found, DEGREE)
    at = np.clip(at, times[0], times[-1])
    per_span = n / min(n, _MAX_SPANS)
    width = per_span * (penalty / per_span) ** (0.5 / order)
    variance = unit * squares / (n - order)
    return Smooth(centre + curve(at), curve(at, 1), variance, width, np.abs(curve(at, DEGREE)))


def lower_bands(matrix: sparse.spmatrix, n_below: int) -> np.ndarray:
    """A symmetric banded matrix as LAPACK stores it."""
    bands = np.zeros((n_below + 1, matrix.shape[0]))
    for below in range(min(n_below + 1, matrix.shape[0])):
        bands[below, : matrix.shape[0] - below] = matrix.diagonal(-below)
    return bands


def _hold_a_wave(residuals: np.ndarray) -> bool:
    """REML takes a wave of few values a period for noise, but its autocorrelation shows it."""
    limit = max(0.5, 3 / np.sqrt(len(residuals))) * (residuals @ residuals)
    return bool(residuals[1:] @ residuals[:-1] > limit or residuals[2:] @ residuals[:-2] < -limit)


def _knots(times: np.ndarray) -> np.ndarray:
    """They follow the smoothed density of the times."""
    places = np.linspace(0, len(times) - 1, min(len(times), _MAX_SPANS))
    gaps = np.diff(np.interp(places, np.arange(len(times)), times))
    gaps = uniform_filter1d(gaps, max(1, len(gaps) // 6), mode="nearest")
    gaps = np.pad(gaps * np.ptp(times) / gaps.sum(), DEGREE, mode="edge")
    knots = times[0] + np.append(0, np.cumsum(gaps)) - gaps[:DEGREE].sum()
    knots[[DEGREE, -DEGREE - 1]] = times[[0, -1]]
    return knots
