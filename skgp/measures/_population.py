"""The diversity of a population."""

import numpy as np
from numpy.typing import ArrayLike

from skgp.measures._validation import Floats, check_vectors

_DIGITS = 12


def entropy(losses: ArrayLike) -> float:
    """Shannon entropy of a population's classes of equal loss.

    Losses are equal if they agree to 12 significant digits. Those that are not finite
    form one class.

    Parameters
    ----------
    losses : array-like of shape (n_individuals,)
        The loss of each individual.

    Returns
    -------
    float
        In nats: 0 if all are equal, and ``log(n_individuals)`` if all differ.

    Examples
    --------
    >>> from skgp.measures import entropy
    >>> round(entropy([1.0, 1.0, 2.0, 2.0]), 4)
    0.6931
    """
    return entropy_of(*check_vectors(finite=False, losses=losses))


def entropy_of(losses: Floats) -> float:
    """`entropy` without validation."""
    ordinary = losses[np.isfinite(losses) & (losses != 0)]
    n_zero = np.count_nonzero(losses == 0)
    _, counts = np.unique(_class_numbers(ordinary), return_counts=True)
    counts = np.append(counts, [n_zero, len(losses) - len(ordinary) - n_zero])
    shares = counts[counts > 0] / len(losses)
    return abs(float(np.sum(shares * np.log(shares))))


def _class_numbers(values: Floats) -> Floats:
    """Number finite, non-zero values by their sign, decimal exponent and leading digits."""
    magnitude = np.abs(values)
    exponent = np.floor(np.log10(magnitude))
    # One power of ten would overflow for the smallest values, so it is applied in two halves.
    shift = _DIGITS - 1 - exponent
    half = np.floor(shift / 2)
    digits = np.rint(magnitude * 10.0**half * 10.0 ** (shift - half))
    # Decades follow each other without a gap, so 9.99...96 rounds up into the class of 10.
    classes_per_decade = 9 * 10.0 ** (_DIGITS - 1)
    return np.copysign((exponent + 324) * classes_per_decade + digits, values)
