"""The cached outputs of geometric semantic GP."""

import numpy as np

from .jit import kernel
from .simd import LANES, address_of, fma, load, splat, total


@kernel
def take_steps(fits: np.ndarray, outputs: np.ndarray, operands: np.ndarray) -> None:
    """Turn each row of ``outputs`` into ``intercept + carry * outputs + weight * operands``."""
    for i in range(len(fits)):
        intercept = fits[i, 0]
        carry = fits[i, 1]
        weight = fits[i, 2]
        row = outputs[i]
        operand = operands[i]
        for j in range(len(row)):
            row[j] = carry * row[j] + (weight * operand[j] + intercept)


@kernel
def mean_squares(
    outputs: np.ndarray, y: np.ndarray, weights: np.ndarray, unit: float, means: np.ndarray
) -> None:
    """Of each row's errors over ``unit``. The weights sum to 1."""
    whole = len(y) - len(y) % LANES
    factor = 1.0 / unit
    for i in range(len(outputs)):
        sums = splat(0.0)
        row = address_of(outputs[i])
        for at in range(0, 8 * whole, 8 * LANES):
            errors = (load(row + at) - load(address_of(y) + at)) * factor
            sums = fma(errors * load(address_of(weights) + at), errors, sums)
        means[i] = total(sums)
        for j in range(whole, len(y)):
            error = (outputs[i, j] - y[j]) * factor
            means[i] += error * weights[j] * error
