"""Measures of a whole run, from curves with one value for each generation."""

import math
import warnings
from numbers import Integral

import numpy as np
from numpy.typing import ArrayLike
from sklearn.exceptions import UndefinedMetricWarning

from skgp.measures._validation import Floats, check_vectors


def bloat(mean_size: ArrayLike, mean_loss: ArrayLike) -> Floats:
    """Relative growth of the mean size over relative fall of the mean loss.

    Both changes are taken since generation 0.

    Parameters
    ----------
    mean_size : array-like of shape (n_generations,)
        The population's mean size, generation 0 first.
    mean_loss : array-like of shape (n_generations,)
        The population's mean loss.

    Returns
    -------
    ndarray of shape (n_generations,)
        0 at generation 0. NaN where the loss has not moved or is not finite, and
        after generation 0 if the first loss is 0.

    Examples
    --------
    >>> from skgp.measures import bloat
    >>> bloat([10, 15, 30], [8, 4, 2]).round(3).tolist()
    [0.0, 1.0, 2.667]
    """
    size, loss = check_vectors(finite=False, mean_size=mean_size, mean_loss=mean_loss)
    if not np.all(np.isfinite(size) & (size > 0)):
        raise ValueError("mean_size must hold positive, finite numbers.")
    values = bloat_between(size[0], size, loss[0], loss)
    values[0] = 0.0
    return values


def bloat_between(
    first_size: ArrayLike, size: ArrayLike, first_loss: ArrayLike, loss: ArrayLike
) -> Floats:
    """`bloat` at later generations, without validation."""
    with np.errstate(all="ignore"):
        growth = np.subtract(size, first_size) / first_size
        fall = np.subtract(first_loss, loss) / first_loss
        return np.where(np.isfinite(fall) & (fall != 0), growth / fall, np.nan)


def overfitting(train_loss: ArrayLike, test_loss: ArrayLike) -> Floats:
    """Growth of the gap between test and training loss since the best test loss.

    The value is 0 where the test loss is below the training loss or is the best so far.
    Elsewhere it is the gap between the two, less the gap at the best test loss, so it can
    be negative.

    Parameters
    ----------
    train_loss : array-like of shape (n_generations,)
        The training loss of each generation's best model, generation 0 first.
    test_loss : array-like of shape (n_generations,)
        The loss of the same models on unseen rows.

    Returns
    -------
    ndarray of shape (n_generations,)
        In the units of the loss.

    Examples
    --------
    >>> from skgp.measures import overfitting
    >>> overfitting([10, 8, 6, 5, 4], [11, 7, 9, 10, 12]).tolist()
    [0.0, 0.0, 0.0, 2.0, 5.0]
    """
    vectors = check_vectors(finite=False, train_loss=train_loss, test_loss=test_loss)
    tracker = OverfittingTracker()
    return np.array([tracker.next(train, test) for train, test in zip(*vectors, strict=True)])


class OverfittingTracker:
    """`overfitting`, a generation at a time."""

    def __init__(self) -> None:
        self._best_test: float | None = None
        self._gap_at_best = 0.0

    def next(self, train_loss: float, test_loss: float) -> float:
        # A NaN would fail every comparison. It ranks last, like any loss that is not finite.
        train, test = (math.inf if math.isnan(v) else float(v) for v in (train_loss, test_loss))
        if self._best_test is None or train <= test < self._best_test:
            self._best_test = test
            self._gap_at_best = abs(train - test)
            return 0.0
        return 0.0 if train > test else abs(train - test) - self._gap_at_best


def cross_correlation(a: ArrayLike, b: ArrayLike, delay: int = 0) -> float:
    """Pearson's correlation of ``a[i]`` with ``b[i - delay]``.

    It is taken over the generations at which both values exist and are finite, and so are
    the means and the standard deviations.

    Parameters
    ----------
    a, b : array-like of shape (n_generations,)
        Two curves of one run, such as two columns of ``history_``.
    delay : int, default=0
        By how many generations `a` follows `b`. If negative, `a` leads.

    Returns
    -------
    float
        Between -1 and 1. NaN, with a warning, if either curve is constant on those generations.

    Examples
    --------
    >>> from skgp.measures import cross_correlation
    >>> a, b = [0, 1, 4, 2, 8], [1, 4, 2, 8, 5]
    >>> round(cross_correlation(a, b), 3), round(cross_correlation(a, b, delay=1), 3)
    (0.231, 1.0)
    """
    curves = check_vectors(finite=False, a=a, b=b)
    length = len(curves[0])
    if isinstance(delay, bool) or not isinstance(delay, Integral) or abs(int(delay)) >= length:
        raise ValueError(
            f"delay must be an integer from {1 - length} to {length - 1}, got {delay!r}."
        )
    lag = max(int(delay), 0)
    lead = max(-int(delay), 0)
    pairs = np.stack([curves[0][lag : length - lead], curves[1][lead : length - lag]])
    pairs = pairs[:, np.isfinite(pairs).all(axis=0)]
    if (pairs == pairs[:, :1]).all(axis=1).any():
        warnings.warn(
            "The cross-correlation is undefined, because a curve takes fewer than two values "
            "where both are finite.",
            UndefinedMetricWarning,
            stacklevel=2,
        )
        return float("nan")
    # A power of two changes no digit, and keeps the squares of huge losses in range.
    _, exponents = np.frexp(np.abs(pairs).max(axis=1, keepdims=True))
    return float(np.corrcoef(np.ldexp(pairs, -exponents))[0, 1])
