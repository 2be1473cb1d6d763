"""Measures of a whole run, with one value for each generation."""

import numpy as np
from numpy.typing import ArrayLike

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
    with np.errstate(all="ignore"):
        growth = (size - size[0]) / size[0]
        fall = (loss[0] - loss) / loss[0]
        values = np.where(np.isfinite(fall) & (fall != 0), growth / fall, np.nan)
    values[0] = 0.0
    return values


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
    # A NaN ranks last, like any loss that is not finite. It would fail every comparison.
    trains, tests = (np.where(np.isnan(vector), np.inf, vector).tolist() for vector in vectors)
    values = np.zeros(len(trains))
    best_test, train_at_best = tests[0], trains[0]
    for generation in range(1, len(trains)):
        train, test = trains[generation], tests[generation]
        if train > test:
            continue
        if test < best_test:
            best_test, train_at_best = test, train
        else:
            values[generation] = abs(train - test) - abs(train_at_best - best_test)
    return values
