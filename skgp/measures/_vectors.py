"""Comparisons of two output or error vectors."""

import warnings

import numpy as np
from numpy.typing import ArrayLike
from sklearn.exceptions import UndefinedMetricWarning

from skgp.measures._validation import Floats, check_vectors


def canberra(a: ArrayLike, b: ArrayLike) -> float:
    """Mean of ``|a - b| / (|a| + |b|)``, with 0/0 as 0.

    Parameters
    ----------
    a, b : array-like of shape (n_samples,)
        The vectors to compare.

    Returns
    -------
    float
        Between 0 and 1.

    Examples
    --------
    >>> from skgp.measures import canberra
    >>> canberra([0, 1, 3, -2], [0, 1, 1, 2])
    0.375
    """
    return float(np.mean(canberra_terms(*check_vectors(a=a, b=b))))


def canberra_terms(first: Floats, second: Floats) -> Floats:
    # Each term is brought to unit scale, where its sums cannot overflow.
    _, exponent = np.frexp(np.maximum(np.abs(first), np.abs(second)))
    first = np.ldexp(first, -exponent)
    second = np.ldexp(second, -exponent)
    total = np.abs(first) + np.abs(second)
    return np.abs(first - second) / np.where(total > 0, total, 1.0)


def alignment(error_a: ArrayLike, error_b: ArrayLike) -> float:
    """Absolute cosine of the angle between two error vectors.

    Parameters
    ----------
    error_a, error_b : array-like of shape (n_samples,)
        Each model's outputs less the target.

    Returns
    -------
    float
        1 if one vector is a multiple of the other, and 0 if they are orthogonal. NaN, with
        a warning, if either is all zeros.

    Examples
    --------
    >>> from skgp.measures import alignment
    >>> round(alignment([1, 0], [-1, 1]), 4)
    0.7071
    """
    first, second = check_vectors(error_a=error_a, error_b=error_b)
    if not (first.any() and second.any()):
        warnings.warn(
            "The alignment is undefined, because an error vector is all zeros.",
            UndefinedMetricWarning,
            stacklevel=2,
        )
        return float("nan")
    first = first / np.abs(first).max()
    second = second / np.abs(second).max()
    return min(1.0, float(abs(first @ second) / np.sqrt((first @ first) * (second @ second))))
