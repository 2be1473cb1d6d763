"""Elementary functions of whole arrays. Without AVX-512, NumPy takes one number at a time."""

import math

import numpy as np

from . import maths
from .jit import kernel
from .operators import STEP
from .simd import LANES, absolute, address_of, load, store, where

_EXP, _LOG, _SOFTPLUS = range(3)


def exp(values: np.ndarray) -> np.ndarray:
    return _of_each(_EXP, values)


def log(values: np.ndarray) -> np.ndarray:
    return _of_each(_LOG, values)


def softplus(values: np.ndarray) -> np.ndarray:
    """``log(1 + exp(values))``."""
    return _of_each(_SOFTPLUS, values)


def _of_each(function: int, values: np.ndarray) -> np.ndarray:
    flat = np.ravel(values) if values.size >= LANES else np.resize(values, LANES)
    results = np.empty(len(flat))
    _fill(function, np.require(flat, float, "W"), results)
    return results[: values.size].reshape(values.shape)


@kernel
def _fill(function: int, values: np.ndarray, results: np.ndarray) -> None:
    last = 8 * (len(values) - LANES)
    for start in range(0, last + STEP, STEP):
        # The last vector overlaps the one before.
        place = start if start < last else last
        x = load(address_of(values) + place)
        y = x if function == _LOG else maths.exp(x if function == _EXP else 0.0 - absolute(x))
        if function != _EXP:
            inside = y if function == _LOG else y + 1.0
            logs = where(inside > 0.0, maths.log(inside), where(y == 0.0, -math.inf, math.nan))
            # The last part is what adding 1 has rounded away.
            y = logs if function == _LOG else where(x > 0.0, x, 0.0) + logs + (y - (inside - 1.0))
        store(address_of(results) + place, y)
