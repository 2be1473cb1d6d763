"""SplitMix64 (Steele, Lea and Flood). Its whole state is one integer in an array."""

import numpy as np

from .jit import inlined, kernel

_GAMMA, _FIRST, _SECOND = map(
    np.uint64, (0x9E3779B97F4A7C15, 0xBF58476D1CE4E5B9, 0x94D049BB133111EB)
)


@inlined
def uniform(state: np.ndarray) -> float:
    """A number in [0, 1)."""
    z = state[0] = state[0] + _GAMMA
    z = (z ^ (z >> np.uint64(30))) * _FIRST
    z = (z ^ (z >> np.uint64(27))) * _SECOND
    return np.int64((z ^ (z >> np.uint64(31))) >> np.uint64(11)) * 2.0**-53


@inlined
def below(state: np.ndarray, n: int) -> int:
    """A whole number in [0, n)."""
    return int(uniform(state) * n)


@kernel
def fill_uniform(state: np.ndarray, out: np.ndarray) -> None:
    for i in range(len(out)):
        out[i] = uniform(state)
