"""Checks on the arguments of the public measures."""

from numbers import Real

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.utils import check_array

Floats = NDArray[np.float64]


def check_vectors(*, finite: bool = True, **named: ArrayLike) -> list[Floats]:
    """Return the named arrays as float64 vectors of one length."""
    vectors = []
    for name, values in named.items():
        if np.ndim(values) == 0:
            raise ValueError(f"{name} must be a sequence of numbers, got {values!r}.")
        vector = check_array(
            values, ensure_2d=False, dtype=np.float64, ensure_all_finite=finite, input_name=name
        )
        if vector.size != len(vector):
            raise ValueError(f"{name} must be one-dimensional, got shape {vector.shape}.")
        vectors.append(vector.ravel())
    if len({len(vector) for vector in vectors}) > 1:
        lengths = " and ".join(str(len(vector)) for vector in vectors)
        raise ValueError(f"{' and '.join(named)} must have the same length, got {lengths}.")
    return vectors


def check_rows(X: ArrayLike, **named: ArrayLike) -> list[Floats]:
    """Return X as a float64 matrix, then the named vectors, which hold a value for each row."""
    rows = check_array(X, dtype=np.float64, input_name="X")
    vectors = check_vectors(finite=True, **named)
    if len(vectors[0]) != len(rows):
        raise ValueError(f"X has {len(rows)} rows, but {next(iter(named))} has {len(vectors[0])}.")
    return [rows, *vectors]


def check_graph_settings(delta: object, epsilon: object) -> None:
    if not (_is_fraction(delta) or (isinstance(delta, str) and delta == "auto")):
        raise ValueError(f"delta must be 'auto' or a number in (0, 1], got {delta!r}.")
    if not _is_fraction(epsilon):
        raise ValueError(f"epsilon must be a number in (0, 1], got {epsilon!r}.")


def _is_fraction(value: object) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool) and 0 < float(value) <= 1
